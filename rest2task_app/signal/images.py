"""Read NIfTI and CIFTI files as a matrix and a grid."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel import cifti2
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import check_present
from rest2task_app.signal.cifti import axis_of, extension_of, pieces_of
from rest2task_app.signal.grid import CiftiGrid, Grid, GridMismatchError, VolumeGrid, cifti_grid

MAX_POSITIONS = 2**26  # in one frame; a 0.5 mm head has 45 million
MAX_FRAMES = 30_000
MAX_VALUES = 2**34  # in one file; 4,800 frames at 1.6 mm have 9 billion
MAX_HEADER_BYTES = 2**26
MAX_COMPRESSION = 100  # of a file with more than two frames of the largest size; BOLD reaches 10
SAME_RUN = 0.99  # the correlation of two runs' changes from one frame to the next
DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, LookupError, OverflowError, isal_zlib.error, ExpatError),
    *(ParseError, HeaderDataError, WrapStructError, cifti2.Cifti2HeaderError),
)


@dataclass(frozen=True)
class Image:
    """A file whose header has been read and checked."""

    path: Path
    grid: Grid
    frames: int
    header: nib.Nifti1Header
    rows: Any = None  # a CIFTI file's first axis

    @property
    def step(self) -> float | None:
        return step_of(self.rows)

    @property
    def nominal_step(self) -> float:
        """The time between frames in a volume's header, which is often unset, or in milliseconds."""
        return float(self.header["pixdim"][4]) if self.rows is None else 0.0

    @property
    def names(self) -> list[str]:
        """The names of a CIFTI file's maps."""
        return [str(name) for name in getattr(self.rows, "name", ())]

    def read(self, positions: Array | None = None, frames: Array | None = None) -> Array:
        """Frames x positions as float32. Both choices ascend; the default is everything."""
        positions = self.grid.index if positions is None else positions
        frames = np.arange(self.frames) if frames is None else frames
        matrix = np.empty((len(frames), len(positions)), np.float32)
        with _opened(self.path) as stream:
            stream.seek(self.header.get_data_offset())
            if isinstance(self.grid, CiftiGrid):  # stored location by location
                for start, block in self._blocks(stream, self.grid.positions, self.frames):
                    low, high = np.searchsorted(positions, [start, start + len(block)])
                    matrix[:, low:high] = block[positions[low:high] - start].T[frames]
            else:
                for start, block in self._blocks(stream, self.frames, self.grid.positions):
                    for row in range(*np.searchsorted(frames, [start, start + len(block)])):
                        matrix[row] = block[frames[row] - start].take(positions)
            stream.read(1)  # gzip checks its sum at the end
            slope, intercept = self.header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            matrix *= slope
            matrix += intercept
        return matrix

    def read_first(self, count: int = 1) -> Array:
        """Read the first frames (count x positions), and of a volume no more than those."""
        if isinstance(self.grid, CiftiGrid):
            return self.read(frames=np.arange(count))
        with _opened(self.path) as stream:
            stream.seek(self.header.get_data_offset())
            blocks = self._blocks(stream, count, self.grid.positions)
            frames = np.concatenate([block.astype(np.float32) for _, block in blocks])
            slope, intercept = self.header.get_slope_inter()
        return np.asarray(frames * np.float32(slope or 1) + (intercept or 0), np.float32)

    def check_fits(self, grid: Grid) -> None:
        try:
            grid.check_accepts(self.grid)
        except GridMismatchError as error:
            raise InputError(
                f"{self.path} does not match: {error}. Give a file in the same space, "
                "or a model that was trained in this one."
            ) from error

    def _blocks(self, stream: IO[bytes], rows: int, length: int) -> Iterator[tuple[int, Array]]:
        """The file's rows, a few at a time, in one buffer that is used again."""
        buffer = np.empty((max(2**18 // length, 1), length), self.header.get_data_dtype())
        for start in range(0, rows, len(buffer)):
            block = buffer[: rows - start]
            if stream.readinto(block.view(np.uint8).ravel()) != block.nbytes:  # type: ignore[attr-defined]
                raise EOFError
            yield start, block


def find_copies(runs: Sequence[Image]) -> dict[Path, Path]:
    """Find the runs that repeat an earlier one, in any data type or scale, and name that one."""
    changes = {run.path: _early_change(run) for run in runs} if len(runs) > 1 else {}
    copies: dict[Path, Path] = {}
    for first, second in itertools.combinations(changes, 2):
        if (
            changes[first].shape == changes[second].shape
            and changes[first] @ changes[second] > SAME_RUN
        ):
            copies.setdefault(second, first)
    return copies


def same_run(first: Image, second: Image) -> bool:
    """Whether two files hold one acquisition."""
    return bool(find_copies([first, second]))


def _early_change(run: Image) -> Array:
    """Return the difference between two early frames, with length 1."""
    frames = np.nan_to_num(run.read_first(min(run.frames, 4))[-2:], posinf=0, neginf=0)
    change = frames[-1].astype(float) - frames[0]
    change -= change.mean()
    return np.asarray(change / max(np.linalg.norm(change), 1e-30))


def step_of(rows: Any) -> float | None:
    """Return the seconds between frames, where a CIFTI file's first axis states them."""
    timed = isinstance(rows, cifti2.SeriesAxis) and rows.unit == "SECOND"
    return float(rows.step) if timed and rows.step > 0 else None


def open_image(path: Path) -> Image:
    """Read a header. nibabel's loader is passed by, as it refuses CIFTI files with zero pixdim."""
    check_present(path)
    with _opened(path) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
        kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
        if not kind.may_contain_header(start):
            raise InputError(
                f"{path} is not a NIfTI or CIFTI image, or is truncated. Copy it again."
            )
        header = kind(start[: kind.sizeof_hdr], check=False)
        shape = [int(n) for n in header.get_data_shape()]
        is_cifti = 3000 <= header["intent_code"] < 3100
        axes = sorted(shape)  # CIFTI-1, which must get its own message, has them in another order
        frames, positions = (axes[:-1], axes[-1:]) if is_cifti else (shape[3:], shape[:3])
        _check_limits(path, header, math.prod(frames), math.prod(positions))
        _check_length(path, header, stream)
        if not is_cifti:
            return _volume(path, header)
        stream.seek(kind.sizeof_hdr)
        return _cifti(path, header, stream.read(header.get_data_offset() - kind.sizeof_hdr))


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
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


def _volume(path: Path, header: nib.Nifti1Header) -> Image:
    shape = (*map(int, header.get_data_shape()), 1, 1)
    frames = math.prod(shape[3:])
    if header["pixdim"][0] != -1:
        header["pixdim"][0] = 1  # the standard reads a handedness of 0 as 1
    affine = header.get_best_affine()
    placed = header["sform_code"] or header["qform_code"]
    if not (placed and np.isfinite(affine).all() and np.linalg.det(affine)):
        raise InputError(
            f"{path} has no valid qform or sform, so left and right are unknown. "
            "Write it again with its affine."
        )
    return Image(
        path, VolumeGrid(np.arange(math.prod(shape[:3])), shape[:3], affine), frames, header
    )


def _cifti(path: Path, header: Any, extensions: bytes) -> Image:
    try:
        rows, grid = _rows_and_grid(extension_of(extensions, header))
        frames = len(rows)
    except (TypeError, AttributeError, AssertionError) as error:
        raise ValueError("its CIFTI header is incomplete") from error
    except ValueError as error:
        if "Only CIFTI-2" not in str(error):
            raise
        raise InputError(
            f"{path} is CIFTI-1, and only CIFTI-2 is read. Convert it: "
            f"wb_command -file-convert -cifti-version-convert {path.name} 2 converted_{path.name}"
        ) from error
    if header.get_data_shape() != (1, 1, 1, 1, frames, grid.positions):
        raise ValueError("its CIFTI axes and its data differ in size")
    _check_limits(path, header, frames, grid.positions)
    return Image(path, grid, frames, header, rows)


@lru_cache(maxsize=32)
def _rows_and_grid(xml: bytes) -> tuple[Any, CiftiGrid]:
    rows, columns = pieces_of(xml)
    return axis_of(rows), _grid_of(columns)


@lru_cache(maxsize=32)
def _grid_of(piece: bytes) -> CiftiGrid:
    columns = axis_of(piece)
    if not isinstance(columns, cifti2.BrainModelAxis | cifti2.ParcelsAxis):
        raise ValueError("its columns are neither grayordinates nor parcels")
    return cifti_grid(columns)


def _check_limits(path: Path, header: nib.Nifti1Header, frames: int, positions: int) -> None:
    for declared, limit, what in (
        (positions, MAX_POSITIONS, "locations in a frame"),
        (frames, MAX_FRAMES, "frames"),
        (int(frames) * int(positions), MAX_VALUES, "values"),
        (header.get_data_offset(), MAX_HEADER_BYTES, "bytes of header"),
    ):
        if declared > limit:
            raise InputError(
                f"{path} is too large: it declares {declared:,} {what}, and the limit is {limit:,}. "
                "Check that its header is whole, or resample or split it."
            )
    if min(frames, positions, *header.get_data_shape()) < 1:
        raise InputError(f"{path} is empty: it has no frames. Rerun the tool that wrote it.")
    if header.get_data_dtype().kind not in "iuf" or header.get_data_offset() < header.sizeof_hdr:
        raise ValueError("its header describes no real-valued data")


def _check_length(path: Path, header: nib.Nifti1Header, stream: IO[bytes]) -> None:
    """Notice a truncated or hollow file now, before any memory or time is spent on it."""
    values, size = math.prod(map(int, header.get_data_shape())), path.stat().st_size
    expected = header.get_data_offset() + values * header.get_data_dtype().itemsize
    if path.suffix == ".gz":
        if values > 2 * MAX_POSITIONS and expected > MAX_COMPRESSION * size:
            raise InputError(
                f"{path} declares {expected:,} bytes but has only {size:,}, and the limit of "
                f"compression is {MAX_COMPRESSION} to 1. It is truncated or nearly all zeros: "
                "copy it again, or rerun the tool that wrote it."
            )
        with path.open("rb") as raw:
            raw.seek(-4, os.SEEK_END)
            if int.from_bytes(raw.read(), "little") == expected % 2**32:
                return  # gzip's own record of the length agrees
    stream.seek(expected - 1)
    if not stream.read(1):
        raise EOFError
