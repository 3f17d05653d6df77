"""Work on rows x locations in the order in which they lie in memory.

A volume file has each frame's locations together, and a CIFTI file each location's frames. A run
keeps its file's order, since transposing it takes longer than most of what is done with it.
"""

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.resampling import selection

ROWS_AT_ONCE = 16  # which stay in the processor's cache
BLOCK_VALUES = 2**17  # and so do this many values
FEWEST_IN_BLOCK = 128  # locations


def is_by_location(values: Array) -> bool:
    """Whether each location's values lie together."""
    return values.strides[0] < values.strides[1]


def blocks_of(values: Array) -> list[slice]:
    """Cut the locations into blocks that stay in the processor's cache."""
    step = max(BLOCK_VALUES // len(values), FEWEST_IN_BLOCK * (1 if is_by_location(values) else 4))
    return [slice(start, start + step) for start in range(0, values.shape[1], step)]


def columns_of(values: Array, columns: Array) -> Array:
    """Copy some locations' columns."""
    return values[:, columns] if is_by_location(values) else values.take(columns, 1)


def column_dots(first: Array, second: Array) -> Array:
    """Multiply two matrices, and sum each column."""
    if is_by_location(first):
        return np.asarray(np.vecdot(first.T, second.T))
    return np.asarray(np.einsum("tv,tv->v", first, second))


def each_row(matrix: "scipy.sparse.sparray", values: Array, columns: Array | None = None) -> Array:
    """Apply a sparse matrix to each row of ... x locations, or to some columns of each.

    scipy transposes what does not lie by location, so it is given a few such rows at a time.
    """
    rows = values.reshape(-1, values.shape[-1])
    if is_by_location(rows):
        if columns is not None:  # widening the matrix spares a copy of them
            matrix = matrix.tocsc() @ selection(columns, rows.shape[1]).astype(matrix.dtype)
        result = np.asarray(matrix @ rows.T, np.float32).T
    else:
        result = np.empty((len(rows), matrix.shape[0]), np.float32)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[start : start + ROWS_AT_ONCE]
            some = some if columns is None else columns_of(some, columns)
            result[start : start + ROWS_AT_ONCE] = (matrix @ some.T).T
    return result.reshape(*values.shape[:-1], matrix.shape[0])
