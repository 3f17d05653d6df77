"""The runs of a study, read from their logs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.journal import read_journal
from rest2task_app.adaptive.live.measurement import Measurement
from rest2task_app.bids.adaptive import RunFiles, logs
from rest2task_app.errors import InputError, UsageError

FEWEST_BLOCKS = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    files: RunFiles
    measured: Measurement

    @property
    def subject(self) -> str:
        return f"sub-{self.files.subject}"

    @property
    def usable(self) -> bool:
        return len(self.measured.observations) >= FEWEST_BLOCKS


def read_runs(root: Path, subjects: Sequence[str], task: str | None) -> list[Run]:
    """Read the logs of some subjects' runs of one experiment."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Give the OUTPUT_DIR of rest2task-adaptive run.")
    runs = [run for path in logs(root) if (run := _read(root, path))]
    runs = [run for run in runs if task in (None, run.files.task)]
    if absent := set(subjects) - {run.files.subject for run in runs}:
        raise UsageError(f"{root} has no run of {', '.join(sorted(absent))}. Check the labels.")
    runs = [run for run in runs if not subjects or run.files.subject in subjects]
    for run in (run for run in runs if not run.usable):
        log.warning("%s is left out: under %d blocks were measured.", run.files.name, FEWEST_BLOCKS)
    if not (usable := [run for run in runs if run.usable]):
        raise InputError(
            f"{root} holds no run{f' of task {task}' if task else ''} with {FEWEST_BLOCKS} measured "
            "blocks. Give the OUTPUT_DIR of rest2task-adaptive run."
        )
    for run in usable:
        _check_alike(usable[0], run)
    return runs


def _read(root: Path, path: Path) -> Run | None:
    try:
        if not (records := read_journal(path)):
            return None
        history = History.of(records)
        return Run(RunFiles(root, *records[0]["run"]), Measurement.of(history, history.scanned))
    except (OSError, LookupError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error!r:.200}). Restore it from a copy, or move its folder away."
        ) from error


def _check_alike(first: Run, other: Run) -> None:
    ours, theirs = first.measured.history, other.measured.history
    alike = ours.space.names == theirs.space.names and np.array_equal(
        ours.space.coordinates, theirs.space.coordinates
    )
    alike = alike and first.files.task == other.files.task
    if not alike or ours.experiment.networks.label != theirs.experiment.networks.label:
        raise InputError(
            f"{first.files.log} and {other.files.log} differ in their tasks, contrast or label. "
            "Choose runs of one experiment with --task-id or --participant-label."
        )
