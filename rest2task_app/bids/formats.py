"""Which format of a file is preferred, and which files are in one that is not read."""

from collections.abc import Callable
from pathlib import Path

from rest2task_app.bids.names import BidsFile, find
from rest2task_app.signal.images import why_unread

PREFERENCE = {".nii.gz": 1, ".func.gii": 1, ".img": -1, ".img.gz": -1}


def preference(file: BidsFile) -> int:
    """Rank the formats in which one image may be stored twice."""
    return PREFERENCE.get(file.get("extension") or "", 0)


def find_unread(
    folder: Path, pattern: str, wanted: Callable[[BidsFile], bool] = lambda file: True
) -> str | None:
    """Say why the first wanted file that is in a format that is not read cannot be used."""
    reasons = (why_unread(file.path) for file in find(folder, pattern) if wanted(file))
    return next(filter(None, reasons), None)
