"""Which hemisphere a map favours, and which one a person's rest does."""

from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.signal.rest import Rest

FRACTIONS = np.arange(1, 11) / 50  # of the locations, counted as active
HALF_PASS = 1 / 200  # the share of the variance at which a mode of the rest passes half of a seed
FEWEST_PAIRS = 10
SAMPLED_PAIRS = 4000
SAMPLED_FRAMES = 500


@dataclass(frozen=True)
class Laterality:
    """What can be said of one predicted map. An index runs from -1 (right) to 1 (left)."""

    curve: Array  # the predicted map's index at each of `FRACTIONS`
    group_curve: Array  # the group map's
    index: float  # the estimate of the index that a measurement would give
    low: float  # its 90% interval; NaN without a calibration
    high: float
    side: str  # left, right, bilateral or undetermined
    reason: str  # one sentence on why
    agreement: float  # cross-validated r of predicted and measured indices; NaN if unknown
    same_side: float  # cross-validated share of people whose two indices have one sign

    def to_json(self) -> dict[str, object]:
        return {
            "Side": self.side,
            "Reason": self.reason,
            "Index": _number(self.index),
            "Interval90": [_number(self.low), _number(self.high)],
            "ActiveFractions": FRACTIONS.tolist(),
            "MapIndex": list(map(_number, self.curve)),
            "GroupMapIndex": list(map(_number, self.group_curve)),
            "CrossValidatedAgreement": _number(self.agreement),
            "CrossValidatedSameSide": _number(self.same_side),
        }


def index_curve(values: Array, side: Array) -> Array:
    """(left - right) / (left + right) of the activation above each threshold."""
    lateral = np.isfinite(values) & (side != 0)
    if not lateral.any():
        return np.full(len(FRACTIONS), np.nan)
    above = (values[lateral] - np.quantile(values[lateral], 1 - FRACTIONS)[:, None]).clip(0)
    return np.asarray(-(above @ side[lateral]) / np.maximum(above.sum(1), 1e-30))


def balanced_curve(values: Array, grid: Grid) -> Array:
    """Compute a map's laterality curve without the mirror image of a gap, which would tip it."""
    other = counterparts(grid)
    return index_curve(np.where((other >= 0) & np.isnan(values[other]), np.nan, values), grid.side)


def resting_indices(rest: Rest, group: Array, grid: Grid) -> tuple[Array, Array]:
    """Compute, for each group map, an index from rest alone, and the share of its seed that has no signal.

    The seed is the map's active part minus its mirror image, and is projected onto the person's
    resting modes. A network that both hemispheres share cancels. A one-sided network comes back
    on the side where this person has it. Mirroring the group map changes nothing, and mirroring
    the rest changes only the sign, so the index cannot lean on the group's side.
    """
    pairs = _pairs(grid)
    indices, lost = np.full(len(group), np.nan), np.zeros(len(group))
    intact = rest.valid[pairs].all(0)
    if intact.sum() < FEWEST_PAIRS:
        return indices, lost
    seeds = np.stack([_seed(values[pairs]) for values in group])
    size = np.abs(seeds).sum((1, 2))
    lost = np.abs(seeds[..., ~intact]).sum((1, 2)) / np.maximum(size, 1e-30)
    columns, seeds = pairs[:, intact].ravel(), seeds[..., intact].reshape(len(group), -1)
    series = (rest.low_pass @ rest.series[:, columns])[:: -(-len(rest.series) // SAMPLED_FRAMES)]
    series -= series.mean(1, keepdims=True)
    gram = (series @ series.T).astype(float)
    gram += HALF_PASS * np.trace(gram) * np.eye(len(gram))
    projected = np.linalg.solve(gram, series @ seeds.T).T.astype(np.float32) @ series
    side = np.repeat([-1, 1], intact.sum())
    for at in np.flatnonzero(seeds.any(1)):
        indices[at] = index_curve(projected[at] * np.sign(seeds[at]), side).mean()
    return indices, lost


def _pairs(grid: Grid) -> Array:
    """Left and right columns (2 x pairs) that mirror each other, thinned on a fine grid."""
    other = counterparts(grid)
    left = np.flatnonzero((grid.side < 0) & (other >= 0) & (other[other] == np.arange(grid.size)))
    if len(left) > SAMPLED_PAIRS:
        left = np.sort(np.random.default_rng(0).choice(left, SAMPLED_PAIRS, replace=False))
    return np.stack([left, other[left]])


def _seed(values: Array) -> Array:
    """How much more active each location (2 x pairs) is than its mirror image."""
    if not np.isfinite(values).any():
        return np.zeros_like(values)
    active = (values - np.nanquantile(values, 1 - FRACTIONS[-1])).clip(0)
    return np.asarray(np.nan_to_num(active - active[::-1]), np.float32)


def _number(value: float) -> float | None:
    return round(float(value), 3) if np.isfinite(value) else None
