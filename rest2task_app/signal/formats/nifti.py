"""NIfTI volumes, in one file or as .img and .hdr, and CIFTI files."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np
from nibabel import cifti2

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.signal.cifti import axis_of, extension_of, pieces_of
from rest2task_app.signal.formats.analyze import analyze_header
from rest2task_app.signal.formats.base import MAX_POSITIONS, STATISTICS, Image, check_limits, opened
from rest2task_app.signal.grid import CiftiGrid, VolumeGrid, cifti_grid

MAX_COMPRESSION = 100  # of a file with more than two frames of the largest size; BOLD reaches 10
SPM_STATISTICS = {b"SPM{T": "t", b"SPM{F": "F"}  # by the start of the header's description


@dataclass(frozen=True)
class NiftiImage(Image):
    """A volume or a CIFTI file, which is read a few rows at a time."""

    header: nib.Nifti1Header
    rows: Any = None  # a CIFTI file's first axis

    @property
    def step(self) -> float | None:
        return step_of(self.rows)

    @property
    def nominal_step(self) -> float:
        return float(self.header["pixdim"][4]) if self.rows is None else 0.0

    @property
    def names(self) -> list[str]:
        return [str(name) for name in getattr(self.rows, "name", ())]

    @property
    def statistic(self) -> str | None:
        of_spm = SPM_STATISTICS.get(self.header["descrip"].item()[:5])
        return STATISTICS.get(self.header.get_intent()[0], of_spm)

    def _read(self, positions: Array, frames: Array) -> Array:
        """The matrix keeps the file's order: CIFTI has each location's frames together."""
        by_location = isinstance(self.grid, CiftiGrid)
        rows, columns = (positions, frames) if by_location else (frames, positions)
        shape = (self.frames, self.grid.positions)[:: -1 if by_location else 1]
        matrix = np.empty((len(rows), len(columns)), np.float32)
        with opened(self.path) as stream:
            if (frames >= self.frames).any() or (positions >= self.grid.positions).any():
                raise IndexError("it is smaller than when it was first opened")
            stream.seek(self.header.get_data_offset())
            for start, block in self._blocks(stream, *shape):
                low, high = np.searchsorted(rows, [start, start + len(block)])
                wanted = block if high - low == len(block) else block[rows[low:high] - start]
                if wanted.dtype == matrix.dtype:  # "clip" spares a buffer, and nothing is clipped
                    wanted.take(columns, 1, matrix[low:high], "clip")
                else:
                    matrix[low:high] = wanted.take(columns, 1)
            stream.read(1)  # gzip checks its sum at the end
            slope, intercept = self.header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            matrix *= slope
            matrix += intercept
        return matrix.T if by_location else matrix

    def read_first(self, count: int = 1) -> Array:
        """Read the first frames (count x positions), and of a volume no more than those."""
        if isinstance(self.grid, CiftiGrid):
            return super().read_first(count)
        with opened(self.path) as stream:
            stream.seek(self.header.get_data_offset())
            blocks = self._blocks(stream, count, self.grid.positions)
            frames = np.concatenate([block.astype(np.float32) for _, block in blocks])
            slope, intercept = self.header.get_slope_inter()
        return np.asarray(frames * np.float32(slope or 1) + (intercept or 0), np.float32)

    def read_labels(self) -> tuple[Array, dict[int, str]]:
        table = self.rows.label[0] if isinstance(self.rows, cifti2.LabelAxis) else {}
        return super().read_labels()[0], {int(key): name for key, (name, _) in table.items() if key}

    def _blocks(self, stream: IO[bytes], rows: int, length: int) -> Iterator[tuple[int, Array]]:
        """The file's rows, a few at a time, in one buffer that is used again."""
        buffer = np.empty((max(2**18 // length, 1), length), self.header.get_data_dtype())
        for start in range(0, rows, len(buffer)):
            block = buffer[: rows - start]
            if stream.readinto(block.view(np.uint8).ravel()) != block.nbytes:  # type: ignore[attr-defined]
                raise EOFError
            yield start, block


def step_of(rows: Any) -> float | None:
    """Return the seconds between frames, where a CIFTI file's first axis states them."""
    timed = isinstance(rows, cifti2.SeriesAxis) and rows.unit == "SECOND"
    return float(rows.step) if timed and rows.step > 0 else None


def open_nifti(path: Path, described_in: Path) -> NiftiImage:
    """Read a header. nibabel's loader is passed by, as it refuses CIFTI files with zero pixdim.

    `described_in` is the file itself, or the .hdr of an .img.
    """
    with opened(described_in) as stream:
        header = _header(described_in, stream.read(nib.Nifti2Header.sizeof_hdr))
        shape = [int(n) for n in header.get_data_shape()]
        is_cifti = 3000 <= header["intent_code"] < 3100
        axes = sorted(shape)  # CIFTI-1, which must get its own message, has them in another order
        frames, positions = (axes[:-1], axes[-1:]) if is_cifti else (shape[3:], shape[:3])
        offset = header.get_data_offset()
        check_limits(path, math.prod(frames) * (min(shape) > 0), math.prod(positions), offset)
        earliest = header.sizeof_hdr if described_in == path else 0
        if header.get_data_dtype().kind not in "iuf" or offset < earliest:
            raise ValueError("its header describes no real-valued data")
    with opened(path) as stream:
        _check_length(path, header, stream)
        if not is_cifti:
            return _volume(path, header)
        stream.seek(header.sizeof_hdr)
        return _cifti(path, header, stream.read(offset - header.sizeof_hdr))


def _header(path: Path, start: bytes) -> nib.Nifti1Header:
    for kind in (nib.Nifti2Header, nib.Nifti1Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    if nib.AnalyzeHeader.may_contain_header(start):
        return analyze_header(path, start)
    raise InputError(f"{path} is not a NIfTI or CIFTI image, or is truncated. Copy it again.")


def _volume(path: Path, header: nib.Nifti1Header) -> NiftiImage:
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
    return NiftiImage(
        path, VolumeGrid(np.arange(math.prod(shape[:3])), shape[:3], affine), frames, header
    )


def _cifti(path: Path, header: Any, extensions: bytes) -> NiftiImage:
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
    check_limits(path, frames, grid.positions)
    return NiftiImage(path, grid, frames, header, rows)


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
