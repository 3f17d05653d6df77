"""How well predicted maps match measured ones, for the people of one fold and one contrast.

Maps are vectors with NaN where there is no value; a pair is compared where both have one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rest2task_app.arrays import Array

DICE_FRACTIONS = np.arange(1, 11) / 20  # of the locations, counted as active
DICE = [f"dice_{round(100 * fraction):02d}" for fraction in DICE_FRACTIONS]
ROC_FRACTION = 0.25
NEAR_MEDIAN = (40, 45, 50, 55, 60)  # percent counted as active: the thresholds of TADM-CGAN
THRESHOLDED = [f"{score}_{percent}" for score in ("dice", "roc_auc") for percent in NEAR_MEDIAN]
Z_90 = NormalDist().inv_cdf(0.95)
BLOCK_VALUES = 2**24  # of the maps that are in memory together
SPARE_BITS = 29  # the last of a float32 that is widened to float64, which are all 0
SCRAMBLERS = (331_804_471, 222_379_213)  # odd, so a product with one can be undone in those bits
RANK_CELLS = 100  # off-diagonal correlations kept for each person, as quantiles


@dataclass(frozen=True)
class Pair:
    """One session's maps, read when they are needed."""

    subject: str
    measured: Callable[[], Array]
    predicted: Callable[[], Array]
    sd: Callable[[], Array] | None = None


@dataclass(frozen=True)
class FoldScores:
    rows: list[dict[str, float]]  # for each pair
    matrix: Array  # [i, j] correlates measured map i with predicted map j
    others: list[Array]  # each row's correlations with other people's predictions


def correlation(first: Array, second: Array) -> float:
    """Compute Pearson's r; 0 if a map is constant, and NaN if they share fewer than three locations."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 3:
        return np.nan
    a, b = first[both].astype(float), second[both].astype(float)
    a -= a.mean()
    b -= b.mean()
    norm = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / norm) if norm > 0 else 0.0


def correlation_matrix(rows: Array, columns: Array) -> Array:
    """Pearson's r of each of n x locations with each of m x locations."""
    (a, gaps_a), (b, gaps_b) = _centred(rows), _centred(columns)
    # Each pair's sums are those of the whole maps, less what lies in the other's gaps.
    some = np.flatnonzero(gaps_a.any(0) | gaps_b.any(0))
    out_a, out_b = gaps_a[:, some].astype(float), gaps_b[:, some].astype(float)
    count = np.maximum(a.shape[1] - len(some) + (1 - out_a) @ (1 - out_b).T, 1)

    def sums(values: Array, other_gaps: Array) -> tuple[Array, Array]:
        part = values[:, some]
        squares = np.vecdot(values, values)[:, None] - part**2 @ other_gaps.T
        return values.sum(1, keepdims=True) - part @ other_gaps.T, squares

    (sum_a, squares_a), (sum_b, squares_b) = sums(a, out_b), (s.T for s in sums(b, out_a))
    variances = (squares_a - sum_a**2 / count) * (squares_b - sum_b**2 / count)
    covariance = (a @ b.T - sum_a * sum_b / count) * (count > 1)
    return np.asarray(covariance / np.sqrt(np.where(variances > 0, variances, np.inf)))


def _centred(maps: Array) -> tuple[Array, Array]:
    """Return maps less their means and with 0 in their gaps, and where those are."""
    gaps, centred = ~np.isfinite(maps), maps.astype(float)
    centred[gaps] = 0
    centred -= centred.sum(1, keepdims=True) / np.maximum((~gaps).sum(1, keepdims=True), 1)
    centred[gaps] = 0
    return centred, gaps


def overlap(measured: Array, predicted: Array) -> dict[str, float]:
    """Dice of the most active locations at each fraction, its area, and the ROC areas."""
    both = np.isfinite(measured) & np.isfinite(predicted)
    size = int(both.sum())
    by_measured, by_predicted = map(_order, (-measured[both], -predicted[both]), SCRAMBLERS)
    ranks, places = np.empty(size, int), np.arange(size)  # 0 is the most active
    ranks[by_predicted] = places
    ranks = ranks.take(by_measured)  # the predicted ones, in the measured order
    shared, rank_sums = np.bincount(np.maximum(ranks, places)).cumsum(), ranks.cumsum()

    def dice(fraction: float) -> float:
        active = max(round(fraction * size), 1)
        return float(shared[active - 1] / active)

    def roc_auc(fraction: float) -> float:
        active = max(round(fraction * size), 1)
        misordered = rank_sums[active - 1] - active * (active - 1) / 2
        return float(1 - misordered / (active * (size - active)))

    curve = list(map(dice, DICE_FRACTIONS))
    return {
        **dict(zip(DICE, curve, strict=True)),
        "dice_auc": float(np.trapezoid(curve, DICE_FRACTIONS)),
        "roc_auc": roc_auc(ROC_FRACTION),
        **{f"dice_{percent}": dice(percent / 100) for percent in NEAR_MEDIAN},
        **{f"roc_auc_{percent}": roc_auc(percent / 100) for percent in NEAR_MEDIAN},
    }


def _order(values: Array, scrambler: int) -> Array:
    """Sort indices in a third of argsort's time: each rides in the spare bits of its value.

    The indices also settle ties. They are scrambled, so that two maps' ties do not agree.
    """
    keys = values.astype(np.float32, copy=False).astype(np.float64)
    bits, spare = keys.view(np.int64), 2**SPARE_BITS - 1
    bits |= np.arange(len(keys)) * scrambler & spare
    keys.sort()
    return np.asarray((bits & spare) * pow(scrambler, -1, 2**SPARE_BITS) & spare)


def score_fold(pairs: Sequence[Pair]) -> FoldScores:
    """Score each pair of maps of one fold and contrast, alone and against the others."""
    subjects = np.array([pair.subject for pair in pairs])
    matrix = _blockwise_matrix(pairs)
    measured_mean = _mean([pair.measured for pair in pairs])
    predicted_mean = _mean([pair.predicted for pair in pairs])
    rows, others = [], []
    for at, pair in enumerate(pairs):
        measured, predicted = pair.measured(), pair.predicted()
        error = np.abs(measured - predicted)
        mse = float(np.mean(error[np.isfinite(error)] ** 2))
        row = {"r": matrix[at, at], "mse": mse, **overlap(measured, predicted)}
        if pair.sd:
            scaled = error / pair.sd()
            row["coverage_90"] = (
                float(np.mean(scaled[np.isfinite(scaled)] <= Z_90))
                if np.isfinite(scaled).any()
                else np.nan
            )
        strangers = matrix[at, subjects != pair.subject]  # a subject's other sessions are no rivals
        if strangers.size:
            tied = np.abs(strangers - matrix[at, at]) < 1e-9
            beaten = (strangers < matrix[at, at]) & ~tied
            row |= {
                "individual_r": correlation(predicted - predicted_mean, measured - measured_mean),
                "identification": float((beaten | tied).all() / (1 + tied.sum())),
                "diagonality": matrix[at, at] - strangers.mean(),
                "diagonal_percentile": float(beaten.mean() + tied.mean() / 2),
            }
        if strangers.size > RANK_CELLS:
            strangers = np.quantile(strangers, (np.arange(RANK_CELLS) + 0.5) / RANK_CELLS)
        rows.append(row)
        others.append(strangers)
    return FoldScores(rows, matrix, others)


def _mean(maps: Sequence[Callable[[], Array]]) -> Array:
    total, count = np.zeros((2, len(maps[0]())))
    for read in maps:
        values = read()
        count += (known := np.isfinite(values))
        total += np.where(known, values, 0)
    # In the maps' own precision, so that identical maps differ from their mean by exactly 0.
    return np.asarray(total / np.maximum(count, 1), values.dtype)


def _blockwise_matrix(pairs: Sequence[Pair]) -> Array:
    step = max(BLOCK_VALUES // len(pairs[0].measured()), 1)
    blocks = [pairs[start : start + step] for start in range(0, len(pairs), step)]
    lines = []
    for rows in blocks:
        measured = np.stack([pair.measured() for pair in rows])
        lines.append(
            [
                correlation_matrix(measured, np.stack([p.predicted() for p in columns]))
                for columns in blocks
            ]
        )
    return np.block(lines)
