"""A person's BOLD runs, each acquisition once, paired with its mask, confounds and sidecars."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.formats import find_unread, preference
from rest2task_app.bids.lesions import find_lesion_masks
from rest2task_app.bids.names import SERIES_ENDING, BidsFile, best, children, find, sidecar_of
from rest2task_app.bids.sidecars import inherited, seconds, sidecars_of_source
from rest2task_app.bids.spaces import NATIVE, Space
from rest2task_app.errors import InputError
from rest2task_app.settings import LONGEST_TR
from rest2task_app.signal.images import Image
from rest2task_app.signal.lesion import LesionMask

TABLE = r"(timeseries|regressors|confounds|motion|outliers)\.tsv"
IMAGE = rf"(bold|preproc|timeseries|mask|brainmask|boldref){SERIES_ENDING}"
FILES = rf"_task-.*(_{IMAGE}|_{TABLE}|[-.][LR]\.func\.gii)$"
DESCRIPTIONS = (None, "preproc", "denoised")  # smoothed and other variants are read only on request
VARIANTS = ("desc", "reconstruction", "echo", "part", "res", "den")


@dataclass(frozen=True)
class Run:
    """A BOLD series with the files that belong to it."""

    bold: BidsFile
    mask: Path | None
    confounds: Path | None  # XCP-D's motion table, for a denoised run
    outliers: Path | None  # the frames that XCP-D censored
    sidecars: tuple[Path, ...]
    tr: float | None = None  # as a manifest states it

    @property
    def denoised(self) -> bool:
        return _denoised(self.bold)

    def repetition_time(self, image: Image) -> float:
        """The manifest's, the sidecar's or the CIFTI axis's. NIfTI headers are too often wrong."""
        if self.tr:
            return self.tr
        tr, source = seconds(self.sidecars, "RepetitionTime") or (image.step, self.bold.path)
        if tr is None:
            raise InputError(
                f"{self.bold.path} has no RepetitionTime in any sidecar. Add it to the JSON file "
                "beside the run, or name the raw dataset with -d raw=DIR."
            )
        if not 0 < tr <= LONGEST_TR:
            raise InputError(
                f"{source} gives a RepetitionTime of {tr:g}. Put the time in seconds, not "
                "milliseconds, in the run's JSON sidecar."
            )
        return tr


@dataclass(frozen=True)
class SubjectFiles:
    """The functional files in one person's folder."""

    datasets: Datasets
    subject: str
    files: tuple[BidsFile, ...]

    @classmethod
    def read(cls, datasets: Datasets, subject: str) -> "SubjectFiles":
        files = find(datasets.preprocessed / f"sub-{subject}", FILES)
        return cls(datasets, subject, tuple(f for f in files if f.get("subject") == subject))

    @property
    def series(self) -> list[BidsFile]:
        return [
            file
            for file in self.files
            if file.get("suffix") in ("bold", "timeseries")
            and (file.get("extension") != ".tsv" or (file.get("seg") and file.get("space")))
        ]

    def images(self, filters: Filters, inputs: bool = True) -> list[BidsFile]:
        """The series to predict from, or else those of all other tasks, in any space."""
        kind = "bold" if inputs else "task"
        return [
            file
            for file in self.series
            if file.get("part") in (None, "mag")
            and filters.is_input(file) == inputs
            and filters.keeps(file, kind)
            and (file.get("desc") in DESCRIPTIONS or "desc" in filters.queries.get(kind, {}))
        ]

    def runs(self, images: Sequence[BidsFile], space: Space) -> list[Run]:
        """One run for each acquisition that `images` has in the space."""
        in_space = [image for image in images if Space.of(image) == space]
        variants = defaultdict(list)
        for image in sorted(in_space, key=lambda image: image.order):
            if not any(_concatenates(image, other) for other in in_space):
                variants[image.acquisition].append(image)
        return [self._pair(_only(files, space), space) for files in variants.values()]

    def lesion_masks(self, run: BidsFile, given: Path | None) -> tuple[LesionMask, ...]:
        """Return the mask of `--lesion-mask`, or else those that the person has for a run."""
        return find_lesion_masks(self.datasets, run, given)

    def explain_absence(self, filters: Filters, space: Space | None) -> InputError:
        """Why this person has no run to predict from."""
        folder = self.datasets.preprocessed / f"sub-{self.subject}"
        wanted = f"task {' or '.join(filters.tasks)}" if filters.tasks else "rest"
        series = self.series
        if not folder.is_dir():
            reason = f"{folder} does not exist. Check the label, or run fMRIPrep for this person."
        elif not children(folder):
            reason = (
                f"{folder} is empty. Fetch it with datalad get, or run fMRIPrep for this person."
            )
        elif images := self.images(filters):
            return in_other_spaces(images, space)
        elif unread := find_unread(folder, r"_task-.*_(bold|timeseries)\.", filters.is_input):
            reason = unread
        elif not series and any(f.get("desc") in ("hmc", "coreg") for f in self.files):
            reason = (
                f"{folder} has transforms and reference images but no preprocessed BOLD, as "
                "fMRIPrep's --level minimal or --level resampling leaves it. Rerun it with --level full."
            )
        elif any(map(filters.is_input, series)):
            reason = (
                f"{folder} has {wanted}, but only in other sessions or variants, such as "
                f"{next(filter(filters.is_input, series)).path.name}. "
                "Select them with --session-label or --bids-filter-file."
            )
        else:
            tasks = ", ".join(sorted({str(file.get("task")) for file in series})) or "none"
            reason = (
                f"{folder} has no preprocessed run of {wanted} (tasks found: {tasks}). "
                "Name the task to predict from with --task-id, or run fMRIPrep for it."
            )
        return InputError(reason)

    def _pair(self, bold: BidsFile, space: Space) -> Run:
        def beside(wanted: Callable[[BidsFile], bool]) -> Path | None:
            same = [f for f in self.files if f.acquisition == bold.acquisition and wanted(f)]
            return _closest(same, bold)

        def is_mask(file: BidsFile) -> bool:
            kind = file.get("suffix"), file.get("desc")
            return kind == ("mask", "brain") and Space.of(file) == space

        def is_table(file: BidsFile) -> bool:
            if _denoised(bold):
                return file.get("suffix") == "motion"
            return file.get("desc") == "confounds"

        suffix = bold.get("suffix") or "bold"
        sidecars = inherited(bold, self.datasets.metadata_roots, suffix, ".json")
        if bold.get("extension") == ".tsv":
            sidecars = [*sidecars_of_source(bold, self.datasets.metadata_roots), *sidecars]
        beside_run = sidecar_of(bold.path)
        if beside_run not in sidecars and os.path.lexists(
            beside_run
        ):  # fMRIPrep 1.1's names have no suffix
            sidecars.append(beside_run)
        outliers = beside(lambda file: file.get("suffix") == "outliers")
        return Run(bold, beside(is_mask), beside(is_table), outliers, tuple(sidecars))


def in_other_spaces(images: Sequence[BidsFile], space: Space | None) -> InputError:
    """Explain why none of a person's or a session's runs will do."""
    spaces = {f"{s} ({s.kind})" for s in map(Space.of, images) if s.template not in NATIVE}
    needed = f"{space} ({space.kind})" if space else "a standard space"
    if not any(image.get("space") or image.get("desc") for image in images):
        return InputError(
            f"{images[0].path} is not preprocessed. Run fMRIPrep, and give its output folder "
            "as BIDS_DIR or with -d fmriprep=DIR."
        )
    return InputError(
        f"{images[0].path}: this run is only in {', '.join(sorted(spaces)) or 'native space'}, "
        f"but {needed} is needed. Give fMRIPrep's output in that space (--output-spaces, "
        "--cifti-output), or use a model that was trained in a space that is present."
    )


def _denoised(bold: BidsFile) -> bool:
    desc = bold.get("desc") or ""
    return bold.get("suffix") == "timeseries" or desc.startswith(("denoised", "interpolated"))


def _concatenates(whole: BidsFile, run: BidsFile) -> bool:
    """XCP-D joins a task's runs and directions in a file whose name lacks those entities."""
    more = {name for name, _ in set(run.acquisition) - set(whole.acquisition)}
    joined = bool(more) and more <= {"run", "direction"} and run.within(whole)
    return joined and _denoised(whole) and _denoised(run)


def _only(variants: Sequence[BidsFile], space: Space) -> BidsFile:
    """The one file of an acquisition: echoes combined, at the study's resolution."""

    def merit(file: BidsFile) -> tuple[int, ...]:
        resolution = Space.of(file).resolution_matches(space)
        return file.get("echo") is None, not Space.of(file).in_table, resolution, preference(file)

    first, *others = best(variants, merit)
    if not others:
        return first
    choice = {n: first.get(n) for n in VARIANTS if any(f.get(n) != first.get(n) for f in others)}
    remedy = (
        f"Choose one with --bids-filter-file, such as {json.dumps({'bold': choice})}; "
        'the key is "task" for the runs of the glm step.'
    )
    raise InputError(
        f"{first.path} and {others[0].path.name} are the same acquisition. "
        + (remedy if choice else "Remove all but one.")
    )


def _closest(files: Sequence[BidsFile], bold: BidsFile) -> Path | None:
    """The companion file that differs least from its run."""
    files = [f for f in files if f.get("reconstruction") in (None, bold.get("reconstruction"))]
    if not files:
        return None
    first, *others = best(
        files,
        lambda f: (
            [f.get(name) == bold.get(name) for name in ("reconstruction", "res", "echo", "part")],
            f.get("part") in (None, "mag"),
            f.path.name.endswith(("timeseries.tsv", ".gz")),
            preference(f),
            f.get("desc") is None,
        ),
    )
    if rivals := [file for file in others if file.get("res") == first.get("res")]:
        raise InputError(
            f"{first.path} and {rivals[0].path.name} both belong to {bold.path.name}. "
            "Remove all but one."
        )
    return first.path
