"""What every grid can do, whatever its locations are."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.signal import resampling
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.layout import columns_of, each_row


class GridMismatchError(Exception):
    """Values on one grid cannot be brought onto another."""


@dataclass(frozen=True, eq=False)
class Grid(ABC):
    """The positions that a file can hold, and which of them are in use."""

    index: Array  # ascending positions in the file's own order, one for each column

    kind: ClassVar[str]
    extension: ClassVar[str]  # of a map on this grid
    takes: ClassVar[tuple[str, ...]]  # the kinds of grid whose values can be brought here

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
    def _weights(self, source: Any, nearest: bool) -> scipy.sparse.csr_array:
        """How much of each of the source's positions goes into each of our columns."""

    @abstractmethod
    def encode(self, values: Array, name: str) -> list[bytes]:
        """The uncompressed float32 file of one map; of a surface, each hemisphere's."""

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
    def millilitres(self) -> float:
        """The volume of one location. Only a voxel has one."""
        return np.nan

    @cached_property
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
        if np.array_equal(index := self.index[keep], self.index):
            return self  # with its geometry, which is slow to make
        subset = replace(self, index=index)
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
            self.subset(np.arange(self.size)[:: max(self.size // 500, 1)]).transfer(source, True)

    def take(
        self, values: Array, source: Grid, known: Array | None = None, nearest: bool = False
    ) -> tuple[Array, Array]:
        """Bring rows x source columns here, and say which of our columns they cover.

        Columns that are not `known` must be 0, and count as absent. Absent columns come out as 0.
        """
        known = np.ones(source.size, bool) if known is None else known
        if source.lattice_id == self.lattice_id and np.array_equal(source.index, self.index):
            return values, known.copy()
        weights = self.transfer(source, nearest)[:, source.index] @ scipy.sparse.diags_array(
            known * 1.0
        )
        weights.eliminate_zeros()
        share = weights.sum(1)
        present = share >= 0.5
        if weights.nnz and np.diff(weights.indptr).max() == 1:
            columns = np.zeros(self.size, int)
            columns[share > 0] = weights.indices
            taken = columns_of(values, columns)
            taken[:, ~present] = 0
            return taken, present
        weights = (scipy.sparse.diags_array(present / np.maximum(share, 0.5)) @ weights).astype(
            np.float32
        )
        return each_row(weights, values), present

    def take_labels(self, labels: Array, source: Grid) -> Array:
        """Bring a whole number for each source column here, without mixing them."""
        return np.asarray(np.rint(self.take(labels[None], source, nearest=True)[0][0]), np.int64)

    def transfer(self, source: Grid, nearest: bool) -> scipy.sparse.csr_array:
        """Weigh our columns x the source's positions."""
        if source.kind not in self.takes:
            raise GridMismatchError(f"it has {source}, where {self} are needed")
        if source.lattice_id == self.lattice_id:
            return resampling.selection(self.index, source.positions)
        return self._weights(source, nearest)

    def filled(self, values: Array) -> Array:
        """Spread one map over all positions, with 0 in those that are not in use."""
        full = np.zeros(self.positions, np.float32)
        full[self.index] = values
        return full
