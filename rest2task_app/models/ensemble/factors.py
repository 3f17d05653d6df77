"""Spatial views, kept as their factors, so that a weighted sum needs none of them written out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.cells import Cells


class Kind(Enum):
    MAPS = auto()  # contrasts x locations
    CELL_MAPS = auto()  # contrasts x cells, to be interpolated
    SHIFT = auto()  # 3 x locations, to be multiplied with the group maps' slopes
    GAIN = auto()  # locations, to be multiplied with the group maps


@dataclass(frozen=True)
class FactoredViews:
    """One person's views of some group maps."""

    factors: Sequence[tuple[Kind, Array]]  # for each view
    cells: Cells
    group: Array  # contrasts x locations
    slopes: Array  # contrasts x 3 x locations

    def at(self, locations: slice) -> Array:
        group, slopes = self.group[:, locations].copy(), self.slopes[..., locations].copy()
        views = np.empty((len(group), len(self.factors), group.shape[1]), np.float32)
        for view, (kind, factor) in zip(views.swapaxes(0, 1), self.factors, strict=True):
            match kind:
                case Kind.MAPS:
                    view[:] = factor[:, locations]
                case Kind.CELL_MAPS:
                    view[:] = self.cells.interpolate(factor, locations)
                case Kind.SHIFT:
                    np.einsum("av,cav->cv", factor[:, locations].copy(), slopes, out=view)
                case Kind.GAIN:
                    np.multiply(factor[locations].copy(), group, out=view)
        return views

    def weighted(self, coefficients: Array) -> Array:
        total = np.zeros_like(self.group)
        for kind in Kind:
            chosen = [at for at, (own, _) in enumerate(self.factors) if own is kind]
            if chosen:
                factors = [self.factors[at][1] for at in chosen]
                total += self._sum(kind, factors, coefficients[:, chosen].astype(np.float32))
        return total

    def _sum(self, kind: Kind, factors: Sequence[Array], weights: Array) -> Array:
        if kind is Kind.SHIFT:
            shifts = weights @ np.reshape(factors, (len(factors), -1))
            return np.asarray(
                np.einsum("cav,cav->cv", shifts.reshape(self.slopes.shape), self.slopes)
            )
        if kind is Kind.GAIN:
            return np.asarray(weights @ np.array(factors) * self.group)
        maps = weights[:, :1] * factors[0]
        for weight, factor in zip(weights.T[1:], factors[1:], strict=True):
            maps += weight[:, None] * factor
        return self.cells.interpolate(maps) if kind is Kind.CELL_MAPS else maps
