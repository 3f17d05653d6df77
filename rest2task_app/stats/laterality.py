"""Laterality indices, from -1 (right) to 1 (left): of a map, and of a person's rest."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.layout import columns_of
from rest2task_app.signal.mirror import counterparts
from rest2task_app.signal.regions import LANGUAGE, cerebrum, language_regions, on_either_side
from rest2task_app.signal.rest import Rest

FRACTIONS = np.arange(1, 11) / 50  # of the locations, counted as active
LATERAL = 0.2  # the customary bound between a bilateral and a one-sided index
RAISED = 0.5  # SDs of a map, by which its language regions must stand out
HALF_PASS = 1 / 200  # the share of the variance at which a mode of the rest passes half of a seed
DISCOVERY_RATE = 0.05
FEWEST_PAIRS = 10
SAMPLED_PAIRS = 4000
SAMPLED_FRAMES = 500


def index_curves(values: Array, side: Array, regions: Array) -> Array:
    """Compute (left - right) / (left + right) of the activation above each of the map's thresholds.

    `regions` marks regions x locations. The result is regions x thresholds, and NaN where a region
    has no such activation.
    """
    lateral = np.isfinite(values) & (side != 0)
    if not lateral.any():
        return np.full((len(regions), len(FRACTIONS)), np.nan)
    ordered = np.sort(values[lateral])  # several times faster than np.quantile's partition
    places = (1 - FRACTIONS) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    thresholds = below + (above - below) * (places % 1)
    active = np.flatnonzero(lateral & (values > thresholds.min()))
    excess = np.maximum(values.take(active) - thresholds[:, None], 0).T
    inside = regions.take(active, 1).astype(float)
    total = inside @ excess
    return np.asarray(-(inside * side.take(active)) @ excess / np.where(total, total, np.nan))


def balanced_curves(values: Array, grid: Grid, regions: Array) -> Array:
    """Compute the same without the mirror image of a gap, which would tip the index."""
    known = on_either_side(np.isfinite(values), grid)
    return index_curves(np.where(known, values, np.nan), grid.side, regions)


def map_indices(values: Array, grid: Grid, regions: Array) -> Array:
    """Average each region's balanced curve. A region that is never active has the index 0."""
    return mean_index(balanced_curves(values, grid, regions))


def map_index(values: Array, grid: Grid, region: Array) -> float:
    """The same, over one region."""
    return float(map_indices(values, grid, region[None])[0])


def mean_index(curves: Array) -> Array:
    """Average curves (... x thresholds) over the thresholds at which they have a value."""
    return np.asarray(np.nansum(curves, -1) / np.maximum(np.isfinite(curves).sum(-1), 1))


def lost_share(known: Array, grid: Grid, region: Array) -> float:
    """Return the share of a region that has no value, or whose mirror image has none."""
    return 1 - float(on_either_side(known, grid)[region].mean())


def is_only_noise(z: Array) -> bool:
    """Whether no location of a z map is significantly active, by Benjamini and Hochberg's rule."""
    p = np.sort(scipy.special.ndtr(-z[z > 0]))
    tested = np.count_nonzero(np.nan_to_num(z))
    return not (p * tested <= DISCOVERY_RATE * np.arange(1, len(p) + 1)).any()


def is_raised_in_language_regions(values: Array, grid: Grid) -> bool:
    """Whether a map stands out there, in either hemisphere."""
    if not (regions := language_regions(grid)):
        return False
    known = np.isfinite(values)
    insides = (values[regions[LANGUAGE] & known & (grid.side == side)] for side in (-1, 1))
    highest = max((inside.mean() for inside in insides if inside.size), default=np.nan)
    return bool(known.any() and highest > values[known].mean() + RAISED * values[known].std())


def shows_language(group: Array, grid: Grid) -> bool:
    """Whether a group's map shows the language network: raised in its regions, more on the left."""
    if not is_raised_in_language_regions(group, grid):
        return False
    return map_index(group, grid, language_regions(grid)[LANGUAGE]) > LATERAL


@dataclass(frozen=True)
class PairedRest:
    """The small part of a rest that its indices come from: places that mirror each other."""

    intact: Array  # for each of the grid's pairs, whether both sides have signal
    series: Array  # some low-passed frames x the left sides of those, then the right

    @classmethod
    def of(cls, rest: Rest, grid: Grid) -> "PairedRest":
        left, right = pairs = _pairs(grid)
        intact = rest.valid[left] & rest.valid[right]
        frames = rest.low_pass[:: -(-len(rest.series) // SAMPLED_FRAMES)]
        return cls(intact, frames @ columns_of(rest.series, pairs[:, intact].ravel()))


def resting_indices(rest: PairedRest, group: Array, grid: Grid) -> tuple[Array, Array]:
    """Compute, for each group map, an index from rest alone, and the share of its seed that has no signal.

    The seed is the map's active part minus its mirror image, and is projected onto the person's
    resting modes. A network that both hemispheres share cancels. A one-sided network comes back
    on the side where this person has it. Mirroring the group map changes nothing, and mirroring
    the rest changes only the sign, so the index cannot lean on the group's side.
    """
    pairs, intact = _pairs(grid), rest.intact
    indices, lost = np.full(len(group), np.nan), np.zeros(len(group))
    if intact.sum() < FEWEST_PAIRS:
        return indices, lost
    seeds = np.stack([_seed(values[pairs]) for values in group])
    size = np.abs(seeds).sum((1, 2))
    lost = np.abs(seeds[..., ~intact]).sum((1, 2)) / np.maximum(size, 1e-30)
    seeds = seeds[..., intact].reshape(len(group), -1)
    series = rest.series - rest.series.mean(1, keepdims=True)
    gram = (series @ series.T).astype(float)
    gram += HALF_PASS * np.trace(gram) * np.eye(len(gram))
    projected = np.linalg.solve(gram, series @ seeds.T).T.astype(np.float32) @ series
    side = np.repeat([-1, 1], intact.sum())
    for at in np.flatnonzero(seeds.any(1)):
        curves = index_curves(projected[at] * np.sign(seeds[at]), side, np.ones((1, len(side))))
        indices[at] = mean_index(curves[0])
    return indices, lost


@lru_cache(maxsize=1)
def _pairs(grid: Grid) -> Array:
    """Left and right columns (2 x pairs) that mirror each other, thinned on a fine grid."""
    other = counterparts(grid)
    is_mutual = (other >= 0) & (other[other] == np.arange(grid.size))
    left = np.flatnonzero((grid.side < 0) & is_mutual & cerebrum(grid))
    if len(left) > SAMPLED_PAIRS:
        left = np.sort(np.random.default_rng(0).choice(left, SAMPLED_PAIRS, replace=False))
    return np.stack([left, other[left]])


def _seed(values: Array) -> Array:
    """How much more active each location (2 x pairs) is than its mirror image."""
    if not np.isfinite(values).any():
        return np.zeros_like(values)
    active = (values - np.nanquantile(values, 1 - FRACTIONS[-1])).clip(0)
    return np.asarray(np.nan_to_num(active - active[::-1]), np.float32)
