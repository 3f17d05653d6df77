"""The loop: take volumes, choose tasks and publish them. Nothing that goes wrong may end it."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.intake import Intake
from rest2task_app.adaptive.live.journal import Record, append
from rest2task_app.adaptive.live.measurement import Measurement
from rest2task_app.adaptive.live.preparation import Preparation
from rest2task_app.adaptive.live.processing import Processor
from rest2task_app.adaptive.live.protocol import message, read_message, shown_file, task_file
from rest2task_app.adaptive.live.results import Bold, estimate_table, write_results
from rest2task_app.adaptive.live.watch import Watcher
from rest2task_app.adaptive.search.strategies import Strategy
from rest2task_app.arrays import Array
from rest2task_app.bids.adaptive import RunFiles
from rest2task_app.runtime.atomic import write_json

GRACE = 60.0  # seconds after the end of the run, in which its last volumes may still come
PACE_TOLERANCE = 0.15  # of the repetition time
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Heartbeat:
    """When the loop last did something. Its age is taken by the clock that cannot be set."""

    monotonic: float = field(default_factory=time.monotonic)
    wall: float = field(default_factory=time.time)


class Loop:
    def __init__(
        self,
        prepared: Preparation,
        strategy: Strategy,
        history: History,
        watched: Path,
        files: RunFiles,
    ) -> None:
        self.history, self.files, self.view = history, files, history.copy()
        self.heartbeat = Heartbeat()
        self._strategy, self._predicted = strategy, prepared.predicted
        self._timing, self._now = prepared.experiment.timing, time.time()
        self._bold = Bold(files, prepared.layout.grid, self._timing)
        self._bold.resize(self._timing.volumes(self._timing.blocks))
        watcher = Watcher(watched, prepared.experiment.scan.files, history.files)
        processor = Processor(prepared)
        self._intake = Intake(history, watcher, processor, prepared.layout, self.record, self._keep)
        self._unlogged: list[Record] = []
        self._said: set[str] = set()

    def step(self, now: float) -> bool:
        """Do what is due at this time, and say whether the run is over."""
        self._now, self.heartbeat = now, Heartbeat()
        began = time.monotonic()
        self._intake.poll(now)
        self._now += time.monotonic() - began  # a backlog takes time, in which the scan goes on
        self._read_shown()
        with self._surviving("A task could not be published"):
            while self._due(len(self.history.published) + 1):
                block = len(self.history.published) + 1
                self._publish(block)
        return self._over()

    def finish(self) -> pd.DataFrame:
        self._intake.report(math.inf)
        self._read_shown()
        for at, block in enumerate(self.history.scanned, 1):
            if block.source == "fallback" and at not in self.history.shown:
                text = f"Block {at} is assumed to have shown its planned task"
                self.record("problem", text=f"{text}: the client wrote no file for it in shown/.")
        estimate = self.write()
        self._bold.resize(max(self.history.volumes, default=1))
        self.record("end", best=estimate["task"].iloc[0] if estimate["blocks"].any() else None)
        return estimate

    def write(self) -> pd.DataFrame:
        measured = Measurement.of(self.history, self.history.scanned)
        estimate = self.estimate(measured)
        write_results(self.files, measured, estimate)
        return estimate

    def estimate(self, measured: Measurement) -> pd.DataFrame:
        belief = self._strategy.believe(measured.observations)
        return estimate_table(measured, belief, self._predicted)

    def record(self, event: str, **content: Any) -> None:
        record = {"event": event, "time": self._now, **content}
        self.history.add(record)
        # For the operator's page, which is another thread. A backlog is one step of many records.
        self.view, self.heartbeat = self.history.copy(), Heartbeat()
        if event == "problem":
            log.warning("%s", content["text"])
        self._unlogged.append(record)
        with self._surviving("The log could not be written"):
            while self._unlogged:
                append(self.files.log, self._unlogged[0])
                del self._unlogged[0]

    def _due(self, block: int) -> bool:
        deadline = self._timing.start(block) - self._timing.lead
        ripe = block == 1 or self._reached(deadline, self._timing.patience)
        return ripe and not self.history.stopped

    def _reached(self, seconds: float, patience: float) -> bool:
        """Whether the volumes up to a time of the scan have come, or are overdue."""
        last = math.floor(seconds / self._timing.tr + 1e-9)
        return self.history.position >= last or self.history.clock(self._now) >= seconds + patience

    def _over(self) -> bool:
        end = self._timing.volumes(len(self.history.blocks)) * self._timing.tr
        whole = len(self.history.volumes) >= self.history.position
        late = self.history.clock(self._now) - end
        waited = whole or late >= self._timing.patience
        return self.history.stopped and self._reached(end, GRACE) and waited

    def _publish(self, block: int) -> None:
        """A file that is there stays, as the client may have read it."""
        path, began = task_file(self.files.live, block), time.perf_counter()
        if (content := read_message(path)) is None:
            content = message(block, *self._choose(block), self.history.space, self._timing)
            write_json(path, content)
        brief = {key: content[key] for key in ("block", "task", "stop", "source")}
        fallback = [entry["task"] for entry in content["fallback"]]
        self.record("task", **brief, fallback=fallback, seconds=time.perf_counter() - began)
        log.info("Block %d: %s (%s)", block, content["task"] or "stop", content["source"])
        with self._surviving("The blocks may be timed wrongly"):
            self._check_pace()
        with self._surviving("The tables could not be written"):
            self.write()

    def _check_pace(self) -> None:
        """A rehearsal may run fast, and a replay's volumes come all at once."""
        ratio = self.history.pace / self._timing.tr
        if not self.history.simulated and ratio > 0.1 and abs(ratio - 1) > PACE_TOLERANCE:
            raise ValueError(
                f"volumes do not come every {self._timing.tr:g} s. Check tr in [timing]"
            )

    def _choose(self, block: int) -> tuple[list[int], str]:
        """The tasks from this block on, and what chose them."""
        if block > self._timing.blocks:
            return [], "end"
        if block == 1 or not self._begun(block):
            with self._surviving("A task could not be chosen, so the fallback plan is used"):
                return self._plan(block)
        later = range(block, self._timing.blocks + 1)
        names = self.history.published.get(block - 1, {}).get("fallback", ())
        plan = [self.history.space.names.index(name) for name in names]
        return plan or [self._strategy.in_turn(at) for at in later], "fallback"

    def _begun(self, block: int) -> bool:
        """If so, the client has taken the block's task from the earlier plan."""
        scanned = max(self.history.position * self._timing.tr, self.history.clock(self._now))
        return block in self.history.shown or scanned > self._timing.start(block)

    def _plan(self, block: int) -> tuple[list[int], str]:
        experiment, history = self.history.experiment, self.history
        seen = Measurement.of(history, history.blocks[: block - 1]).observations
        belief = self._strategy.believe(seen)
        tasks = [history.space.names[task] for task in seen.tasks]
        estimate = {"mean": belief.mean.tolist(), "sd": belief.sd.tolist()}
        self.record(
            "estimate", block=block, tasks=tasks, contrasts=seen.values.tolist(), **estimate
        )
        if experiment.stopping and experiment.stopping.met(belief, len(seen)):
            return [], "stopping"
        later = range(block, self._timing.blocks + 1)
        return self._strategy.plan(belief, seen, later), experiment.strategy

    def _read_shown(self) -> None:
        for block in range(1, self._timing.blocks + 1):
            path = shown_file(self.files.live, block)
            if block in self.history.shown:
                continue
            if (content := read_message(path)) is None:
                if block in self.history.published:
                    continue
                return
            with self._surviving(f"{path.name} in shown/ is ignored"):
                self.record("shown", block=block, **self._checked(content, block))

    def _checked(self, shown: Record, block: int) -> Record:
        planned = self._timing.onset(block)
        task, onset = shown.get("task"), float(shown.get("onset", planned))
        if task not in self.history.space.names:
            raise ValueError(f"{task!r} is not a task in [space]")
        if not abs(onset - planned) <= self._timing.period / 2:
            raise ValueError(f"its onset is {onset:g} s, far from the planned {planned:g} s")
        return {"task": task, "onset": onset}

    def _keep(self, number: int, values: Array) -> None:
        with self._surviving("A corrected volume could not be saved"):
            self._bold.write(number, values)

    @contextmanager
    def _surviving(self, consequence: str) -> Iterator[None]:
        """A scan cannot be repeated: tell the operator of any fault, once, and go on."""
        try:
            yield
        except Exception as error:
            if (text := f"{consequence}: {error}") not in self._said:
                self._said.add(text)
                self.record("problem", text=text)
