"""What the reports show. Maps are vectors over the grid's locations, NaN where there is none."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.models.card import Card
from rest2task_app.signal.functions import Function
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import Atlas, Contrast
from rest2task_app.stats.sides import Laterality
from rest2task_app.stats.verdict import Verdict
from rest2task_app.study.plan import Plan, SourceMap
from rest2task_app.study.sessions import CheckedRun

if TYPE_CHECKING:  # predicting one subject does without scipy.stats
    from rest2task_app.stats.summary import Summary

MANY_MAPS = (
    8  # in a person's report; beyond these, its pictures are smaller and compressed with loss
)


@dataclass(frozen=True)
class RunQuality:
    name: str
    tr: float
    kept: Array  # for each frame
    displacement: Array  # for each frame, mm; NaN where it is unknown or not steady
    fd_threshold: float  # 0 where nothing was censored here
    left_out: str | None

    @classmethod
    def of(cls, run: CheckedRun) -> "RunQuality":
        limit = 0 if run.files.denoised else run.denoising.fd_threshold
        return cls(
            run.files.bold.path.name, run.tr, run.kept, run.displacement, limit, run.left_out
        )


@dataclass(frozen=True)
class Design:
    """The first-level model of one task run."""

    name: str
    matrix: pd.DataFrame  # frames x regressors
    contrasts: dict[str, Array]  # weights over the regressors


@dataclass(frozen=True)
class Prediction:
    contrast: Contrast
    values: Array
    group: Array | None  # the group mean, or the map that was tailored; None for a seeded map
    sd: Array | None  # None for a tailored map
    laterality: Laterality | None
    contributions: Array | None  # each network's share of `values - group`; need not sum to 1
    verdict: Verdict | None = None

    @property
    def name(self) -> str:
        """A seeded map is named after its function, and belongs to no task."""
        return self.contrast.name if self.group is None else str(self.contrast)

    def as_source(self, desc: str, grid: Grid) -> SourceMap:
        level = self.verdict.level if self.verdict else None
        return SourceMap(self.contrast, desc, grid, self.values, self.sd, self.laterality, level)


@dataclass(frozen=True)
class SessionContent:
    label: str
    runs: Sequence[RunQuality]
    carpet: Array  # denoised frames x a few hundred locations
    valid: Array  # locations with signal
    verdict: Verdict
    predictions: Sequence[Prediction]
    out_of_fold: bool  # the maps are those of `evaluate`, from a fit that did not see this subject
    plan: Plan | None = None
    masked: Array = field(default_factory=lambda: np.zeros((), bool))  # locations in a lesion mask

    @property
    def headline(self) -> str:
        kept = " Its out-of-fold maps were kept." if self.out_of_fold else ""
        return f"{self.label}: {self.verdict.headline}{kept}"

    def verdict_on(self, prediction: Prediction) -> Verdict:
        return prediction.verdict or self.verdict


@dataclass(frozen=True)
class ParticipantContent:
    """With no `sessions`, only the `glm` step ran, and there is no grid or card."""

    subject: str
    methods_text: str  # Markdown: paragraphs, a "## References" heading and a "- " list
    sessions: Sequence[SessionContent] = ()
    grid: Grid | None = None
    space: Space | None = None
    card: Card | None = None  # None for tailored and seeded maps
    networks: Array | None = None  # networks x locations, as `contributions` counts them
    atlas: Atlas | None = None
    designs: Sequence[Design] = ()
    refusals: Sequence[str] = ()  # sessions that could not be used, and why
    measured: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # `Laterality` by map
    functions: Sequence[Function] = ()  # of seeded maps
    measured_plans: Mapping[str, Plan] = field(
        default_factory=dict
    )  # of the `glm` step, by session
    date: datetime.date = field(default_factory=datetime.date.today)

    @property
    def label(self) -> str:
        """Name the subject, and the session if all that is shown comes from one."""
        labels = [*(session.label for session in self.sessions), *self.measured_plans]
        return labels[0] if len(labels) == 1 else f"sub-{self.subject}"

    @property
    def kind(self) -> str:
        """Say how the sessions' maps were made."""
        return "predicted" if self.card else "resting network" if self.functions else "tailored"

    @property
    def has_many_maps(self) -> bool:
        counts = [len(s.plan.maps if s.plan else s.predictions) for s in self.sessions]
        return sum(counts) + sum(len(p.maps) for p in self.measured_plans.values()) > MANY_MAPS


@dataclass(frozen=True)
class ExampleMaps:
    """The held-out subject whose individual r is the median, for one contrast."""

    label: str
    contrast: Contrast
    measured: Array
    predicted: dict[str, Array]  # by method; the group mean is among them


@dataclass(frozen=True)
class GroupContent:
    """Without an evaluation, `summary` is None and what is drawn from it is empty."""

    grid: Grid
    space: Space
    contrasts: Sequence[Contrast]
    methods: Sequence[str]  # the one that the report is about comes first
    simulated: bool
    scheme: str  # one sentence on how people were held out
    sample: pd.DataFrame  # participant_id, session_id, minutes, mean_fd, coverage
    exclusions: Sequence[Sequence[str]] = ()  # each a participant's label and a reason
    means: Mapping[Contrast, Array] = field(default_factory=dict)  # of contrasts with no example
    summary: "Summary | None" = None
    matrices: dict[tuple[str, Contrast], Array] = field(default_factory=dict)
    examples: Sequence[ExampleMaps] = ()
    curves: pd.DataFrame | None = None  # the table of that name
    designs: Sequence[Design] = ()
    # By label, epochs x (training loss, validation score); the score may be NaN.
    learning: Mapping[str, Array] = field(default_factory=dict)
    strangers: bool = True  # whether the people are known to be new to the model


@dataclass(frozen=True)
class AnalysisContent:
    """The section of the group report on traits or on fusion."""

    name: str
    grid: Grid
    space: Space
    simulated: bool
    tables: Mapping[str, pd.DataFrame]  # by the name of their file
    read_map: Callable[[str], Array]  # from the tables' `file`
    exclusions: Sequence[Sequence[str]]
    methods_text: str
