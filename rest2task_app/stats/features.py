"""A matrix of people x locations that is too large for memory, read a block of columns at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array

BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class Features:
    """Each person's deviation from the mean of their fold.

    A prediction contains the mean map of the other folds, and so minus that of the person's own
    fold, their own measured map included. Taking each fold's mean away removes that. Measured
    maps are all in one fold. A gap counts as no deviation.
    """

    rows: Sequence[Callable[[slice], Array]]  # for each person; NaN where they have no value
    size: int
    folds: Array

    def blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Columns, their mean and their deviations: NaN and 0 unless most people have a value."""
        width = max(BLOCK_VALUES // len(self.rows), 1)
        for start in range(0, self.size, width):
            columns = slice(start, min(start + width, self.size))
            values = np.array([read(columns) for read in self.rows], float)
            known = np.isfinite(values)
            known &= (usable := known.mean(0) > 0.5)
            values[~known] = 0
            mean = values.sum(0) / np.where(usable, known.sum(0), np.nan)
            for in_fold in self.folds == np.unique(self.folds)[:, None]:
                values[in_fold] -= values[in_fold].sum(0) / known[in_fold].sum(0).clip(1)
            values[~known] = 0
            yield columns, mean, values

    def gram(self) -> Array:
        """People x people."""
        return np.asarray(sum(values @ values.T for *_, values in self.blocks()))

    def combine(self, weights: Array) -> Array:
        """Maps x locations, from weights that are maps x people."""
        parts = [weights @ values + 0 * mean for _, mean, values in self.blocks()]
        return np.concatenate(parts, 1, dtype=np.float32)


def centred_within(gram: Array, folds: Array) -> Array:
    """Return the Gram matrix of the same features, once each fold has lost its mean."""
    gram = gram.copy()
    for in_fold in folds == np.unique(folds)[:, None]:
        gram[in_fold] -= gram[in_fold].mean(0)
        gram[:, in_fold] -= gram[:, in_fold].mean(1, keepdims=True)
    return gram
