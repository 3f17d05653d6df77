"""Check a subject's runs from their headers and confounds, before any data are read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.confounds import read_censoring, read_confounds
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.listed import ListedFile
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import Run, SubjectFiles, in_other_spaces
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import MapFile
from rest2task_app.errors import InputError
from rest2task_app.models.contract import Method
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.files import check_present
from rest2task_app.settings import Denoising
from rest2task_app.signal.confounds import REGRESSORS, Cleaning, drift, plan_cleaning
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import find_copies, open_image
from rest2task_app.signal.lesion import LesionMask
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.inputs import Exclusion, session_label

FEWEST_MINUTES = 2.0
FEWEST_FREE_FRAMES = 10  # left after the regressors have taken theirs


@dataclass(frozen=True, eq=False)
class CheckedRun:
    """A resting run whose header and confounds are sound."""

    files: Run
    denoising: Denoising
    tr: float
    kept: Array  # for each frame
    displacement: Array  # of each steady frame, mm; NaN elsewhere and where it is unknown
    lattice_id: str
    positions: int
    digest: str  # of all that its denoised data depend on
    left_out: str | None  # why, if it is
    missing_confounds: tuple[str, ...] = ()  # that it is denoised without

    @property
    def minutes(self) -> float:
        return float(self.kept.sum() * self.tr / 60)

    @property
    def is_quick_to_read(self) -> bool:
        """Whether it is an uncompressed CIFTI file, which holds little else than the brain."""
        return self.files.bold.path.name.endswith("tseries.nii")

    def design(self) -> Array:
        """Return what is regressed out, as kept frames x regressors."""
        return _design(self)


@dataclass(frozen=True, eq=False)
class Session:
    """One session of one subject: its runs are pooled, and paired with its own task maps."""

    subject: str
    label: str | None
    checked: tuple[CheckedRun, ...]
    maps: tuple[tuple[MapFile, ...], ...] = ()  # for each contrast of the study, its repeats
    elsewhere: tuple[Path, ...] = ()  # input runs that exist only in other spaces
    lesions: tuple[LesionMask, ...] = ()
    task_confounds: tuple[tuple[Path, ...], ...] = ()  # behind the first map of each contrast

    def __str__(self) -> str:
        return session_label(self.subject, self.label)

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
    def missing_confounds(self) -> list[str]:
        return sorted({name for run in self.runs for name in run.missing_confounds})

    @property
    def denoised_upstream(self) -> bool:
        return all(run.files.denoised for run in self.runs)

    @property
    def left_out(self) -> dict[Path, str]:
        """The input runs that are not used, and why."""
        unusable = {run.files.bold.path: run.left_out for run in self.checked if run.left_out}
        return unusable | dict.fromkeys(self.elsewhere, "it exists only in another space")

    @property
    def digest(self) -> str:
        """Of its rest. A small change of TR leaves the denoised runs as they are, but not this."""
        lesions = [(repr(lesion.route), lesion.files) for lesion in self.lesions]
        return digest([(run.digest, run.tr) for run in self.runs], lesions)

    @property
    def map_paths(self) -> list[Path]:
        return list(dict.fromkeys(map_file.path for runs in self.maps for map_file in runs))

    def resampled(self, grid: Grid) -> list[Path]:
        """List the runs and maps that are brought onto a grid, and the masks onto their runs."""
        runs = [run.files.bold.path for run in self.runs if run.lattice_id != grid.lattice_id]
        runs = [] if grid.kind == "parcels" else runs  # the same parcels, under another header
        pairs = [(run.files.mask, run.lattice_id) for run in self.runs]
        pairs += [(path, grid.lattice_id) for path in self.map_paths]
        return runs + [p for p, lattice in pairs if p and open_image(p).grid.lattice_id != lattice]

    def measures(self, contrast: Contrast) -> bool:
        """Whether a contrast is of an input run's own task, with no map from another run."""
        independent = any(m.contrast == contrast for runs in self.maps for m in runs)
        return not independent and any(r.files.bold.get("task") == contrast.task for r in self.runs)

    def excluded(self, reason: object) -> Exclusion:
        return Exclusion(self.subject, self.label, str(reason))

    def check_fits(self, grid: Grid) -> None:
        """Refuse runs and maps that cannot be brought onto a grid."""
        runs = [run.files.bold.path for run in self.runs if run.lattice_id != grid.lattice_id]
        for path in (*runs, *self.map_paths):
            open_image(path).check_fits(grid)

    def check_length(self, method: Method) -> None:
        """Refuse runs that are all shorter than a method's window."""
        longest = max(self.runs, key=lambda run: run.kept.sum())
        if (frames := longest.kept.sum()) < method.fewest_frames:
            raise InputError(
                f"{longest.files.bold.path} has {frames} usable frames, and {method.name} needs "
                f"{method.fewest_frames} in one run for a window. Use a longer run, or a model with "
                "shorter windows or of another method."
            )


def check_subject(
    filters: Filters,
    space: Space,
    denoising: Denoising,
    lesion_mask: Path | None,
    files: SubjectFiles,
) -> list[Session | Exclusion]:
    """Check each of a subject's sessions that has input runs, or say why it cannot be used."""
    sessions = defaultdict(list)
    for image in files.images(filters):
        sessions[image.get("session")].append(image)
    if not sessions:
        return [Exclusion(files.subject, None, str(files.explain_absence(filters, space)))]
    results: list[Session | Exclusion] = []
    for label, images in sessions.items():
        try:
            results.append(_check_session(files, images, space, denoising, lesion_mask))
        except InputError as error:
            results.append(Exclusion(files.subject, label, str(error)))
    return results


@lru_cache(maxsize=64)  # a run is read several times, and its confounds are slow to parse
def _design(run: CheckedRun) -> Array:
    cleaning = _cleaning(run.files, len(run.kept), run.tr, run.denoising)
    return np.asarray(cleaning.design[cleaning.kept])


def _cleaning(run: Run, frames: int, tr: float, denoising: Denoising) -> Cleaning:
    if run.denoised:
        return _already_clean(run, frames, tr, denoising)
    needed = REGRESSORS[denoising.strategy].columns
    if run.confounds is None and needed:
        if isinstance(run.bold, ListedFile):
            raise InputError(
                f"{run.bold.path} has no confounds. Give them in the manifest, or use --denoise none."
            )
        raise InputError(
            f"{run.bold.path} has no confounds table beside it. Copy its "
            "desc-confounds_timeseries.tsv from fMRIPrep's output."
        )
    columns = {}
    if run.confounds:
        columns = read_confounds(run.confounds, frames, needed, (), denoising.combined_compcor)
    return plan_cleaning(columns, frames, tr, denoising)


def _already_clean(run: Run, frames: int, tr: float, denoising: Denoising) -> Cleaning:
    """Only the mean and the trend go, and the frames that XCP-D filled in by interpolation."""
    filtered_at = tr if denoising.filters_breathing else None
    kept, displacement = read_censoring(run.confounds, run.outliers, frames, filtered_at)
    return Cleaning(np.ones(frames, bool), kept, drift(frames, tr, 0), displacement)


def _check_session(
    files: SubjectFiles,
    images: Sequence[BidsFile],
    space: Space,
    denoising: Denoising,
    lesion_mask: Path | None,
) -> Session:
    if not (runs := files.runs(images, space)):
        raise in_other_spaces(images, space)
    elsewhere = {
        image.acquisition: image.path
        for image in images
        if not any(run.bold.within(image) for run in runs)
    }
    checked = _without_copies([_check_run(run, denoising) for run in runs])
    session = Session(files.subject, images[0].get("session"), checked, (), (*elsewhere.values(),))
    if session.minutes < FEWEST_MINUTES and denoising.motion_filter == "fallback":
        filtered = replace(denoising, motion_filter="notch")
        return _check_session(files, images, space, filtered, lesion_mask)
    _check_minutes(session)
    lesions = files.lesion_masks(runs[0].bold, lesion_mask)
    for path in (path for lesion in lesions for path in lesion.files):
        check_present(path)
    return replace(session, lesions=lesions)


def _without_copies(runs: Sequence[CheckedRun]) -> tuple[CheckedRun, ...]:
    """Leave out a run that is another one under a second name. The longest copy is kept."""
    usable = sorted((run for run in runs if not run.left_out), key=lambda run: -run.minutes)
    copies = find_copies([open_image(run.files.bold.path) for run in usable])
    reasons = {path: f"it is the same run as {first.name}" for path, first in copies.items()}
    return tuple(replace(r, left_out=reasons.get(r.files.bold.path, r.left_out)) for r in runs)


def _check_run(run: Run, denoising: Denoising) -> CheckedRun:
    image = open_image(run.bold.path)
    if run.mask:
        open_image(run.mask).check_fits(image.grid)
    tr = run.repetition_time(image)
    cleaning = _cleaning(run, image.frames, tr, denoising)
    kept, regressors, reason = int(cleaning.kept.sum()), cleaning.design.shape[1], None
    if kept < cleaning.steady.sum() / 2:
        reason = f"{image.frames - kept} of its {image.frames} frames are censored for motion"
    elif kept < regressors + FEWEST_FREE_FRAMES:
        reason = f"it has {kept} usable frames, too few for {regressors} regressors"
    displacement = np.where(cleaning.steady, cleaning.displacement, np.nan).astype(np.float32)
    known_by = digest("run", run.bold.path, run.mask, cleaning.kept, cleaning.design)
    lattice = image.grid.lattice_id, image.grid.positions
    return CheckedRun(
        run,
        denoising,
        tr,
        cleaning.kept,
        displacement,
        *lattice,
        known_by,
        reason,
        cleaning.missing,
    )


def _check_minutes(session: Session) -> None:
    if session.minutes < FEWEST_MINUTES:
        runs = "; ".join(
            f"{run.files.bold.path} "
            + (f"is left out: {run.left_out}" if run.left_out else f"gives {run.minutes:.1f}")
            for run in session.checked
        )
        raise InputError(
            f"only {int(10 * session.minutes) / 10} usable minutes of rest, and {FEWEST_MINUTES:g} are needed "
            f"({runs}). Acquire more rest, with less head motion."
        )
