"""Read and denoise a visit's runs, through the cache, and pool them on a grid."""

import hashlib
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import InputError
from rest2task_app.runtime.cache import Cache
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import Image, open_image
from rest2task_app.signal.maps import brain_positions
from rest2task_app.signal.rest import Rest
from rest2task_app.study.sessions import CheckedRun, Session, cleaning_of

LEAST_COVERAGE = 0.5
BETWEEN_RUNS = 1e4  # seconds, so that no filter reaches from one run into the next


@dataclass(frozen=True)
class Prepared:
    rest: Rest
    fingerprints: Array  # of each run, by which a model recognises it


def prepare(cache: Cache, visit: Session) -> bool:
    """Denoise a visit into the cache, and say whether there was room for all of it."""
    return all(
        cache.has_spare(run.key) or cache.offer(run.key, _denoised(run)) for run in visit.runs
    )


def fingerprints_of(cache: Cache, visit: Session) -> Array:
    return np.concatenate([_fingerprint_of(cache, run) for run in visit.runs])


def check_length(visit: Session, method: str, fewest: int) -> None:
    longest = max(visit.runs, key=lambda run: run.kept.sum())
    if (frames := longest.kept.sum()) < fewest:
        raise InputError(
            f"{longest.files.bold.path} has {frames} usable frames, and {method} needs "
            f"{fewest} in one run for a window. Use a longer run, or a model with "
            "shorter windows or of another method."
        )


def usable_positions(cache: Cache, lattice: Grid, visit: Session) -> Array:
    """Where on a lattice all of a visit's runs have signal."""
    usable = np.ones(lattice.size, bool)
    for run in visit.runs:
        clean, source = _load(cache, run, keep=True)
        usable &= lattice.take(clean["series"][:1], source, clean["usable"])[1]
    return usable


def load_session(
    cache: Cache, grid: Grid, visit: Session, keep: bool = False, lesion: Array | None = None
) -> Prepared:
    """`keep` stores the denoised runs, for a step that will read them again."""
    frames = [np.flatnonzero(run.kept) for run in visit.runs]
    ends = np.cumsum([len(own) for own in frames])
    series = np.empty((ends[-1] * (len(frames) > 1), grid.size), np.float32)
    valid, fingerprints = np.ones(grid.size, bool) if lesion is None else ~lesion, []
    levels = np.empty((len(frames), grid.size), np.float32)
    for run, end, level in zip(visit.runs, ends, levels, strict=True):
        clean, source = _load(cache, run, keep)
        placed, present = grid.take(clean.pop("series"), source, clean["usable"])
        if len(frames) == 1:
            series = placed
        else:
            series[end - len(placed) : end] = placed
        level[:] = grid.take(clean["level"][None], source, clean["usable"])[0][0]
        valid &= present
        fingerprints.append(clean["fingerprint"])
    if valid.mean() < LEAST_COVERAGE:
        raise InputError(
            f"{visit.runs[0].files.bold.path} has signal in only {valid.mean():.0%} of the brain, "
            f"and {LEAST_COVERAGE:.0%} is needed. Check the registration and the brain mask in "
            "fMRIPrep's report."
        )
    series[:, ~valid] = levels[:, ~valid] = 0
    seconds = np.repeat([run.tr for run in visit.runs], np.diff(ends, prepend=0))
    starts = np.cumsum([0, *(len(run.kept) * run.tr + BETWEEN_RUNS for run in visit.runs)])
    times = np.concatenate(
        [start + own * run.tr for start, own, run in zip(starts, frames, visit.runs, strict=False)]
    )
    rest = Rest(series, valid, times, seconds, tuple(starts[:-1].tolist()), levels)
    return Prepared(rest, np.concatenate(fingerprints))


def _load(cache: Cache, run: CheckedRun, keep: bool) -> tuple[Arrays, Grid]:
    if (clean := cache.find_spare(run.key)) is None:
        clean = _denoised(run)
        if keep:
            cache.offer(run.key, clean)
    return clean, open_image(run.files.bold.path).grid.subset(clean["index"])


def _denoised(run: CheckedRun) -> Arrays:
    image = open_image(run.files.bold.path)
    cleaning = cleaning_of(run.files, image, run.tr, run.denoising)
    index = brain_positions(image, run.files.mask, run.files.denoised)
    series = image.read(index, np.flatnonzero(cleaning.kept))
    fingerprint = _fingerprint(series)
    level = np.empty(len(index), np.float32)
    usable = denoise(series, cleaning.design[cleaning.kept], level)
    _check_signal(image, usable)
    return {
        "series": series,
        "index": index,
        "usable": usable,
        "level": level,
        "fingerprint": fingerprint,
    }


def _check_signal(image: Image, usable: Array) -> None:
    if not usable.any():
        raise InputError(
            f"{image.path} is constant or NaN throughout the brain. Rerun fMRIPrep for this run."
        )


def _fingerprint_of(cache: Cache, run: CheckedRun) -> Array:
    """Without denoising the run."""
    if (clean := cache.find_spare(run.key)) is not None:
        return clean["fingerprint"]
    image, kept = open_image(run.files.bold.path), np.flatnonzero(run.kept)
    index = brain_positions(image, run.files.mask, run.files.denoised)
    return _fingerprint(image.read(index, kept[[len(kept) // 2]]))


def _fingerprint(series: Array) -> Array:
    """The same for a run under any name, orientation or data type."""
    frame = np.sort(series[len(series) // 2])
    return np.frombuffer(hashlib.sha256(frame.tobytes()).digest()[:8], np.int64)
