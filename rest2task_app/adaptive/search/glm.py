"""The incremental GLM: a regressor for each block so far, fitted to the frames so far."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from rest2task_app.arrays import Array

UNDERSHOOT = 1 / 6
LEAST_SEEN = 0.4  # of a block's response, which usable frames must hold for it to be measured
FEWEST_SPARE_FRAMES = 4
SECONDS_PER_DRIFT_TERM = 150  # AFNI's rule
TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Events:
    """Onsets and durations in seconds, each events x 2."""

    blocks: Array
    others: tuple[Array, ...] = ()  # each kind shares one regressor


@dataclass(frozen=True, eq=False)
class Fit:
    effects: Array  # blocks x series; NaN for a block that cannot be measured
    unscaled: Array  # blocks x blocks: the effects' covariance, for white noise of variance 1
    residuals: Array  # frames x series
    spare: int  # degrees of freedom

    @property
    def measured(self) -> Array:
        return np.asarray(np.isfinite(self.effects[:, 0]))

    def noise(self) -> Array:
        """What scales `unscaled` for each series: its variance at low frequencies, under AR(1)."""
        squares = np.square(self.residuals).sum(0)
        lagged = (self.residuals[1:] * self.residuals[:-1]).sum(0)
        rho = (lagged / np.maximum(squares, 1e-300)).clip(0, 0.8)
        return np.asarray(squares / max(self.spare, 1) * (1 + rho) / (1 - rho))


def responses(times: Array, events: Array) -> Array:
    """Build frames x events: boxcars convolved with SPM's double gamma, whose plateau is 1."""
    since = times[:, None] - events[:, 0]
    return np.asarray(_step_response(since) - _step_response(since - events[:, 1]))


def drift_order(seconds: float) -> int:
    """Return the order of the drift for a run of this length."""
    return 1 + int(seconds / SECONDS_PER_DRIFT_TERM)


def fit_blocks(
    times: Array, series: Array, events: Events, confounds: Array, tr: float, order: int = 1
) -> Fit:
    """Fit least squares on usable frames x series, with confounds and a polynomial drift."""
    count = len(events.blocks)
    nothing = Fit(np.full((count, series.shape[1]), np.nan), np.eye(count), 0 * series, 0)
    if len(times) <= FEWEST_SPARE_FRAMES:
        return nothing
    blocks = responses(times, events.blocks)
    others = [responses(times, kind).sum(1) for kind in events.others]
    drift = np.polynomial.legendre.legvander(2 * (times - times[0]) / np.ptp(times) - 1, order)
    design = np.column_stack([blocks, *others, confounds - confounds.mean(0), drift])
    norms = np.linalg.norm(design, axis=0)
    norms[norms < 1e-6] = np.inf
    left, strengths, right = np.linalg.svd(design / norms, full_matrices=False)
    rank = int((strengths > TOLERANCE * strengths[0]).sum())
    if len(times) - rank < FEWEST_SPARE_FRAMES:
        return nothing
    left, right = left[:, :rank], right[:rank, :count]
    scores, weights = left.T @ series, right.T / strengths[:rank] / norms[:count, None]
    estimable = np.square(right).sum(0) > 1 - 1e-6
    seen = np.square(blocks).sum(0) * tr >= LEAST_SEEN * _energy(events.blocks[:, 1])
    effects = np.where((estimable & seen)[:, None], weights @ scores, np.nan)
    return Fit(effects, weights @ weights.T, series - left @ scores, len(times) - rank)


def _step_response(seconds: Array) -> Array:
    response = (seconds > 0).astype(float)
    rising = (seconds > 0) & (seconds < 50)
    peak, undershoot = (gammainc(shape, seconds[rising]) for shape in (6, 16))
    response[rising] = (peak - UNDERSHOOT * undershoot) / (1 - UNDERSHOOT)
    return response


def _energy(durations: Array) -> Array:
    """The integral of each whole response's square."""
    seconds = np.arange(durations.max(initial=0) + 30)
    return np.asarray(
        np.square(responses(seconds, np.column_stack([0 * durations, durations]))).sum(0)
    )
