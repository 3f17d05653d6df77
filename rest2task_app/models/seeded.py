"""A person's own networks, grown from published seeds, and the side of their language network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal import functions, seeding
from rest2task_app.signal.functions import BUILT_IN, Function
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.regions import LANGUAGE, language_regions
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.laterality import lost_share, map_indices
from rest2task_app.stats.scores import correlation

RESAMPLES = 20
RIVAL_MM = 20.0  # a built-in function with a nearer seed does not compete with a user's
WIDENINGS = (1, 1.5, 2.5, 4)  # of the seeds, to make up whatever smooth noise spreads around them


@dataclass(frozen=True)
class Network:
    """One function's network in one session. Maps are z scores, NaN where there is no signal."""

    values: Array
    resampled: Array  # resamples x locations
    stability: float  # r of the maps of the rest's two halves, less what falls off from the seeds
    seeds: seeding.Seeds

    @property
    def sd(self) -> Array:
        return np.asarray(self.resampled.std(0, ddof=1))


@dataclass(frozen=True)
class LanguageSide:
    """The indices of a person's language network, in the order of `language_regions`."""

    indices: Array
    errors: Array  # their SDs over resamples of the rest; 0 where there are none
    lost: float  # the share of the regions that lacks signal on one side or both

    @classmethod
    def of(cls, network: Network, grid: Grid) -> "LanguageSide":
        """Seeds that are left on one side only would draw the network there, so they give no index."""
        regions = np.stack([*language_regions(grid).values()])
        if not network.seeds.are_symmetric:
            return cls(np.full(len(regions), np.nan), np.zeros(len(regions)), 1.0)
        whole, *others = (
            map_indices(v, grid, regions) for v in (network.values, *network.resampled)
        )
        errors = np.std(others, 0, ddof=1) if others else 0 * whole
        lost = lost_share(np.isfinite(network.values), grid, language_regions(grid)[LANGUAGE])
        return cls(whole, errors, lost)

    @property
    def index(self) -> float:
        """Over the frontal and temporal regions together."""
        return float(self.indices[0])

    def to_array(self) -> Array:
        return np.array([*self.indices, self.lost])

    @classmethod
    def from_array(cls, array: Array) -> "LanguageSide":
        return cls(array[:-1], 0 * array[:-1], float(array[-1]))


def networks_of(
    rest: Rest, grid: Grid, chosen: Sequence[Function], resamples: int = RESAMPLES
) -> dict[Function, Network]:
    """Grow the chosen functions. Those that are built in come out alike, whichever are chosen."""
    whitened = seeding.WhitenedRest(rest)
    built_in = [function for function in chosen if function in BUILT_IN]
    own = [function for function in chosen if function not in BUILT_IN]
    rivals = [function for function in BUILT_IN if _lies_apart(function, own)] if own else []
    networks: dict[Function, Network] = {}
    for wanted, others in ((built_in, BUILT_IN), (own, rivals)):
        if wanted:
            competing = list(dict.fromkeys([*others, *wanted]))
            networks |= _grown(whitened, grid, competing, wanted, resamples)
    return networks


def language_side(rest: Rest, grid: Grid, resamples: int = RESAMPLES) -> LanguageSide:
    """Find the side of a person's language network. Its uncertainty needs resamples."""
    (network,) = networks_of(rest, grid, [functions.LANGUAGE], resamples).values()
    return LanguageSide.of(network, grid)


def _grown(
    rest: seeding.WhitenedRest,
    grid: Grid,
    competing: Sequence[Function],
    wanted: Sequence[Function],
    resamples: int,
) -> dict[Function, Network]:
    clear = seeding.clear_of_gaps(rest.valid, grid)
    seeds = [seeding.Seeds.of(function, grid, clear) for function in competing]
    frames = (
        np.vstack([rest.whole, rest.halves, rest.resampled(resamples)]) if resamples else rest.whole
    )
    places = list(map(competing.index, wanted))
    correlations = seeding.grow(rest, seeds, places, frames, grid)
    maps = np.arctanh(correlations.clip(-0.999, 0.999)) * max(frames.shape[1] - 3, 1) ** 0.5
    halos = _halos(seeds, rest.valid) if resamples else None
    networks = {}
    for function, at, draws in zip(wanted, places, maps.swapaxes(0, 1), strict=True):
        stability = np.nan if halos is None else _stability(draws[1:3, rest.valid], halos)
        networks[function] = Network(draws[0], draws[3:], stability, seeds[at])
    return networks


def _halos(seeds: Sequence[seeding.Seeds], valid: Array) -> Array:
    """An orthonormal basis (valid locations x maps) of blobs of several widths around all seeds."""
    blobs = [
        (each.blobs[:, valid] ** (1 / width**2)).sum(0) for each in seeds for width in WIDENINGS
    ]
    return np.asarray(scipy.linalg.orth(np.column_stack([np.ones(valid.sum()), *blobs])))


def _stability(halves: Array, halos: Array) -> float:
    """Even noise follows a seed nearby, in both halves alike, so that part does not count."""
    return correlation(*(halves - halves @ halos @ halos.T))


def _lies_apart(function: Function, others: Sequence[Function]) -> bool:
    theirs = np.vstack([other.centres for other in others])
    return bool(scipy.spatial.distance.cdist(function.centres, theirs).min() > RIVAL_MM)
