"""Find tissue that has signal but takes part in no resting network, as a tumour may."""

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.mesh import FLIP
from rest2task_app.signal.spots import Spots, balls, unit_columns, without_shared

MOST_FRAMES = 160
SHIFTS = np.linspace(0.15, 0.85, 8)  # of the scan's length, for the null
BLOCK_MM = 36.0  # spots of one block are explained by the same others
FAR_MM = 65.0  # from a block's centre to those others
FEWEST_FAR = 20
LEAST_RIDGE = 1e-3  # of all spots' products; it exceeds the rounding of a difference of them
BALL_MM = 26.0  # the radius of the smallest region that can be found
SILENT = 0.17  # of the participation that is expected
MARGIN = 2.0  # SDs of the null, by which a region must fall short of half its mirror image


def silent_tissue(spots: Spots) -> Array:
    """Mark the locations of each region that hardly takes part, while its mirror image does.

    White matter and places of weak signal take little part in everybody, but on both sides alike.
    """
    grid = spots.grid
    silent = np.zeros(grid.size, bool)
    if not grid.is_placed:
        return silent
    unexplained = _unexplained(spots)
    known = np.isfinite(unexplained[:, 0])
    if not known.any():
        return silent
    points, unexplained = spots.points[known], unexplained[known]
    here, noise = _participation(points, points, unexplained)
    there, _ = _participation(points * FLIP, points, unexplained)
    usual = np.nanmedian(here) if np.isfinite(here).any() else np.nan
    lacking = (here < SILENT * np.minimum(there, usual)) & (there > usual / 2)
    if (centres := lacking & (there / 2 - here > MARGIN * noise)).any():
        distances, _ = scipy.spatial.KDTree(points[centres]).query(grid.points)
        silent = (distances < BALL_MM) & spots.rest.valid
    return silent


def _unexplained(spots: Spots) -> Array:
    """Return the share of each spot's variance that ridge regression on distant spots leaves.

    The first column is for the spot as it is, and the others for copies that are shifted in time.
    """
    courses, frames = spots.slow(spots.series, MOST_FRAMES), len(spots.series)
    shifted = (np.roll(spots.series, int(share * frames), 0) for share in SHIFTS)
    copies = np.stack([courses, *(spots.slow(spots.denoised(s), MOST_FRAMES) for s in shifted)], 2)
    blocks = np.unique(spots.points // BLOCK_MM, axis=0, return_inverse=True)[1]
    shares = np.full(copies.shape[1:], np.nan)
    whole, identity = courses @ courses.T, np.eye(len(courses), dtype=np.float32)
    for inside in blocks == np.arange(blocks.max() + 1)[:, None]:
        offsets = spots.points - spots.points[inside].mean(0)
        is_far = np.linalg.norm(offsets, axis=1) > FAR_MM
        if is_far.sum() < FEWEST_FAR:
            continue
        near, shared = courses[:, ~is_far], courses @ is_far[:, None].astype(np.float32)
        targets = unit_columns(without_shared(copies[:, inside].reshape(len(near), -1), shared))
        # The far spots' products are all spots' less the near ones', which are fewer.
        gram = without_shared(without_shared(whole - near @ near.T, shared).T, shared)
        ridge = max(gram.diagonal().mean(), LEAST_RIDGE * whole.diagonal().mean(), 1e-6)
        lower = scipy.linalg.cholesky(gram / ridge + identity, lower=True, check_finite=False)
        left = scipy.linalg.solve_triangular(lower, targets, lower=True, check_finite=False)
        shares[inside] = np.einsum("ts,ts->s", left, left).reshape(inside.sum(), -1)
    return shares


def _participation(centres: Array, points: Array, unexplained: Array) -> tuple[Array, float]:
    """Return the share of each ball's variance that is explained beyond chance, and its usual SD.

    A ball that lies mostly outside the brain, or in a gap, gets NaN.
    """
    members = balls(centres, points, BALL_MM)
    sizes, sums = members.sum(1), members @ unexplained
    full = sizes >= max(np.median(sizes) / 2, 4)
    shares = np.full(sums.shape, np.nan)
    shares[full] = 1 - sums[full] / np.maximum(sums[full, 1:].mean(1, keepdims=True), 1e-12)
    noise = np.sqrt(shares[full, 1:].var(1, ddof=1).mean()) if full.any() else np.nan
    return shares[:, 0], float(noise)
