"""A sample of places in a person's rest, on which the checks of a scan work whatever its grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.layout import each_row
from rest2task_app.signal.rest import Rest

SPOTS = 1500
RADIUS_MM = 12.0  # over which a spot is averaged
AVERAGED_LOCATIONS = 20_000  # of a finer grid, only so many enter the spots


@dataclass(frozen=True)
class Spots:
    """Places that have signal, drawn at random and in random order."""

    rest: Rest
    grid: Grid
    columns: Array  # the location at the centre of each
    series: Array  # frames x spots
    removed: Sequence[Array]  # for each run, an orthonormal basis of what denoising took out

    @classmethod
    def of(cls, rest: Rest, grid: Grid, designs: Sequence[Array], count: int = SPOTS) -> "Spots":
        """`designs` holds what was regressed out of each run, as frames x regressors."""
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(rest.valid))
        columns, averaged = drawn[:count], np.sort(drawn[:AVERAGED_LOCATIONS])
        if grid.geometry and grid.is_placed:
            near = balls(grid.points[columns], grid.points[averaged])
            series = each_row(near, rest.series, averaged)
        else:
            series = rest.series[:, columns]
        with_constant = (np.column_stack([np.ones(len(design)), design]) for design in designs)
        removed = [scipy.linalg.orth(design).astype(np.float32) for design in with_constant]
        return cls(rest, grid, columns, np.ascontiguousarray(series, np.float32), removed)

    @cached_property
    def points(self) -> Array:
        return np.asarray(self.grid.points[self.columns])

    def slow(self, series: Array, most_frames: int) -> Array:
        """Low-pass frames x spots, pool the frames of a long scan, and give each column length 1."""
        slow, step = self.rest.low_pass @ series, -(-len(series) // most_frames)
        pooled = sum(slow[first::step][: len(slow) // step] for first in range(step))
        return unit_columns(np.asarray(pooled))

    def denoised(self, surrogate: Array) -> Array:
        """Treat frames x spots as denoising treated the scan, which makes even noise a little alike."""
        runs = np.split(surrogate, np.cumsum([len(basis) for basis in self.removed])[:-1])
        pairs = zip(runs, self.removed, strict=True)
        return np.concatenate([run - basis @ (basis.T @ run) for run, basis in pairs])


def balls(centres: Array, points: Array, radius: float = RADIUS_MM) -> "scipy.sparse.csr_array":
    """Mark, as centres x points, which points lie within a radius (mm) of each centre."""
    trees = scipy.spatial.KDTree(centres), scipy.spatial.KDTree(points)
    pairs = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    entries = np.ones(len(pairs), np.float32), (pairs["i"], pairs["j"])
    return scipy.sparse.csr_array(entries, (len(centres), len(points)))


def unit_columns(values: Array) -> Array:
    """Centre and scale each column, so that the products of columns are their correlations."""
    centred = values - values.mean(0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))


def without_shared(courses: Array, of: Array | None = None) -> Array:
    """Take from frames x spots the mean course of some spots, by default their own."""
    shared = unit_columns((courses if of is None else of).mean(1, keepdims=True))
    return np.asarray(courses - shared @ (shared.T @ courses))
