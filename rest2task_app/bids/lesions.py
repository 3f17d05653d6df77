"""Lesion masks that a dataset holds in the space of its runs."""

from pathlib import Path

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.names import BidsFile, find
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError

FILES = r"_(label|desc)-(lesion|L)_.*(roi|mask)\.(nii|nii\.gz|dscalar\.nii|pscalar\.nii)$"


def find_lesion(datasets: Datasets, subject: str, session: str | None, space: Space) -> Path | None:
    """The session's own mask, or else the person's."""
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
    """A mask in any space, such as the one in T1w space that fMRIPrep reads."""
    masks = (file for file in _masks(datasets, subject) if file.get("session") in (session, None))
    return next((file.path for file in masks), None)


def _masks(datasets: Datasets, subject: str) -> list[BidsFile]:
    return [f for root in datasets.metadata_roots for f in find(root / f"sub-{subject}", FILES)]
