"""Check a person's runs from their headers and confounds, before any data are read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.confounds import read_censoring, read_confounds
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import Run, SubjectFiles, in_other_spaces
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import MapFile
from rest2task_app.errors import InputError
from rest2task_app.runtime.cache import digest
from rest2task_app.settings import Denoising
from rest2task_app.signal.confounds import REGRESSORS, Cleaning, drift, plan_cleaning
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import Image, open_image
from rest2task_app.study.dataset import Exclusion, Job, session_label

FEWEST_MINUTES = 2.0
FEWEST_FREE_FRAMES = 10  # left after the regressors have taken theirs


@dataclass(frozen=True, eq=False)
class CheckedRun:
    files: Run
    denoising: Denoising
    tr: float
    kept: Array  # for each frame
    displacement: Array  # of each steady frame, mm; NaN elsewhere and where it is unknown
    lattice_id: str
    positions: int
    key: str  # of its denoised data in the cache
    left_out: str | None  # why, if it is

    @property
    def minutes(self) -> float:
        return float(self.kept.sum() * self.tr / 60)


@dataclass(frozen=True, eq=False)
class Session:
    """One session of one person: its runs are pooled, and paired with its own task maps."""

    subject: str
    session: str | None
    checked: tuple[CheckedRun, ...]
    maps: tuple[tuple[MapFile, ...], ...] = ()  # for each contrast of the study, its repeats
    elsewhere: tuple[Path, ...] = ()  # input runs that exist only in other spaces

    def __str__(self) -> str:
        return session_label(self.subject, self.session)

    @property
    def runs(self) -> list[CheckedRun]:
        return [run for run in self.checked if not run.left_out]

    @property
    def minutes(self) -> float:
        return sum(run.minutes for run in self.runs)

    @property
    def frames(self) -> int:
        return sum(int(run.kept.sum()) for run in self.runs)

    @property
    def mean_fd(self) -> float:
        values = np.concatenate([run.displacement for run in self.runs])
        return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan

    @property
    def key(self) -> str:
        return digest([run.key for run in self.runs])

    @property
    def map_paths(self) -> list[Path]:
        return list(dict.fromkeys(found.file.path for own in self.maps for found in own))

    def resampled(self, grid: Grid) -> list[Path]:
        """The runs and maps that are brought onto a grid, and the masks brought onto their runs."""
        pairs = [(run.files.mask, run.lattice_id) for run in self.runs]
        pairs += [(path, grid.lattice_id) for path in self.map_paths]
        return [run.files.bold.path for run in self.runs if run.lattice_id != grid.lattice_id] + [
            path for path, lattice in pairs if path and open_image(path).grid.lattice_id != lattice
        ]

    def excluded(self, reason: object) -> Exclusion:
        return Exclusion(self.subject, self.session, str(reason))

    def check_fits(self, grid: Grid) -> None:
        for run in self.runs:
            if run.lattice_id != grid.lattice_id:
                open_image(run.files.bold.path).check_fits(grid)


def check_subject(
    job: Job, space: Space, denoising: Denoising, person: SubjectFiles
) -> list[Session | Exclusion]:
    """Each of a person's sessions that has input runs, or why it cannot be used."""
    sessions = defaultdict(list)
    for image in person.images(job.filters):
        sessions[image.get("session")].append(image)
    if not sessions:
        return [Exclusion(person.subject, None, str(person.explain_absence(job.filters, space)))]
    results: list[Session | Exclusion] = []
    for session, images in sessions.items():
        try:
            results.append(_check_session(person, images, space, denoising))
        except InputError as error:
            results.append(Exclusion(person.subject, session, str(error)))
    return results


def cleaning_of(run: Run, image: Image, tr: float, denoising: Denoising) -> Cleaning:
    if run.denoised:
        return _already_clean(run, image.frames, tr)
    strategy = REGRESSORS[denoising.strategy]
    needed = (*strategy.expanded, *strategy.plain)
    if run.confounds is None and needed:
        raise InputError(
            f"{run.bold.path} has no confounds table beside it. Copy its "
            "desc-confounds_timeseries.tsv from fMRIPrep's output."
        )
    columns = read_confounds(run.confounds, image.frames, needed) if run.confounds else {}
    return plan_cleaning(columns, image.frames, tr, denoising)


def _already_clean(run: Run, frames: int, tr: float) -> Cleaning:
    """Only the mean and the trend go, and the frames that XCP-D filled in by interpolation."""
    kept, displacement = read_censoring(run.confounds, run.outliers, frames)
    return Cleaning(np.ones(frames, bool), kept, drift(frames, tr, 0), displacement)


def _check_session(
    person: SubjectFiles, images: Sequence[BidsFile], space: Space, denoising: Denoising
) -> Session:
    if not (runs := person.runs(images, space)):
        raise in_other_spaces(images, space)
    elsewhere = {
        image.acquisition: image.path
        for image in images
        if not any(run.bold.within(image) for run in runs)
    }
    checked = tuple(_check_run(run, denoising) for run in runs)
    visit = Session(person.subject, images[0].get("session"), checked, (), (*elsewhere.values(),))
    _check_length(visit)
    return visit


def _check_run(run: Run, denoising: Denoising) -> CheckedRun:
    image = open_image(run.bold.path)
    if run.mask:
        open_image(run.mask).check_fits(image.grid)
    tr = run.repetition_time(image)
    cleaning = cleaning_of(run, image, tr, denoising)
    kept, regressors, reason = int(cleaning.kept.sum()), cleaning.design.shape[1], None
    if kept < cleaning.steady.sum() / 2:
        reason = f"{image.frames - kept} of its {image.frames} frames are censored for motion"
    elif kept < regressors + FEWEST_FREE_FRAMES:
        reason = f"it has {kept} usable frames, too few for {regressors} regressors"
    displacement = np.where(cleaning.steady, cleaning.displacement, np.nan).astype(np.float32)
    key = digest("run", run.bold.path, run.mask, cleaning.kept, cleaning.design)
    grid = image.grid
    return CheckedRun(
        run,
        denoising,
        tr,
        cleaning.kept,
        displacement,
        grid.lattice_id,
        grid.positions,
        key,
        reason,
    )


def _check_length(visit: Session) -> None:
    if visit.minutes < FEWEST_MINUTES:
        runs = "; ".join(
            f"{run.files.bold.path} "
            + (f"is left out: {run.left_out}" if run.left_out else f"gives {run.minutes:.1f}")
            for run in visit.checked
        )
        raise InputError(
            f"only {int(10 * visit.minutes) / 10} usable minutes of rest, and {FEWEST_MINUTES:g} are needed "
            f"({runs}). Acquire more rest, with less head motion."
        )
