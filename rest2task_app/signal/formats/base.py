"""What the reader of every format gives, and the limits that all of them keep to."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
from isal import igzip, isal_zlib
from nibabel import cifti2
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.signal.grid import Grid, GridMismatchError

MAX_POSITIONS = 2**26  # in one frame; a 0.5 mm head has 45 million
MAX_FRAMES = 30_000
MAX_VALUES = 2**34  # in one file; 4,800 frames at 1.6 mm have 9 billion
MAX_HEADER_BYTES = 2**26
DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, LookupError, OverflowError, isal_zlib.error, ExpatError),
    *(ParseError, HeaderDataError, WrapStructError, cifti2.Cifti2HeaderError, zlib.error),
)
STATISTICS = {"t test": "t", "f test": "F", "correlation": "r", "estimate": "effect"}  # by intent


@dataclass(frozen=True)
class Image(ABC):
    """A file whose header has been read and checked."""

    path: Path
    grid: Grid
    frames: int

    @property
    def step(self) -> float | None:
        """The seconds between frames, where the format states them reliably."""
        return None

    @property
    def nominal_step(self) -> float:
        """The time between frames in a volume's header, which is often unset, or in milliseconds."""
        return 0.0

    @property
    def names(self) -> list[str]:
        """The names of its maps, where the format has them."""
        return []

    @property
    def statistic(self) -> str | None:
        """What the header says that the values are, such as t."""
        return None

    def read(self, positions: Array | None = None, frames: Array | None = None) -> Array:
        """Frames x positions as float32. Both choices ascend; the default is everything."""
        positions = self.grid.index if positions is None else positions
        return self._read(positions, np.arange(self.frames) if frames is None else frames)

    @abstractmethod
    def _read(self, positions: Array, frames: Array) -> Array: ...

    def read_first(self, count: int = 1) -> Array:
        """Read the first frames, as count x positions."""
        return self.read(frames=np.arange(count))

    def read_labels(self) -> tuple[Array, dict[int, str]]:
        """Read the first map as an atlas: a value for each position, and the names of its labels."""
        return np.nan_to_num(self.read_first()[0]), {}

    def check_fits(self, grid: Grid) -> None:
        try:
            grid.check_accepts(self.grid)
        except GridMismatchError as error:
            raise InputError(
                f"{self.path} does not match: {error}. Give a file in the same space, "
                "or a model that was trained in this one."
            ) from error


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not, and blame it for what goes wrong in reading it."""
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield stream
    except EOFError as error:
        raise InputError(
            f"{path} is truncated: it ends before the data that its header describes. "
            "Copy it again, or rerun the tool that wrote it."
        ) from error
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged or cannot be read ({error}). "
            "Copy it again, or rerun the tool that wrote it."
        ) from error


def check_limits(path: Path, frames: int, positions: int, header_bytes: int = 0) -> None:
    """Refuse an image that is empty or too large, before its data are allocated."""
    for declared, limit, what in (
        (positions, MAX_POSITIONS, "locations in a frame"),
        (frames, MAX_FRAMES, "frames"),
        (int(frames) * int(positions), MAX_VALUES, "values"),
        (header_bytes, MAX_HEADER_BYTES, "bytes of header"),
    ):
        if declared > limit:
            raise InputError(
                f"{path} is too large: it declares {declared:,} {what}, and the limit is {limit:,}. "
                "Check that its header is whole, or resample or split it."
            )
    if min(frames, positions) < 1:
        raise InputError(f"{path} is empty: it has no frames. Rerun the tool that wrote it.")
