"""Recognise events whose times are not seconds from the start of their run."""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.events import Events
from rest2task_app.errors import InputError

OVERRUN = 1.5  # events may go on for this many run lengths, as in a scan that was stopped early
LEAST_MISFIT = (
    60.0  # seconds between the ends of the events and of the run, before volumes are suspected
)
IN_SECONDS = "Give onsets and durations in seconds from the run's start."


def check_units(events: Events, frames: int, seconds: float) -> None:
    """Refuse events that fit a run of this many frames and seconds only in another unit."""
    if not len(events.onsets):
        return
    if finding := _onset_unit(events, frames, seconds) or _duration_unit(events, seconds):
        raise InputError(f"{events.path}: the run lasts {seconds:g} s, but {finding}")


def _onset_unit(events: Events, frames: int, seconds: float) -> str | None:
    onsets = np.unique(events.onsets)
    first, last, end = onsets[0], onsets[-1], (events.onsets + events.durations).max()
    span = f"the onsets go from {round(first, 2):.12g} to {round(last, 2):.12g}"
    if first > seconds and last - first <= OVERRUN * seconds and len(onsets) > 1:
        return f"{span}, so they are probably clock times. {IN_SECONDS}"
    if np.median(onsets) > 10 * seconds:
        unit = "milliseconds" if last < 1000 * OVERRUN * seconds else "milliseconds or less"
        return f"{span}, so they are probably {unit}. {IN_SECONDS}"
    several = len(onsets) > 2 or (len(onsets) == 2 and end < seconds / 10)
    if several and first >= 0 and 60 * last <= OVERRUN * seconds:
        return f"{span}, so they are probably minutes. {IN_SECONDS}"
    whole = len(onsets) > 2 and (onsets == onsets.round()).all()
    fills_volumes = last <= frames and 0.8 * frames <= end <= 1.1 * frames
    if whole and fills_volumes and abs(seconds - end) > max(LEAST_MISFIT, 0.2 * seconds):
        otherwise = (
            "add a row of trial type rest for the remainder of the run"
            if end < seconds
            else "remove the rows after the run's end"
        )
        return (
            f"the events end at {end:g}, so they probably count its {frames} volumes. "
            f"{IN_SECONDS} If they are seconds already, {otherwise}."
        )
    return None


def _duration_unit(events: Events, seconds: float) -> str | None:
    if (rows := _too_long(events, seconds)) is None:
        return None
    onsets, durations = events.onsets[rows], events.durations[rows]
    row = rows[durations.argmax()]
    rising = len(rows) > 2 and np.ptp(durations - onsets) < np.ptp(durations) / 2
    unit = "end times" if rising and (durations >= onsets).all() else "milliseconds"
    return (
        f"the event in line {events.lines[row]} lasts {events.durations[row]:g} s, so the "
        f"durations are probably {unit}. {IN_SECONDS}"
    )


def _too_long(events: Events, seconds: float) -> Array | None:
    """The rows of a trial type that lasts too long, or those in the run if most outlast it."""
    kinds = events.kinds
    for kind in dict.fromkeys(kinds):
        rows = np.flatnonzero(kinds == kind)
        onsets, durations = events.onsets[rows], events.durations[rows]
        if durations.max() > 2 * OVERRUN * seconds or _run_together(onsets, durations):
            return rows
    rows = np.flatnonzero(events.onsets < seconds)
    outlasting = (events.onsets + events.durations)[rows] > seconds
    return rows if len(rows) > 1 and outlasting.mean() > 0.5 else None


def _run_together(onsets: Array, durations: Array) -> bool:
    """Whether long events of one trial type last well into the next. Brief ones may overlap."""
    gaps, usual = np.diff(np.unique(onsets)), np.median(durations)
    long = usual >= (10 if (durations == durations.round()).all() else 50)
    return bool(long and len(gaps) and usual > 1.5 * np.median(gaps))
