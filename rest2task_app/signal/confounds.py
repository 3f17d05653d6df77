"""From a confounds table to the frames that are kept and the regressors that are removed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.settings import Denoising
from rest2task_app.signal.motion import MOTION, displacement_of

TISSUE = ("white_matter", "csf")
GLOBAL = ("global_signal",)
COMPCOR = tuple(f"a_comp_cor_{k:02d}" for k in range(5))
SIGNALS = (*TISSUE, *GLOBAL, *COMPCOR)  # a run that lacks one is denoised without it
NON_STEADY = re.compile(r"non_steady_state_outlier_?\d+")


@dataclass(frozen=True)
class Strategy:
    expanded: tuple[str, ...] = ()  # used with their derivatives
    plain: tuple[str, ...] = ()
    squares: bool = False  # of the expanded columns and their derivatives

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.expanded, *self.plain)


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
    missing: tuple[str, ...] = ()  # the strategy's signals that the run lacks


def derivative(values: Array) -> Array:
    """Return the backward difference, 0 at the first frame."""
    return np.diff(values, axis=0, prepend=values[:1])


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
    missing = tuple(name for name in strategy.columns if name in SIGNALS and name not in columns)
    expanded = [columns[name] for name in strategy.expanded if name not in missing]
    regressors = [f(values) for values in expanded for f in (np.asarray, derivative)]
    if strategy.squares:
        regressors += [(values - values.mean()) ** 2 for values in regressors]
    regressors += [columns[name] for name in strategy.plain if name not in missing]
    displacement = displacement_of(columns, frames, tr if settings.filters_breathing else None)
    steady = steady_frames(columns, frames, settings.dummy_scans)
    kept = steady & ~(displacement > (settings.fd_threshold or np.inf))
    design = np.column_stack([drift(frames, tr, settings.high_pass), *regressors])
    return Cleaning(steady, kept, design, displacement, missing)
