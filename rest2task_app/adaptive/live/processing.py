"""What is done to each volume: motion correction and smoothing."""

import numpy as np
from nibabel.affines import apply_affine

from rest2task_app.adaptive.live.motion import Realigner, sample, to_matrix, to_spline
from rest2task_app.adaptive.live.preparation import Preparation
from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError

LEAST_MATCH = 0.5  # correlation with the reference
MOST_ZEROS = 0.2  # of the head; a share may give a file its full size before its content


class Processor:
    def __init__(self, prepared: Preparation) -> None:
        self._settings, self._grid = prepared.experiment.processing, prepared.layout.grid
        self._points = apply_affine(self._grid.affine, self._grid.voxels)
        correct = self._settings.motion_correction
        self._realigner = Realigner(prepared.reference) if correct else None
        self._last = np.zeros(6)

    def check(self, volume: Volume) -> None:
        """Axes may be in any order, as DICOM and NIfTI files of one scan differ in it."""
        grid = volume.grid
        alike = np.allclose(np.sort(grid.zooms), np.sort(self._grid.zooms), atol=0.01)
        if sorted(grid.shape) != sorted(self._grid.shape) or not alike:
            raise InputError(f"It has {grid}, and the reference has {self._grid}.")

    def process(self, volume: Volume) -> tuple[Array, Array]:
        """The head's corrected and smoothed voxels, and the motion."""
        into, motion = np.linalg.inv(volume.affine), np.zeros(6)
        nearest = np.rint(apply_affine(into, self._points[::7])).astype(int)
        raw = volume.values[tuple(nearest.clip(0, np.array(volume.values.shape) - 1).T)]
        if np.mean(raw == 0) > MOST_ZEROS:
            raise InputError(f"{np.mean(raw == 0):.0%} of its voxels in the head are zero.")
        if self._realigner:
            motion, match = self._realigner.estimate(volume, self._last)
            if not match >= LEAST_MATCH:
                raise InputError(f"It does not match the reference volume (r = {match:.2f}).")
            into, self._last = into @ to_matrix(motion, self._realigner.centre), motion
        spline = to_spline(volume, self._settings.smoothing)
        return sample(spline, apply_affine(into, self._points)), motion
