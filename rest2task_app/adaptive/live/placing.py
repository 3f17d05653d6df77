"""Bring maps onto the voxels of the scan, and refuse those that are in another space."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from rest2task_app.adaptive.live.volumes import Volume, read_volume
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import check_present
from rest2task_app.signal.warp import BETWEEN_VOXELS

IDENTITY = "identity"  # in place of a transform: the maps' millimetres are those of the scan
FSL = "fsl"
FORMATS = {".mat": "itk", ".txt": "itk", ".tfm": "itk", ".lta": "fs"}


@dataclass(frozen=True, eq=False)
class Placed:
    """A map, and where each voxel of the scan lies in it."""

    path: Path
    source: Volume
    points: Array  # the scan's voxels x 3, in the map's millimetres

    def pull(self, values: Array, order: int = 1) -> Array:
        """Values on the map's grid, at the voxels of the scan."""
        at = apply_affine(np.linalg.inv(self.source.affine), self.points).round(3)
        return np.asarray(ndimage.map_coordinates(values, at.T, order=order, mode="grid-constant"))


class Placer:
    def __init__(self, reference: Volume, transforms: Sequence[Path]) -> None:
        """Transforms are named from the maps to the scan, in the order of antsApplyTransforms."""
        self._reference, self._transforms = reference, transforms
        self._points: Array | None = None

    def place(self, path: Path) -> Placed:
        source, scan = read_volume(path), self._reference.grid
        if not self._transforms and not scan.aligns_with(source.grid):
            raise InputError(
                f"{path} has {source.grid}, which are not the voxels of the reference "
                f"({scan}). Give the map on the scan's voxels, or name a transform."
            )
        if self._points is None:  # a FLIRT matrix holds for one grid: that of the first map
            self._points = self._carried(source)
        return Placed(path, source, self._points)

    def _carried(self, source: Volume) -> Array:
        scan = self._reference.grid
        points = np.vstack([apply_affine(scan.affine, scan.voxels), BETWEEN_VOXELS])
        for path in self._transforms:
            if path.name != IDENTITY:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Reference space not set")  # points need none
                    points = self._load(path, source).map(points)
        return np.asarray(points[:-1], float)

    def _load(self, path: Path, source: Volume) -> Any:
        from nitransforms import linear, manip

        check_present(path)
        kind = _format(path)
        if kind == FSL and len(self._transforms) > 1:
            raise InputError(
                f"{path} is a FLIRT matrix, and must be the only one. Use convert_xfm."
            )
        scan, moving = (nib.Nifti1Image(v.values, v.affine) for v in (self._reference, source))
        try:
            if path.suffix == ".h5":
                return manip.TransformChain.from_filename(path, fmt="itk")
            return linear.Affine.from_filename(path, fmt=kind, reference=scan, moving=moving)
        except Exception as error:  # each of the formats' readers has errors of its own
            raise InputError(
                f"{path} cannot be read as a transform ({error}). Give an ITK or ANTs file "
                "(.h5, .txt, .tfm, .mat), a FLIRT matrix (.mat) or a FreeSurfer .lta."
            ) from error


def _format(path: Path) -> str:
    """FLIRT and ANTs both write .mat, the one as text and the other not."""
    text = path.suffix == ".mat" and b"\0" not in path.read_bytes()
    return FSL if text else FORMATS.get(path.suffix, "itk")
