"""Remove confounds and drift from the kept frames of a run, in one projection."""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import one_thread

BLOCK = 512  # locations at a time, which keeps the work in the processor's cache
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
    for start in range(0, series.shape[1], BLOCK):
        raw = series[:, start : start + BLOCK]
        with np.errstate(invalid="ignore"):
            block = raw - raw[0]  # exact for a constant, so that it stays at exactly 0
            total = block.sum(0)
            block[:, ~np.isfinite(total)] = 0
            level[start : start + BLOCK] = raw[0] + total / len(raw)
        block -= basis @ (basis.T @ block)
        raw[:] = block
        spread[start : start + BLOCK] = np.sqrt(np.einsum("tv,tv->v", block, block) / len(block))
    usable = has_signal(spread)
    if usable.any():
        series *= (scale := (usable / np.median(spread[usable])).astype(np.float32))
        level[:] = np.where(usable, level, 0) * scale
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
