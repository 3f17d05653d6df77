"""Turn the files that a scanner exports into the numbered volumes of one series."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.adaptive.live.processing import Processor
from rest2task_app.adaptive.live.volumes import Volume, read_volume
from rest2task_app.adaptive.live.watch import YOUNG, Stamp, Watcher
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError

RESTARTED = "If the scan was restarted, stop it and the loop, and begin with the next --run-index"


@dataclass(frozen=True, eq=False)
class Arrival:
    name: str
    stamp: Stamp
    seen: float
    number: int
    volume: Volume


@dataclass
class Intake:
    history: History
    watcher: Watcher
    processor: Processor
    layout: Layout
    record: Callable[..., None]
    keep: Callable[[int, Array], None]

    def __post_init__(self) -> None:
        self._held: dict[str, Arrival] = {}  # until the run has begun
        self._unread: dict[str, tuple[float, str | None]] = {}  # since when, and why

    def poll(self, now: float) -> None:
        for name, stamp in self.watcher.changes(now).items():
            began = time.perf_counter()
            with self._trying(name, now):
                self._held[name] = self._read(name, stamp, now)
            for arrival in self._admitted():
                with self._trying(arrival.name, now):
                    self._take(arrival, began)
        for arrival in [waiting for waiting in self._held.values() if not self._early(waiting)]:
            del self._held[arrival.name]
            self._pass_over(arrival, f"it is volume {arrival.number}, but the run has not begun")
        self.report(now - self.history.experiment.timing.tr)

    @contextmanager
    def _trying(self, name: str, now: float) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no file may end the run
            self.watcher.retry(name, now)
            reason = str(error).replace(str(self.watcher.folder / name), "It", 1)
            since, why = self._unread.get(name, (now, ""))
            self._unread[name] = since, None if why is None else reason

    def report(self, before: float) -> None:
        """Log, once, the files that have been unreadable for longer than writing one takes."""
        for name, (since, why) in self._unread.items():
            if why is not None and since <= before and name not in self._held:
                self.record("problem", file=name, text=f"{name} cannot be used. {why}")
                self._unread[name] = since, None

    def _read(self, name: str, stamp: Stamp, now: float) -> Arrival:
        scan, volume = self.history.experiment.scan, read_volume(self.watcher.folder / name)
        self.processor.check(volume)
        if volume.number is not None:
            return Arrival(name, stamp, now, volume.number, volume)
        if not (match := re.search(scan.number_pattern, PurePosixPath(name).name)):
            raise InputError("Its name has no volume number. Check number_pattern in [scan].")
        return Arrival(name, stamp, now, int(match[1]) - scan.first_number + 1, volume)

    def _admitted(self) -> list[Arrival]:
        """The run begins with a volume of its first block, so not with the end of another scan.

        A DICOM series must bring two, which a single-band reference does not.
        """
        held, series = list(self._held.values()), self.history.series
        if series is None:
            early = {
                (arrival.volume.series, arrival.number) for arrival in held if self._early(arrival)
            }
            counts = Counter(name for name, _ in early)
            series = next((name for name, count in counts.items() if count > bool(name)), None)
        if series is None:
            return []
        self._held.clear()
        return sorted(held, key=lambda arrival: arrival.volume.series != series)

    def _early(self, arrival: Arrival) -> bool:
        return arrival.number <= self.history.experiment.timing.volumes(1)

    def _pass_over(self, arrival: Arrival, why: str) -> None:
        text = f"{arrival.name} is ignored: {why}."
        self.record("problem", file=arrival.name, stamp=arrival.stamp, text=text)
        self._unread.pop(arrival.name, None)

    def _take(self, arrival: Arrival, began: float) -> None:
        if why := self._objection(arrival):
            self._pass_over(arrival, why)
            return
        values, motion = self.processor.process(arrival.volume)
        self.keep(arrival.number, values)
        file = {"file": arrival.name, "stamp": arrival.stamp, "volume": arrival.number}
        kind = {"series": arrival.volume.series, "simulated": arrival.volume.simulated}
        measured = {"means": self.layout.means(values).tolist(), "motion": motion.tolist()}
        times = {"arrived": arrival.seen, "seconds": time.perf_counter() - began}
        self.record("volume", **file, **kind, **measured, **times)
        self._unread.pop(arrival.name, None)

    def _objection(self, arrival: Arrival) -> str | None:
        timing, earlier = self.history.experiment.timing, self.history.volumes.get(arrival.number)
        if self.history.series not in (None, arrival.volume.series):
            return f"it belongs to another series. {RESTARTED}"
        if not 1 <= arrival.number <= (last := timing.volumes(timing.blocks)):
            hint = " (see first_number in [scan])" if arrival.number < 1 else ""
            return f"it would be volume {arrival.number}, but the run has volumes 1 to {last}{hint}"
        # A file that changes soon after it was read had not been whole.
        if earlier and (earlier["file"] != arrival.name or arrival.seen - earlier["time"] > YOUNG):
            return f"volume {arrival.number} has already arrived. {RESTARTED}"
        return None
