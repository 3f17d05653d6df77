"""Take back the false responses that motion correction gives to voxels far from a real one.

Rigid registration mistakes part of a network's response for a movement, and undoes it. Every voxel
on a gradient of the image then follows that network's response.
"""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import VolumeGrid

NETWORK_WEIGHT = 1e-3  # not 0, since the networks may fill the head


def remove_false_motion(effects: Array, mean: Array, grid: VolumeGrid, in_network: Array) -> Array:
    """Subtract from each block's map the rigid movement that the quiet voxels show.

    `effects` is blocks x voxels, in percent of each voxel's `mean`, and NaN for unmeasured blocks.
    The outermost voxels of the head have no known gradient, and are given no response.
    """
    gradient = _gradient(mean, grid) / grid.zooms
    inner = np.isfinite(gradient).all(1) & (mean > 0)
    corrected = np.where(np.isnan(effects), np.nan, 0.0)
    if not inner.any():
        return corrected
    gradient, mean, effects = gradient[inner], mean[inner], effects[:, inner]
    points = (grid.voxels[inner] - grid.voxels.mean(0)) * grid.zooms
    movements = np.hstack([gradient, np.cross(points, gradient)])
    changes = np.nan_to_num(effects - np.nanmean(effects, 0)) * mean
    spread = changes.std(0)
    weights = 1 / np.maximum(spread, np.median(spread) or 1)
    weights[in_network[inner]] *= NETWORK_WEIGHT
    # The last column takes up a response of the whole head, which is no movement.
    design = np.column_stack([movements, mean])
    sizes = np.linalg.lstsq(weights[:, None] * design, (weights * changes).T)[0][:-1]
    corrected[:, inner] = effects - (movements @ sizes).T / mean
    return corrected


def _gradient(values: Array, grid: VolumeGrid) -> Array:
    """Voxels x 3 of central differences: on five points, else on three, else NaN."""
    volume, voxels = np.full(np.add(grid.shape, 4), np.nan), grid.voxels + 2
    volume[tuple(voxels.T)] = values

    def slope(step: Array) -> Array:
        ahead, behind = volume[tuple((voxels + step).T)], volume[tuple((voxels - step).T)]
        return np.asarray((ahead - behind) / 2)

    axes = np.eye(3, dtype=int)
    near = np.column_stack([slope(axis) for axis in axes])
    far = np.column_stack([slope(2 * axis) / 2 for axis in axes])
    return np.where(np.isfinite(far), (4 * near - far) / 3, near)
