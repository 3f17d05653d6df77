"""The response that events evoke, at any times."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from rest2task_app.arrays import Array, Arrays

RESOLUTION = 0.02  # seconds between the samples of a response function
LONGEST_IMPULSE = 0.01  # seconds; no screen shows anything for less
IMPULSE_SECONDS = 1.0  # an impulse has the area of an event this long, as in SPM
FIR = "fir"
TIMES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Condition:
    """Events that share a regressor. Times are in seconds."""

    onsets: Array
    durations: Array
    amplitudes: Array
    response: str | None  # as nilearn names it; None leaves the events unconvolved
    course: Array | None = None  # for each frame, where a stats model has changed the regressor


def regressors(condition: Condition, times: Array, step: float) -> Arrays:
    """Compute a condition's response, and any derivatives, at times that need not be regular.

    Parameters
    ----------
    condition : Condition
    times : array of shape (frames,), in seconds
    step : float
        The seconds between frames: the width of a FIR bin, and of an unconvolved impulse.

    Returns
    -------
    dict of arrays of shape (frames,)
        By the ending of the regressor's name: "", "_derivative" and "_dispersion". A long event of
        amplitude 1 levels off at 1. Derivatives are orthogonal to the columns before them.
    """
    impulses = condition.durations <= LONGEST_IMPULSE
    width, height = (RESOLUTION, IMPULSE_SECONDS / RESOLUTION) if condition.response else (step, 1)
    durations = np.where(impulses, width, condition.durations)
    amplitudes = np.where(impulses, height, 1) * condition.amplitudes
    columns: Arrays = {}
    for ending, (delays, levels) in _step_responses(condition.response, step).items():
        column = np.empty(len(times))
        for start in range(0, len(times), TIMES_AT_ONCE):
            part = slice(start, start + TIMES_AT_ONCE)
            since = np.subtract.outer(times[part], condition.onsets)
            rise, fall = (np.interp(s, delays, levels, left=0) for s in (since, since - durations))
            column[part] = (rise - fall) @ amplitudes
        if columns:
            before = np.column_stack(list(columns.values()))
            column -= before @ np.linalg.lstsq(before, column)[0]
        columns[ending] = column
    return columns


@cache
def _step_responses(response: str | None, step: float) -> dict[str, tuple[Array, Array]]:
    """The response to a stimulus that starts and stays, as delays and the level at each."""
    from nilearn.glm import first_level

    if response is None:
        return {"": (np.array([-1e-6]), np.ones(1))}  # an onset at a frame's time counts
    if response == FIR:
        return {"": (np.array([0, step]), np.array([0.0, 1.0]))}
    model, *parts = response.split(" + ")
    functions = {"": "hrf", "derivative": "time_derivative", "dispersion": "dispersion_derivative"}
    steps = {}
    for part in ("", *parts):
        kernel = getattr(first_level, f"{model}_{functions[part]}")(1, round(1 / RESOLUTION))
        delays = RESOLUTION * (np.arange(len(kernel)) + 0.5)
        steps[part and f"_{part}"] = delays, np.cumsum(kernel)
    return steps
