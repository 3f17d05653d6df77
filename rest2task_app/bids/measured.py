"""The names of the `glm` step's maps and designs, and what their sidecars say of the model."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest2task_app.bids.labels import contrast_label
from rest2task_app.bids.names import OF_A_RUN, BidsFile, find, output_path, sidecar_of
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.stats_model import StatsModel
from rest2task_app.errors import InputError
from rest2task_app.settings import MEASURED, Denoising, FirstLevel

STATS = ("z", "effect", "variance")
FILES = rf"(desc-{MEASURED}_statmap\.(nii\.gz|[dp]scalar\.nii|func\.gii)|design\.tsv)$"


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that the user chose about a first-level model."""

    settings: FirstLevel
    dummy_scans: int
    model: StatsModel | None

    @classmethod
    def of(cls, settings: FirstLevel, denoising: Denoising | None) -> "Recipe":
        path = settings.stats_model
        model = StatsModel.of(path, read_json(path)) if path else None
        return cls(settings, denoising.dummy_scans if denoising else 0, model)

    @classmethod
    def stored(cls, file: BidsFile) -> "Recipe":
        """The recipe of a map that this step wrote."""
        about, path = glm_sidecar(file)["FirstLevel"], sidecar_of(file.path)
        model = StatsModel.of(path, about["StatsModel"]) if about["StatsModel"] else None
        numbers = about["SmoothingFWHM"], about["CensoringThreshold"], about["HighPass"]
        return cls(FirstLevel(path if model else None, *numbers), about["DummyScans"], model)

    @property
    def stated_high_pass(self) -> float | None:
        """The cutoff of the stats model, in Hz, which is followed whatever the events."""
        return self.model.node.model.options.high_pass_filter_cutoff_hz if self.model else None

    @property
    def high_pass(self) -> float:
        stated = self.stated_high_pass
        return self.settings.drift_cutoff if stated is None else stated

    @property
    def about(self) -> dict[str, Any]:
        return {
            "SmoothingFWHM": self.settings.smoothing_fwhm,
            "CensoringThreshold": self.settings.task_fd_threshold,
            "HighPass": self.high_pass,
            "DummyScans": self.dummy_scans,
            "NoiseModel": "ar1",
            "StatsModel": self.model.content if self.model else None,
        }

    def selects(self, run: BidsFile) -> bool:
        return self.model is None or self.model.selects(run)


RunEntities = tuple[tuple[str, str], ...]  # what tells a run from the others of its task


@dataclass(frozen=True)
class TaskNames:
    """The names of the outputs of one task of one session."""

    root: Path
    subject: str
    session: str | None
    task: str
    space: Space

    def statmap(self, run: RunEntities, contrast: str, stat: str, extension: str) -> Path:
        what = {"contrast": contrast_label(contrast), "stat": stat, "desc": MEASURED}
        return self._path(**dict(run), **what, suffix="statmap", extension=extension)

    def design(self, run: RunEntities) -> Path:
        return self._path(**dict(run), suffix="design", extension=".tsv")

    def present(self) -> list[BidsFile]:
        """Find the maps and designs that are there already."""
        files = find(self.root / f"sub-{self.subject}", f"_task-{re.escape(self.task)}_.*{FILES}")
        wanted = {"session": self.session, "space": self.space.template}
        wanted |= {"cohort": self.space.cohort, "seg": self.space.seg}
        return [f for f in files if all(f.get(name) == value for name, value in wanted.items())]

    def _path(self, **entities: str) -> Path:
        whose = {"subject": self.subject, "session": self.session, "task": self.task}
        return output_path(self.root, **whose, **self.space.entities, **entities)


def run_entities(run: BidsFile, names: Collection[str] = OF_A_RUN) -> RunEntities:
    """Return some of a run's entities, spelled as in its name."""
    return tuple((name, value) for name in names if (value := run.get(name)))


def find_designs(root: Path, subject: str) -> list[BidsFile]:
    """Find the design of each of a subject's task runs that the `glm` step modelled."""
    tables = find(root / f"sub-{subject}", r"_design\.tsv$")
    return sorted(filter(glm_sidecar, tables), key=lambda file: file.order)


def glm_sidecar(file: BidsFile) -> dict[str, Any]:
    """Read the sidecar of a map or design that the `glm` step wrote. Any other file has none."""
    sidecar = sidecar_of(file.path)
    named_so = file.get("desc") == MEASURED or file.get("suffix") == "design"
    about = read_json(sidecar) if named_so and sidecar.exists() else {}
    return about if "FirstLevel" in about else {}


def by_task(files: Iterable[BidsFile]) -> dict[str, list[BidsFile]]:
    """Pick for each task one of the `glm` step's maps of each session, which are made together."""
    sessions = {
        (file.get("task"), file.path.parent, Space.of(file)): file
        for file in files
        if file.get("desc") == MEASURED
    }
    tasks: dict[str, list[BidsFile]] = {}
    for file in filter(glm_sidecar, sessions.values()):
        tasks.setdefault(str(file.get("task")), []).append(file)
    return tasks


def check_alike(files: Iterable[BidsFile]) -> None:
    """Refuse maps of one task that the `glm` step made with different settings."""
    for first, *others in by_task(files).values():
        ours = glm_sidecar(first)["FirstLevel"]
        for other in others:
            theirs = glm_sidecar(other)["FirstLevel"]
            if differing := ", ".join(name for name in ours if ours[name] != theirs.get(name)):
                raise InputError(
                    f"{first.path} and {other.path} come from different first-level models (they "
                    f"differ in {differing}). Run --steps glm again for everybody, with one set of options."
                )
