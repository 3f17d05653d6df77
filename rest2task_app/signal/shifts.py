"""A smooth field of shifts and gains from local least squares, as in Lucas-Kanade optical flow."""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.geometry import Geometry

LONGEST_SHIFT_MM = 12.0
UPPER = np.triu_indices(4)


def pooled_field(equations: Array, geometry: Geometry, sigma: float, ridge: float) -> Array:
    """Estimate a shift along x, y and z (mm) and a gain, as 4 x locations.

    `equations` is 14 x locations: the `UPPER` part of each location's normal matrix, then its
    right-hand side. They are pooled over a Gaussian of `sigma` mm; `ridge` is relative to their
    mean.
    """
    return solve_field(geometry.blur(equations, sigma), ridge)


def solve_field(pooled: Array, ridge: float) -> Array:
    """Estimate the shift and the gain from equations that are pooled already."""
    matrix = np.empty((4, 4, pooled.shape[1]), np.float32)
    matrix[UPPER] = matrix[UPPER[::-1]] = pooled[:10]
    usual = np.einsum("aav->a", matrix) / pooled.shape[1]
    usual[:3] = usual[:3].mean()
    matrix[range(4), range(4)] += ridge * usual[:, None] + 1e-12
    field = _solve_each(matrix, pooled[10:])
    field[:3] /= np.maximum(np.linalg.norm(field[:3], axis=0) / LONGEST_SHIFT_MM, 1)
    field[3] = field[3].clip(-1, 2)
    return field


def _solve_each(matrix: Array, right: Array) -> Array:
    """Gauss-Jordan on n x n x systems, positive definite. Far faster than one LAPACK call each."""
    for pivot in range(len(right)):
        for row in set(range(len(right))) - {pivot}:
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            matrix[row, pivot + 1 :] -= factor * matrix[pivot, pivot + 1 :]
            right[row] -= factor * right[pivot]
    return np.asarray(right / np.einsum("aav->av", matrix))
