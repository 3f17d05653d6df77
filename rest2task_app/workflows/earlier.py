"""What earlier group runs left in the output folder: never lose it, and never mistake it for new."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.bundle import CARD, Bundle, load_bundle
from rest2task_app.runtime.atomic import write_json
from rest2task_app.study.dataset import Job
from rest2task_app.workflows.train import FitHandle

EVALUATION = "evaluation.json"
log = logging.getLogger(__name__)


def check_room_for(job: Job, given: Bundle) -> None:
    """Refuse to test or adapt a model where that would replace another run's results."""
    own, folds = _saved(job, given.card.method), job.outputs.group / "folds.tsv"
    if "adapt" in job.settings.steps and own:
        if own.card.adapted_from != given.card.id:
            folder = job.outputs.models / given.card.method
            raise UsageError(f"Adapting would replace {folder}. Choose another OUTPUT_DIR.")
    elif folds.exists() and len(set(read_table(folds).text("fold"))) > 1:
        raise UsageError(
            f"{job.outputs.group} holds a cross-validation, which the results of "
            f"{job.settings.model} would replace. Choose another OUTPUT_DIR."
        )


def record_evaluation(job: Job) -> None:
    write_json(job.outputs.group / EVALUATION, {"FoldGroups": job.settings.fold_groups})


def with_earlier_groups(job: Job) -> Job:
    """Relatives whom the folder's evaluation kept together stay together in a later analysis."""
    settings, path = job.settings, job.outputs.group / EVALUATION
    if settings.fold_groups or {"evaluate", "adapt"} & set(settings.steps) or not path.exists():
        return job
    if column := read_json(path).get("FoldGroups"):
        print(f"The analyses use --fold-groups {column}, as the evaluation in {path.parent} did.")
    return replace(job, settings=replace(settings, fold_groups=column))


def is_saved(job: Job, fitting: FitHandle) -> bool:
    """Whether `models/` holds this very fit already."""
    if not (job.cache.has(fitting.key) and (bundle := _saved(job, fitting.method.name))):
        return False
    ours, theirs = fitting.open().to_arrays(), bundle.fit.to_arrays()
    return all(np.array_equal(v, theirs.get(name, ()), equal_nan=True) for name, v in ours.items())


def retire_evaluation(job: Job, people: pd.DataFrame) -> None:
    """Before a new evaluation's tables: drop the old curves, and name the maps that are outdated."""
    for path in job.outputs.group.glob("curves.*"):
        path.unlink(missing_ok=True)
    if not (path := job.outputs.group / "people.tsv").exists():
        return
    earlier = read_table(path)
    names = ("participant_id", "method", "task", "contrast")
    stale = [
        name
        for column in names
        for name in sorted(set(earlier.columns[column]) - set(people[column]))
    ]
    if stale:
        log.warning(
            "%s keeps maps of an earlier evaluation, whose folds the tables no longer describe: %s.",
            job.outputs.root,
            ", ".join(stale),
        )


def _saved(job: Job, method: str) -> Bundle | None:
    """The folder's model of a method. A damaged one is not worth keeping."""
    try:
        return load_bundle(job.outputs.models / method / CARD)
    except InputError:
        return None
