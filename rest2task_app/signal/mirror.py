"""Each location's counterpart in the other hemisphere."""

from functools import lru_cache
from typing import TypeAlias

import nibabel as nib
import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal import fsaverage
from rest2task_app.signal.grid import DenseGrid, Grid, ParcelGrid, SurfaceGrid, VolumeGrid
from rest2task_app.signal.mesh import FLIP

Place: TypeAlias = tuple[int, ...]  # a voxel, or a hemisphere and a vertex


@lru_cache(maxsize=1)
def counterparts(grid: Grid) -> Array:
    """Find the column that mirrors each column; -1 on the midline, and where the grid has none."""
    if isinstance(grid, VolumeGrid):
        partners = _voxels(grid)
    elif isinstance(grid, DenseGrid):
        partners = _grayordinates(grid)
    elif isinstance(grid, SurfaceGrid):
        partners = _vertices(grid)
    else:
        assert isinstance(grid, ParcelGrid)
        partners = _parcels(grid)
    side = grid.side
    return np.where((partners >= 0) & (side * side[partners] < 0), partners, -1)


@lru_cache(maxsize=1)
def nearest_counterparts(grid: Grid) -> Array:
    """The same, but a location without one takes the nearest to its mirror image, or else itself."""
    other = counterparts(grid).copy()
    lacking = np.flatnonzero(other < 0)
    other[lacking] = lacking
    if grid.is_placed:
        lateral = lacking[grid.side[lacking] != 0]
        other[lateral] = scipy.spatial.KDTree(grid.points).query(grid.points[lateral] * FLIP)[1]
    return other


def _mirrored(voxels: Array, affine: Array) -> Array:
    """The nearest voxels to the mirror images. A tie always falls one way, so pairs are mutual."""
    reflection = np.linalg.inv(affine) @ np.diag([*FLIP, 1]) @ affine
    return np.asarray(np.floor(nib.affines.apply_affine(reflection, voxels) + 0.501), int)


def _voxels(grid: VolumeGrid) -> Array:
    voxels, columns = grid.voxels, np.full(grid.shape, -1)
    columns[tuple(voxels.T)] = np.arange(grid.size)
    mirrored = _mirrored(voxels, grid.affine)
    inside = np.asarray(((mirrored >= 0) & (mirrored < grid.shape)).all(1))
    return np.where(inside, columns[tuple((mirrored * inside[:, None]).T)], -1)


def _grayordinates(grid: DenseGrid) -> Array:
    points = grid.geometry.points
    placed, partners = np.flatnonzero(points.any(1)), np.full(grid.size, -1)
    if len(placed):
        gaps, nearest = scipy.spatial.KDTree(points[placed]).query(points[placed] * FLIP)
        partners[placed] = np.where(gaps <= grid.geometry.spacing, placed[nearest], -1)
    return partners


def _vertices(grid: SurfaceGrid) -> Array:
    """In fsLR, mirror vertices share a number. In fsaverage they are matched by their anatomy."""
    columns, count = np.full(grid.positions, -1), grid.counts[0]
    if not grid.has_mesh:
        return columns[grid.index]
    columns[grid.index] = np.arange(grid.size)
    same = np.arange(count)
    to_right, to_left = fsaverage.mirror_vertices(count) if grid.is_fsaverage else (same, same)
    return np.asarray(columns[np.concatenate([count + to_right, to_left])[grid.index]])


def _parcels(grid: ParcelGrid) -> Array:
    """The parcel that holds most of the mirror image. In fsLR, mirror vertices share a number."""
    axis, wanted = grid.axis, []
    owner: dict[Place, int] = {}
    for column, position in enumerate(grid.index):
        _, voxels, vertices = axis[int(position)]
        parcel_places: list[Place] = []
        other: list[Place] = []
        if len(voxels):
            parcel_places += map(tuple, voxels.tolist())
            other += map(tuple, _mirrored(voxels, axis.affine).tolist())
        for name, numbers in vertices.items():
            left = name.endswith("_LEFT")
            parcel_places += [(left, number) for number in numbers.tolist()]
            other += [(not left, number) for number in numbers.tolist()]
        owner |= dict.fromkeys(parcel_places, column)
        wanted.append(other)
    votes = ([owner[place] for place in places if place in owner] for places in wanted)
    return np.array([np.bincount(ballot).argmax() if ballot else -1 for ballot in votes])
