"""A Gaussian process that needs no pilot: it averages over its hyperparameters.

The contrast of a task is an offset, plus the warm start times a weight, plus a smooth surface, plus
a part of the task's own. Each hyperparameter has a few possible values, and every combination is
weighted by how well it explains the blocks so far.
"""

import itertools

import numpy as np

from rest2task_app.adaptive.search.belief import Belief, Observations
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

LENGTHS = (0.15, 0.3, 0.6)  # of each axis' span
OWN_SHARES = (0.03, 0.35)  # of the variance, which no neighbour shares
OFFSET = 25.0  # variance, against 1 of the surface
# Each value with its prior weight.
SIGNALS = {0.3: 1, 0.6: 2, 1.0: 3, 1.6: 3, 2.6: 2, 4.5: 1, 9.0: 0.3}  # SD, over that of the noise
NOISES = {0.7: 0.5, 1.0: 2, 1.4: 3, 2.0: 2, 2.8: 1, 4.0: 0.5, 8.0: 0.1}  # SD, over the GLM's
TRUSTS = {0.0: 3, 0.5: 2, 1.0: 3, 2.0: 2}  # the warm start's SD, over that of the surface
LEAST_NOISE = 0.05  # of the SD of the values, however well the GLM fits


class Mixture:
    def __init__(self, space: TaskSpace, predicted: Array | None = None) -> None:
        """`predicted` has a value in any unit for each task, or NaN."""
        predicted = np.full(len(space), np.nan) if predicted is None else predicted
        self._expected = _standardised(predicted)
        warm = bool(self._expected.any())
        self._kernels = _kernels(space) + np.diag(np.isnan(predicted) * float(warm)) + OFFSET
        choices = (SIGNALS, NOISES, TRUSTS if warm else {0.0: 1})
        self._signal, self._noise, self._trust = np.array(list(itertools.product(*choices))).T
        self._log_prior = np.log(list(itertools.product(*(c.values() for c in choices)))).sum(1)

    def posterior(self, seen: Observations) -> Belief:
        """The mean and covariance of the mixture. Below, arrays are kernels x settings x blocks."""
        centre, unit, whiten = _scales(seen)
        rows = whiten @ self._kernels[:, seen.tasks]
        strengths, axes = np.linalg.eigh(rows[:, :, seen.tasks] @ whiten.T)
        rows = axes.transpose(0, 2, 1) @ rows
        values, expected = (
            (whiten @ values @ axes)[:, None]
            for values in ((seen.values - centre) / unit, self._expected[seen.tasks])
        )
        signal, noise = np.square(self._signal * self._noise), np.square(self._noise)
        lean = (self._trust * self._signal * self._noise)[:, None]
        left = values - lean * expected
        total = signal[:, None] * strengths.clip(0)[:, None] + noise[:, None]
        evidence = self._log_prior - 0.5 * (np.square(left) / total + np.log(total)).sum(2)
        weights = np.exp(evidence - evidence.max())
        weights /= weights.sum()

        gains = signal[:, None] / total
        means = (lean * self._expected + (gains * left) @ rows).reshape(weights.size, -1)
        mean = weights.ravel() @ means
        explained = (weights * signal)[:, None] @ gains
        within = np.tensordot(weights @ signal, self._kernels, 1) - (
            (rows.transpose(0, 2, 1) * explained) @ rows
        ).sum(0)
        between = (means - mean).T * weights.ravel() @ (means - mean)
        return Belief(
            centre + unit * mean, unit**2 * (within + between), unit**2 * weights.sum(0) @ noise
        )


def _kernels(space: TaskSpace) -> Array:
    """Correlations for each length and share, and one set in which coordinates mean nothing."""
    alone = np.eye(len(space))
    smooth = [space.kernel(length * space.spans) for length in LENGTHS]
    return np.array([*((1 - s) * k + s * alone for k in smooth for s in OWN_SHARES), alone])


def _standardised(predicted: Array) -> Array:
    known = predicted[np.isfinite(predicted)]
    if len(known) < 2 or not np.ptp(known):
        return np.zeros(len(predicted))
    return np.asarray(np.nan_to_num((predicted - known.mean()) / known.std()))


def _scales(seen: Observations) -> tuple[float, float, Array]:
    """The values' level, a typical block's error, and what makes all errors that size and white.

    A person's response also varies from block to block, which the GLM cannot see. That is taken to
    be half of a typical block's error variance.
    """
    if not len(seen):
        return 0.0, 1.0, np.empty((0, 0))
    typical = float(np.median(seen.covariance.diagonal()))
    unit = max(typical**0.5, LEAST_NOISE * float(seen.values.std()), 1e-9)
    shape = (seen.covariance / max(typical, 1e-18) + np.eye(len(seen))) / 2
    return float(np.median(seen.values)), unit, np.linalg.inv(np.linalg.cholesky(shape))
