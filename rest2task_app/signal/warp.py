"""Carry points and maps between a standard space and a person's own, through ITK transforms."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import check_present
from rest2task_app.signal.grid import Grid, ParcelGrid, VolumeGrid
from rest2task_app.signal.images import open_image

SLAB = 2**21  # voxels that are transformed at a time
# nitransforms indexes a field without checking its bounds if all points lie on the field's voxels.
BETWEEN_VOXELS = (0.137, 0.291, 0.413)
INVERTING_ROUNDS = 8


@dataclass(frozen=True)
class Transform:
    """An ITK file. One that is named from A to B takes B's points to A, where an image is read."""

    path: Path
    inverted: bool = False

    def map(self, points: Array) -> Array:
        """Carry points x 3, in mm."""
        chain = _load(self.path)
        if not self.inverted:
            return _mapped(chain, points)
        # The best affine is the first guess, and the slope of each correction.
        with_constant = np.column_stack([_mapped(chain, points), np.ones(len(points))])
        back = np.linalg.lstsq(with_constant, points)[0]
        guess = points @ back[:3] + back[3]
        for _ in range(INVERTING_ROUNDS):
            guess += (points - _mapped(chain, guess)) @ back[:3]
        return np.asarray(guess)


@dataclass(frozen=True)
class Warp:
    """The way of maps from a standard space onto the voxels of a person's image or another template."""

    source: VolumeGrid
    target: VolumeGrid  # the reference's voxels that fall within the source's mask
    at: Array  # where each of them lies, in the source's voxel coordinates (3 x locations)

    @classmethod
    def of(cls, transform: Path, reference: Path, source: VolumeGrid) -> "Warp":
        """`transform` takes the reference's points to the source's space."""
        whole, chain = open_image(reference).grid, _load(transform)
        assert isinstance(whole, VolumeGrid)
        mask, index, places = _volume(source, np.ones(source.size)), [], []
        for start in range(0, whole.size, SLAB):
            slab = whole.subset(np.arange(start, min(start + SLAB, whole.size)))
            points = _mapped(chain, nib.affines.apply_affine(whole.affine, slab.voxels))
            at = nib.affines.apply_affine(np.linalg.inv(source.affine), points)
            at = at.T.astype(np.float32)
            inside = _sample(mask, at, order=0) > 0
            index.append(slab.index[inside])
            places.append(at[:, inside])
        if not sum(map(len, index)):
            raise InputError(
                f"{transform} places none of the brain within {reference}. "
                "Check that both come from one fMRIPrep run of this person."
            )
        return cls(source, whole.subset(np.concatenate(index)), np.hstack(places))

    @classmethod
    def onto(cls, transform: Transform, source: Grid, grid: Grid) -> "Warp":
        """`transform` takes a grid's points to the source's space. Of parcels, their voxels are taken."""
        if isinstance(grid, ParcelGrid):
            axis = grid.members[0]
            index = np.unique(
                np.ravel_multi_index(tuple(axis.voxel.T), axis.volume_shape, order="F")
            )
            grid = VolumeGrid(index, axis.volume_shape, axis.affine)
        assert isinstance(source, VolumeGrid) and isinstance(grid, VolumeGrid)
        at = nib.affines.apply_affine(np.linalg.inv(source.affine), transform.map(grid.points))
        return cls(source, grid, at.T.astype(np.float32))

    def carry(self, values: Array) -> Array:
        """Interpolate a map linearly between its known voxels. Where the nearest is NaN, so is this."""
        known = _volume(self.source, np.isfinite(values))
        total = _sample(_volume(self.source, np.nan_to_num(values)), self.at, order=1)
        weight = np.where(
            _sample(known, self.at, order=0), _sample(known, self.at, order=1), np.nan
        )
        return np.asarray(total / weight, np.float32)

    def carry_labels(self, labels: Array) -> Array:
        """Give each voxel the label of the nearest one in the source, or 0 outside it."""
        return _sample(_volume(self.source, labels), self.at, order=0)


def _mapped(chain: Any, points: Array) -> Array:
    return np.asarray(chain.map(np.vstack([points, BETWEEN_VOXELS]))[:-1], float)


def _load(path: Path) -> Any:
    from nitransforms import linear
    from nitransforms.base import TransformError
    from nitransforms.io.base import TransformIOError
    from nitransforms.manip import TransformChain

    check_present(path)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Reference space not set")  # only points are mapped
            if path.suffix == ".txt":
                return linear.load(path, fmt="itk")
            return TransformChain.from_filename(path, fmt="itk")
    except (OSError, LookupError, ValueError, TransformError, TransformIOError) as error:
        raise InputError(
            f"{path} is damaged, or is no ITK transform ({error}). "
            "Copy it again from fMRIPrep's output, or from TemplateFlow."
        ) from error


def _volume(grid: VolumeGrid, values: Array) -> Array:
    return np.asarray(grid.image(values).dataobj)


def _sample(volume: Array, at: Array, order: int) -> Array:
    return np.asarray(scipy.ndimage.map_coordinates(volume, at, order=order, mode="grid-constant"))
