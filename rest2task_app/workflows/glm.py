"""The `glm` step: task maps from task runs and their events."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rest2task_app.bids.measured import Recipe
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.task_runs import events_of, task_images
from rest2task_app.derivatives.measured import measure
from rest2task_app.errors import InputError
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.task_runs import TaskModel, TaskSession, model_session

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outline:
    """What a visit gets from the step."""

    minutes: dict[str, float]  # usable, of each run
    contrasts: list[tuple[str, str]]  # task and name
    conditions: list[str]
    maps: list[Path]  # the z maps
    notes: list[str]
    largest_run_bytes: float


@dataclass(frozen=True)
class Measured:
    outlines: dict[TaskSession, Outline]
    excluded: list[Exclusion]


def task_sessions(
    job: Job, people: Sequence[SubjectFiles], recipes: Mapping[str, Recipe]
) -> list[TaskSession]:
    """The runs that `recipes` selects, of the tasks for which anybody has events."""
    chosen = [
        (person, image)
        for person in people
        for image in task_images(person, job.filters)
        if (recipe := recipes.get(str(image.get("task")))) and recipe.selects(image)
    ]
    tasks = set()
    for _, image in chosen:
        if image.get("task") not in tasks and events_of(image, job.datasets):
            tasks.add(image.get("task"))
    sessions: dict[tuple[str, str | None], list[BidsFile]] = defaultdict(list)
    for person, image in chosen:
        if image.get("task") in tasks:
            sessions[person.subject, image.get("session")].append(image)
    by_label = {person.subject: person for person in people}
    return [
        TaskSession(by_label[label], session, own) for (label, session), own in sessions.items()
    ]


def for_every_task(recipe: Recipe, people: Sequence[SubjectFiles]) -> dict[str, Recipe]:
    return {str(file.get("task")): recipe for person in people for file in person.files}


def measure_visits(
    job: Job, pool: Pool, space: Space, recipes: Mapping[str, Recipe], visits: Sequence[TaskSession]
) -> Measured:
    """Check all visits, and then, unless this is a dry run, fit those that are sound."""
    check = partial(attempt, partial(_outline, job, space, recipes))
    results = dict(zip(visits, pool.map(check, visits, "Checking task runs"), strict=True))
    sound = {visit: result for visit, result in results.items() if isinstance(result, Outline)}
    _check_models(recipes, list(sound.values()))
    for visit, outline in sound.items():
        for note in outline.notes:
            log.warning("%s: %s", visit, note)
    if sound and not job.settings.dry_run:
        job.outputs.describe()
        before = pool.task_bytes
        pool.task_bytes = max(outline.largest_run_bytes for outline in sound.values())
        fit = partial(attempt, partial(_measure, job, space, recipes))
        failures = zip(sound, pool.map(fit, list(sound), "Fitting task runs"), strict=True)
        results |= {visit: error for visit, error in failures if error}
        pool.task_bytes = before
    return Measured(
        {visit: result for visit, result in results.items() if isinstance(result, Outline)},
        [visit.excluded(r) for visit, r in results.items() if isinstance(r, InputError)],
    )


def _measure(job: Job, space: Space, recipes: Mapping[str, Recipe], visit: TaskSession) -> None:
    measure(job, visit.person, model_session(job, space, recipes, visit))


def _outline(job: Job, space: Space, recipes: Mapping[str, Recipe], visit: TaskSession) -> Outline:
    tasks = model_session(job, space, recipes, visit)
    runs = [run for task in tasks for run in task.runs]
    seconds = {run: run.kept.sum() * run.files.repetition_time(run.image) for run in runs}
    return Outline(
        minutes={run.files.bold.acquisition_label: float(own / 60) for run, own in seconds.items()},
        contrasts=sorted(
            {(t.names.task, name) for t in tasks for r in t.runs for name in r.contrasts}
        ),
        conditions=sorted({name for run in runs for name in run.responses}),
        maps=[path for task in tasks for path in task.maps(["z"])],
        notes=[note for task in tasks for note in _notes(task)],
        largest_run_bytes=max(4.0 * run.image.frames * run.image.grid.positions for run in runs),
    )


def _notes(task: TaskModel) -> list[str]:
    notes = [f"{run.path.name} is left out: {why}" for run, why in task.left_out.items()]
    notes += [f"{run.image.path.name}: {note}." for run in task.runs for note in run.notes]
    if task.names.space.template is None and len(task.runs) > 1:
        notes.append(
            f"the runs of task {task.names.task} name no space, and are combined as they lie. "
            "fMRIPrep aligns runs with each other only in T1w and standard spaces."
        )
    return notes


def _check_models(recipes: Mapping[str, Recipe], outlines: Sequence[Outline]) -> None:
    """A contrast that nobody gets is a mistake in the model, and no gap in one run."""
    found = {pair for outline in outlines for pair in outline.contrasts}
    conditions = sorted({name for outline in outlines for name in outline.conditions})
    asked = {r.model.path: r.model for task, _ in found if (r := recipes[task]).model}
    for path, model in asked.items():
        for part in model.unused:
            log.warning("%s: rest2task does not use %s.", path, part)
        for name, terms in model.named_contrasts.items():
            if name not in {name for _, name in found}:
                raise InputError(
                    f"{path}: no run can estimate contrast '{name}', of {', '.join(terms)}. The "
                    f"conditions with events are {', '.join(conditions)}. Correct or remove it."
                )
        for name in model.unmatched(conditions):
            log.warning("%s: no run has events of '%s', which Model.X names.", path, name)
