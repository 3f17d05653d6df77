"""Short names for computations and for the contents of files."""

import hashlib
from pathlib import Path

import numpy as np

from rest2task_app import __version__
from rest2task_app.runtime.parts import present_parts


def digest(*parts: object) -> str:
    """Name a computation. A path stands for the state of its files, an array for its values."""
    hasher = hashlib.sha256(__version__.encode())

    def add(part: object) -> None:
        if isinstance(part, Path):
            for file in present_parts(part):
                status = file.stat()
                add((str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        elif isinstance(part, np.ndarray):
            add((part.shape, str(part.dtype)))
            hasher.update(part.tobytes())
        elif isinstance(part, dict):
            add(sorted(part.items()))
        elif isinstance(part, tuple | list):
            hasher.update(b"(")
            for item in part:
                add(item)
            hasher.update(b")")
        else:
            hasher.update(f"{part!r},".encode())

    add(parts)
    return hasher.hexdigest()[:32]


def checksum(path: Path) -> str | None:
    """Name the content of a file or pair, alike in every version. None if it cannot be read."""
    hasher = hashlib.sha256()
    try:
        for part in present_parts(path):
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: hasher)
    except OSError:
        return None
    return hasher.hexdigest()[:16]
