"""Whether a person's networks lie where a group's do, or displaced, or with left and right swapped.

Each test asks how much of the group's maps the person's resting modes can express, and sets that
against the same maps in the wrong place.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.signal.spots import RADIUS_MM, Spots, unit_columns, without_shared

MOST_FRAMES = 160
STEP_MM = 12.0  # along each axis
TURN_DEGREES = 15.0  # about each axis
FEWEST_SPOTS = 200
FEWEST_MAPS = 8  # to tell a swapped scan from one network that lies on the unusual side


def as_landmarks(maps: Array, grid: Grid) -> Array:
    """Smooth a group's maps (maps x locations) as a spot's average does, into locations x maps."""
    maps = np.nan_to_num(maps - np.nanmean(maps, 1, keepdims=True))
    if grid.geometry and grid.is_placed:
        maps = Cells.chosen_for(grid.geometry).smooth(maps, RADIUS_MM / 5**0.5)
    return np.ascontiguousarray(maps.T, np.float32)


class Placement:
    """A scan's spots, and the networks or activations of a group as `as_landmarks` gives them."""

    def __init__(self, spots: Spots, landmarks: Array) -> None:
        self._spots, self._maps, self._other = spots, landmarks, counterparts(spots.grid)

    def displacement(self) -> tuple[float, Array]:
        """Return the best fit of shifted or turned maps over that in place, and its shift (mm).

        It is below 1 for a scan that is in place, and NaN unless the grid is one of voxels. A shift
        loses the spots at the brain's edge, so the maps in place count with them or without,
        whichever fits better. Otherwise any network near the edge would seem to lie further in.
        """
        grid, spots = self._spots.grid, self._spots
        ratio, best_shift = np.nan, np.zeros(3)
        if not isinstance(grid, VolumeGrid):
            return ratio, best_shift
        tree = scipy.spatial.KDTree(grid.points, balanced_tree=False)
        whole = self._either_side(spots.columns, np.ones(len(spots.columns), bool))
        for shift, points in _moves(spots.points):
            gaps, there = tree.query(points, distance_upper_bound=0.75 * grid.zooms.max())
            if (inside := np.isfinite(gaps)).sum() >= FEWEST_SPOTS:
                moved, still = (self._either_side(at, inside) for at in (there, spots.columns))
                if not (gain := moved / max(still, whole)) <= ratio:
                    ratio, best_shift = gain, shift
        return ratio, best_shift

    def mirroring(self) -> float:
        """Return Student's t, over the maps, of how much better their mirror images fit.

        One network on the other side, as in a right-dominant person, cannot raise it above 1.
        """
        columns = self._spots.columns
        paired = self._other[columns] >= 0
        if self._maps.shape[1] < FEWEST_MAPS or paired.mean() < 0.5:
            return np.nan
        gains = self._expressed(self._other[columns], paired) - self._expressed(columns, paired)
        return float(gains.mean() / max(gains.std(ddof=1), 1e-6) * len(gains) ** 0.5)

    @cached_property
    def _modes(self) -> Array:
        """Modes x spots, each scaled by how much of a map it passes."""
        courses = unit_columns(without_shared(self._spots.slow(self._spots.series, MOST_FRAMES)))
        gram = courses @ courses.T
        lower = np.linalg.cholesky(gram + (gram.diagonal().mean() + 1e-6) * np.eye(len(gram)))
        return np.asarray(np.linalg.solve(lower, courses), np.float32)

    def _expressed(self, columns: Array, used: Array) -> Array:
        """Return each map's share that the modes express, when the spots read it at `columns`."""
        values = np.zeros((len(used), self._maps.shape[1]), np.float32)
        values[used] = unit_columns(self._maps[columns[used]])
        return np.asarray(np.square(self._modes @ values).sum(0))

    def _either_side(self, columns: Array, used: Array) -> float:
        """A person may have any one network on the other side."""
        columns = np.where(used, columns, 0)
        mirrored = np.where(self._other[columns] >= 0, self._other[columns], columns)
        shares = np.maximum(self._expressed(columns, used), self._expressed(mirrored, used))
        return max(float(shares.mean()), 1e-9)


def _moves(points: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each shift of the maps, which is 0 for a turn, and where some points then read them."""
    for shift in filter(any, itertools.product((-STEP_MM, 0, STEP_MM), repeat=3)):
        yield np.array(shift), points - shift
    for axis in (*np.eye(3), *-np.eye(3)):
        turn = scipy.spatial.transform.Rotation.from_rotvec(TURN_DEGREES * axis, degrees=True)
        yield np.zeros(3), turn.apply(points - points.mean(0)) + points.mean(0)
