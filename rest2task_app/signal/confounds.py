"""From a confounds table to the frames that are kept and the regressors that are removed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.settings import Denoising

MOTION = tuple(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")
TISSUE = ("white_matter", "csf")
GLOBAL = ("global_signal",)
COMPCOR = tuple(f"a_comp_cor_{k:02d}" for k in range(5))
DISPLACEMENT = "framewise_displacement"
NON_STEADY = re.compile(r"non_steady_state_outlier_?\d+")
HEAD_RADIUS_MM = 50


@dataclass(frozen=True)
class Strategy:
    expanded: tuple[str, ...] = ()  # used with their derivatives
    plain: tuple[str, ...] = ()
    squares: bool = False  # of the expanded columns and their derivatives


REGRESSORS = {
    "default": Strategy(MOTION, TISSUE),
    "gsr": Strategy(MOTION, TISSUE + GLOBAL),
    "motion": Strategy(MOTION),
    "24P": Strategy(MOTION, squares=True),
    "36P": Strategy(MOTION + TISSUE + GLOBAL, squares=True),
    "acompcor": Strategy(MOTION, COMPCOR),
    "none": Strategy(),
}


@dataclass(frozen=True)
class Cleaning:
    """What will be done to one run. All arrays have a row for each frame."""

    steady: Array
    kept: Array
    design: Array  # frames x regressors
    displacement: Array  # mm; NaN where the run has no motion estimates


def derivative(values: Array) -> Array:
    """Return the backward difference, 0 at the first frame."""
    return np.diff(values, axis=0, prepend=values[:1])


def displacement_of(columns: Mapping[str, Array], frames: int) -> Array:
    """Return framewise displacement (Power et al.

    2012): the table's, or else from its motion columns.
    """
    if DISPLACEMENT in columns:
        return np.concatenate([[0.0], columns[DISPLACEMENT][1:]])
    if not all(name in columns for name in MOTION):
        return np.full(frames, np.nan)
    steps = np.abs(derivative(np.stack([columns[name] for name in MOTION], 1)))
    return np.asarray(steps[:, :3].sum(1) + HEAD_RADIUS_MM * steps[:, 3:].sum(1))


def steady_frames(columns: Mapping[str, Array], frames: int, dummy_scans: int = 0) -> Array:
    """Mark the frames that are neither dummy scans nor flagged as non-steady."""
    steady = np.arange(frames) >= dummy_scans
    for name in filter(NON_STEADY.fullmatch, columns):
        steady &= columns[name] == 0
    return steady


def drift(frames: int, tr: float, high_pass: float) -> Array:
    """Build a constant, a linear trend, and the cosines slower than `high_pass` Hz."""
    position = (np.arange(frames) + 0.5) / frames
    orders = np.arange(int(2 * frames * tr * high_pass + 1e-6) + 1)
    return np.column_stack([position, np.cos(np.pi * np.outer(position, orders))])


def plan_cleaning(
    columns: Mapping[str, Array], frames: int, tr: float, settings: Denoising
) -> Cleaning:
    """Choose a run's frames and regressors.

    Derivatives, squares and cosines are always computed, so all fMRIPrep versions agree.
    """
    strategy = REGRESSORS[settings.strategy]
    regressors = [f(columns[name]) for name in strategy.expanded for f in (np.asarray, derivative)]
    if strategy.squares:
        regressors += [(values - values.mean()) ** 2 for values in regressors]
    regressors += [columns[name] for name in strategy.plain]
    displacement = displacement_of(columns, frames)
    steady = steady_frames(columns, frames, settings.dummy_scans)
    kept = steady & ~(displacement > (settings.fd_threshold or np.inf))
    design = np.column_stack([drift(frames, tr, settings.high_pass), *regressors])
    return Cleaning(steady, kept, design, displacement)
