"""The runs that the `glm` step models: their events, their space and their nuisance columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Arrays
from rest2task_app.bids import confounds, events, sidecars, tables
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import Run, SubjectFiles
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import MOTION, TISSUE, derivative

DERIVATIVE, SQUARE = "_derivative1", "_power2"
USUAL = (*MOTION, *(name + DERIVATIVE for name in MOTION), *TISSUE)
LATEST_START = 120.0  # seconds


def task_images(subject: SubjectFiles, filters: Filters) -> list[BidsFile]:
    """List the preprocessed series of every task but rest, whichever is the input of predictions."""
    images = subject.images(replace(filters, tasks=()), inputs=False)
    return [
        image
        for image in images
        if image.get("suffix") == "bold"
        and (image.get("space") or image.get("desc"))  # a raw run has neither
        and not Run(image, None, None, None, ()).denoised
    ]


def events_of(run: BidsFile, datasets: Datasets) -> Path | None:
    """Find a run's events file by BIDS inheritance."""
    return next(reversed(sidecars.inherited(run, datasets.metadata_roots, "events", ".tsv")), None)


def start_time(run: Run) -> float:
    """Return when the first frame counts as sampled, which slice-timing correction moves."""
    start, source = sidecars.seconds(run.sidecars, "StartTime") or (0.0, None)
    if abs(start) > LATEST_START:
        raise InputError(
            f"{source} gives a StartTime of {start:g}. Give it in seconds, not milliseconds."
        )
    return start


def read_nuisance(run: Run, frames: int, named: Sequence[str]) -> tuple[Arrays, Arrays]:
    """Read the regressors that a stats model names, or else the usual ones; and all columns read."""
    if run.confounds is None:
        raise InputError(
            f"{run.bold.path} has no confounds table beside it. Copy its "
            "desc-confounds_timeseries.tsv from fMRIPrep's output."
        )
    wanted = _expanded(named, run.confounds) if named else USUAL
    bases = [re.sub(f"({DERIVATIVE})?({SQUARE})?$", "", name) for name in wanted]
    columns = confounds.read_confounds(run.confounds, frames, (), bases)
    regressors = {}
    for name, base in zip(wanted, bases, strict=True):
        if base in columns:
            values = derivative(columns[base]) if DERIVATIVE in name else columns[base]
            regressors[name] = np.square(values) if name.endswith(SQUARE) else values
        elif named:
            raise InputError(
                f"{run.confounds} has no column '{name}', and the run's events have no such "
                "variable. Correct the stats model's X; it takes today's names of fMRIPrep's columns."
            )
        elif name not in TISSUE:
            raise InputError(
                f"{run.confounds} lacks the column {name}. Restore the table that fMRIPrep wrote."
            )
    return regressors, columns


def _expanded(patterns: Sequence[str], table: Path) -> list[str]:
    """A wildcard may match nothing, as `motion_outlier*` does in a still run."""
    present = list(tables.read_table(table).columns)
    known = present if MOTION[0] in present else [*MOTION, *TISSUE]  # fMRIPrep 1.1
    matches = (
        [name for name in known if fnmatchcase(name, pattern)]
        if events.has_wildcard(pattern)
        else [pattern]
        for pattern in patterns
    )
    return list(dict.fromkeys(name for names in matches for name in names))
