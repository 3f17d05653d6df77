"""A subject's lesion masks, their T1w image, and fMRIPrep's transform to it from a standard space."""

from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.names import BidsFile, best, find
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError

LESIONS = r"_(label|desc)-(lesion|L)_.*(roi|mask)\.(nii|nii\.gz|dscalar\.nii|pscalar\.nii)$"
TRANSFORMS = r"(to|target)-T1w_.*\.h5$"
IMAGES = r"_(desc-preproc_T1w|T1w_preproc)\.nii(\.gz)?$"


@dataclass(frozen=True)
class Anatomy:
    transform: Path
    image: Path


def find_anatomy(root: Path, subject: str, session: str | None, space: Space) -> Anatomy:
    """Find the session's T1w image, or else the subject's, or else that of the one session with any."""
    folder, template = (
        root / f"sub-{subject}",
        "+".join(filter(None, (space.template, space.cohort))),
    )
    transforms = [file for file in find(folder, TRANSFORMS) if _source(file) == template]
    if not transforms:
        raise InputError(
            f"{folder} has no anat/*_from-{template}_to-T1w_mode-image_xfm.h5, which --t1w needs. "
            "Copy it from fMRIPrep's output, or drop --t1w."
        )
    transform, *others = best(
        transforms, lambda file: (file.get("session") == session, file.get("session") is None)
    )
    if others:
        raise InputError(
            f"{transform.path} and {others[0].path} lead to different T1w images, and --t1w cannot "
            "tell which is meant. Move one of them out of the dataset."
        )
    for image in find(transform.path.parent, IMAGES):
        if image.get("space") in (None, "T1w") and _scan(image) == _scan(transform):
            return Anatomy(transform.path, image.path)
    raise InputError(
        f"{transform.path} has no desc-preproc_T1w.nii.gz beside it, which --t1w needs. "
        "Copy it from fMRIPrep's output, or drop --t1w."
    )


def _source(transform: BidsFile) -> str:
    return "+".join(filter(None, (transform.get("from"), transform.get("cohort"))))


def _scan(file: BidsFile) -> tuple[object, ...]:
    return file.acquisition, file.get("reconstruction")


def find_lesion(datasets: Datasets, subject: str, session: str | None, space: Space) -> Path | None:
    """Find the session's own lesion mask, or else the subject's."""
    masks = [file for file in _masks(datasets, subject) if Space.of(file) == space]
    for wanted in (session, None):
        paths = [file.path for file in masks if file.get("session") == wanted]
        if len(paths) > 1:
            raise InputError(
                f"{paths[0]} and {paths[1]} are both lesion masks. Name one with --lesion-mask."
            )
        if paths:
            return paths[0]
    return None


def lesion_elsewhere(datasets: Datasets, subject: str, session: str | None) -> Path | None:
    """Find a mask in any space, such as the one in T1w space that fMRIPrep reads."""
    masks = (file for file in _masks(datasets, subject) if file.get("session") in (session, None))
    return next((file.path for file in masks), None)


def _masks(datasets: Datasets, subject: str) -> list[BidsFile]:
    return [f for root in datasets.metadata_roots for f in find(root / f"sub-{subject}", LESIONS)]
