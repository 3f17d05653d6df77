"""Turn the files that a scanner exports into the numbered volumes of one series."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.adaptive.live.processing import Processor
from rest2task_app.adaptive.live.volumes import Volume, read_volume
from rest2task_app.adaptive.live.watch import YOUNG, Stamp, Watcher
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError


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
        self._firsts: dict[str, Arrival] = {}  # of each DICOM series, until the run's is known
        self._unread: dict[str, tuple[float, str | None]] = {}  # since when, and why

    def poll(self, now: float) -> None:
        for name, stamp in self.watcher.changes(now).items():
            began = time.perf_counter()
            try:
                for arrival in self._admit(self._read(name, stamp, now)):
                    self._take(arrival, began)
                self._unread.pop(name, None)
            except Exception as error:  # no file may end the run
                self.watcher.retry(name, now)
                since, why = self._unread.get(name, (now, ""))
                self._unread[name] = since, None if why is None else str(error)
        self.report(now - self.history.experiment.timing.tr)

    def report(self, before: float) -> None:
        """Log, once, the files that have been unreadable for longer than writing one takes."""
        for name, (since, why) in self._unread.items():
            if why is not None and since <= before:
                self.record("problem", file=name, text=f"{name} cannot be used. {why}")
                self._unread[name] = since, None

    def _read(self, name: str, stamp: Stamp, now: float) -> Arrival:
        scan, volume = self.history.experiment.scan, read_volume(self.watcher.folder / name)
        self.processor.check(volume)
        if volume.number is not None:
            return Arrival(name, stamp, now, volume.number, volume)
        if not (found := re.search(scan.number_pattern, PurePosixPath(name).name)):
            raise InputError("Its name holds no volume number: see number_pattern in [scan].")
        return Arrival(name, stamp, now, int(found[1]) - scan.first_number + 1, volume)

    def _admit(self, arrival: Arrival) -> list[Arrival]:
        """The run's series is the first to bring two volumes, so a single-band image is not."""
        series = arrival.volume.series
        if not series or self.history.series is not None:
            return [arrival]
        first = self._firsts.setdefault(series, arrival)
        return [] if first.number == arrival.number else [first, arrival]

    def _take(self, arrival: Arrival, began: float) -> None:
        about = {"file": arrival.name, "stamp": arrival.stamp}
        if why := self._objection(arrival):
            self.record("problem", **about, text=f"{arrival.name} is passed over: {why}.")
            return
        values, motion = self.processor.process(arrival.volume)
        self.keep(arrival.number, values)
        self.record(
            "volume",
            **about,
            volume=arrival.number,
            series=arrival.volume.series,
            simulated=arrival.volume.simulated,
            means=self.layout.means(values).tolist(),
            motion=motion.tolist(),
            arrived=arrival.seen,
            seconds=time.perf_counter() - began,
        )

    def _objection(self, arrival: Arrival) -> str | None:
        timing, earlier = self.history.experiment.timing, self.history.volumes.get(arrival.number)
        if self.history.series not in (None, arrival.volume.series):
            return "it belongs to another series"
        if not 1 <= arrival.number <= (last := timing.volumes(timing.blocks)):
            hint = " (see first_number in [scan])" if arrival.number < 1 else ""
            return f"it would be volume {arrival.number}, and the run has 1 to {last}{hint}"
        # A file that changes soon after it was read had not been whole.
        if earlier and (earlier["file"] != arrival.name or arrival.seen - earlier["time"] > YOUNG):
            return f"volume {arrival.number} has come before"
        return None
