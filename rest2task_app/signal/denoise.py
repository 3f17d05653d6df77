"""Remove confounds and drift from the kept frames of a run, in one projection."""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import one_thread
from rest2task_app.signal.layout import blocks_of, column_dots

FLAT = 0.05  # of the upper-quartile SD; a location below it has no usable signal


@one_thread()
def denoise(series: Array, design: Array, level: Array | None = None) -> Array:
    """Clean frames x locations in place, and return which locations have usable signal.

    The others become 0. The run is scaled so that its median location has an SD of 1, which keeps
    the differences between locations and makes runs and scanners comparable. `level` receives
    the means that were taken off, in the same units.
    """
    basis = _orthonormal(design).astype(np.float32)
    spread = np.empty(series.shape[1], np.float32)
    level = np.empty_like(spread) if level is None else level
    constant = basis.mean(0)  # gives a column's mean from its coefficients
    with np.errstate(invalid="ignore"):  # a NaN stays in its own column, which is not usable
        for columns in blocks_of(series):
            block = series[:, columns]
            block -= (first := block[0].copy())  # exact for a constant, which so becomes exactly 0
            coefficients = basis.T @ block
            block -= np.matmul(basis, coefficients, out=np.empty_like(block))
            level[columns] = first + constant @ coefficients
            spread[columns] = np.sqrt(column_dots(block, block) / len(block))
    usable = has_signal(spread)
    series[:, ~usable] = level[~usable] = 0
    if usable.any():
        series *= (scale := 1 / np.median(spread[usable]))
        level *= scale
    return usable


def has_signal(spread: Array) -> Array:
    """Mark which locations vary enough, given each one's SD over time."""
    varying = spread[spread > 0]
    return np.asarray(spread > (FLAT * np.percentile(varying, 75) if varying.size else 0))


def _orthonormal(design: Array) -> Array:
    """A basis of the regressors and the constant, whatever their units and redundancy."""
    centred = (design - design.mean(0))[:, np.ptp(design, axis=0) > 0]
    scaled = np.column_stack([np.ones(len(design)), centred / centred.std(0)])
    vectors, strengths, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(vectors[:, strengths > 1e-7 * strengths[0]])
