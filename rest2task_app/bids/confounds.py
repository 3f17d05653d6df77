"""Confounds tables of every fMRIPrep version, under today's column names."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.tables import Table, read_table
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import DISPLACEMENT, MOTION, NON_STEADY


def read_confounds(
    path: Path, frames: int, needed: Collection[str], optional: Iterable[str] = ()
) -> Arrays:
    """Read the named columns, and those that tell motion and non-steady frames, without gaps."""
    table = read_table(path)
    if len(table) != frames:
        raise InputError(
            f"{path} has {len(table)} rows, but its run has {frames} frames. Use the table and "
            "the image of one fMRIPrep run, untrimmed; --dummy-scans drops leading frames."
        )
    spelling = {_modern(name): name for name in table.columns}
    if absent := [name for name in needed if name not in spelling]:
        raise InputError(
            f"{path} lacks the columns {', '.join(absent)}. Restore the table that fMRIPrep "
            "wrote, or train with a --denoise strategy that does without them."
        )
    moved = [DISPLACEMENT] if DISPLACEMENT in spelling else MOTION
    wanted = {*needed, *optional, *moved, *filter(NON_STEADY.fullmatch, spelling)}
    return {name: _filled(table, spelling[name]) for name in sorted(wanted & set(spelling))}


def read_censoring(motion: Path | None, outliers: Path | None, frames: int) -> tuple[Array, Array]:
    """Read which frames of an XCP-D run were measured, and their displacement (NaN if unknown).

    Its tables list every frame; its run has the censored ones either interpolated or cut out.
    """
    kept = _filled(read_table(outliers), DISPLACEMENT) == 0 if outliers else np.ones(frames, bool)
    if frames not in (len(kept), kept.sum()):
        raise InputError(
            f"{outliers} has {len(kept)} rows, {kept.sum()} of them uncensored, but its run has "
            f"{frames} frames. Use the table and the image of one XCP-D run, untrimmed."
        )
    displacement = np.full(len(kept), np.nan)
    table = read_table(motion) if motion else None
    if table and len(table) == len(kept) and DISPLACEMENT in table.columns:
        displacement = table.numbers(DISPLACEMENT)
    stored = slice(None) if frames == len(kept) else kept
    return kept[stored], displacement[stored]


def _filled(table: Table, name: str) -> Array:
    """A column whose first row, where differences have no value, repeats the second."""
    values = table.numbers(name)
    if len(values) > 1 and np.isnan(values[0]):
        values[0] = 0 if NON_STEADY.fullmatch(_modern(name)) else values[1]
    if np.isnan(values[1:]).any():
        row = 1 + np.isnan(values[1:]).argmax()
        raise InputError(
            f"{table.path}, line {table.lines[row]}: column '{name}' has no value. Only the "
            "first row may be n/a. Restore the table that fMRIPrep wrote, or rerun fMRIPrep."
        )
    return values


def _modern(name: str) -> str:
    """fMRIPrep 1.1 wrote `X`, `RotX`, `WhiteMatter` and `aCompCor00`."""
    if name in ("X", "Y", "Z"):
        return f"trans_{name.lower()}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=CompCor)(?=\d)", "_", name).lower()
