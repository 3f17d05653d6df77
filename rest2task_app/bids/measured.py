"""The names of the `glm` step's maps and designs, and what their sidecars say of the model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest2task_app.bids.names import BidsFile, find
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.stats_model import StatsModel
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.settings import MEASURED, FirstLevel, Settings

STATS = ("z", "effect", "variance")
FILES = rf"(desc-{MEASURED}_statmap\.(nii\.gz|[dp]scalar\.nii)|design\.tsv)$"


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that the user chose about a first-level model."""

    settings: FirstLevel
    dummy_scans: int
    model: StatsModel | None

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
        path = settings.first_level.stats_model
        dummy_scans = settings.denoising.dummy_scans if settings.denoising else 0
        model = StatsModel.of(path, read_json(path)) if path else None
        return cls(settings.first_level, dummy_scans, model)

    @classmethod
    def stored(cls, file: BidsFile) -> "Recipe":
        """The recipe of a map that this step wrote."""
        about, path = record_of(file)["FirstLevel"], sidecar_of(file.path)
        model = StatsModel.of(path, about["StatsModel"]) if about["StatsModel"] else None
        numbers = about["SmoothingFWHM"], about["CensoringThreshold"], about["HighPass"]
        return cls(FirstLevel(path if model else None, *numbers), about["DummyScans"], model)

    @property
    def high_pass(self) -> float:
        cutoff = self.model.node.model.options.high_pass_filter_cutoff_hz if self.model else None
        return self.settings.high_pass if cutoff is None else cutoff

    @property
    def about(self) -> dict[str, Any]:
        return {
            "SmoothingFWHM": self.settings.smoothing_fwhm,
            "CensoringThreshold": self.settings.fd_threshold,
            "HighPass": self.high_pass,
            "DummyScans": self.dummy_scans,
            "NoiseModel": "ar1",
            "StatsModel": self.model.content if self.model else None,
        }

    def selects(self, run: BidsFile) -> bool:
        return self.model is None or self.model.selects(run)


@dataclass(frozen=True)
class TaskNames:
    """The outputs of one task of one visit. `run` holds the entities that follow the task."""

    outputs: Outputs
    subject: str
    session: str | None
    task: str
    space: Space

    def statmap(self, run: str, contrast: str, stat: str) -> Path:
        """Without its extension."""
        return self._path(run, f"contrast-{contrast}_stat-{stat}_desc-{MEASURED}_statmap")

    def design(self, run: str) -> Path:
        return self._path(run, "design.tsv")

    def present(self) -> list[BidsFile]:
        """The maps and designs that are there already."""
        return [
            file
            for file in _find(
                self.outputs.root, self.subject, f"_task-{re.escape(self.task)}_.*{FILES}"
            )
            if file.get("session") == self.session
            and all(file.get(name) == value for name, value in self._space.items())
        ]

    @property
    def _space(self) -> dict[str, str | None]:
        return {"space": self.space.template, "cohort": self.space.cohort, "seg": self.space.seg}

    def _path(self, run: str, ending: str) -> Path:
        space = [self.space.entities] if self.space.template else self.space.parts
        parts = filter(None, (f"task-{self.task}", run, *space, ending))
        return self.outputs.stem(self.subject, self.session, "_".join(parts))


def run_entities(run: BidsFile, keys: str = "acq|ce|dir|run") -> str:
    """What tells a run from the others of its task, spelled as in its own name."""
    return "_".join(re.findall(rf"(?<=_)(?:{keys})-[^_.]+", run.path.name))


def find_designs(root: Path, subject: str) -> list[BidsFile]:
    tables = _find(root, subject, r"_design\.tsv$")
    return sorted(filter(record_of, tables), key=lambda file: file.order)


def _find(root: Path, subject: str, pattern: str) -> list[BidsFile]:
    folder = root / f"sub-{subject}"
    return list(find(folder, pattern)) if folder.is_dir() else []


def sidecar_of(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0] + ".json")


def record_of(file: BidsFile) -> dict[str, Any]:
    """The sidecar of a map or design that this step wrote; nothing for any other file."""
    measured = file.get("desc") == MEASURED or file.get("suffix") == "design"
    if not (measured and (path := sidecar_of(file.path)).exists()):
        return {}
    return about if "FirstLevel" in (about := read_json(path)) else {}


def by_task(files: Iterable[BidsFile]) -> dict[str, list[BidsFile]]:
    """For each task, one of this step's maps of each visit. A visit's maps are made together."""
    visits = {
        (file.get("task"), file.path.parent, Space.of(file)): file
        for file in files
        if file.get("desc") == MEASURED
    }
    tasks: dict[str, list[BidsFile]] = {}
    for file in filter(record_of, visits.values()):
        tasks.setdefault(str(file.get("task")), []).append(file)
    return tasks
