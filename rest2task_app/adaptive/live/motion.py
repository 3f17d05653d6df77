"""Rigid motion correction, by Gauss-Newton steps on the gradients of the reference.

A motion takes a point of the reference, in mm, to where that tissue now lies. Its six parameters
are translations in mm, and rotations in radians about the centre of the head.
"""

from functools import lru_cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.arrays import Array
from rest2task_app.signal import geometry, maps
from rest2task_app.signal.motion import HEAD_RADIUS_MM

FWHM = 6.0  # mm, of the images that are compared
POINTS = 6000
MOST_STEPS = 20
SETTLED = 0.01  # mm; a smaller step is the last
RIM = 1.5  # voxels at the faces of the box, where smoothing lacks what lies beyond


class Realigner:
    def __init__(self, reference: Volume) -> None:
        head = head_mask(reference.values)
        self.centre = head_centre(reference)
        near = np.argwhere(ndimage.binary_dilation(head))
        near = near[_within(near, head.shape)]
        voxels = near[np.sort(np.random.default_rng(0).permutation(len(near))[:POINTS])]
        spline = to_spline(reference, FWHM)
        slopes = [
            (sample(spline, voxels + step) - sample(spline, voxels - step)) / 0.1
            for step in 0.05 * np.eye(3)
        ]
        gradient = np.column_stack(slopes) @ np.linalg.inv(reference.affine[:3, :3])
        self._points = apply_affine(reference.affine, voxels)
        level = reference.values[head].mean()
        self._values = sample(spline, voxels) / level
        turning = np.cross(self._points - self.centre, gradient)
        moving = np.hstack([gradient, turning]) / level
        # The last two columns take up a change of gain and of level.
        self._design = np.column_stack([moving, self._values, np.ones(len(voxels))])

    def estimate(self, volume: Volume, guess: Array) -> tuple[Array, float]:
        """The six parameters, and the correlation with the reference that they give."""
        spline, into = to_spline(volume, FWHM), np.linalg.inv(volume.affine)
        motion = to_matrix(guess, self.centre)
        for _ in range(MOST_STEPS):
            at = apply_affine(into @ motion, self._points)
            inside = _within(at, spline.shape, RIM - 0.5)
            values = sample(spline, at[inside])
            fit = np.linalg.lstsq(self._design[inside], values)[0]
            if inside.mean() < 0.25 or not fit[6] > 0:
                return guess, 0.0
            step = fit[:6] / fit[6]
            motion = motion @ np.linalg.inv(to_matrix(step, self.centre))
            if displacement(step) < SETTLED:
                break
        turn = Rotation.from_matrix(motion[:3, :3]).as_euler("xyz")
        shift = apply_affine(motion, self.centre) - self.centre
        return np.concatenate([shift, turn]), float(np.corrcoef(values, self._values[inside])[0, 1])


def to_matrix(parameters: Array, centre: Array) -> Array:
    """Turn three shifts (mm) and three rotations about a centre (radians) into an affine."""
    rotation = Rotation.from_euler("xyz", parameters[3:]).as_matrix()
    return np.asarray(from_matvec(rotation, centre + parameters[:3] - rotation @ centre))


def displacement(changes: Array) -> Array:
    """Return framewise displacement in mm, from changes of the six parameters."""
    return np.asarray(np.abs(changes) @ np.repeat([1, HEAD_RADIUS_MM], 3))


def head_mask(values: Array) -> Array:
    """Find the voxels inside the head."""
    return np.asarray(ndimage.binary_fill_holes(values > maps.AIR * np.percentile(values, 98)))


def head_centre(volume: Volume) -> Array:
    """Return the head's centre of mass, in mm."""
    return np.asarray(apply_affine(volume.affine, np.argwhere(head_mask(volume.values)).mean(0)))


def to_spline(volume: Volume, fwhm: float = 0) -> Array:
    """Compute the cubic spline of the smoothed volume. Both filters are one matrix for each axis."""
    values = volume.values.astype(np.float32, copy=False)
    for sigma in fwhm / geometry.FWHM_PER_SIGMA / voxel_sizes(volume.affine):
        values = np.tensordot(values, _filter(len(values), round(sigma, 4)), (0, 1))
    return values


def sample(spline: Array, voxels: Array) -> Array:
    """Interpolate a prefiltered volume at n x 3 voxel coordinates."""
    return np.asarray(ndimage.map_coordinates(spline, voxels.T, mode="mirror", prefilter=False))


@lru_cache(maxsize=32)
def _filter(length: int, sigma: float) -> Array:
    blur = ndimage.gaussian_filter(np.eye(length), (sigma, 0), mode="nearest")
    both = ndimage.spline_filter1d(blur, axis=0, mode="mirror")
    return np.asarray(both.round(12), np.float32)  # smaller weights would be slow in float32


def _within(voxels: Array, shape: tuple[int, ...], rim: float = RIM) -> Array:
    return np.asarray(((voxels >= rim) & (voxels <= np.array(shape) - 1 - rim)).all(1))
