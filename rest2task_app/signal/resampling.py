"""Sparse weights that bring the positions of one file onto those of another."""

from __future__ import annotations

import itertools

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
    """Find, for each of our positions, theirs of the same vertex or voxel, or -1.

    Voxels are matched by where they lie, so their order and the box's orientation do not count.
    """
    matches = np.full(len(ours), -1)
    for name, count in ours.nvertices.items():
        if theirs.nvertices.get(name) == count:
            here, there = ours.name == name, np.flatnonzero(theirs.name == name)
            matches[here] = _places(ours.vertex[here], theirs.vertex[there], there)
    here, there = (np.flatnonzero(axis.vertex < 0) for axis in (ours, theirs))
    if len(here) and len(there):
        at = apply_affine(np.linalg.inv(theirs.affine) @ ours.affine, ours.voxel[here])
        voxels, shape = np.rint(at).astype(int), theirs.volume_shape
        if np.allclose(at, voxels, atol=1e-2):
            inside = ((voxels >= 0) & (voxels < shape)).all(1)
            wanted, listed = (
                np.ravel_multi_index(tuple(v.T), shape, mode="clip")
                for v in (voxels[inside], theirs.voxel[there])
            )
            matches[here[inside]] = _places(wanted, listed, there)
    return matches


def _places(wanted: Array, listed: Array, positions: Array) -> Array:
    """Look numbers up among those that are listed at some positions; -1 for one that is not."""
    if not len(listed):
        return np.full(len(wanted), -1)
    order = np.argsort(listed, kind="stable")
    found = order[np.searchsorted(listed, wanted, sorter=order).clip(max=len(listed) - 1)]
    return np.where(listed[found] == wanted, positions[found], -1)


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
