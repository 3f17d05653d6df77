"""Read and denoise resting runs, and pool those of a session on a grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import InputError
from rest2task_app.runtime.allocator import release_freed_memory
from rest2task_app.signal import images, maps
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.layout import is_by_location
from rest2task_app.signal.lesion import Masked
from rest2task_app.signal.rest import LEAST_COVERAGE, Rest, fingerprint
from rest2task_app.signal.spots import SPOTS, Spots
from rest2task_app.study.sessions import CheckedRun, Session

BETWEEN_RUNS = 1e4  # seconds, so that no filter reaches from one run into the next


@dataclass(frozen=True)
class DenoisedRun:
    """A run on its own positions."""

    series: Array  # kept frames x positions
    index: Array  # of those positions in the run's file
    usable: Array  # which of them have signal
    level: Array  # the means that were taken off
    fingerprint: Array  # by which a model recognises the run

    def to_arrays(self) -> Arrays:
        """Keep the series' order in memory, on which rounding depends."""
        arrays = dict(vars(self))
        if is_by_location(self.series):
            arrays["transposed"] = arrays.pop("series").T
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "DenoisedRun":
        series = arrays["transposed"].T if "transposed" in arrays else arrays["series"]
        return cls(series, *(arrays[name] for name in ("index", "usable", "level", "fingerprint")))


@dataclass(frozen=True)
class PooledRest:
    """A session's runs on a grid."""

    session: Session
    grid: Grid
    rest: Rest
    fingerprints: Array  # of its runs
    lesions: list[Masked]

    def spots(self, count: int = SPOTS) -> Spots:
        return Spots.of(self.rest, self.grid, [run.design() for run in self.session.runs], count)


def denoise_run(run: CheckedRun) -> DenoisedRun:
    """Read the kept frames of a run inside its brain mask, and remove confounds and drift."""
    image = images.open_image(run.files.bold.path)
    index = maps.brain_positions(image, run.files.mask, run.files.denoised)
    series = image.read(index, np.flatnonzero(run.kept))
    known_by, level = fingerprint(series), np.empty(len(index), np.float32)
    usable = denoise(series, run.design(), level)
    if not usable.any():
        raise InputError(
            f"{image.path} is constant or NaN throughout the brain. Rerun fMRIPrep for this run."
        )
    return DenoisedRun(series, index, usable, level, known_by)


def read_fingerprint(run: CheckedRun) -> Array:
    """Return a run's fingerprint, reading only the one frame that it is made from."""
    image, kept = images.open_image(run.files.bold.path), np.flatnonzero(run.kept)
    index = maps.brain_positions(image, run.files.mask, run.files.denoised)
    return fingerprint(image.read(index, kept[[len(kept) // 2]]))


def onto(grid: Grid, run: CheckedRun, clean: DenoisedRun, values: Array) -> tuple[Array, Array]:
    """Bring rows x positions of a run onto a grid, and say where on it they have signal."""
    source = images.open_image(run.files.bold.path).grid.subset(clean.index)
    return grid.take(values, source, clean.usable)


def pool_runs(
    session: Session, grid: Grid, read: Callable[[CheckedRun], DenoisedRun]
) -> PooledRest:
    """Join a session's runs on a grid, reading one at a time, and take its lesions out."""
    runs, masked = session.runs, [lesion.on(grid) for lesion in session.lesions]
    frames = [np.flatnonzero(run.kept) for run in runs]
    counts = np.array([len(kept) for kept in frames])
    levels, fingerprints = np.empty((len(runs), grid.size), np.float32), []
    valid = np.ones(grid.size, bool)
    for run, end, level in zip(runs, counts.cumsum(), levels, strict=True):
        clean = read(run)
        placed, present = onto(grid, run, clean, clean.series)
        level[:] = onto(grid, run, clean, clean.level[None])[0][0]
        valid &= present
        fingerprints.append(clean.fingerprint)
        del clean  # before the next run is read
        if len(runs) == 1:
            series = placed
            continue
        if run is runs[0]:
            series = np.empty_like(placed, shape=(counts.sum(), grid.size))
        series[end - len(placed) : end] = placed
        del placed
        release_freed_memory()  # the next run is seldom the size of the gaps that this one leaves
    if valid.mean() < LEAST_COVERAGE:
        raise InputError(
            f"{runs[0].files.bold.path} has signal in only {valid.mean():.0%} of the brain, "
            f"and {LEAST_COVERAGE:.0%} is needed. Check the registration and the brain mask in "
            "fMRIPrep's report."
        )
    for lesion in masked:
        valid &= ~lesion.inside
    if not valid.any():
        raise InputError(f"{session.lesions[0].path} masks all that has signal. Check the mask.")
    series[:, ~valid] = levels[:, ~valid] = 0
    seconds = np.repeat([run.tr for run in runs], counts)
    starts = np.cumsum([0, *(len(run.kept) * run.tr + BETWEEN_RUNS for run in runs[:-1])])
    times = [start + kept * run.tr for start, kept, run in zip(starts, frames, runs, strict=True)]
    rest = Rest(series, valid, np.concatenate(times), seconds, tuple(starts.tolist()), levels)
    return PooledRest(session, grid, rest, np.concatenate(fingerprints), masked)
