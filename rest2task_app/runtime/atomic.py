"""Files that appear whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rest2task_app.errors import ResourceError

PARTIAL = ".partial-"
ABANDONED_AFTER = 24 * 3600  # seconds; a younger partial file may belong to a running job


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, and move it into place if the block ends well."""
    with _beside(path) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file in one step."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_with_sidecar(path: Path, content: bytes, sidecar: Path, about: object) -> None:
    """Replace two files so that a sidecar, where there is one, always describes the content.

    Both are on disk before either moves, so a full disk leaves the earlier pair whole. A pair
    that would come out the same is left alone.
    """
    with suppress(OSError):
        if sidecar.read_bytes() == _json(about) and path.read_bytes() == content:
            return
    with _beside(sidecar) as described, _beside(path) as partial:
        for file, data in ((described, _json(about)), (partial, content)):
            file.write_bytes(data)
            _flush(file)
        # An equal sidecar stays, as another job that made the same map may be reading it.
        with suppress(FileNotFoundError):
            if sidecar.read_bytes() != _json(about):
                sidecar.unlink()
        partial.replace(path)
        described.replace(sidecar)


def write_text(path: Path, text: str) -> None:
    """Replace a file with UTF-8 text, in one step."""
    write_bytes(path, text.encode())


def write_json(path: Path, content: object) -> None:
    """Replace a file with JSON, in one step."""
    write_bytes(path, _json(content))


def sweep(folder: Path, after: float = ABANDONED_AFTER) -> None:
    """Remove what killed processes left half written in a folder, some seconds ago."""
    for partial in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):  # gone already, or another user's
            if time.time() - partial.stat().st_mtime > after:
                partial.unlink()


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise ResourceError(
            f"Cannot write {path}: {error.strerror or error}. Earlier results are whole. "
            "Free some space or choose another folder, then run the same command to resume."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _json(content: object) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
