"""Build the models of a session's task runs from headers, events and confounds, before any data are read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.events import Events, read_events
from rest2task_app.bids.measured import STATS, Recipe, RunEntities, TaskNames, run_entities
from rest2task_app.bids.names import BidsFile, as_label
from rest2task_app.bids.runs import Run, SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.stats_model import Terms, default_terms
from rest2task_app.bids.task_runs import events_of, read_nuisance, start_time
from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import digest
from rest2task_app.signal.confounds import steady_frames
from rest2task_app.signal.design import RunDesign, build_design
from rest2task_app.signal.glm import check_smoothable
from rest2task_app.signal.grid import usual_lattice
from rest2task_app.signal.images import Image, open_image
from rest2task_app.signal.motion import displacement_of
from rest2task_app.study.inputs import Exclusion, session_label

FEWEST_FREE_FRAMES = 10  # left after the regressors have taken theirs
LEAST_BASELINE = 0.02  # of the frames


class UnusableRunError(Exception):
    """A sound run that cannot be modelled. It is left out, and the subject's other runs are used."""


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
class RunModel:
    """The first-level model of one task run."""

    files: Run
    events: Path
    image: Image
    start: float
    kept: Array  # for each frame
    design: RunDesign
    responses: dict[str, str | None]  # of each condition
    nuisance: list[str]
    contrasts: dict[str, Array]  # weights over the regressors
    notes: list[str]  # what was left out of the model, and why

    @property
    def entities(self) -> RunEntities:
        return run_entities(self.files.bold)

    @property
    def sources(self) -> list[Path]:
        files = self.files
        return [p for p in (files.bold.path, files.mask, files.confounds, self.events) if p]


@dataclass(frozen=True, eq=False)
class TaskModel:
    """The models of all runs of one task in one session."""

    names: TaskNames
    recipe: Recipe
    runs: list[RunModel] = field(default_factory=list)
    left_out: dict[BidsFile, str] = field(default_factory=dict)

    @property
    def pools(self) -> dict[RunEntities, list[RunModel]]:
        """The runs that are combined, by the entities of the result.

        They are all of them, unless `acq-` tells apart acquisitions with different voxels.
        """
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
            for name, stat in product({name for run in runs for name in run.contrasts}, stats):
                maps[self.names.statmap(entities, name, stat, grid.extension)] = like
        return dict(sorted(maps.items()))

    @property
    def digest(self) -> str:
        inputs = [(run.sources, run.files.sidecars) for run in self.runs]
        return digest("glm", self.recipe.about, inputs, sorted(self.left_out.values()))


def model_session(
    output_dir: Path, space: Space, recipes: Mapping[str, Recipe], session: TaskSession
) -> list[TaskModel]:
    """Build the model of each task of a session. A faulty file refuses the whole session."""
    tasks: dict[str, TaskModel] = {}
    for run in _runs_in(session, space):
        name = str(run.bold.get("task"))
        names = TaskNames(output_dir, session.subject, session.label, name, space)
        task = tasks.setdefault(name, TaskModel(names, recipes[name]))
        try:
            task.runs.append(_model_run(session.files.datasets, run, task.recipe))
        except UnusableRunError as reason:
            task.left_out[run.bold] = str(reason)
    if not any(task.runs for task in tasks.values()):
        reasons = (
            f"{r.path}: {why}" for task in tasks.values() for r, why in task.left_out.items()
        )
        raise InputError(f"no task run can be modelled. {' '.join(reasons)}")
    for task in tasks.values():
        _check_contrast_names(task)
        _check_pools(task)
    return list(tasks.values())


def _runs_in(session: TaskSession, space: Space) -> list[Run]:
    if not (runs := session.files.runs(session.images, space)):
        present = ", ".join(sorted({str(Space.of(image)) for image in session.images}))
        raise InputError(
            f"{session.images[0].path}: the task runs are only in {present}, but {space} "
            f"({space.kind}) is needed. Rerun fMRIPrep with --output-spaces or --cifti-output."
        )
    return runs


def _model_run(datasets: Datasets, run: Run, recipe: Recipe) -> RunModel:
    image, events = _checked_image(run, recipe), _events(datasets, run)
    terms = recipe.model.terms(events) if recipe.model else default_terms(events)
    start = start_time(run)
    times = start + run.repetition_time(image) * np.arange(image.frames)
    nuisance, columns = read_nuisance(run, image.frames, terms.confounds)
    steady = steady_frames(columns, image.frames, recipe.dummy_scans)
    displacement = displacement_of(columns, image.frames, run.repetition_time(image))
    moved = displacement >= (recipe.settings.task_fd_threshold or np.inf)
    kept = steady & ~moved
    if kept.sum() < max(steady.sum() / 2, FEWEST_FREE_FRAMES):
        raise UnusableRunError(
            f"only {kept.sum()} of its {image.frames} frames are steady and free of motion. "
            "Acquire it again, or raise --task-fd-threshold."
        )
    notes = _check_events(events, terms, times)
    has_drift = any(name.startswith("cosine") for name in nuisance)
    cutoff = 0 if has_drift else recipe.high_pass
    design = build_design(times, kept, terms.conditions, nuisance, cutoff)
    _check_design(design, events)
    weights = {name: design.weights(parts) for name, parts in terms.contrasts.items()}
    contrasts = {name: row for name, row in weights.items() if not isinstance(row, str)}
    lost = [
        f"no contrast '{name}', as {weights[name]}" for name in weights if name not in contrasts
    ]
    if not contrasts:
        raise UnusableRunError(
            f"{events.path} gives {'; '.join(lost)}. Check the events, and any stats model's names."
        )
    responses = {name: condition.response for name, condition in terms.conditions.items()}
    notes += lost
    return RunModel(
        run, events.path, image, start, kept, design, responses, list(nuisance), contrasts, notes
    )


def _checked_image(run: Run, recipe: Recipe) -> Image:
    image = open_image(run.bold.path)
    if run.mask:
        open_image(run.mask).check_fits(image.grid)
    if recipe.settings.smoothing_fwhm:
        check_smoothable(image)
    return image


def _events(datasets: Datasets, run: Run) -> Events:
    if (path := events_of(run.bold, datasets)) is None:
        raise InputError(
            f"{run.bold.path} has no events file, though other runs of its task have. Add its "
            "_events.tsv to the raw dataset, or leave the run out with a 'task' entry in "
            "--bids-filter-file."
        )
    return read_events(path)


def _check_events(events: Events, terms: Terms, times: Array) -> list[str]:
    """Return what a user should know about the events."""
    if not terms.conditions:
        raise UnusableRunError(
            f"{events.path} has no row with an onset, a duration and a modelled condition. "
            "Fill it in, or check any stats model's names."
        )
    onsets = np.concatenate([condition.onsets for condition in terms.conditions.values()])
    ends = onsets + np.concatenate([condition.durations for condition in terms.conditions.values()])
    late = int(((onsets > times[-1]) | (ends > 3 * times[-1])).sum())
    if late > len(onsets) / 2:
        raise UnusableRunError(
            f"{late} of the {len(onsets)} events in {events.path} lie beyond the run's last frame, "
            f"at {times[-1]:g} s. Give onsets and durations in seconds from the run's start."
        )
    idle = np.searchsorted(np.sort(onsets), times, "right") == np.searchsorted(
        np.sort(ends), times, "right"
    )
    against_baseline = any(abs(sum(parts.values())) > 1e-2 for parts in terms.contrasts.values())
    notes = {
        f"{len(events.untimed)} rows of {events.path.name} have no onset or duration, and are not "
        "modelled": events.untimed,
        f"{late} events lie beyond the last frame": late,
        "its events fill the whole run, which leaves no baseline to compare with; contrast the "
        "conditions with --stats-model": against_baseline and idle.mean() < LEAST_BASELINE,
    }
    return [note for note, applies in notes.items() if applies]


def _check_design(design: RunDesign, events: Events) -> None:
    frames, regressors = design.matrix.shape
    if design.matrix.columns.has_duplicates:
        name = design.matrix.columns[design.matrix.columns.duplicated()][0]
        raise InputError(
            f"{events.path}: the condition '{name}' has the name of another regressor. Rename it."
        )
    if frames < regressors + FEWEST_FREE_FRAMES:
        raise UnusableRunError(
            f"it has {frames} usable frames, too few for {regressors} regressors. "
            "Model fewer conditions with --stats-model."
        )


def _check_contrast_names(task: TaskModel) -> None:
    """Some file systems ignore case, so names that differ only by it collide too."""
    seen: dict[str, str] = {}
    for run in task.runs:
        for name in run.contrasts:
            model = task.recipe.model
            where = model.path if model and name in model.named_contrasts else run.events
            if not (label := as_label(name)):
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
