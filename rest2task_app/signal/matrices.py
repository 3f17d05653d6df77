"""Arrays and images from Python, as a matrix and a grid, and back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import cifti2
from nibabel.filebasedimages import FileBasedImage

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError, UsageError
from rest2task_app.runtime.parts import parts_of
from rest2task_app.settings import LONGEST_TR
from rest2task_app.signal.confounds import drift
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.formats.nifti import step_of
from rest2task_app.signal.grid import (
    AxisGrid,
    CiftiGrid,
    Grid,
    GridMismatchError,
    SurfaceGrid,
    VolumeGrid,
    cifti_grid,
    named_parcels,
)
from rest2task_app.signal.images import open_image
from rest2task_app.signal.rest import Rest, fingerprint

FEWEST_FRAMES = 12


@dataclass(frozen=True)
class Hemispheres:
    """Maps on a surface: a nibabel GIFTI image of each hemisphere, with an array for each map."""

    left: Any
    right: Any
    grid: Grid = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> "Hemispheres":
        left, right = map(nib.load, parts_of(path))
        return cls(left, right, open_image(path).grid)

    def get_filename(self) -> str | None:
        return self.left.get_filename()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Matrix:
    """The frames of a run, or the maps of a file."""

    values: Array  # rows x the grid's locations, float32
    grid: Grid
    step: float | None = None  # seconds between frames, where CIFTI states them

    @classmethod
    def of_image(cls, image: Any) -> "Matrix":
        """Read a path or a nibabel image. Of a volume, only voxels that are not all 0 are kept."""
        if isinstance(image, nib.GiftiImage) and not (image := image.get_filename()):
            raise InputError("it is one hemisphere in memory. Give the path of either's GIFTI file")
        if isinstance(image, str | os.PathLike):
            file = open_image(Path(image))
            values, grid, step = file.read(), file.grid, file.step
        elif isinstance(image, Hemispheres):
            halves = ([array.data for array in half.darrays] for half in (image.left, image.right))
            values, grid, step = np.hstack(list(halves)), image.grid, None
        elif isinstance(image, nib.Cifti2Image):
            values, grid = np.array(image.dataobj, np.float32), cifti_grid(image.header.get_axis(1))
            step = step_of(image.header.get_axis(0))
        else:
            grid = VolumeGrid(np.arange(np.prod(image.shape[:3])), image.shape[:3], image.affine)
            values, step = np.reshape(image.dataobj, (grid.size, -1), order="F").T, None
        inside = np.asarray(values.any(0) | isinstance(grid, AxisGrid))
        return cls(np.ascontiguousarray(values[:, inside], np.float32), grid.subset(inside), step)

    @classmethod
    def of_array(cls, array: Any, grid: Grid) -> "Matrix":
        """Take rows x locations of a grid. Voxels come in the order of nilearn's maskers."""
        values = as_numbers(array)
        if isinstance(grid, AxisGrid) and values.shape[-1:] == (grid.positions,):
            grid = grid.whole()
        if values.ndim != 2 or values.shape[1] != grid.size:
            raise InputError(
                f"its shape is {values.shape}, and rows of {grid.size} locations are needed"
            )
        return cls(values.take(np.argsort(_column_order(grid)), axis=1), grid)

    def onto(self, grid: Grid, values: Array, known: Array) -> tuple[Array, Array]:
        """Bring rows over the `known` columns onto a grid, and say which locations they cover."""
        try:
            return grid.take(np.where(known, values, 0), self.grid, known)
        except GridMismatchError as error:
            raise InputError(str(error)) from error


def rest_of(run: Any, grid: Grid, t_r: float | None) -> tuple[Rest, Array]:
    """Take the mean and trend off a run and scale it, as the command does with denoised input.

    Frames that are NaN throughout are censored. Also return the run's fingerprint.
    """
    given = Matrix.of_image(run) if is_image(run) else Matrix.of_array(run, grid)
    t_r, kept = given.step or t_r, np.flatnonzero(~np.isnan(given.values).all(1))
    if not (t_r and 0 < t_r <= LONGEST_TR):
        raise UsageError(f"t_r is {t_r}. Give the time between frames, in seconds.")
    if len(kept) < FEWEST_FRAMES:
        raise InputError(f"it has {len(kept)} frames with values, and {FEWEST_FRAMES} are needed")
    series, level = given.values[kept], np.empty((1, given.grid.size), np.float32)
    known_by = fingerprint(series)
    usable = denoise(series, drift(len(given.values), t_r, 0)[kept], level[0])
    (series, valid), (level, _) = (given.onto(grid, rows, usable) for rows in (series, level))
    return Rest(series, valid, kept * t_r, np.full(len(kept), t_r), levels=level), known_by


def maps_of(maps: Any, grid: Grid) -> Array:
    """Return one subject's task maps as runs x contrasts x locations. In an image, 0 is no value."""
    images, rows = images_in(maps), []
    runs: Any = [] if images else np.array(as_numbers(maps), ndmin=3)
    for part in (*map(Matrix.of_image, images), *(Matrix.of_array(run, grid) for run in runs)):
        for values in part.values:
            known = np.isfinite(values) & ((values != 0) | (not images))
            taken, present = part.onto(grid, values[None], known)
            rows.append(np.where(present, taken[0], np.nan))
    return np.reshape(rows, (len(runs) or 1, -1, grid.size))


def images_in(maps: Any) -> list[Any]:
    """List one subject's task maps if they are images, and nothing if they are numbers."""
    if is_image(maps):
        return [maps]
    listed = isinstance(maps, list | tuple) or getattr(maps, "ndim", None) == 1
    images = list(maps) if listed and all(map(is_image, maps)) else []
    paths = {Path(image) for image in images if isinstance(image, str | os.PathLike)}
    seconds = {second for path in paths for second in parts_of(path)[1:] if second != path}
    return [i for i in images if not (isinstance(i, str | os.PathLike) and Path(i) in seconds)]


def grid_of_mask(mask: Any) -> Grid:
    """Return the locations where an image of one frame is 0.5 or more."""
    if not is_image(mask):
        raise UsageError(
            f"mask is a {type(mask).__name__}, which has no place in the brain. Give a nibabel "
            "image or a path, such as nibabel.Nifti1Image(array, affine)."
        )
    matrix = Matrix.of_image(mask)
    if len(matrix.values) != 1:
        raise InputError(f"mask has {len(matrix.values)} frames. Give an image of one.")
    inside = matrix.values[0] >= 0.5
    if not inside.any():
        raise InputError(
            "mask is empty: no value is 0.5 or more. Give 1 to the locations to model."
        )
    return matrix.grid.subset(inside)


def mask_of(grid: Grid) -> Any:
    """Undo `grid_of_mask`."""
    inside = np.ones(grid.size, np.float32)
    if isinstance(grid, VolumeGrid):
        return grid.image(inside)
    return as_image(inside[None], grid, ["mask"])


def as_numbers(values: Any) -> Array:
    """Take an array, a DataFrame or nested lists of numbers as float32."""
    if _holds_images(values):
        raise InputError(
            "it has images inside a list. A run is one image, and a subject's maps are one image "
            "or one flat list, in which files that name the same contrast are repeated runs"
        )
    try:
        numbers = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"it is neither an image nor an array of numbers ({error})") from error
    if not numbers.ndim or not numbers.size:
        raise InputError(f"it is {values!r}, where an image or an array is needed")
    return numbers


def _holds_images(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_holds_images, values))
    return is_image(values)


def is_image(value: object) -> bool:
    """Whether a value is a nibabel image or the path of one."""
    return isinstance(value, str | os.PathLike | FileBasedImage | Hemispheres)


def parcel_grid(count: int) -> Grid:
    """Make a grid of parcels that have no known place."""
    return named_parcels([str(number + 1) for number in range(count)])


def as_array(maps: Array, grid: Grid, columns: int) -> Array:
    """Undo `Matrix.of_array` for maps x locations. Positions that a grid leaves out are NaN."""
    if columns == grid.size:
        return maps[:, _column_order(grid)]
    whole = np.full((len(maps), columns), np.nan, np.float32)
    whole[:, grid.index] = maps
    return whole


def as_image(maps: Array, grid: Grid, names: Sequence[str]) -> Any:
    """Put maps x locations into one NIfTI or CIFTI image or a GIFTI pair, which is 0 outside the grid."""
    if isinstance(grid, VolumeGrid):
        return nib.concat_images([grid.image(values) for values in maps])
    if isinstance(grid, SurfaceGrid):
        left, right = grid.images(maps, names)
        return Hemispheres(left, right, grid.whole())
    assert isinstance(grid, CiftiGrid)
    rows = cifti2.ScalarAxis(names)
    image = nib.Cifti2Image(np.stack(list(map(grid.filled, maps))), (rows, grid.axis))
    image.nifti_header.set_intent(grid.intent)
    return image


def _column_order(grid: Grid) -> Array:
    """Return the grid's location for each column of an array. A masker goes through z fastest."""
    return np.lexsort(grid.voxels.T[::-1]) if isinstance(grid, VolumeGrid) else np.arange(grid.size)
