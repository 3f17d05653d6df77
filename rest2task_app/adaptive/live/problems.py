"""What the operator is warned of: the faults in the log, and volumes that passed a limit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rest2task_app.adaptive.live.measurement import Measurement
from rest2task_app.arrays import Array


@dataclass(frozen=True)
class Problem:
    """Times are in seconds since the epoch. A problem over several volumes has two."""

    began: float
    latest: float
    text: str


@dataclass(frozen=True, eq=False)
class Gauge:
    """A measure of each volume that has come, with the limit from which it is a problem."""

    title: str
    unit: str
    values: Array
    limit: float
    wording: str  # of a problem, with places for {volumes} and {amount}

    @property
    def exceeded(self) -> Array:
        return np.asarray(self.values >= self.limit)


def gauges(measured: Measurement) -> list[Gauge]:
    """Measure each volume's motion, delay and processing time.

    The scanner's clock is not known, so the delay is relative to the promptest volume before.
    A loop that needs a repetition time for each volume falls behind.
    """
    experiment, tr = measured.history.experiment, measured.history.experiment.timing.tr
    lags = _logged(measured, "arrived") - measured.numbers * tr
    delays, seconds = lags - np.minimum.accumulate(lags), _logged(measured, "seconds")
    timed = [
        Gauge("Delay", "s", delays, tr, "{volumes} reached the loop {amount} late"),
        Gauge("Processing time", "s", seconds, tr, "The loop took {amount} to process {volumes}"),
    ]
    if not experiment.processing.motion_correction:  # so motion is not known
        return timed
    jolt, wording = experiment.processing.fd_threshold, "The head moved by {amount} at {volumes}"
    return [Gauge("Framewise displacement", "mm", measured.fd, jolt, wording), *timed]


def list_problems(measured: Measurement) -> list[Problem]:
    """List the run's problems so far, the latest first."""
    history = measured.history
    first_said = {record["text"]: record["time"] for record in reversed(history.problems)}
    problems = [Problem(at, at, text) for text, at in first_said.items()]
    problems += [Problem(at, at, "The loop was started again.") for at in history.resumptions]
    problems += _gaps(measured)
    for gauge in gauges(measured):
        problems += _excesses(measured, gauge)
    return sorted(problems, key=lambda problem: problem.latest, reverse=True)


def _excesses(measured: Measurement, gauge: Gauge) -> Iterator[Problem]:
    """Successive volumes past the limit are one problem."""
    rows, arrived = np.flatnonzero(gauge.exceeded), _logged(measured, "arrived")
    episodes = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
    for episode in episodes:
        worst = f"{gauge.values[episode].max():.2f} {gauge.unit}"
        what = gauge.wording.format(
            volumes=_volumes(*measured.numbers[episode[[0, -1]]]),
            amount=worst if len(episode) == 1 else f"up to {worst}",
        )
        text = f"{what[0].upper()}{what[1:]} (limit {gauge.limit:g} {gauge.unit})."
        yield Problem(arrived[episode].min(), arrived[episode].max(), text)


def _gaps(measured: Measurement) -> Iterator[Problem]:
    """A gap is noticed when the volume after it comes."""
    before = 0
    for number, arrived in zip(measured.numbers, _logged(measured, "arrived"), strict=True):
        first, last = before + 1, min(number - 1, measured.history.position)
        if first <= last:
            verb = "is" if first == last else "are"
            text = f"{_volumes(first, last).capitalize()} {verb} missing."
            yield Problem(arrived, arrived, text)
        before = number


def _logged(measured: Measurement, key: str) -> Array:
    return np.array([measured.history.volumes[number][key] for number in measured.numbers], float)


def _volumes(first: int, last: int) -> str:
    return f"volume {first}" if first == last else f"volumes {first} to {last}"
