"""Intervals and tests over people. People who share a group are resampled together."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats

from rest2task_app.arrays import Array

RESAMPLES = 1000
WEIGHTS_AT_ONCE = 2**13  # rows times resamples
# A person enters a cross-validated score twice, as a test case and in the training of the others.
# The spread between test cases shows only the first, and so up to half of the variance.
TRAINING_ALLOWANCE = 2**0.5
FEWEST_GROUPS = 8  # with fewer, as with a few sites, people are the unit of resampling
MOST_EXACT = 50  # differences for which Wilcoxon's exact distribution is computed


def resampling_units(subjects: Array, groups: Array) -> Array:
    """Return an integer for each row; rows that share it are drawn together."""
    labels = groups if len(set(groups)) >= FEWEST_GROUPS else subjects
    return np.unique(labels, return_inverse=True)[1]


def bootstrap_weights(units: Array, seed: int) -> Iterator[Array]:
    """Yield how often each row is drawn, for some resamples at a time, as those x rows."""
    rng, count = np.random.default_rng(seed), units.max() + 1
    step = max(WEIGHTS_AT_ONCE // len(units), 1)
    for start in range(0, RESAMPLES, step):
        drawn = rng.integers(count, size=(min(step, RESAMPLES - start), count))
        yield np.array([np.bincount(resample, minlength=count)[units] for resample in drawn])


def with_interval(statistic: Callable[[Array], Array], units: Array, seed: int) -> Array:
    """Compute a statistic of row weights (... x rows), and its 95% percentile bounds: 3 x values."""
    estimate = statistic(np.ones(len(units), int))
    draws = pd.DataFrame(np.vstack(list(map(statistic, bootstrap_weights(units, seed)))))
    bounds = (
        draws.quantile([0.025, 0.975]).to_numpy()
        if units.max()
        else np.full((2, len(estimate)), np.nan)
    )
    return np.vstack([estimate, bounds])


def weighted_means(table: Array) -> Callable[[Array], Array]:
    """Make the statistic that averages each column of rows x values, passing over NaN."""
    known, values = np.isfinite(table).astype(float), np.nan_to_num(table)
    return lambda weights: np.asarray(
        weights @ values / np.where((n := weights @ known) > 0, n, np.nan)
    )


def diagonal_statistics(own_r: Array, others: list[Array]) -> Callable[[Array], Array]:
    """Return the median of the diagonal correlations, and their Kolmogorov-Smirnov D from the others."""
    pooled = np.concatenate([own_r, *others]).round(9)
    row = np.concatenate(
        [np.arange(len(own_r)), np.repeat(np.arange(len(own_r)), [len(o) for o in others])]
    )
    order = np.argsort(pooled)
    row, diagonal = row[order], order < len(own_r)
    ranked = np.argsort(own_r)
    steps = np.append(np.diff(pooled[order]) > 0, True)

    def statistic(weights: Array) -> Array:
        drawn = weights.take(row, -1)
        first, second = ((drawn * side).cumsum(-1)[..., steps] for side in (diagonal, ~diagonal))
        shares = (
            counts / np.where(counts[..., -1:], counts[..., -1:], np.nan)
            for counts in (first, second)
        )
        below = weights.take(ranked, -1).cumsum(-1)
        middles = ((below <= (below[..., -1:] - end) // 2).sum(-1) for end in (0, 1))
        median = sum(own_r[ranked[at]] for at in middles) / 2
        return np.stack([median, np.abs(np.subtract(*shares)).max(-1)], -1)

    return statistic


def paired_test(
    differences: Array, units: Array, free: float = 1, allowance: float = 1
) -> dict[str, float]:
    """Return Student's t on each unit's mean difference, with its 95% interval and Cohen's dz.

    Only the share `free` of the units counts as independent, and `allowance` multiplies the
    standard error.
    """
    means = pd.Series(differences).groupby(units).mean().dropna().to_numpy()
    result = dict.fromkeys(("difference", "low", "high", "t", "dz", "p"), np.nan)
    if (count := round(free * len(means), 6)) < 2:
        return result
    mean, sd = float(means.mean()), float(means.std(ddof=1))
    if sd < 1e-9:
        return result | {
            "difference": mean,
            "low": mean,
            "high": mean,
            "p": float(abs(mean) < 1e-9),
        }
    error = allowance * sd / np.sqrt(count)
    low, high = stats.t.interval(0.95, count - 1, mean, error)
    t = mean / error
    p = 2 * stats.t.sf(abs(t), count - 1)
    return {"difference": mean, "low": low, "high": high, "t": t, "dz": mean / sd, "p": p}


def signed_rank_test(
    differences: Array, units: Array, free: float = 1, allowance: float = 1
) -> float:
    """Return the two-sided p of Wilcoxon's test on each unit's mean difference.

    `free` and `allowance` shrink its normal deviate as they shrink the t of `paired_test`.
    """
    # Rounded, so that equal differences tie, and those of equal scores are 0.
    means = pd.Series(differences).groupby(units).mean().dropna().to_numpy().round(9)
    if round(free * len(means), 6) < 2:
        return np.nan
    if not means.any():
        return 1.0
    # With ties in a small sample, scipy's default is a permutation test that takes seconds.
    nonzero = means[means != 0]
    is_exact = len(nonzero) <= MOST_EXACT and len(np.unique(np.abs(nonzero))) == len(nonzero)
    p = stats.wilcoxon(nonzero, method="exact" if is_exact else "asymptotic").pvalue
    return float(2 * stats.norm.sf(stats.norm.isf(p / 2) * free**0.5 / allowance))


def holm(p: Array) -> Array:
    """Apply Holm's correction for the tests that have a p value."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(0, 1)
    return corrected


def against_motion(values: Array, motion: Array) -> dict[str, float]:
    """Return Spearman's correlation of a score with head motion, and its mean in each half."""
    known = np.isfinite(values) & np.isfinite(motion)
    values, motion = values[known], motion[known]
    result = dict.fromkeys(("rho", "p", "low_motion", "high_motion", "median_fd"), np.nan)
    if len(values) < 4 or (low := motion <= np.median(motion)).all():
        return result
    if np.ptp(values) > 0:
        result["rho"], result["p"] = stats.spearmanr(values, motion)
    return result | {
        "low_motion": values[low].mean(),
        "high_motion": values[~low].mean(),
        "median_fd": float(np.median(motion)),
    }


def correlations_differ(values: Array, first: Array, second: Array) -> float:
    """Return the two-sided p that a score's rank correlations with two measures differ.

    It is Williams' t (Steiger 1980), for both are measured in the same people.
    """
    table = pd.DataFrame({"values": values, "first": first, "second": second}).dropna()
    if (count := len(table)) < 5 or (table.nunique() < 2).any():
        return np.nan
    matrix = table.corr("spearman").to_numpy()
    with_first, with_second, between = matrix[0, 1], matrix[0, 2], matrix[1, 2]
    spread = 2 * (count - 1) / (count - 3) * np.linalg.det(matrix)
    spread += ((with_first + with_second) / 2) ** 2 * (1 - between) ** 3
    if spread < 1e-12:  # the measures rank people alike, or exactly in reverse
        return np.nan
    t = (with_first - with_second) * np.sqrt((count - 1) * (1 + between) / spread)
    return float(2 * stats.t.sf(abs(t), count - 3))
