"""A run as its log tells it. The loop, a restart and the analysis all build it in the same way."""

import copy
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from rest2task_app.adaptive.config import Experiment
from rest2task_app.adaptive.live.journal import Record
from rest2task_app.adaptive.live.watch import Stamp
from rest2task_app.adaptive.search.space import TaskSpace

RECENT = 10  # volumes that set the clock


@dataclass(frozen=True)
class Block:
    task: int
    onset: float
    source: str


@dataclass
class History:
    experiment: Experiment
    files: dict[str, Stamp] = field(default_factory=dict)  # those that need no second reading
    volumes: dict[int, Record] = field(default_factory=dict)  # in the order of arrival
    published: dict[int, Record] = field(default_factory=dict)
    shown: dict[int, Record] = field(default_factory=dict)
    problems: list[Record] = field(default_factory=list)
    resumptions: list[float] = field(default_factory=list)  # their times
    ended_at: float | None = None
    page: Record | None = None  # where the operator's page was last served

    @classmethod
    def of(cls, records: list[Record]) -> "History":
        history = cls(Experiment.model_validate(records[0]["experiment"]))
        for record in records:
            history.add(record)
        return history

    def add(self, record: Record) -> None:
        if "stamp" in record:
            self.files[record["file"]] = tuple(record["stamp"])
        match record["event"]:
            case "start" | "renumber":
                self.experiment = Experiment.model_validate(record["experiment"])
                self.files = {name: tuple(stamp) for name, stamp in record["earlier"].items()}
                self.volumes = {}
            case "volume":
                self.volumes[record["volume"]] = record
            case "task":
                self.published[record["block"]] = record
            case "shown":
                self.shown[record["block"]] = record
            case "problem":
                self.problems.append(record)
            case "page":
                self.page = record
            case "resume":
                self.resumptions.append(record["time"])
                self.ended_at = None
            case "end":
                self.ended_at = record["time"]

    def copy(self) -> "History":
        """Records never change, so only what holds them is copied."""
        return History(*(copy.copy(getattr(self, member.name)) for member in fields(self)))

    @cached_property
    def space(self) -> TaskSpace:
        return self.experiment.space.build()

    @property
    def ended(self) -> bool:
        return self.ended_at is not None

    @property
    def series(self) -> str | None:
        return next((record["series"] for record in self.volumes.values()), None)

    @property
    def simulated(self) -> bool:
        return any(record["simulated"] for record in self.volumes.values())

    @property
    def stopped(self) -> bool:
        return any(record["stop"] for record in self.published.values())

    @property
    def blocks(self) -> list[Block]:
        """What the client says that it showed, and where it says nothing, what was published."""
        blocks: list[Block] = []
        while True:
            at = len(blocks) + 1
            asked, shown = self.published.get(at, {}), self.shown.get(at, {})
            if (task := shown.get("task") or asked.get("task")) is None:
                return blocks
            onset = shown.get("onset", self.experiment.timing.onset(at))
            source = asked["source"] if task == asked.get("task") else "client"
            blocks.append(Block(self.space.names.index(task), onset, source))

    @property
    def scanned(self) -> list[Block]:
        """The blocks whose task began before the last volume ended."""
        end = self.position * self.experiment.timing.tr
        return [block for block in self.blocks if block.onset < end]

    @property
    def position(self) -> int:
        """The volume that the scan has reached. One stray file cannot move it far."""
        *_, second, first = sorted([0, 0, *self.volumes])
        return min(first, second + 2)

    @property
    def pace(self) -> float:
        """The usual seconds from one volume to the next, or 0 while there are too few."""
        arrivals = [self.volumes[number]["arrived"] for number in sorted(self.volumes)]
        return float(np.median(np.diff(arrivals))) if len(arrivals) > RECENT else 0.0

    def clock(self, now: float) -> float:
        """Seconds since the scan began, by the recent volumes that came soonest but one."""
        recent, tr = list(self.volumes.values())[-RECENT:], self.experiment.timing.tr
        starts = np.sort([record["arrived"] - record["volume"] * tr for record in recent])
        return float(now - starts[1]) if len(starts) > 1 else 0.0
