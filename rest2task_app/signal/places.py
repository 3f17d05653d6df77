"""Where a grid's locations lie in MNI space, so that published coordinates can be put on any grid."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import scipy
from nibabel.affines import apply_affine

from rest2task_app.arrays import Array
from rest2task_app.signal import fsaverage, mesh
from rest2task_app.signal.grid import AxisGrid, Grid, SurfaceGrid
from rest2task_app.signal.mesh import FLIP

# Turns the fsLR sphere of mesh.py onto fsaverage's left sphere: an axis times its angle in degrees.
# Half of the vertices then lie within 4 mm of their place on HCP's average midthickness surface.
FSLR_ONTO_FSAVERAGE = (19, 15, 2)
FINEST = 40962  # vertices of the fsaverage mesh on which fsLR's are looked up
# The cerebellum lies under a tent, z = a + b |x|, and behind a plane.
TENTORIUM = (-8.0, -0.42)
FRONT_OF_CEREBELLUM_MM = -35.0


@dataclass(frozen=True)
class Places:
    """The voxels and vertices of a grid whose places are known. A parcel has many of them."""

    points: Array  # members x 3, in mm
    columns: Array  # the location to which each belongs
    size: int  # of the grid

    def mean(self, values: Array) -> Array:
        """Average the values of each location's members. It is 0 without members."""
        counts = np.bincount(self.columns, minlength=self.size)
        return np.bincount(self.columns, values, self.size) / np.maximum(counts, 1)

    def blobs(self, centres: Array, sigma: float) -> Array:
        """Draw a Gaussian of height 1 around each centre (mm), as centres x locations."""
        blobs = np.exp(self._squared_distances(centres) / (-2 * sigma**2))
        return np.array(list(map(self.mean, blobs)), np.float32)

    def within(self, centres: Array, radius: float) -> Array:
        """Mark the locations that lie mostly within a radius of a centre (mm), or else most so."""
        shares = self.mean(self._squared_distances(centres).min(0) <= radius**2)
        return np.asarray((shares > 0) & (shares >= min(0.5, shares.max() / 2)))

    def distances(self, centres: Array) -> Array:
        """Measure from each centre to the nearest place, in mm."""
        return np.asarray(np.sqrt(self._squared_distances(centres).min(1)))

    def _squared_distances(self, centres: Array) -> Array:
        return np.asarray(scipy.spatial.distance.cdist(centres, self.points, "sqeuclidean"))

    @property
    def cerebrum(self) -> Array:
        """Mark the locations above the cerebellum, roughly."""
        x, y, z = self.points.T
        is_below = (y < FRONT_OF_CEREBELLUM_MM) & (z < TENTORIUM[0] + TENTORIUM[1] * np.abs(x))
        return np.asarray(self.mean(is_below) < 0.5)


def on_both_sides(centres: Array) -> Array:
    """Add their mirror images to some points (n x 3)."""
    return np.vstack([centres, centres * FLIP])


@lru_cache(maxsize=1)
def places_of(grid: Grid) -> Places | None:
    """Find a grid's places, if most are known. Voxels are taken to be in MNI space."""
    if isinstance(grid, SurfaceGrid) and grid.is_fsaverage:
        sides = [fsaverage.midthickness(right, grid.counts[0]) for right in (False, True)]
        points, columns = np.vstack(sides)[grid.index], np.arange(grid.size)
    elif isinstance(grid, AxisGrid):
        axis, columns = grid.members
        points = _of_grayordinates(axis)
    else:
        points, columns = grid.points, np.arange(grid.size)
    known = np.isfinite(points[:, 0])
    return Places(points[known], columns[known], grid.size) if known.mean() > 0.5 else None


def _of_grayordinates(axis: Any) -> Array:
    """The points of a `BrainModelAxis`; NaN for the vertices of another mesh than fsLR's 32k."""
    points = np.full((len(axis), 3), np.nan)
    if (voxels := axis.volume_mask).any():
        points[voxels] = apply_affine(axis.affine, axis.voxel[voxels])
    for side, flip in (("LEFT", 1), ("RIGHT", FLIP)):
        name = f"CIFTI_STRUCTURE_CORTEX_{side}"
        if axis.nvertices.get(name) == mesh.STANDARD_VERTICES:
            points[axis.name == name] = _left_fslr()[axis.vertex[axis.name == name]] * flip
    return points


@cache
def _left_fslr() -> Array:
    turn = scipy.spatial.transform.Rotation.from_rotvec(FSLR_ONTO_FSAVERAGE, degrees=True)
    tree = scipy.spatial.KDTree(fsaverage.sphere(False, FINEST))
    nearest = tree.query(turn.apply(np.array(mesh.sphere(mesh.STANDARD_VERTICES))))[1]
    return np.asarray(fsaverage.midthickness(False, FINEST)[nearest])
