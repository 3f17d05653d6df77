"""Named arrays in safetensors files."""

import errno
import mmap
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from rest2task_app.arrays import Array, Arrays
from rest2task_app.runtime.atomic import replacing


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Replace a safetensors file in one step."""
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would leave the file private to its owner
        try:
            save_file({name: np.asarray(v, order="C") for name, v in arrays.items()}, partial)
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error)) from error
        partial.chmod(mode)


def load_arrays(path: Path) -> Arrays:
    """Read all arrays of a safetensors file."""
    return load_file(path, backend="pread")


def map_arrays(path: Path) -> Arrays:
    """Map them into memory, which spares a large file's copy. Changes do not reach the file.

    Small arrays are copied, so that keeping one does not keep the whole file open and in memory.
    """
    with safe_open(path, "numpy") as file:
        content, arrays = np.asarray(np.memmap(path, np.uint8, "c")), {}
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")  # past the header
        for name in file.offset_keys():
            stored = file.get_slice(name)
            values = np.ndarray(stored.get_shape(), _dtype(stored.get_dtype()), content, start)
            arrays[name] = values.copy() if values.nbytes < mmap.PAGESIZE else values
            start += values.nbytes
        return arrays


def load_row(path: Path, name: str, *index: int | slice) -> Array:
    """Read one row of one array, without reading the others."""
    with safe_open(path, "numpy") as file:
        return np.asarray(file.get_slice(name)[index] if index else file.get_tensor(name))


def is_whole(path: Path) -> bool:
    """Whether a file is there and as long as its header says."""
    try:
        with safe_open(path, "numpy"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def _dtype(name: str) -> str:
    """Translate a type's name from safetensors, such as F32, to numpy."""
    return "bool" if name == "BOOL" else f"<{name[0].lower()}{int(name[1:]) // 8}"


def as_array(content: bytes) -> Array:
    """Put bytes in the one form that a safetensors file holds."""
    return np.frombuffer(content, np.uint8)
