"""The tasks that can be chosen, and where they lie."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rest2task_app.arrays import Array


@dataclass(frozen=True, eq=False)
class TaskSpace:
    names: tuple[str, ...]
    axes: tuple[str, ...]
    coordinates: Array  # tasks x axes

    @classmethod
    def grid(cls, levels: Mapping[str, Sequence[float]]) -> "TaskSpace":
        points = list(itertools.product(*levels.values()))
        names = (
            "_".join(f"{axis}-{value:.12g}" for axis, value in zip(levels, point, strict=True))
            for point in points
        )
        return cls(tuple(names), tuple(levels), np.array(points, float))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def spans(self) -> Array:
        spans = np.ptp(self.coordinates, axis=0)
        return np.where(spans > 0, spans, 1.0)

    @cached_property
    def unit(self) -> Array:
        """The coordinates, with each axis running from 0 to 1."""
        return np.asarray((self.coordinates - self.coordinates.min(0)) / self.spans)

    def kernel(self, lengths: Array) -> Array:
        """Squared-exponential correlations, for length scales in the coordinates' units."""
        return np.asarray(np.exp(-0.5 * self._squared_steps @ (1 / np.square(lengths))))

    def parameters(self, task: int) -> dict[str, float]:
        values = (int(v) if v.is_integer() else v for v in self.coordinates[task].tolist())
        return dict(zip(self.axes, values, strict=True))

    @cached_property
    def _squared_steps(self) -> Array:
        return np.asarray(np.square(self.coordinates[:, None] - self.coordinates))
