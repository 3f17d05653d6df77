"""Sums over people, in batches that any number of workers can share."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from rest2task_app.arrays import Arrays

T = TypeVar("T")

SMALLEST_BATCH = 20  # people; a batch's sums take about as long to send as one person to compute
MOST_BATCHES = 64
BATCH_BYTES = 64  # about what a batch takes and returns, for each contrast and location

# Calls a picklable `function(method, batch)` for each batch, wherever the work runs, and yields
# the results in order.
Spread: TypeAlias = Callable[[Callable[[Any, Any], Arrays], Sequence[Any]], Iterator[Arrays]]


def here(method: Any) -> Spread:
    """Do all the work in this process."""
    return lambda function, batches: (function(method, batch) for batch in batches)


def batch_count(people: int) -> int:
    """It depends on the people alone, so that a sum is the same whatever the workers are."""
    return min(max(people // SMALLEST_BATCH, 1), MOST_BATCHES)


def added(terms: Iterable[Arrays]) -> Arrays:
    """Add up the arrays of each name, in double precision."""
    sums: Arrays = {}
    for arrays in terms:
        _add(sums, arrays)
    return sums


def sums_by_part(
    spread: Spread,
    terms: Callable[[Any, T, int], Arrays],
    people: Sequence[tuple[T, int]],
    parts: int,
) -> dict[int, Arrays]:
    """Add up `terms(method, person, fold)`, apart for each remainder of `fold` by `parts`."""
    size, batches = math.ceil(len(people) / batch_count(len(people))), []
    for part in range(parts):
        own = [(person, fold) for person, fold in people if fold % parts == part]
        batches += [own[start : start + size] for start in range(0, len(own), size)]
    sums: dict[int, Arrays] = {}
    for batch, arrays in zip(batches, spread(partial(_batch, terms), batches), strict=True):
        if (part := batch[0][1] % parts) in sums:
            _add(sums[part], arrays)
        else:
            sums[part] = {name: np.require(values, None, "W") for name, values in arrays.items()}
    return sums


def _batch(
    terms: Callable[[Any, T, int], Arrays], method: Any, batch: Sequence[tuple[T, int]]
) -> Arrays:
    return added(terms(method, person, fold) for person, fold in batch)


def _add(sums: Arrays, arrays: Arrays) -> None:
    for name, values in arrays.items():
        if name in sums:
            sums[name] += values
        else:
            sums[name] = np.array(values, float)
