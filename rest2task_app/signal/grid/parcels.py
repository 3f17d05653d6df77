"""Parcels, as a CIFTI file, an atlas or the header of a table gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy
from nibabel import cifti2
from nibabel.affines import apply_affine

from rest2task_app.arrays import Array
from rest2task_app.signal import cifti, mesh, resampling
from rest2task_app.signal.grid.base import Grid, GridMismatchError
from rest2task_app.signal.grid.dense import AxisGrid, CiftiGrid
from rest2task_app.signal.grid.volume import VolumeGrid

UNKNOWN = "CIFTI_STRUCTURE_OTHER"  # of the stand-in members of parcels that have only a name


class ParcelGrid(CiftiGrid):
    """A dense map comes here as the mean of each parcel."""

    kind = "parcels"
    extension = ".pscalar.nii"
    takes = ("parcels", "volume", "grayordinates", "surface")
    intent = "ConnParcelScalr"
    geometry = None

    def __str__(self) -> str:
        return f"{self.positions} parcels"

    @property
    def has_members(self) -> bool:
        """Whether it is known what the parcels consist of. A table only names them."""
        return UNKNOWN not in self.axis.nvertices

    @property
    def members(self) -> tuple[Any, Array]:
        axis, owners = _members_of(self.xml)
        used = np.isin(owners, self.index)
        return axis[used], np.searchsorted(self.index, owners[used])

    def _weights(self, source: Grid, nearest: bool) -> scipy.sparse.csr_array:
        if isinstance(source, ParcelGrid):
            return resampling.selection(self._same_parcels(source)[self.index], source.positions)
        axis, columns = self.members
        if isinstance(source, AxisGrid):
            matches = resampling.matching_grayordinates(axis, source.axis)
            of_members = resampling.selection(matches, source.positions)
        elif axis.surface_mask.any():
            raise GridMismatchError(f"it has {source}, where {self} of a surface are needed")
        else:
            assert isinstance(source, VolumeGrid)
            into_source = np.linalg.inv(source.affine) @ axis.affine
            of_members = resampling.voxel_weights(axis.voxel, into_source, source.shape, nearest)
        if not of_members.nnz:
            raise GridMismatchError(f"its {source} lie in none of the {self} that are needed")
        shares = 1 / np.bincount(columns)[columns], (columns, np.arange(len(columns)))
        return scipy.sparse.csr_array(shares, (self.size, len(columns))) @ of_members

    def _same_parcels(self, source: ParcelGrid) -> Array:
        """Find each of our positions in a source that has the same parcels, in any order."""
        ours, theirs = self.axis.name.tolist(), source.axis.name.tolist()
        if source.axis == self.axis:
            return np.arange(self.positions)
        if sorted(ours) == sorted(set(theirs)) == sorted(theirs):
            place = {name: position for position, name in enumerate(theirs)}
            positions = np.array([place[name] for name in ours])
            if not (self.has_members and source.has_members):
                return positions
            (axis, owners), (other, other_owners) = map(_members_of, (self.xml, source.xml))
            matches = resampling.matching_grayordinates(axis, other)
            same_members = len(axis) == len(other) and matches.min() >= 0
            if same_members and np.array_equal(other_owners[matches], positions[owners]):
                return positions
        raise GridMismatchError(f"its {source} are not the same {self} that are needed")

    def take_labels(self, labels: Array, source: Grid) -> Array:
        """A parcel gets the label that most of its members have."""
        kinds, numbers = np.unique(np.rint(labels).astype(np.int64), return_inverse=True)
        weights = self.transfer(source, True)[:, source.index]
        votes = (weights @ resampling.selection(numbers, len(kinds))).toarray()
        return np.asarray(kinds[votes.argmax(1)] * votes.any(1))

    @cached_property
    def points(self) -> Array:
        """The centre of each parcel, where its grayordinates would lie in a dense grid."""
        axis, centres = self.axis, np.zeros((self.size, 3))
        for centre, position in zip(centres, self.index, strict=True):
            _, voxels, vertices = axis[int(position)]
            members = [apply_affine(axis.affine, voxels)] if len(voxels) else []
            for name, numbers in vertices.items():
                if axis.nvertices[name] == mesh.STANDARD_VERTICES:
                    sphere = mesh.place_vertices(numbers, mesh.STANDARD_VERTICES)
                    members.append(mesh.beside_midline(sphere, name.endswith("_RIGHT")))
            centre[:] = np.concatenate(members).mean(0) if members else 0
        return centres

    @cached_property
    def side(self) -> Array:
        def side_of(voxels: Array, vertices: dict[str, Array]) -> float:
            votes = [
                len(v) * (name.endswith("_RIGHT") - name.endswith("_LEFT"))
                for name, v in vertices.items()
            ]
            if len(voxels):
                votes.append(np.sign(apply_affine(self.axis.affine, voxels)[:, 0]).sum())
            count = len(voxels) + sum(map(len, vertices.values()))
            return float(np.rint(sum(votes) / max(count, 1)))

        return np.array([side_of(*self.axis[int(position)][1:]) for position in self.index])

    def describe(self, column: int) -> str:
        return str(self.axis.name[self.index[column]])


def named_parcels(names: Sequence[str]) -> ParcelGrid:
    """Make a grid of parcels that have no known place."""
    vertices = cifti2.BrainModelAxis.from_surface(np.arange(len(names)), len(names), UNKNOWN)
    parcels = [(name, vertices[[number]]) for number, name in enumerate(names)]
    axis = cifti2.ParcelsAxis.from_brain_models(parcels)
    return ParcelGrid(np.arange(len(names)), cifti.xml_of(axis))


def parcels_of_atlas(grid: Grid, labels: Array, parcels: Mapping[str, int]) -> ParcelGrid:
    """Make a grid of some parcels, each a name and its label, from an atlas's label at each location."""
    if isinstance(grid, VolumeGrid):
        dense = cifti2.BrainModelAxis(
            "all_grey_matter", grid.voxels, affine=grid.affine, volume_shape=grid.shape
        )
    else:
        assert isinstance(grid, AxisGrid)
        dense, columns = grid.members
        labels = labels[columns]
    on_surface = dense.surface_mask
    voxels, vertices = [], []
    for label in parcels.values():
        inside = labels == label
        voxels.append(dense.voxel[inside & ~on_surface])
        structures, numbers = dense.name[inside & on_surface], dense.vertex[inside & on_surface]
        vertices.append({str(name): numbers[structures == name] for name in np.unique(structures)})
    box = dense.affine, dense.volume_shape
    axis = cifti2.ParcelsAxis(list(parcels), voxels, vertices, *box, dense.nvertices)
    return ParcelGrid(np.arange(len(parcels)), cifti.xml_of(axis))


@lru_cache(maxsize=4)
def _members_of(xml: bytes) -> tuple[Any, Array]:
    """List the vertices and voxels of all parcels as a `BrainModelAxis`, and the position of each."""
    axis = ParcelGrid(np.arange(0), xml).axis
    names, rows = [], []  # each row a position, a vertex and a voxel
    for position, (voxels, vertices) in enumerate(zip(axis.voxels, axis.vertices, strict=True)):
        names += ["CIFTI_STRUCTURE_ALL_GREY_MATTER"] * len(voxels)
        rows += [(position, -1, *voxel) for voxel in np.asarray(voxels).tolist()]
        for name, numbers in vertices.items():
            names += [name] * len(numbers)
            rows += [(position, number, -1, -1, -1) for number in np.asarray(numbers).tolist()]
    table, box = np.array(rows), (axis.affine, axis.volume_shape)
    members = cifti2.BrainModelAxis(names, table[:, 2:], table[:, 1], *box, dict(axis.nvertices))
    return members, table[:, 0]
