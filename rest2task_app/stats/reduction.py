"""Whiten each contrast's maps for IVA, whose samples are locations, or tIVA, whose are people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from rest2task_app.arrays import Array
from rest2task_app.stats import iva, permutations
from rest2task_app.stats.features import Features

ROUNDING = 1e-10  # of the largest variance


@dataclass(frozen=True)
class Reduced:
    """Principal components, the largest first, so that a lower order is a slice."""

    whitened: Array  # datasets x order x samples; rows have mean 0 and norm 1
    dewhitening: Array  # datasets x order x the other axis
    usable: Array  # the locations that all datasets have, and that were used

    @classmethod
    def of(
        cls, datasets: Sequence[Features], covariates: Array, order: int, transposed: bool
    ) -> "Reduced":
        """The order comes out lower where a dataset has fewer components."""
        means = (np.concatenate([mean for _, mean, _ in dataset.blocks()]) for dataset in datasets)
        usable = np.logical_and.reduce([np.isfinite(mean) for mean in means])
        parts = [_reduce(dataset, usable, covariates, order, transposed) for dataset in datasets]
        order = min(len(whitened) for whitened, _ in parts)
        whitened, dewhitening = (np.stack([part[at][:order] for part in parts]) for at in (0, 1))
        return cls(whitened, dewhitening, usable)

    @property
    def order(self) -> int:
        return int(self.whitened.shape[1])

    def cross(self, order: int) -> Array:
        return np.ascontiguousarray(self._cross[:, :order, :, :order])

    def guides(self, references: Array) -> Array:
        """Correlations with ... x references x samples: ... x datasets x order x references."""
        centred = references - references.mean(-1, keepdims=True)
        unit = centred / np.linalg.norm(centred, axis=-1, keepdims=True).clip(1e-30)
        products = np.tensordot(unit.astype(self.whitened.dtype), self.whitened, (-1, -1))
        return np.moveaxis(products, -3, -1).astype(float)

    @cached_property
    def _cross(self) -> Array:
        return iva.cross_covariances(self.whitened)


def _reduce(
    features: Features, usable: Array, covariates: Array, order: int, transposed: bool
) -> tuple[Array, Array]:
    def blocks() -> Iterator[Array]:
        for columns, mean, values in features.blocks():
            adjusted = permutations.without(values[:, usable[columns]], covariates)
            yield adjusted if transposed else adjusted + mean[usable[columns]]

    subjects = len(features.rows)
    gram, totals = np.zeros((subjects, subjects)), np.zeros(subjects)
    for block in blocks():
        gram += block @ block.T
        totals += block.sum(1)
    centre = totals / max(usable.sum(), 1) * (not transposed)
    largest = max(subjects - order, 0), subjects - 1
    variances, basis = linalg.eigh(gram - np.outer(centre, totals), subset_by_index=largest)
    kept = np.flatnonzero(variances > ROUNDING * variances[-1])[::-1]
    sizes, basis = np.sqrt(variances[kept])[:, None], basis.T[kept]
    maps = np.concatenate([basis @ (b - centre[:, None]) for b in blocks()], 1, dtype=np.float32)
    return (basis, maps) if transposed else (maps / sizes.astype(np.float32), basis * sizes)
