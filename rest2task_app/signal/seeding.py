"""Grow networks from seeds in one person's rest. The networks compete for signal and for locations."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import product
from rest2task_app.signal.functions import Function
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.layout import is_by_location
from rest2task_app.signal.places import places_of
from rest2task_app.signal.regions import on_either_side
from rest2task_app.signal.rest import Rest

SEED_MM = 8.0  # sigma of a seed
REACH_MM = 12.0  # from a seed to the nearest location, at the most
MARGIN_MM = 5.0  # sigma of the rim of a gap, where signal is distrusted
SMOOTHING_MM = 4.0  # sigma
APART_MM = 30.0
LEAST_LINK = 1e-3  # so that seeds without a distant partner count alike
LEAST_SYMMETRIC = 0.4  # of a network's seeds, which must be left on both sides to give way on both
GROWTH = 0.2  # the share of the locations that may join a network's seeds
JOINING_LOCATIONS = 20_000  # of a finer grid, about so many are enough to choose from
RIDGE = 0.5  # on the networks' unit time courses; at 0, each would lose all that it shares
# Networks fluctuate more slowly than the average location, so whitening overshoots its correlation.
OVERSHOOT, MOST_WHITENING = 1.4, 0.9
BLOCK_SECONDS = 30.0  # of the frames that resampling keeps together


@dataclass(frozen=True)
class Seeds:
    """One network's seeds on a grid."""

    blobs: Array  # seeds x locations
    apart: Array  # seeds x seeds: pairs that are neither neighbours nor mirror images
    intact: float  # the share of the seeds that has signal and lies clear of any gap
    are_symmetric: bool

    @classmethod
    def of(cls, function: Function, grid: Grid, clear: Array) -> "Seeds":
        """A seed gives way to the others as it loses `clear` locations.

        So does its mirror image, if enough is left, so that a gap does not draw the network away.
        """
        blobs, centres = _blobs(function, grid), function.centres
        sizes = np.maximum(blobs.sum(1), 1e-30)
        intact = float(np.mean(blobs @ clear / sizes))
        both = on_either_side(clear, grid)
        if are_symmetric := bool(np.mean(blobs @ both / sizes) >= LEAST_SYMMETRIC):
            clear = both
        folded = np.column_stack([np.abs(centres[:, 0]), centres[:, 1:]])
        apart = scipy.spatial.distance.cdist(folded, folded) > APART_MM
        weights = np.square(blobs @ clear / sizes)[:, None] * clear
        return cls((weights * blobs).astype(np.float32), apart, intact, are_symmetric)

    def start(self, courses: Array, frames: Array) -> Array:
        """Weigh the seeds, each by how well it agrees with the distant ones, as draws x seeds.

        `courses` is seeds x frames. Any place agrees with its neighbours and its mirror image,
        whichever network holds it.
        """
        courses = _unit(np.sqrt(frames)[:, None] * courses)
        links = (courses @ courses.mT * self.apart).clip(0) + LEAST_LINK
        weights = np.sqrt(np.abs(np.linalg.eigh(links)[1][..., -1]))
        total = np.maximum(weights @ self.blobs.sum(1), 1e-30)  # of the joined blobs, to become 1
        return np.asarray(weights / total[:, None], np.float32)


def clear_of_gaps(valid: Array, grid: Grid) -> Array:
    """Weigh each location from 0, in a gap or at its rim, to 1."""
    if grid.geometry is None or valid.all():
        return valid.astype(np.float32)
    near = grid.geometry.smooth((~valid).astype(np.float32), MARGIN_MM)
    return np.asarray(valid * (1 - 2 * near).clip(0))


class WhitenedRest:
    """A session's rest without its autocorrelation and its global signal, at unit length.

    The series are not filtered themselves: each product applies the filter to its smaller side.
    """

    def __init__(self, rest: Rest) -> None:
        self.valid = rest.valid
        self._series, follows = rest.series, np.diff(rest.times) < 1.5 * rest.seconds[1:]
        frames = scipy.sparse.eye_array(len(rest.series), format="csr", dtype=np.float32)
        later, earlier = frames[1:][follows], frames[:-1][follows]
        sample = rest.series[:, np.flatnonzero(rest.valid)[:: rest.valid.sum() // 1000 + 1]]
        lagged = ((later @ sample) * (earlier @ sample)).mean(0) / np.square(sample).mean(0)
        whitening = np.float32(np.clip(OVERSHOOT * np.nanmean(lagged), 0, MOST_WHITENING))
        self._filter = later - whitening * earlier
        self._blocks = (np.cumsum(rest.seconds[1:][follows]) // BLOCK_SECONDS).astype(int)

        squares = rest.filtered_squares(self._filter)
        self._shared = _unit(self._filter @ (rest.series @ _inverse_root(squares)))
        own = squares - np.square(self._filter.T @ self._shared @ rest.series)
        self._scale = _inverse_root(own * (own > 1e-4 * squares))

    @property
    def whole(self) -> Array:
        """Weights (1 x frames) that count each frame once."""
        return np.ones((1, len(self._blocks)), np.float32)

    @property
    def halves(self) -> Array:
        """Weights (2 x frames) that count only the first half, and only the second."""
        first = np.arange(len(self._blocks)) < len(self._blocks) // 2
        return 2 * np.array([first, ~first], np.float32)

    def resampled(self, draws: int) -> Array:
        """Weights (draws x frames) of a block bootstrap."""
        count = self._blocks[-1] + 1
        times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
        weights = times[:, self._blocks]
        return np.asarray(weights / weights.mean(1, keepdims=True), np.float32)

    def thinned(self, step: int) -> "WhitenedRest":
        """Keep one location in every `step`."""
        thinned = copy(self)
        thinned.valid, thinned._scale = self.valid[::step], self._scale[::step]
        thinned._series = self._series[:, ::step]
        if not is_by_location(self._series):  # a product cannot skip within rows
            thinned._series = np.ascontiguousarray(thinned._series)
        return thinned

    def courses(self, maps: Array) -> Array:
        """Sum the locations with each of some maps (... x locations), into ... x frames."""
        rows = (maps * self._scale).reshape(-1, maps.shape[-1])
        courses = self._without_shared((self._filter @ product(self._series, rows.T)).T)
        return courses.reshape(*maps.shape[:-1], -1)

    def products(self, courses: Array) -> Array:
        """Multiply each of some time courses (... x frames) with every location's."""
        rows = self._without_shared(courses.reshape(-1, courses.shape[-1])) @ self._filter
        return (product(rows, self._series) * self._scale).reshape(*courses.shape[:-1], -1)

    def _without_shared(self, rows: Array) -> Array:
        return np.asarray(rows - np.outer(rows @ self._shared, self._shared))


def grow(
    rest: WhitenedRest, seeds: Sequence[Seeds], wanted: list[int], frames: Array, grid: Grid
) -> Array:
    """Return the wanted networks' correlations with every location, as draws x those x locations.

    `frames` holds a weight for each frame of each draw. The locations that follow a network's
    seeds best, and better than any other's, join them.
    """
    root, valid = np.sqrt(frames)[:, None], rest.valid

    def unshared(courses: Array) -> Array:
        courses = _unit(root * courses)
        overlap = courses @ courses.mT + np.float32(RIDGE) * np.eye(len(seeds), dtype=np.float32)
        return np.asarray(root * _unit(np.linalg.solve(overlap, courses)))

    blobs = [network.blobs for network in seeds]  # all in one pass over the series
    of_seeds = np.split(rest.courses(np.vstack(blobs)), np.cumsum(list(map(len, blobs)))[:-1])
    pairs = zip(seeds, of_seeds, strict=True)
    start = np.stack([network.start(own, frames) @ own for network, own in pairs], 1)
    some = rest.thinned(max(grid.size // JOINING_LOCATIONS, 1))
    maps = some.products(unshared(start))
    least = np.quantile(maps[..., some.valid], 1 - GROWTH, axis=-1, keepdims=True)
    joining = (maps - least).clip(0) * (maps == maps.max(1, keepdims=True)) * some.valid
    maps = rest.products(unshared(start + some.courses(_sum_to_one(joining)))[:, wanted])
    if grid.geometry:
        maps = grid.geometry.smooth(maps, SMOOTHING_MM, valid)
    has_seeds = np.array([blobs[at].any() for at in wanted])
    return np.where(valid & has_seeds[:, None], maps, np.nan).astype(np.float32)


@lru_cache(maxsize=8)
def _blobs(function: Function, grid: Grid) -> Array:
    """Draw a function's seeds (seeds x locations). One that the grid does not reach is 0."""
    places = places_of(grid)
    assert places
    is_reached = places.distances(function.centres) <= REACH_MM
    return np.asarray(places.blobs(function.centres, SEED_MM) * is_reached[:, None])


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30))


def _sum_to_one(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(rows.sum(-1, keepdims=True), 1e-30), np.float32)


def _inverse_root(squares: Array) -> Array:
    return np.asarray(np.where(squares > 0, np.maximum(squares, 1e-30) ** -0.5, 0), np.float32)
