"""Framewise displacement, without the apparent motion that breathing causes."""

from collections.abc import Mapping

import numpy as np

from rest2task_app.arrays import Array

MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
DISPLACEMENT = "framewise_displacement"
FILTERED_DISPLACEMENT = "framewise_displacement_filtered"  # as XCP-D names it
HEAD_RADIUS_MM = 50

SLOWEST_BREATHING = 0.15  # Hz
DEEPEST_BREATHING = 0.8  # mm, as the SD of one parameter; a larger rhythm is real motion
SMOOTHING = 0.03  # Hz, of the spectrum
FEWEST_SMOOTHED = 9  # frequencies, so that a short run has no peak by chance
PEAK, FLANK = 6.0, 2.0  # times the spectrum's median: what breathing reaches, and its band's edge


def displacement_of(columns: Mapping[str, Array], frames: int, tr: float | None = None) -> Array:
    """Return each frame's displacement in mm (Power et al. 2012), or NaN without motion estimates.

    It is the table's own column, or else computed from the six parameters. With `tr`, breathing
    is filtered out of the parameters first, if they show any.
    """
    if tr and FILTERED_DISPLACEMENT in columns:
        return np.concatenate([[0.0], columns[FILTERED_DISPLACEMENT][1:]])
    steps = _steps(columns) if all(name in columns for name in MOTION) else None
    if tr and steps is not None and (breathing := _breathing(steps, tr)).any():
        return np.concatenate([[0.0], np.abs(steps - breathing).sum(1)])
    if DISPLACEMENT in columns:
        return np.concatenate([[0.0], columns[DISPLACEMENT][1:]])
    if steps is None:
        return np.full(frames, np.nan)
    return np.concatenate([[0.0], np.abs(steps).sum(1)])


def _steps(columns: Mapping[str, Array]) -> Array:
    """The changes from each frame to the next in mm, as (frames - 1) x 6."""
    parameters = np.stack([columns[name] for name in MOTION], 1)
    return np.asarray(np.diff(parameters, axis=0) * np.repeat([1, HEAD_RADIUS_MM], 3))


def _breathing(steps: Array, tr: float) -> Array:
    """Return the part of the steps that lies in the band of the person's breathing.

    Jerks and drift spread evenly over the spectrum of the steps, and breathing is a peak on it.
    The band is found from that peak, so it needs no age, and follows aliasing on slower scans.
    """
    count = len(steps)
    width = max(round(SMOOTHING * count * tr), FEWEST_SMOOTHED) // 2 * 2 + 1
    if count < 4 * width:
        return np.zeros_like(steps)
    spectrum, hertz = np.fft.rfft(steps, axis=0), np.fft.rfftfreq(count, tr)
    power = np.pad((np.abs(spectrum) ** 2).sum(1), width // 2, "reflect")
    power = np.convolve(power, np.ones(width), "valid")
    background, fast = np.median(power), hertz >= SLOWEST_BREATHING
    if not (fast & (power > PEAK * background)).any():
        return np.zeros_like(steps)
    band = fast & (power > FLANK * background)
    breathing = np.fft.irfft(spectrum * band[:, None], count, axis=0)
    is_shallow = breathing.cumsum(0).std(0).max() <= DEEPEST_BREATHING
    return breathing if is_shallow else np.zeros_like(steps)
