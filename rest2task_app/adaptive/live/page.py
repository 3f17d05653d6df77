"""What the operator's page shows: the state of the run, the best task so far, and problems."""

import logging
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.loop import Loop
from rest2task_app.adaptive.live.measurement import MOTION, SPIKE, Measurement
from rest2task_app.adaptive.live.problems import Gauge, gauges, list_problems
from rest2task_app.arrays import Array
from rest2task_app.reports.page import render

STALE = 5.0  # seconds without a sign of life from the loop, after which the page raises the alarm
SILENT_VOLUMES = 3  # repetition times without a volume, likewise
RECENT = 30.0  # seconds for which a problem colours the state
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class State:
    """How the run is doing. `name` chooses the template's words, and `since` is a time."""

    name: str
    since: float | None = None


class OperatorPage:
    """Renders the page for the server's threads.

    They share the processor with the loop, so nothing is computed again until the run has changed.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop, self._lock = loop, threading.Lock()
        self._history: History | None = None
        self._state: State | None = None
        self._content: dict[str, Any] = {}
        self._html = ""

    def live(self) -> str:
        """Render the page that follows the loop."""
        with self._lock:
            if (history := self._loop.view) is not self._history:
                self._content, self._history, self._state = self._describe(history), history, None
            if (state := self._judge(history)) != self._state:
                self._html, self._state = _render(self._content, state, live=True), state
            return self._html

    def final(self) -> str:
        """Render the page of a run that has ended, as a file that needs no loop."""
        history = self._loop.view
        return _render(self._describe(history), self._judge(history), live=False)

    def _judge(self, history: History) -> State:
        now, timing = time.time(), history.experiment.timing
        if history.ended:
            return State("ended", history.ended_at)
        if time.monotonic() - self._loop.heartbeat.monotonic > STALE:
            return State("stuck", self._loop.heartbeat.wall)
        if not history.volumes:
            return State("waiting")
        arrived = max(record["arrived"] for record in history.volumes.values())
        if now - arrived > SILENT_VOLUMES * timing.tr:
            return State("silent", arrived)
        problems = self._content["problems"]
        if problems and now - problems[0].latest < RECENT:
            return State("troubled")
        return State("running")

    def _describe(self, history: History) -> dict[str, Any]:
        timing, measured = history.experiment.timing, Measurement.of(history, history.scanned)
        total = timing.volumes(len(history.blocks) if history.stopped else timing.blocks)
        return {
            "files": self._loop.files,
            "history": history,
            "total": total,
            "missing": max(history.position - len(history.volumes), 0),
            "moved": int((measured.status == MOTION).sum()),
            "spikes": int((measured.status == SPIKE).sum()),
            "traces": [Trace.of(gauge, measured.numbers / total) for gauge in gauges(measured)],
            "problems": list_problems(measured),
            "estimate": self._estimate(measured),
            "published": list(history.published.values()),
        }

    def _estimate(self, measured: Measurement) -> list[Any]:
        """A fit that fails must not take the alarms with it."""
        try:
            return list(self._loop.estimate(measured).to_dict("records"))
        except Exception:
            log.debug("The operator's page has no estimate.", exc_info=True)
            return []


@dataclass(frozen=True)
class Trace:
    """A gauge's line in a box of 100 by 100, with the limit at half of its height."""

    gauge: Gauge
    points: str
    marks: str  # a path through the points that passed the limit

    @classmethod
    def of(cls, gauge: Gauge, shares: Array) -> "Trace":
        """`shares` places each volume in the run, from 0 to 1."""
        heights = 100 - 50 * np.minimum(gauge.values / gauge.limit, 1.9)
        points = [f"{100 * x:.2f},{y:.1f}" for x, y in zip(shares, heights, strict=True)]
        marks = (f"M{points[at]}h0" for at in np.flatnonzero(gauge.exceeded))
        return cls(gauge, " ".join(points), "".join(marks))


def _render(content: dict[str, Any], state: State, *, live: bool) -> str:
    process: dict[str, Any] = {"live": live, "stale": STALE, "process": os.getpid()}
    return render("adaptive_operator.html", state=state, clock=_clock, **content, **process)


def _clock(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(seconds))
