"""A person's runs as a manifest lists them, checked against their headers."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.datasets import Datasets, Manifest
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.lesions import find_lesion_masks
from rest2task_app.bids.listed import ListedFile
from rest2task_app.bids.manifest import listed_lesions, listed_runs
from rest2task_app.bids.manifest_paths import rows_of
from rest2task_app.bids.names import BidsFile, sidecar_of
from rest2task_app.bids.runs import Run, SubjectFiles
from rest2task_app.bids.sidecars import seconds
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError
from rest2task_app.settings import LONGEST_TR
from rest2task_app.signal.images import Image
from rest2task_app.signal.lesion import LesionMask

SAME_TR = 0.01  # as a share; 0.735 s is often rounded
UNSET = (0.0, 1.0)  # what tools write in a header when they do not know the TR


@dataclass(frozen=True)
class ListedSubject(SubjectFiles):
    """The runs in one person's rows of a manifest."""

    files: tuple[ListedFile, ...]
    manifest: Manifest
    lesions: tuple[ListedFile, ...]

    @classmethod
    def read(cls, datasets: Datasets, subject: str) -> "ListedSubject":
        manifest = datasets.manifest
        assert manifest
        runs, lesions = listed_runs(manifest, subject), listed_lesions(manifest, subject)
        return cls(datasets, subject, tuple(runs), manifest, tuple(lesions))

    @property
    def series(self) -> list[BidsFile]:
        return list(self.files)

    def runs(self, images: Sequence[BidsFile], space: Space) -> list[Run]:
        """Check the runs in a space. One whose row is faulty may be in it, and is refused."""
        chosen = [file for file in self.files if file in images]
        in_space = [file for file in chosen if not file.get("space") or Space.of(file) == space]
        if not in_space:
            with chosen[0].blamed():
                theirs = Space.of(chosen[0])
                raise InputError(
                    f"{chosen[0].path} is in {theirs} ({theirs.kind}), but {space} ({space.kind}) "
                    "is needed. List a run in that space, or use a model of this one."
                )
        # Of one run's resolutions the study's comes last, and stays.
        in_space.sort(key=lambda file: Space.of(file).resolution_matches(space))
        checked = {file.acquisition: _checked(file) for file in in_space}
        return sorted(checked.values(), key=lambda run: run.bold.order)

    def lesion_masks(self, run: BidsFile, given: Path | None) -> tuple[LesionMask, ...]:
        """Take the masks of the run's session, or else those of no session, or else the others."""
        if given or not self.lesions:
            return super().lesion_masks(run, given)

        def merit(mask: BidsFile) -> tuple[bool, bool]:
            return mask.get("session") == run.get("session"), mask.get("session") is None

        top, masks = max(map(merit, self.lesions)), list[LesionMask]()
        for mask in {mask.path: mask for mask in self.lesions if merit(mask) == top}.values():
            mask.open(one_sided=True)
            with mask.blamed():
                masks += find_lesion_masks(self.datasets, run, mask.path)
        return tuple(masks)

    def explain_absence(self, filters: Filters, space: Space | None) -> InputError:
        images, path = self.images(filters), self.manifest.path
        if faulty := [file for file in self.files if file in images and file.fault]:
            return InputError(f"{path}, line {faulty[0].line}: {faulty[0].fault}")
        if not (rows := rows_of(self.manifest, self.subject)):
            return InputError(
                f"{path} has no row for sub-{self.subject}. Check the label; leading zeros count."
            )
        wanted = f"task {' or '.join(filters.tasks)}" if filters.tasks else "rest"
        listed = ", ".join(file.acquisition_label for file in self.files) or "none"
        return InputError(
            f"{path}, line {rows[0].line}: sub-{self.subject} has no selected run of {wanted} (runs "
            f"listed: {listed}). Give one in the column 'bold', and check --task-id, "
            "--session-label and --bids-filter-file."
        )


def _checked(file: ListedFile) -> Run:
    image, beside = file.open(), sidecar_of(file.path)
    sidecars = (beside,) if os.path.lexists(beside) else ()
    with file.blamed():
        if image.frames == 1:
            raise InputError(f"{file.path} has one frame, so it is no run. Correct the path.")
        _check_tr(file.tr, image, sidecars)
    return Run(file, file.mask, file.confounds, None, sidecars, file.tr)


def _check_tr(tr: float | None, image: Image, sidecars: Sequence[Path]) -> None:
    """Refuse a TR that the run's sidecar contradicts, or without one, its header."""
    stated = seconds(sidecars, "RepetitionTime")
    if tr is None:
        if not (stated or image.step):
            raise InputError("the run has no TR. Give it in seconds, in a column 'tr'.")
        return
    if not 0 < tr <= LONGEST_TR:
        raise InputError(f"the TR is {tr:g}. Give it in seconds, not milliseconds.")
    if stated:
        if not math.isclose(tr, stated[0], rel_tol=SAME_TR):
            raise InputError(f"the TR is {tr:g} s, but {stated[1]} has {stated[0]:g}. Correct one.")
        return
    step = image.step or image.nominal_step
    if step not in UNSET and not any(
        math.isclose(tr * n, step, rel_tol=SAME_TR) for n in (1, 1000)
    ):
        raise InputError(
            f"the TR is {tr:g} s, but the header of {image.path} has {step:g}. Correct the row, or "
            f"if the header is wrong, state RepetitionTime in {sidecar_of(image.path).name} beside it."
        )
