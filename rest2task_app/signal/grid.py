"""Where the columns of a matrix lie: voxels, grayordinates or parcels."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import nibabel as nib
import numpy as np
import scipy
from nibabel import cifti2
from nibabel.affines import apply_affine, voxel_sizes

from rest2task_app.arrays import Array, Arrays
from rest2task_app.runtime.tensors import as_array
from rest2task_app.signal import cifti, mesh, resampling
from rest2task_app.signal.geometry import Geometry, PatchGeometry, VoxelGeometry

CORTEX_CENTRE_MM = 1.5 * mesh.RADIUS_MM  # of each hemisphere's sphere, from the midline


class GridMismatchError(Exception):
    """Values on one grid cannot be brought onto another."""


@dataclass(frozen=True, eq=False)
class Grid(ABC):
    """The positions that a file can hold, and which of them are in use."""

    index: Array  # ascending positions in the file's own order, one for each column

    kind: ClassVar[str]
    extension: ClassVar[str]  # of a map on this grid

    @property
    def size(self) -> int:
        return len(self.index)

    @property
    @abstractmethod
    def positions(self) -> int:
        """How many positions a file has, in use or not."""

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def _lattice(self) -> Arrays:
        """What defines the positions."""

    @abstractmethod
    def _weights(self, source: Self, nearest: bool) -> scipy.sparse.csr_array:
        """How much of each of the source's positions goes into each of our columns."""

    @abstractmethod
    def encode(self, values: Array, name: str) -> bytes:
        """An uncompressed float32 file of one map."""

    @property
    @abstractmethod
    def geometry(self) -> Geometry | None:
        """None where locations have no neighbours."""

    @property
    def points(self) -> Array:
        """Locations x 3, in mm. Cortex lies on spheres, and a place that is not known is 0."""
        assert self.geometry
        return self.geometry.points

    @property
    def is_placed(self) -> bool:
        """Whether the places of nearly all locations are known."""
        return bool(self.points.any(1).mean() > 0.9)

    @property
    @abstractmethod
    def side(self) -> Array:
        """-1 for each location in the left hemisphere, 1 in the right, 0 on the midline."""

    @abstractmethod
    def describe(self, column: int) -> str:
        """Where one location is, for a reader."""

    @cached_property
    def lattice_id(self) -> str:
        """Equal for grids whose files have the same positions."""
        parts = (np.ascontiguousarray(values).tobytes() for values in self._lattice().values())
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def subset(self, keep: Array) -> Self:
        subset = replace(self, index=self.index[keep])
        subset.__dict__["lattice_id"] = self.lattice_id
        return subset

    def whole(self) -> Self:
        return replace(self, index=np.arange(self.positions))

    def to_arrays(self) -> Arrays:
        return {"index": self.index, **self._lattice()}

    def aligns_with(self, other: Grid) -> bool:
        """Whether both have the same positions."""
        return other.lattice_id == self.lattice_id

    def check_accepts(self, source: Grid) -> None:
        """Raise unless values on `source` can be brought here."""
        if source.lattice_id != self.lattice_id:
            self.subset(np.arange(self.size)[:: max(self.size // 500, 1)])._transfer(source, True)

    def take(
        self, values: Array, source: Grid, known: Array | None = None, nearest: bool = False
    ) -> tuple[Array, Array]:
        """Bring rows x source columns here, and say which of our columns they cover.

        Columns that are not `known` must be 0, and count as absent. Absent columns come out as 0.
        """
        known = np.ones(source.size, bool) if known is None else known
        if source.lattice_id == self.lattice_id and np.array_equal(source.index, self.index):
            return values, known.copy()
        weights = self._transfer(source, nearest)[:, source.index] @ scipy.sparse.diags_array(
            known * 1.0
        )
        weights.eliminate_zeros()
        share = weights.sum(1)
        present = share >= 0.5
        if weights.nnz and np.diff(weights.indptr).max() == 1:
            columns = np.zeros(self.size, int)
            columns[share > 0] = weights.indices
            taken = values.take(columns, axis=1)
            taken[:, ~present] = 0
            return taken, present
        weights = (scipy.sparse.diags_array(present / np.maximum(share, 0.5)) @ weights).astype(
            np.float32
        )
        taken = np.empty((len(values), self.size), np.float32)
        for start in range(0, len(values), 32):
            taken[start : start + 32] = (weights @ values[start : start + 32].T).T
        return taken, present

    def _transfer(self, source: Grid, nearest: bool) -> scipy.sparse.csr_array:
        if not isinstance(source, type(self)):
            raise GridMismatchError(f"it has {source}, where {self} are needed")
        if source.lattice_id == self.lattice_id:
            return resampling.selection(self.index, source.positions)
        return self._weights(source, nearest)

    def filled(self, values: Array) -> Array:
        """Spread one map over all positions, with 0 in those that are not in use."""
        full = np.zeros(self.positions, np.float32)
        full[self.index] = values
        return full


@dataclass(frozen=True, eq=False)
class VolumeGrid(Grid):
    shape: tuple[int, ...]
    affine: Array

    kind = "volume"
    extension = ".nii.gz"

    @property
    def positions(self) -> int:
        return int(np.prod(self.shape))

    @property
    def zooms(self) -> Array:
        return np.asarray(voxel_sizes(self.affine))

    @property
    def voxels(self) -> Array:
        return np.stack(np.unravel_index(self.index, self.shape, order="F"), 1)

    def __str__(self) -> str:
        shape, zooms = ("x".join(f"{n:.3g}" for n in sides) for sides in (self.shape, self.zooms))
        return f"{shape} voxels of {zooms} mm ({''.join(nib.aff2axcodes(self.affine))})"

    def _lattice(self) -> Arrays:
        return {"shape": np.array(self.shape, np.int64), "affine": self.affine.astype(float) + 0.0}

    def _weights(self, source: VolumeGrid, nearest: bool) -> scipy.sparse.csr_array:
        into_source = np.linalg.inv(source.affine) @ self.affine
        weights = resampling.voxel_weights(self.voxels, into_source, source.shape, nearest)
        if not weights.nnz:
            raise GridMismatchError(f"its {source} lie wholly outside the {self} that are needed")
        return weights

    def aligns_with(self, other: Grid) -> bool:
        """Whether both have the same voxels, however they are ordered or cropped."""
        if not isinstance(other, VolumeGrid):
            return False
        into_other = np.linalg.inv(other.affine) @ self.affine
        whole = np.rint(into_other)
        return bool(np.allclose(into_other, whole, atol=1e-2) and np.abs(whole[:3, :3]).sum() == 3)

    def image(self, values: Array) -> nib.Nifti1Image:
        image = nib.Nifti1Image(self.filled(values).reshape(self.shape, order="F"), self.affine)
        image.set_qform(self.affine, code="aligned")
        image.header.set_xyzt_units("mm")
        return image

    def encode(self, values: Array, name: str) -> bytes:
        return bytes(self.image(values).to_bytes())

    @cached_property
    def geometry(self) -> VoxelGeometry:
        return VoxelGeometry(self.voxels, self.affine)

    @property
    def side(self) -> Array:
        x = self.geometry.points[:, 0]
        return np.asarray(np.sign(x) * (np.abs(x) >= self.zooms.min() / 2))

    def describe(self, column: int) -> str:
        return "{:.0f}, {:.0f}, {:.0f} mm".format(*self.geometry.points[column].round() + 0.0)


@dataclass(frozen=True, eq=False)
class CiftiGrid(Grid):
    xml: bytes  # the header of a one-map file on this axis

    intent: ClassVar[str]

    @property
    def axis(self) -> Any:
        return _columns_of(self.xml)

    @property
    def positions(self) -> int:
        return len(self.axis)

    def _lattice(self) -> Arrays:
        return {self.kind: as_array(self.xml)}

    def encode(self, values: Array, name: str) -> bytes:
        return cifti.cifti_bytes(self.xml, self.filled(values), name, self.intent)


class DenseGrid(CiftiGrid):
    kind = "grayordinates"
    extension = ".dscalar.nii"
    intent = "ConnDenseScalar"

    def __str__(self) -> str:
        return f"{self.positions} grayordinates"

    def _weights(self, source: DenseGrid, nearest: bool) -> scipy.sparse.csr_array:
        ours, theirs = self.axis, source.axis
        if len(ours) == len(theirs):
            if ours != theirs:
                raise GridMismatchError(f"its {source} are not the same {self} that are needed")
            return resampling.selection(self.index, source.positions)
        matches = resampling.matching_grayordinates(ours, theirs)[self.index]
        if matches.max() < 0:
            raise GridMismatchError(f"its {source} lie on another mesh than the {self} needed")
        return resampling.selection(matches, source.positions)

    @cached_property
    def geometry(self) -> PatchGeometry:
        """Cortex lies on two spheres beside the midline, and voxels at their coordinates."""
        axis, points, patches = self.axis, np.zeros((self.size, 3)), []
        names, sides = axis.name[self.index], self.side
        for name in np.unique(names):
            members = np.flatnonzero(names == name)
            if name not in axis.nvertices:
                voxels = axis.voxel[self.index[members]]
                points[members] = apply_affine(axis.affine, voxels)
                patches.append((members, 3))
                continue
            listed = np.flatnonzero(axis.name == name)
            placed = mesh.place_vertices(axis.vertex[listed], axis.nvertices[name])
            if placed is not None:
                used = placed[np.searchsorted(listed, self.index[members])]
                points[members] = _beside_midline(used, sides[members[0]] > 0)
                patches.append((members, 2))
        return PatchGeometry(points, patches)

    @cached_property
    def side(self) -> Array:
        names = self.axis.name[self.index]
        sides = np.char.endswith(names, "_RIGHT") * 1.0 - np.char.endswith(names, "_LEFT")
        unnamed = (sides == 0) & self.axis.volume_mask[self.index]
        if unnamed.any():
            voxels = self.axis.voxel[self.index[unnamed]]
            sides[unnamed] = np.sign(apply_affine(self.axis.affine, voxels)[:, 0])
        return np.asarray(sides)

    def describe(self, column: int) -> str:
        kind, place, name = self.axis[int(self.index[column])]
        structure = name.removeprefix("CIFTI_STRUCTURE_").replace("_", " ").lower()
        if kind.endswith("SURFACE"):
            return f"{structure}, vertex {place}"
        return "{}, {:.0f}, {:.0f}, {:.0f} mm".format(structure, *self.geometry.points[column])


class ParcelGrid(CiftiGrid):
    kind = "parcels"
    extension = ".pscalar.nii"
    intent = "ConnParcelScalr"
    geometry = None

    def __str__(self) -> str:
        return f"{self.positions} parcels"

    def _weights(self, source: ParcelGrid, nearest: bool) -> scipy.sparse.csr_array:
        if source.axis != self.axis:
            raise GridMismatchError(f"its {source} are not the same {self} that are needed")
        return resampling.selection(self.index, source.positions)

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
                    members.append(_beside_midline(sphere, name.endswith("_RIGHT")))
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


def _beside_midline(sphere: Any, right: bool) -> Array:
    return np.asarray((sphere - (CORTEX_CENTRE_MM, 0, 0)) * (-1 if right else 1, 1, 1))


@lru_cache(maxsize=32)
def _columns_of(xml: bytes) -> Any:
    return cifti.axis_of(cifti.pieces_of(xml)[1])


def usual_lattice(grids: Iterable[Grid]) -> Grid:
    """Return the first of the grids with the positions that most of them have."""
    counts, first = Counter[str](), dict[str, Grid]()
    for grid in grids:
        counts[grid.lattice_id] += 1
        first.setdefault(grid.lattice_id, grid)
    return first[counts.most_common(1)[0][0]]


def cifti_grid(axis: cifti2.BrainModelAxis | cifti2.ParcelsAxis) -> CiftiGrid:
    """Make the grid of all grayordinates or parcels of an axis."""
    kind = ParcelGrid if isinstance(axis, cifti2.ParcelsAxis) else DenseGrid
    return kind(np.arange(len(axis)), cifti.xml_of(axis))


def grid_from_arrays(arrays: Arrays) -> Grid:
    """Undo `Grid.to_arrays`."""
    for kind in (DenseGrid, ParcelGrid):
        if kind.kind in arrays:
            return kind(arrays["index"], arrays[kind.kind].tobytes())
    return VolumeGrid(arrays["index"], tuple(arrays["shape"].tolist()), arrays["affine"])
