"""The runs of a study, read from their logs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.adaptive.analysis.outliers import high_outliers
from rest2task_app.adaptive.config import Networks
from rest2task_app.adaptive.live.history import History
from rest2task_app.adaptive.live.journal import read_journal
from rest2task_app.adaptive.live.measurement import Measurement
from rest2task_app.adaptive.search.belief import Observations
from rest2task_app.bids.adaptive import RunFiles, logs
from rest2task_app.errors import InputError, UsageError

FEWEST_BLOCKS = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    files: RunFiles
    measured: Measurement
    motion_outlier: bool = False  # among the runs that are analysed with it

    @property
    def subject(self) -> str:
        return f"sub-{self.files.subject}"

    @property
    def usable(self) -> bool:
        return len(self.measured.observations) >= FEWEST_BLOCKS

    @property
    def networks(self) -> Networks:
        return self.measured.history.experiment.networks

    @cached_property
    def mean_fd(self) -> float:
        return float(pd.Series(self.measured.fd[1:]).mean())

    def contrast(self, network: str, against: Sequence[str]) -> Observations:
        """Measure in each block a network's response, less the mean of some others'."""
        weights = [
            (n == network) - (n in against) / (len(against) or 1) for n in self.networks.maps
        ]
        return self.measured.observe(self.measured.fit_contrast(np.array(weights)))


def read_runs(
    root: Path, subjects: Sequence[str], task: str | None, pooled: Sequence[str] = ()
) -> list[Run]:
    """Read the logs of some subjects' runs of one experiment, then of those that are `pooled` with it."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Give the OUTPUT_DIR of rest2task-adaptive run.")
    runs = [run for path in logs(root) if (run := _read(root, path))]
    runs = [run for run in runs if task in (None, run.files.task) or run.files.task in pooled]
    runs.sort(key=lambda run: run.files.task in pooled)
    if absent := set(subjects) - {run.files.subject for run in runs}:
        raise UsageError(f"{root} has no run of {', '.join(sorted(absent))}. Check the labels.")
    runs = [run for run in runs if not subjects or run.files.subject in subjects]
    for run in (run for run in runs if not run.usable):
        log.warning(
            "%s is left out: it has fewer than %d measured blocks.", run.files.name, FEWEST_BLOCKS
        )
    usable = [run for run in runs if run.usable]
    for label in (task, *pooled):
        if not (theirs := [run for run in usable if label in (None, run.files.task)]):
            raise InputError(
                f"{root} holds no run{f' of task {label}' if label else ''} with at least "
                f"{FEWEST_BLOCKS} measured blocks. Give the OUTPUT_DIR of rest2task-adaptive run."
            )
        for run in theirs:
            _check_alike(theirs[0], run)
        _check_poolable(usable[0], theirs)
    outlying = dict(zip(usable, high_outliers(np.array([r.mean_fd for r in usable])), strict=True))
    return [replace(run, motion_outlier=True) if outlying.get(run) else run for run in runs]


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


def _share_tasks(first: Run, other: Run) -> bool:
    ours, theirs = first.measured.history.space, other.measured.history.space
    return ours.names == theirs.names and np.array_equal(ours.coordinates, theirs.coordinates)


def _check_alike(first: Run, other: Run) -> None:
    alike = _share_tasks(first, other) and first.files.task == other.files.task
    if not alike or first.networks.label != other.networks.label:
        raise InputError(
            f"{first.files.log} and {other.files.log} differ in their tasks, contrast or label. "
            "Choose runs of one experiment with --task-id or --participant-label."
        )


def _check_poolable(first: Run, others: Sequence[Run]) -> None:
    needed = {first.networks.target, *first.networks.controls}
    for other in others:
        if not _share_tasks(first, other):
            raise InputError(
                f"{first.files.log} and {other.files.log} differ in their tasks, so they cannot be "
                "pooled. Analyse each experiment alone."
            )
        if lacking := needed - set(other.networks.maps):
            raise InputError(
                f"{other.files.log} did not record {', '.join(sorted(lacking))}, so it cannot give "
                f"the contrast {first.networks.label}. Give --task-id the experiment whose "
                "networks all the others have."
            )
