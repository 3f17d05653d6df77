"""Widen a model's uncertainty for a scan that is shorter or noisier than those it was trained on."""

import numpy as np

from rest2task_app.arrays import Array

# Where a prediction's individual part is noise, the error gains that part, and also the variance
# between people that a good scan would have explained, which is a little smaller.
LOST_AND_ADDED = 1.6
USUAL_AGREEMENT = 0.2  # of a model that does not record its own: the least of clean scans


def signal_share(minutes: float, agreement: float, usual_minutes: float, usual: float) -> float:
    """Estimate how much of a training scan's worth a scan has, from 0 to 1.

    `agreement` is that of the connectivity of its halves, and `usual` the training scans' median.
    """
    worth = np.fmin(minutes / max(usual_minutes, 0.1), agreement / usual if usual > 0 else np.nan)
    return float(np.sqrt(np.clip(worth, 0, 1)))


def widened(mean: Array, sd: Array, maps: Array, share: float) -> Array:
    """Return the SD of the error of one person's maps, from a fit's mean and SD (... x locations)."""
    squares = ((maps - mean) / sd) ** 2
    known = np.maximum(np.isfinite(squares).sum(-1, keepdims=True), 1)
    individual = np.nansum(squares, -1, keepdims=True) / known
    return np.asarray(sd * np.sqrt(1 + LOST_AND_ADDED * (1 - share) * individual), np.float32)
