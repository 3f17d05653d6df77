"""The TOML file that describes an experiment."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rest2task_app.adaptive.search.belief import Belief
from rest2task_app.adaptive.search.glm import Events
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array
from rest2task_app.bids.tables import MISSING
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_toml

MAX_TASKS = 256
MAX_AXES = 8
MAX_VOLUMES = 30_000
LAST_NUMBER = r"(\d+)\D*$"
NAME_RULE = "a name is one line with no space at its ends, and does not start with =, +, - or @"
RESERVED = frozenset(
    {"onset", "duration", "trial_type", "block", "contrast", "source", "task", "participant_id"}
    | {"instruction", "response", "mean", "sd", "blocks", "frequency", "chance", "expected"}
    | {"predicted", *MISSING}
)

Seconds = Annotated[float, Field(ge=0, le=3600)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(pattern=r"^[^\s=+@-](?:[^\t\r\n]*\S)?$", max_length=100)]
Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Timing(Section):
    """Time 0 is the start of the first volume. Volumes and blocks count from 1."""

    tr: float = Field(ge=0.05, le=20)
    blocks: int = Field(default=20, ge=2, le=200)
    dummy_volumes: int = Field(default=10, ge=0, le=1000)
    instruction: Seconds = 5.0
    gap: Seconds = 3.0
    task: Annotated[Seconds, Field(ge=1)] = 35.0
    response: Seconds = 0.0
    rest: Seconds = 19.0
    lead: Seconds = 6.0
    patience: Seconds = 2.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.tr < self.lead <= self.response + self.rest:
            raise ValueError(
                f"lead is {self.lead:g} s, and must be longer than tr ({self.tr:g} s) and no longer "
                f"than response and rest together ({self.response + self.rest:g} s)"
            )
        if self.patience >= self.lead:
            raise ValueError(f"patience must be shorter than lead ({self.lead:g} s)")
        if self.volumes(self.blocks) > MAX_VOLUMES:
            raise ValueError(f"the run would have more than {MAX_VOLUMES:,} volumes")
        return self

    @property
    def period(self) -> float:
        return self.instruction + self.gap + self.task + self.response + self.rest

    def start(self, block: int) -> float:
        return self.dummy_volumes * self.tr + (block - 1) * self.period

    def onset(self, block: int) -> float:
        return self.start(block) + self.instruction + self.gap

    def volumes(self, blocks: int) -> int:
        return math.ceil(self.start(blocks + 1) / self.tr - 1e-9)

    def middle(self, volumes: Array) -> Array:
        return np.asarray((volumes - 0.5) * self.tr)

    def events(self, blocks: int) -> Events:
        return self.events_at(np.array([self.onset(n + 1) for n in range(blocks)]))

    def events_at(self, onsets: Array) -> Events:
        def spans(shift: float, duration: float) -> Array:
            return np.column_stack([onsets + shift, np.full(len(onsets), duration)])

        others = (spans(*span) for span in self.around_task.values())
        return Events(spans(0, self.task), tuple(others))

    @property
    def around_task(self) -> dict[str, tuple[float, float]]:
        """The other events of a block: their onsets from that of the task, and their durations."""
        spans = {
            "instruction": (-self.instruction - self.gap, self.instruction),
            "response": (self.task, self.response),
        }
        return {name: span for name, span in spans.items() if span[1]}


class Scan(Section):
    reference: str
    files: str = "*"
    first_number: int = Field(default=1, ge=0)
    number_pattern: str = LAST_NUMBER

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            groups = re.compile(self.number_pattern).groups
        except re.error as error:
            raise ValueError(
                f"number_pattern is not a valid regular expression: {error}"
            ) from error
        if groups != 1:
            raise ValueError("number_pattern needs one group in brackets, around the number")
        return self


class Networks(Section):
    maps: dict[Name, str] = Field(min_length=2, max_length=64)
    target: str
    against: Texts = []
    threshold: float | None = None
    transform: Texts = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in (self.target, *self.against):
            if name not in self.maps:
                raise ValueError(f"'{name}' is not one of the maps: {', '.join(self.maps)}")
        if self.target in self.against:
            raise ValueError(f"'{self.target}' is the target, so it cannot also be in against")
        return self

    @property
    def controls(self) -> list[str]:
        return [n for n in self.maps if n != self.target and n in (self.against or self.maps)]

    @property
    def weights(self) -> Array:
        controls = self.controls
        return np.array([(n == self.target) - (n in controls) / len(controls) for n in self.maps])

    @property
    def label(self) -> str:
        mean = "the mean of " if len(self.controls) > 1 else ""
        return f"{self.target} > {mean}{', '.join(self.controls)}"


class Processing(Section):
    motion_correction: bool = True
    smoothing: float = Field(default=5.0, ge=0, le=30)
    fd_threshold: Positive = 0.9
    despike: Literal["reject", "filter", "off"] | None = None
    drift: Literal["growing", "linear"] | None = None


class Task(Section):
    name: Name
    at: list[float] = Field(min_length=1, max_length=MAX_AXES)
    expected: float | None = None


class Space(Section):
    axes: list[Name] = []
    tasks: list[Task] = []
    grid: dict[Name, list[float]] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.tasks) == bool(self.grid) or (self.grid and self.axes):
            raise ValueError("it needs either axes and tasks, or a grid")
        count = len(self.tasks) or math.prod(map(len, self.grid.values()))
        if not 2 <= count <= MAX_TASKS or len(self.grid) > MAX_AXES:
            raise ValueError(
                f"it has {count} tasks, and needs 2 to {MAX_TASKS} on at most {MAX_AXES} axes"
            )
        for task in self.tasks:
            if len(task.at) != len(self.axes):
                raise ValueError(
                    f"'{task.name}' has {len(task.at)} coordinates for {len(self.axes)} axes"
                )
            if (task.expected is None) != (self.tasks[0].expected is None):
                raise ValueError(f"expected must be given for all tasks or none: see '{task.name}'")
        space = self.build()
        for name, times in (*Counter(space.names).items(), *Counter(space.axes).items()):
            if times > 1:
                raise ValueError(f"'{name}' appears {times} times")
            if name in RESERVED:
                raise ValueError(
                    f"'{name}' is reserved in the output tables, so it needs another name"
                )
        return self

    def build(self) -> TaskSpace:
        if self.grid:
            return TaskSpace.grid(self.grid)
        names, points = zip(*((task.name, task.at) for task in self.tasks), strict=True)
        return TaskSpace(names, tuple(self.axes), np.array(points, float))

    @property
    def expected(self) -> Array | None:
        values = [task.expected for task in self.tasks if task.expected is not None]
        return np.array(values) if len(set(values)) > 1 else None


class Paper(Section):
    burn_in: int = Field(default=5, ge=1)
    incumbent: Literal["predicted", "observed"] = "predicted"
    pilot: Texts = []
    variance: Positive | None = None
    length_scales: list[Positive] | None = None
    noise_variance: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [v is not None for v in (self.variance, self.length_scales, self.noise_variance)]
        if any(given) if self.pilot else not all(given):
            raise ValueError("it needs either pilot, or variance, length_scales and noise_variance")
        return self


class Stopping(Section):
    confidence: float = Field(default=0.97, gt=0.5, lt=1)
    tolerance: float = Field(default=0.01, ge=0, lt=1)
    min_blocks: int = Field(default=8, ge=3)

    def met(self, belief: Belief, measured: int) -> bool:
        return measured >= self.min_blocks and belief.sureness(self.tolerance) >= self.confidence


class WarmStart(Section):
    maps: dict[str, str] = Field(min_length=2)
    transform: Texts | None = None


class Experiment(Section):
    label: str = Field(default="adaptive", pattern=r"^[A-Za-z0-9]+$")
    strategy: Literal["default", "paper", "cycle"] = "default"
    scan: Scan
    timing: Timing
    networks: Networks
    space: Space
    processing: Processing = Processing()
    paper: Paper | None = None
    stopping: Stopping | None = None
    warm_start: WarmStart | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        space = self.space.build()
        if self.strategy == "paper" and not self.paper:
            raise ValueError("strategy 'paper' needs a [paper] section, with its hyperparameters")
        if self.paper and len(self.paper.length_scales or space.axes) != len(space.axes):
            raise ValueError(
                f"paper.length_scales needs one number for each of the {len(space.axes)} axes"
            )
        if self.strategy != "default" and (self.warm_start or self.stopping):
            raise ValueError("[warm_start] and [stopping] need strategy 'default'")
        for name in self.warm_start.maps if self.warm_start else ():
            if name not in space.names:
                raise ValueError(f"warm_start.maps names '{name}', which is not a task in [space]")
        return self

    @property
    def despike(self) -> str:
        return self.processing.despike or ("filter" if self.strategy == "paper" else "reject")

    @property
    def drift(self) -> str:
        return self.processing.drift or ("linear" if self.strategy == "paper" else "growing")


def read_experiment(path: Path) -> Experiment:
    """Read and check an experiment's TOML file."""
    try:
        return Experiment.model_validate(read_toml(path))
    except ValidationError as error:
        problems = "; ".join(map(_problem, error.errors()[:5]))
        raise InputError(
            f"{path}: {problems}. docs/reference/adaptive-experiment.md lists the keys."
        ) from error


def _problem(error: Any) -> str:
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] in ("missing", "extra_forbidden"):
        return f"{where} is {'missing' if error['type'] == 'missing' else 'not a known key'}"
    if error["type"] == "value_error":
        return f"{f'in [{where}], ' if where else ''}{error['ctx']['error']}"
    rule = error["msg"].lower()
    if error["type"] == "string_pattern_mismatch":
        rule = "use only A to Z and digits" if where == "label" else NAME_RULE
    return f"{where} is {str(error['input'])[:60]!r} ({rule})"
