"""The tables of an evaluation, and which out-of-fold maps in the folder are its own."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.held_out import HeldOut, find_held_out
from rest2task_app.bids.names import sidecar_of
from rest2task_app.bids.sidecars import read_json
from rest2task_app.derivatives.analyses import retire_outdated
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.tables import write_group_table
from rest2task_app.reports.content import ExampleMaps
from rest2task_app.runtime.atomic import write_json
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.summary import Summary
from rest2task_app.study.folds import Cohort

SETTINGS = "evaluation.json"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """How the fits of one call did on the subjects whom they never saw."""

    summary: Summary
    matrices: dict[tuple[str, Contrast], Array]  # correlations in the first fold, by method
    examples: Sequence[ExampleMaps]
    laterality: Mapping[str, Arrays]  # the calibration of each method
    maps: Sequence[Path]  # that were written
    curves: pd.DataFrame | None = None


def write_evaluation(
    outputs: Outputs, cohort: Cohort, evaluation: Evaluation, fold_groups: str | None
) -> None:
    """Write the tables in place of an earlier evaluation's, and retire what came from that one."""
    folds = sorted({(f"sub-{features.subject}", features.fold) for features in cohort.sessions})
    tables = {"folds": pd.DataFrame(folds, columns=["participant_id", "fold"])}
    tables |= vars(evaluation.summary)
    for path in outputs.group.glob("curves.*"):
        path.unlink(missing_ok=True)
    if evaluation.curves is not None:
        tables["curves"] = evaluation.curves
    retire_outdated(outputs)
    write_json(outputs.group / SETTINGS, {"FoldGroups": fold_groups})
    paths = [write_group_table(outputs, name, table) for name, table in tables.items()]
    record_evaluation(
        outputs, evaluation.summary.people, [*paths, *map(sidecar_of, paths), *evaluation.maps]
    )


def record_evaluation(outputs: Outputs, scores: pd.DataFrame, files: Sequence[Path]) -> None:
    """Enter an evaluation in the record, and name what the one before had and this one lacks."""
    scored = {c: sorted(set(scores[c])) for c in ("participant_id", "method", "task", "contrast")}
    earlier = outputs.record.notes("evaluation")
    if stale := [name for c, names in earlier.items() for name in names if name not in scored[c]]:
        log.warning(
            "%s keeps maps of an earlier evaluation, whose folds the tables no longer describe: %s.",
            *(outputs.root, ", ".join(stale)),
        )
    outputs.record.add("evaluation", "", files, (), **scored)


def current_held_out(
    outputs: Outputs, subjects: Sequence[str], sessions: Sequence[str]
) -> Iterator[HeldOut]:
    """Find out-of-fold maps. Where the latest evaluation has a method, earlier ones' are left out."""
    scored, latest = outputs.record.notes("evaluation"), set(outputs.record.files("evaluation"))
    for held_out in (m for subject in subjects for m in find_held_out(outputs.root, subject)):
        file, contrast = held_out.map_file.file, held_out.map_file.contrast
        kind = {"method": held_out.method, "task": contrast.task, "contrast": contrast.name}
        superseded = all(name in scored.get(column, ()) for column, name in kind.items())
        if (file.path in latest or not superseded) and (
            not sessions or file.get("session") in sessions
        ):
            yield held_out


def evaluated_groups(outputs: Outputs) -> str | None:
    """Return the `--fold-groups` of the folder's evaluation, which later analyses keep."""
    path = outputs.group / SETTINGS
    column: str | None = read_json(path).get("FoldGroups") if path.exists() else None
    if column:
        print(f"The analyses use --fold-groups {column}, as the evaluation in {path.parent} did.")
    return column
