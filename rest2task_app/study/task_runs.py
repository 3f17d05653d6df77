"""Build the models of a session's tasks: which runs are used and combined, and which maps they give."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.events import Events, read_events
from rest2task_app.bids.labels import contrast_label
from rest2task_app.bids.measured import STATS, Recipe, RunEntities, TaskNames, run_entities
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import Run, SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.task_runs import events_of
from rest2task_app.bids.trial_types import mapped_types
from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import digest
from rest2task_app.signal.grid import usual_lattice
from rest2task_app.signal.images import find_copies
from rest2task_app.study.inputs import Exclusion, session_label
from rest2task_app.study.run_models import RunModel, UnusableRunError, model_run

LONGEST_FILE_NAME = 255  # bytes
# fMRIPrep aligns a person's runs with each other in every space but these.
RUNS_OWN_SPACES = (None, "func", "run", "bold", "boldref", "sbref", "orig")


@dataclass(frozen=True, eq=False)
class TaskSession:
    """The task runs of one session of one subject, in any space."""

    files: SubjectFiles
    label: str | None
    images: Sequence[BidsFile]

    @property
    def subject(self) -> str:
        return self.files.subject

    def __str__(self) -> str:
        return session_label(self.subject, self.label)

    def excluded(self, reason: object) -> Exclusion:
        return Exclusion(self.subject, self.label, str(reason))


@dataclass(frozen=True, eq=False)
class TaskModel:
    """The models of all runs of one task in one session."""

    names: TaskNames
    recipe: Recipe
    runs: list[RunModel] = field(default_factory=list)
    left_out: dict[BidsFile, str] = field(default_factory=dict)

    @property
    def aligned(self) -> bool:
        """Whether a location is the same place in every run."""
        return len(self.runs) < 2 or self.names.space.template not in RUNS_OWN_SPACES

    @property
    def pools(self) -> dict[RunEntities, list[RunModel]]:
        """The runs that are combined, by the entities of the result.

        They are all of them, unless `acq-` tells apart acquisitions with different voxels.
        """
        if not self.aligned:
            return {}
        apart = len({run.image.grid.positions for run in self.runs}) > 1
        pools = defaultdict(list)
        for run in self.runs:
            pools[run_entities(run.files.bold, ["acquisition"]) if apart else ()].append(run)
        return pools

    @property
    def groups(self) -> dict[RunEntities, list[RunModel]]:
        """Each run alone, and each pool. A lone run whose name is its pool's counts once."""
        return {run.entities: [run] for run in self.runs} | self.pools

    def maps(self, stats: Sequence[str] = STATS) -> dict[Path, Path]:
        """Name the maps that the task gives, each with a run that has its positions."""
        maps = {}
        for entities, runs in self.groups.items():
            grid = usual_lattice(run.image.grid for run in runs)
            like = next(run.image.path for run in runs if run.image.grid is grid)
            for name, weights in {n: w for run in runs for n, w in run.contrasts.items()}.items():
                for stat in stats if weights.ndim == 1 else ["z"]:
                    maps[self.names.statmap(entities, name, stat, grid.extension)] = like
        return dict(sorted(maps.items()))

    @property
    def digest(self) -> str:
        inputs = [
            (run.sources, run.files.sidecars, run.start, list(run.contrasts)) for run in self.runs
        ]
        return digest("glm", self.recipe.about, inputs, sorted(self.left_out.values()))


def model_session(
    output_dir: Path, space: Space, recipes: Mapping[str, Recipe], session: TaskSession
) -> list[TaskModel]:
    """Build the model of each task of a session. A faulty file refuses the whole session."""
    runs = defaultdict(list)
    for run in _runs_in(session, space):
        runs[str(run.bold.get("task"))].append(run)
    tasks = {}
    for name in runs:
        names = TaskNames(output_dir, session.subject, session.label, name, space)
        tasks[name] = _model_task(session.files.datasets, names, recipes[name], runs[name])
    if not any(task.runs for task in tasks.values()):
        reasons = (
            f"{r.path}: {why}" for task in tasks.values() for r, why in task.left_out.items()
        )
        raise InputError(f"no task run can be modelled. {' '.join(reasons)}")
    for task in tasks.values():
        _check_contrast_names(task)
        _check_pools(task)
        _check_lengths(task)
    return list(tasks.values())


def _runs_in(session: TaskSession, space: Space) -> list[Run]:
    if not (runs := session.files.runs(session.images, space)):
        present = ", ".join(sorted({str(Space.of(image)) for image in session.images}))
        raise InputError(
            f"{session.images[0].path}: the task runs are only in {present}, but {space} "
            f"({space.kind}) is needed. Rerun fMRIPrep with --output-spaces or --cifti-output."
        )
    return runs


def _model_task(
    datasets: Datasets, names: TaskNames, recipe: Recipe, runs: Sequence[Run]
) -> TaskModel:
    task, tables = TaskModel(names, recipe), [_events(datasets, run) for run in runs]
    task_types = {kind for events in tables for kind in mapped_types(events)}
    for run, events in zip(runs, tables, strict=True):
        try:
            task.runs.append(model_run(datasets.preprocessed, run, events, recipe, task_types))
        except UnusableRunError as reason:
            task.left_out[run.bold] = str(reason)
    _leave_out_copies(task, {events.path: events for events in tables})
    return task


def _leave_out_copies(task: TaskModel, tables: Mapping[Path, Events]) -> None:
    """Count a run that is stored under two names once. The longest copy is kept."""
    runs = {run.image.path: run for run in sorted(task.runs, key=lambda run: -run.seconds)}
    for copy, first in find_copies([run.image for run in runs.values()]).items():
        ours, theirs = (tables[runs[path].events] for path in (copy, first))
        if not ours.agrees_with(theirs):
            raise InputError(
                f"{copy} is the same run as {first.name}, but their events differ, so one of them "
                "has the wrong image. Restore it, or remove that run."
            )
        task.runs.remove(runs[copy])
        task.left_out[runs[copy].files.bold] = f"it is the same run as {first.name}."


def _events(datasets: Datasets, run: Run) -> Events:
    if (path := events_of(run.bold, datasets)) is None:
        raise InputError(
            f"{run.bold.path} has no events file, though other runs of its task have. Add its "
            "_events.tsv to the raw dataset, or leave the run out with a 'task' entry in "
            "--bids-filter-file."
        )
    return read_events(path)


def _check_contrast_names(task: TaskModel) -> None:
    """Some file systems ignore case, so names that differ only by it collide too."""
    seen: dict[str, str] = {}
    for run in task.runs:
        for name in run.contrasts:
            model = task.recipe.model
            where = model.path if model and name in model.named_contrasts else run.events
            if not (label := contrast_label(name)):
                raise InputError(
                    f"{where}: '{name}' has no letter from A to Z and no digit, so it cannot be "
                    "part of a file name. Rename it, or name the contrast in a --stats-model."
                )
            if (other := seen.setdefault(label.lower(), name)) != name:
                raise InputError(
                    f"{where}: '{other}' and '{name}' would both be written as contrast-{label}. "
                    "Rename one, or name the contrasts in a --stats-model."
                )


def _check_pools(task: TaskModel) -> None:
    for entities, runs in task.pools.items():
        for run in runs[1:]:
            run.image.check_fits(runs[0].image.grid)
        for run in runs:
            if run.entities == entities and len(runs) > 1:
                raise InputError(
                    f"{run.files.bold.path} has no run- entity, though its task has other runs, so "
                    "its maps and the combined ones would share a name. Add run-N to its files."
                )


def _check_lengths(task: TaskModel) -> None:
    for path, run in task.maps().items():
        if len(path.name.encode()) > LONGEST_FILE_NAME:
            raise InputError(
                f"{run} would give the map {path.name}, whose name is too long for a file. "
                "Shorten the run's labels, or the name of the condition."
            )
