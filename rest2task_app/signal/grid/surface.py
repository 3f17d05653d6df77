"""The vertices of both hemispheres, as a pair of GIFTI files holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy
from nibabel import cifti2, gifti

from rest2task_app.arrays import Array, Arrays
from rest2task_app.signal import fsaverage, mesh
from rest2task_app.signal.geometry import PatchGeometry
from rest2task_app.signal.grid.base import GridMismatchError
from rest2task_app.signal.grid.dense import AxisGrid

STRUCTURES = ("CortexLeft", "CortexRight")


@dataclass(frozen=True, eq=False)
class SurfaceGrid(AxisGrid):
    """The left hemisphere's vertices, and then the right's."""

    counts: tuple[int, int]  # of each hemisphere's vertices
    is_fsaverage: bool  # other meshes have the same counts

    kind = "surface"
    extension = ".func.gii"
    takes = ("surface", "grayordinates")

    @property
    def positions(self) -> int:
        return sum(self.counts)

    @property
    def axis(self) -> Any:
        return _axis_of(self.counts)

    @property
    def has_mesh(self) -> bool:
        """Whether the vertices' places are known: on any fsaverage mesh, and on fsLR's of 32k."""
        return self.is_fsaverage or set(self.counts) == {mesh.STANDARD_VERTICES}

    def __str__(self) -> str:
        name = f" of {fsaverage.NAMES[self.counts[0]]}" if self.is_fsaverage else ""
        return f"{self.counts[0]} + {self.counts[1]} vertices{name}"

    def _lattice(self) -> Arrays:
        return {self.kind: np.array([*self.counts, self.is_fsaverage], np.int64)}

    def _weights(self, source: AxisGrid, nearest: bool) -> scipy.sparse.csr_array:
        if not isinstance(source, SurfaceGrid):
            return self._matched(source)
        if not (self.is_fsaverage and source.is_fsaverage):
            raise GridMismatchError(f"its {source} lie on another mesh than the {self} needed")
        weights = fsaverage.interpolation(source.counts[0], self.counts[0], nearest)
        return scipy.sparse.block_diag([weights, weights], format="csr")[self.index]

    def images(self, maps: Array, names: Sequence[str]) -> list[gifti.GiftiImage]:
        """Put maps x locations into an image for each hemisphere, which is 0 outside the grid."""
        halves = np.split(np.stack(list(map(self.filled, maps))), self.counts[:1], axis=1)
        return [
            gifti.GiftiImage(
                meta=gifti.GiftiMetaData(AnatomicalStructurePrimary=structure),
                darrays=[
                    gifti.GiftiDataArray(values, meta={"Name": name})
                    for values, name in zip(half, names, strict=True)
                ],
            )
            for structure, half in zip(STRUCTURES, halves, strict=True)
        ]

    def encode(self, values: Array, name: str) -> list[bytes]:
        return [image.to_bytes() for image in self.images(values[None], [name])]

    @cached_property
    def geometry(self) -> PatchGeometry:
        """Each hemisphere lies on a sphere beside the midline, as a CIFTI file's cortex does."""
        points, patches, count = np.zeros((self.size, 3)), [], self.counts[0]
        for right in (False, True) if self.has_mesh else ():
            sphere = fsaverage.sphere(right, count) if self.is_fsaverage else mesh.sphere(count)
            members = np.flatnonzero((self.side > 0) == right)
            points[members] = mesh.beside_midline(sphere, right)[self.index[members] % count]
            patches.append((members, 2))
        return PatchGeometry(points, patches)

    @property
    def side(self) -> Array:
        return np.where(self.index < self.counts[0], -1.0, 1.0)

    def describe(self, column: int) -> str:
        position, left = int(self.index[column]), self.counts[0]
        side, vertex = ("left", position) if position < left else ("right", position - left)
        return f"cortex {side}, vertex {vertex}"


@lru_cache(maxsize=2)
def _axis_of(counts: tuple[int, int]) -> Any:
    left, right = (
        cifti2.BrainModelAxis.from_surface(np.arange(count), count, structure)
        for count, structure in zip(counts, STRUCTURES, strict=True)
    )
    return left + right
