"""Confounds tables of every fMRIPrep version, under today's column names."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.motion_files import read_motion_file
from rest2task_app.bids.names import sidecar_of
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.tables import Table, read_table
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import COMPCOR, NON_STEADY, SIGNALS
from rest2task_app.signal.motion import DISPLACEMENT, FILTERED_DISPLACEMENT, MOTION, displacement_of

COMPONENT = re.compile(r"a_comp_cor_(\d+)")
UNMIXED_COMPONENTS = 6  # all that fMRIPrep wrote before it added those of single tissues


def read_confounds(
    path: Path,
    frames: int,
    needed: Collection[str],
    optional: Iterable[str] = (),
    combined_compcor: bool = False,
) -> Arrays:
    """Read the named columns, and those that tell motion and non-steady frames, without gaps.

    A tissue signal that is empty is left out, and a file of motion alone has none. With
    `combined_compcor`, the names in `COMPCOR` stand for the components of the combined mask.
    """
    if motion := read_motion_file(path):
        _check_rows(path, len(motion[MOTION[0]]), frames)
        return motion
    table = read_table(path)
    _check_rows(path, len(table), frames)
    spelling = {_modern(name): name for name in table.columns}
    only_motion = all(name.startswith((*MOTION, DISPLACEMENT)) for name in spelling)
    lacking = set(SIGNALS if only_motion else ())
    if combined_compcor and COMPCOR[0] in needed and COMPCOR[0] in spelling:
        components = [spelling[name] for name in _combined_components(path, spelling)]
        lacking = set(COMPCOR[len(components) :])
        spelling |= dict(zip(COMPCOR, components, strict=False))
    if absent := [name for name in needed if name not in spelling and name not in lacking]:
        raise InputError(
            f"{path} lacks the columns {', '.join(absent)}. Restore the table that fMRIPrep "
            "wrote, or train with a --denoise strategy that does without them."
        )
    wanted = {*needed, *optional, *filter(NON_STEADY.fullmatch, spelling)} & set(spelling)
    lacking |= {name for name in wanted & set(SIGNALS) if _is_empty(table, spelling[name])}
    columns = {name: _filled(table, spelling[name]) for name in sorted(wanted - lacking)}
    return _motion(table, spelling) | columns


def read_censoring(
    motion: Path | None, outliers: Path | None, frames: int, tr: float | None = None
) -> tuple[Array, Array]:
    """Read which frames of a denoised run were measured, and their displacement (NaN if unknown).

    XCP-D's tables list every frame; its run has the censored ones either interpolated or cut out.
    With `tr`, the displacement is without breathing.
    """
    kept = _filled(read_table(outliers), DISPLACEMENT) == 0 if outliers else np.ones(frames, bool)
    if frames not in (len(kept), kept.sum()):
        raise InputError(
            f"{outliers} has {len(kept)} rows, {kept.sum()} of them uncensored, but its run has "
            f"{frames} frames. Use the table and the image of one XCP-D run, untrimmed."
        )
    displacement = displacement_of(_upstream_motion(motion, len(kept)), len(kept), tr)
    stored = slice(None) if frames == len(kept) else kept
    return kept[stored], displacement[stored]


def _upstream_motion(path: Path | None, rows: int) -> Arrays:
    """Motion only informs the verdict here, so a table that does not fit is passed over."""
    if path is None:
        return {}
    if motion := read_motion_file(path):
        _check_rows(path, len(motion[MOTION[0]]), rows)
        return motion
    if len(table := read_table(path)) != rows:
        return {}
    if FILTERED_DISPLACEMENT in table.columns:  # by which XCP-D censored
        return {DISPLACEMENT: table.numbers(FILTERED_DISPLACEMENT)}
    return {name: table.numbers(name) for name in (*MOTION, DISPLACEMENT) if name in table.columns}


def _check_rows(path: Path, rows: int, frames: int) -> None:
    if rows != frames:
        raise InputError(
            f"{path} has {rows} rows, but its run has {frames} frames. Use the table and "
            "the image of one run, untrimmed; --dummy-scans drops leading frames."
        )


def _motion(table: Table, spelling: dict[str, str]) -> Arrays:
    """Beside a displacement, the parameters only serve to find breathing, and may have gaps."""
    stated = [name for name in (DISPLACEMENT, FILTERED_DISPLACEMENT) if name in spelling]
    columns = {name: _filled(table, spelling[name]) for name in stated}
    for name in set(MOTION) & set(spelling):
        if not stated or np.isfinite(table.numbers(spelling[name])[1:]).all():
            columns[name] = _filled(table, spelling[name])
    return columns


def _combined_components(path: Path, columns: Collection[str]) -> list[str]:
    """List the aCompCor components of the combined white matter and CSF mask, the strongest first.

    Some versions of fMRIPrep number those of all three masks in one series, in an order that
    only the JSON file tells. Later ones call the others `c_comp_cor` and `w_comp_cor`.
    """
    names = sorted(filter(COMPONENT.fullmatch, columns), key=lambda name: (len(name), name))
    if os.path.lexists(sidecar := sidecar_of(path)):
        about = read_json(sidecar)
        masks = {n: about[n].get("Mask") for n in names if isinstance(about.get(n), dict)}
        if any(masks.values()):
            return [name for name, mask in masks.items() if mask == "combined"]
    if len(names) > UNMIXED_COMPONENTS and not {"c_comp_cor_00", "w_comp_cor_00"} & set(columns):
        raise InputError(
            f"{path} has {len(names)} aCompCor components, and no {sidecar.name} beside it tells "
            "the Mask of each. Copy that file from fMRIPrep's output."
        )
    return names


def _is_empty(table: Table, name: str) -> bool:
    """fMRIPrep writes n/a or 0 throughout where a tissue's mask has no voxel."""
    return not np.nan_to_num(table.numbers(name)).any()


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
