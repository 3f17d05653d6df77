"""Sparse weights that bring the positions of one file onto those of another."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy
from nibabel import cifti2
from nibabel.affines import apply_affine

from rest2task_app.arrays import Array


def selection(positions: Array, count: int) -> scipy.sparse.csr_array:
    """Build rows that each pick one of `count` positions, or none where it is -1."""
    rows = np.flatnonzero(positions >= 0)
    return scipy.sparse.csr_array(
        (np.ones(len(rows)), (rows, positions[rows])), (len(positions), count)
    )


def voxel_weights(
    voxels: Array, into_source: Array, shape: tuple[int, ...], nearest: bool
) -> scipy.sparse.csr_array:
    """Weigh voxels (n x 3) x the positions of a box, given the affine from those voxels into the box.

    A voxel that is larger than the box's averages several points, against aliasing.
    """
    counts = np.maximum(np.rint(np.linalg.norm(into_source[:3, :3], axis=0)), 1).astype(int)
    within = [
        (np.arange(n) + 0.5) / n - 0.5 for n in ([1, 1, 1] if nearest else counts.clip(1, 10))
    ]
    offsets = list(itertools.product(*within))
    total = scipy.sparse.csr_array((len(voxels), int(np.prod(shape))))
    for offset in offsets:
        at = apply_affine(into_source, voxels + offset).round(3)
        total += _trilinear(np.floor(at + 0.5) if nearest else at, shape)
    return total / len(offsets)


def matching_grayordinates(ours: cifti2.BrainModelAxis, theirs: cifti2.BrainModelAxis) -> Array:
    """Find, for each of our positions, theirs of the same vertex or voxel, or -1."""
    meshes = all(theirs.nvertices.get(name, n) == n for name, n in ours.nvertices.items())
    boxes = ours.affine is None or theirs.affine is None or np.allclose(ours.affine, theirs.affine)
    place = {key: at for at, key in enumerate(_identities(theirs))} if meshes and boxes else {}
    return np.array([place.get(key, -1) for key in _identities(ours)])


def _identities(axis: cifti2.BrainModelAxis) -> list[tuple[Any, ...]]:
    return list(zip(axis.name.tolist(), axis.vertex.tolist(), *axis.voxel.T.tolist(), strict=True))


def _trilinear(at: Array, shape: tuple[int, ...]) -> scipy.sparse.csr_array:
    """Interpolation weights of a box's voxels for points (n x 3) in voxel coordinates."""
    floor, rows, columns, weights = np.floor(at).astype(int), [], [], []
    for step in itertools.product((0, 1), repeat=3):
        corner = floor + step
        weight = (1 - np.abs(at - corner)).prod(1)
        used = np.flatnonzero((weight > 0) & (corner >= 0).all(1) & (corner < shape).all(1))
        rows.append(used)
        columns.append(np.ravel_multi_index(tuple(corner[used].T), shape, order="F"))
        weights.append(weight[used])
    entries = (np.concatenate(weights), (np.concatenate(rows), np.concatenate(columns)))
    return scipy.sparse.csr_array(entries, (len(at), int(np.prod(shape))))
