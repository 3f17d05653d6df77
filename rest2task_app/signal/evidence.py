"""Whether a scan holds resting networks, or only what noise of its own smoothness would."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from rest2task_app.arrays import Array
from rest2task_app.signal.spots import Spots, unit_columns, without_shared

COMPARED_SPOTS = 400
MOST_FRAMES = 600
BIN_MM = 5.0
APART_MM = 20.0  # the least distance of a pair, however rough the scan is
SMOOTH_R = 0.1  # pairs whose distance alone makes them correlate more are too near
FEWEST_PAIRS = 10
SLIGHT = 0.05  # the most agreement that is credited to a scan that noise could have given
SURROGATES = 24
MARGIN = 4.0  # SDs of the surrogates, up to which an agreement counts as chance
FIRST_SURROGATES, CLEAR_MARGIN = 5, 12.0  # so few settle it for a scan that is so far beyond them


@dataclass(frozen=True)
class Evidence:
    """Both are 0 for noise, and NaN where a grid has too few locations to tell."""

    agreement: float  # r of the long-range connectivity of the two halves, less what noise gives
    beyond_noise: float  # the same, less the most that noise gives


def network_evidence(spots: Spots) -> Evidence:
    """Measure how far the connectivity of the scan's two halves agrees beyond what noise can.

    Smoothness alone gives stable connectivity, which falls with distance. So near pairs are passed
    over, and the others lose the mean of their distance. The null is a set of surrogates with the
    scan's smoothness, spectrum and denoising.
    """
    series = unit_columns(spots.series[:, :COMPARED_SPOTS])
    if (count := series.shape[1]) * (count - 1) < 2 * FEWEST_PAIRS:
        return Evidence(np.nan, np.nan)
    distances = 10 * APART_MM * (1 - np.eye(count))
    if spots.grid.is_placed:
        distances = scipy.spatial.distance.cdist(spots.points[:count], spots.points[:count])
    bins = np.ceil(distances / BIN_MM).astype(int)
    smoothness = _smoothness(series, bins)
    pairs = np.flatnonzero(np.triu((smoothness < SMOOTH_R) & (distances > APART_MM)))
    if len(pairs) < FEWEST_PAIRS:
        too_smooth = np.triu(distances > APART_MM).sum() >= FEWEST_PAIRS
        return Evidence(0, 0) if too_smooth else Evidence(np.nan, np.nan)
    pair_bins = bins.take(pairs)

    def agreement(of: Array) -> float:
        halves = np.array_split(without_shared(spots.slow(of, MOST_FRAMES)), 2)
        links = ((half.T @ half).take(pairs) for half in map(unit_columns, halves))
        first, second = (values - _means(values, pair_bins)[pair_bins] for values in links)
        return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-12))

    variances, axes = np.linalg.eigh(smoothness.astype(np.float32))
    smoothing = np.sqrt(variances.clip(0))[:, None] * axes.T
    observed, rng, null = agreement(series), np.random.default_rng(0), list[float]()
    for drawn in range(SURROGATES):
        if drawn == FIRST_SURROGATES and observed > np.mean(null) + CLEAR_MARGIN * np.std(null):
            break
        null.append(agreement(spots.denoised(_shifted_apart(series, rng) @ smoothing)))
    excess = max(float(observed - np.mean(null)), 0)
    beyond = max(excess - MARGIN * float(np.std(null, ddof=1)), 0)
    return Evidence(min(excess, 2 * beyond + SLIGHT), beyond)


def _smoothness(series: Array, bins: Array) -> Array:
    """Return the correlation that each pair of spots has by its distance alone."""
    means = _means((series.T @ series).ravel(), bins.ravel())
    shared = np.mean(means[bins[bins >= np.median(bins)]])  # by the whole brain
    profile = np.fmin.accumulate((means - shared) / max(1 - shared, 1e-6))
    return np.asarray(profile.clip(0)[bins])


def _shifted_apart(series: Array, rng: np.random.Generator) -> Array:
    """Give each spot a shift in time of its own, which ends its correlations."""
    frames, count = series.shape
    windows = sliding_window_view(np.tile(series.T, 2), frames, 1)  # spots x shifts x frames
    return np.asarray(windows[np.arange(count), rng.integers(frames, size=count)].T)


def _means(values: Array, bins: Array) -> Array:
    counts = np.bincount(bins)
    return np.asarray(np.bincount(bins, values) / np.where(counts, counts, np.nan))
