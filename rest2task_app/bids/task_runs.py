"""The runs that the `glm` step models: their events, their space and their nuisance columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Arrays
from rest2task_app.bids import confounds, sidecars, tables
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import Run, SubjectFiles
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import MOTION, TISSUE, derivative

DERIVATIVE, SQUARE = "_derivative1", "_power2"
USUAL = (*MOTION, *(name + DERIVATIVE for name in MOTION), *TISSUE)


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
    """Find a run's events file by BIDS inheritance. A .csv serves where no .tsv does."""
    for extension in (".tsv", ".csv"):
        if found := sidecars.inherited(run, datasets.metadata_roots, "events", extension):
            return found[-1]
    return None


def confound_names(run: Run) -> list[str]:
    """List the columns of a run's confounds that a stats model's wildcards may match."""
    present = list(tables.read_table(_table(run)).columns)
    return present if MOTION[0] in present else [*MOTION, *TISSUE]  # fMRIPrep 1.1


def read_motion(run: Run, frames: int) -> Arrays:
    """Read the columns that tell motion and non-steady frames."""
    return confounds.read_confounds(_table(run), frames, ())


def read_nuisance(run: Run, frames: int, named: Sequence[str] | None = None) -> Arrays:
    """Read the regressors that a stats model names, or else the usual ones."""
    wanted = USUAL if named is None else named
    bases = [re.sub(f"({DERIVATIVE})?({SQUARE})?$", "", name) for name in wanted]
    columns = confounds.read_confounds(_table(run), frames, (), bases)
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
    return regressors


def _table(run: Run) -> Path:
    if run.confounds is None:
        raise InputError(
            f"{run.bold.path} has no confounds table beside it. Copy its "
            "desc-confounds_timeseries.tsv from fMRIPrep's output."
        )
    return run.confounds
