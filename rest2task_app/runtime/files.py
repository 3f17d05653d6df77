"""Checks on files before they are read, and on free space before the long work starts."""

import shutil
import tomllib
from pathlib import Path
from typing import Any

from rest2task_app.errors import InputError, ResourceError

GB = 1e9
MAX_TEXT_BYTES = 2**28  # the confounds of 1,200 frames take 25 MB
ANNEX_POINTER = b"/annex/objects/"  # what git-annex leaves where it cannot make links


def check_present(path: Path) -> None:
    """Refuse a file that is absent, empty, unreadable or was never fetched."""
    try:
        start = _first_bytes(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}). Check its permissions."
        ) from error
    if start == ANNEX_POINTER:
        raise InputError(
            f"{path} is a link whose content was never fetched. Fetch it: datalad get {path}"
        )
    if start is None:
        raise InputError(f"{path} does not exist, or is not a file. Check the path.")
    if not start:
        raise InputError(f"{path} is empty (0 bytes). Copy it again, or rerun what wrote it.")


def check_size(path: Path, limit: int = MAX_TEXT_BYTES) -> None:
    """Refuse a file that is not present, or has more than `limit` bytes."""
    check_present(path)
    if (size := path.stat().st_size) > limit:
        raise InputError(
            f"{path} is too large: {size:,} bytes, and the limit is {limit:,}. "
            "Keep only the entries that are needed."
        )


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a UTF-8 file of at most `limit` bytes."""
    check_size(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file."""
    try:
        return tomllib.loads(read_text(path, 2**20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotation marks, and write "
            "paths with / or between single quotes."
        ) from error


def _first_bytes(path: Path) -> bytes | None:
    """A dangling link reads as a pointer file does."""
    if not path.is_file():
        return ANNEX_POINTER if path.is_symlink() and not path.exists() else None
    with path.open("rb") as stream:
        return stream.read(len(ANNEX_POINTER))


def free_bytes(folder: Path) -> int:
    """Return free space on the disk that holds, or will hold, a folder."""
    return shutil.disk_usage(_existing(folder)).free


def same_disk(first: Path, second: Path) -> bool:
    """Whether two folders, which need not exist yet, share a disk."""
    return _existing(first).stat().st_dev == _existing(second).stat().st_dev


def check_free(folder: Path, size: float, option: str) -> None:
    """Refuse unless `size` bytes fit in a folder, which the user chose with `option`."""
    if size > (free := free_bytes(folder)):
        raise ResourceError(
            f"This run needs about {size / GB:.3g} GB more in {folder}, which has "
            f"{free / GB:.3g} GB free. Free some space, or give {option} a larger disk."
        )


def _existing(folder: Path) -> Path:
    folder = folder.absolute()
    return next(path for path in (folder, *folder.parents) if path.exists())
