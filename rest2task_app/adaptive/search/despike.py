"""The modified Kalman filter of Koush et al. (2012), with the constants of OpenNFT."""

import math

import numpy as np

from rest2task_app.arrays import Array

PROCESS_NOISE = 0.25  # times the variance so far, which is also the measurement noise
THRESHOLD = 0.9  # of an update, in standard deviations so far


def despike(series: Array) -> tuple[Array, Array]:
    """Filter frames x networks, and say which values were rejected. No frame affects earlier ones."""
    filtered, spikes = np.empty(series.shape), np.zeros(series.shape, bool)
    for column in range(series.shape[1] if len(series) else 0):
        filtered[:, column], spikes[:, column] = _filter(series[:, column].tolist())
    return filtered, spikes


def _filter(values: list[float]) -> tuple[list[float], list[bool]]:
    """A large update is rejected, unless the one before it was rejected in the same direction."""
    state, error, mean, squares, rejected = values[0], 0.0, 0.0, 0.0, 0
    filtered, spikes = [], []
    for count, value in enumerate(values, 1):
        squares += (value - mean) ** 2 * (count - 1) / count
        mean += (value - mean) / count
        variance = squares / max(count - 1, 1)
        predicted = error + PROCESS_NOISE * variance
        gain = predicted / (predicted + variance) if variance else 1.0
        update = gain * (value - state)
        direction = (1 if update > 0 else -1) * (abs(update) > THRESHOLD * math.sqrt(variance))
        rejected = direction if direction != rejected else 0
        if not rejected:
            state, error = state + update, (1 - gain) * predicted
        filtered.append(state)
        spikes.append(bool(rejected))
    return filtered, spikes
