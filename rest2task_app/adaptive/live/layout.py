"""Where the head and the networks lie in a person's scan."""

import hashlib
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from rest2task_app.adaptive.live.motion import head_mask
from rest2task_app.adaptive.live.placing import Placed
from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.tensors import load_arrays, save_arrays
from rest2task_app.signal.grid import VolumeGrid

LEAST_IN_HEAD = 0.8  # of a network's voxels in the scan
LEAST_IN_VIEW = 1 / 3  # of a network's volume; templates are larger than most heads
SMALLEST_CLUSTER = 1600  # cubic mm: the paper's 200 voxels of 2 mm


@dataclass(frozen=True, eq=False)
class Layout:
    grid: VolumeGrid  # the head's voxels
    members: Array  # networks x voxels
    clusters: Array  # networks x voxels: a row of `centres`, or -1
    centres: Array  # clusters x 3, in the maps' millimetres
    points: Array  # voxels x 3, likewise
    digest: Array  # of the maps; people who share it share a space

    @classmethod
    def of(cls, reference: Volume, maps: list[Placed], threshold: float | None) -> "Layout":
        head = head_mask(reference.values).ravel(order="F")
        masks = [_mask(placed, threshold) for placed in maps]
        members: list[Array] = []
        clusters, digest = [], hashlib.sha256()
        centres: list[Array] = []
        for placed, mask in zip(maps, masks, strict=True):
            inside = placed.pull(mask.astype(np.float32)) >= 0.5
            _check_fit(placed, mask, inside, head, _voxel_volume(reference))
            if any(np.array_equal(inside[head], other) for other in members):
                raise InputError(
                    f"{placed.path} covers the same voxels as another network. Check the paths."
                )
            members.append(inside[head])
            labels, cluster_centres = _clusters(mask, placed.source)
            pulled = placed.pull(labels, order=0)[head]
            clusters.append(np.where(pulled > 0, pulled - 1 + len(centres), -1))
            centres += cluster_centres
            digest.update(placed.source.grid.lattice_id.encode() + mask.tobytes())
        return cls(
            reference.grid.subset(head),
            np.array(members),
            np.array(clusters, np.int32),
            np.reshape(centres, (-1, 3)),
            maps[0].points[head].astype(np.float32),
            np.frombuffer(digest.digest(), np.uint8),
        )

    @classmethod
    def load(cls, path: Path) -> "Layout":
        arrays = load_arrays(path)
        index, shape, affine = (arrays.pop(name) for name in ("index", "shape", "affine"))
        return cls(VolumeGrid(index, tuple(shape.tolist()), affine), **arrays)

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        save_arrays(path, self.grid.to_arrays() | arrays)

    def means(self, values: Array) -> Array:
        return np.array([values[member].mean(dtype=float) for member in self.members])

    def means_of(self, placed: Placed) -> Array:
        """Each network's mean of a statistical map, in which 0 is no value."""
        values = placed.source.values
        total, known = (
            self.means(placed.pull(volume)[self.grid.index])
            for volume in (values, (values != 0).astype(np.float32))
        )
        if known.min() < 0.5:
            raise InputError(
                f"{placed.path} has values in only {known.min():.0%} of one of the networks. "
                "Give an unthresholded map, and check its space and the transform."
            )
        return np.asarray(total / known)


def _mask(placed: Placed, threshold: float | None) -> Array:
    values = placed.source.values
    if threshold is None and len(np.unique(values[values != 0])) > 1:
        raise InputError(
            f"{placed.path} is not a mask: its values run from {values.min():.3g} to "
            f"{values.max():.3g}. Set threshold in [networks], or give one mask for each network."
        )
    mask = values != 0 if threshold is None else values > threshold
    if not mask.any():
        raise InputError(
            f"{placed.path} has no voxel above {threshold or 0:g}. Check it, and the threshold."
        )
    return np.asarray(mask)


def _check_fit(placed: Placed, mask: Array, inside: Array, head: Array, voxel: float) -> None:
    in_view = inside.sum() * voxel / (mask.sum() * _voxel_volume(placed.source))
    in_head = (inside & head).sum() / max(inside.sum(), 1)
    if in_view < LEAST_IN_VIEW or in_head < LEAST_IN_HEAD:
        raise InputError(
            f"{placed.path} does not fit the reference: {min(in_view, 1):.0%} of the network is in "
            f"the field of view, and {in_head:.0%} of that in the head. Check that the reference "
            "and the transform are this person's, and that it leads from the maps to the scan."
        )


def _clusters(mask: Array, source: Volume) -> tuple[Array, list[Array]]:
    """The large connected parts, numbered from 1, and their centres."""
    labels, count = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())[1:] * _voxel_volume(source)
    large, renumber = np.flatnonzero(sizes >= SMALLEST_CLUSTER) + 1, np.zeros(count + 1, np.int32)
    renumber[large] = np.arange(len(large)) + 1
    centres = ndimage.center_of_mass(mask, labels, large)
    return renumber[labels], [apply_affine(source.affine, centre) for centre in centres]


def _voxel_volume(volume: Volume) -> float:
    return float(abs(np.linalg.det(volume.affine)))
