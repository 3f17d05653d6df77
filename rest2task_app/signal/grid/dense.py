"""Grids of vertices and voxels that a CIFTI axis lists."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
import scipy
from nibabel.affines import apply_affine

from rest2task_app.arrays import Array, Arrays
from rest2task_app.runtime.tensors import as_array
from rest2task_app.signal import cifti, mesh, resampling
from rest2task_app.signal.geometry import PatchGeometry
from rest2task_app.signal.grid.base import Grid, GridMismatchError


class AxisGrid(Grid):
    """Any grid but a volume: its positions are vertices and voxels, or parcels of them."""

    @property
    @abstractmethod
    def axis(self) -> Any:
        """The positions, as an axis of nibabel's `cifti2`."""

    @property
    def members(self) -> tuple[Any, Array]:
        """The vertices and voxels of the columns, as a `BrainModelAxis`, and the column of each."""
        return self.axis[self.index], np.arange(self.size)

    def _matched(self, source: AxisGrid) -> scipy.sparse.csr_array:
        """Pick each column's vertex or voxel from a source that lists them in any order."""
        matches = resampling.matching_grayordinates(self.axis, source.axis)
        if source.positions == self.positions and matches.min() < 0:
            raise GridMismatchError(f"its {source} are not the same {self} that are needed")
        if matches.max() < 0:
            raise GridMismatchError(f"its {source} lie on another mesh than the {self} needed")
        return resampling.selection(matches[self.index], source.positions)


@dataclass(frozen=True, eq=False)
class CiftiGrid(AxisGrid):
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

    def encode(self, values: Array, name: str) -> list[bytes]:
        return [cifti.cifti_bytes(self.xml, self.filled(values), name, self.intent)]


class DenseGrid(CiftiGrid):
    kind = "grayordinates"
    extension = ".dscalar.nii"
    takes = ("grayordinates", "surface")
    intent = "ConnDenseScalar"

    def __str__(self) -> str:
        return f"{self.positions} grayordinates"

    def _weights(self, source: AxisGrid, nearest: bool) -> scipy.sparse.csr_array:
        return self._matched(source)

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
                points[members] = mesh.beside_midline(used, sides[members[0]] > 0)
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


@lru_cache(maxsize=32)
def _columns_of(xml: bytes) -> Any:
    return cifti.axis_of(cifti.pieces_of(xml)[1])
