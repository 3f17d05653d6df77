"""Fit a first-level model to a run with nilearn, and combine runs by fixed effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.signal import denoise, maps, mesh
from rest2task_app.signal.design import RunDesign
from rest2task_app.signal.geometry import FWHM_PER_SIGMA
from rest2task_app.signal.grid import DenseGrid, Grid, SurfaceGrid, VolumeGrid
from rest2task_app.signal.images import Image

BLOCK = 16384  # locations fitted at a time
FRAMES = 32  # smoothed at a time
LEVEL_STRIDE = 16  # every so-manyth location shows whether a run still has its mean


@dataclass(frozen=True, eq=False)
class Estimate:
    """One contrast at each location of a grid, NaN where there is no signal."""

    grid: Grid
    effect: Array  # percent of the mean signal; of an F contrast, rows x locations, whitened
    variance: Array
    dof: float

    @property
    def is_f(self) -> bool:
        """Whether it is an F contrast, of which only z has a meaning."""
        return self.effect.ndim == 2

    @property
    def z(self) -> Array:
        from nilearn.glm import Contrast

        known, z = np.isfinite(self.variance), np.full(self.grid.size, np.nan)
        effect, test = self.effect[..., known], "F" if self.is_f else "t"
        z[known] = Contrast(effect, self.variance[known], dof=self.dof, stat_type=test).z_score()
        return z


def check_smoothable(image: Image) -> None:
    """Refuse a cortex whose vertices have no known neighbours."""
    if isinstance(image.grid, SurfaceGrid) and not image.grid.has_mesh:
        raise InputError(
            f"{image.path} has {image.grid}, which are no fsaverage mesh and not fsLR's of 32k, so "
            "it cannot be smoothed. Use one of those, or give --smoothing 0."
        )
    if not isinstance(image.grid, DenseGrid):
        return
    axis = image.grid.axis
    for name, count in axis.nvertices.items():
        if mesh.place_vertices(axis.vertex[axis.name == name], count) is None:
            raise InputError(
                f"{image.path} has a surface of {count} vertices ({name}) that is no fsLR mesh, so "
                "it cannot be smoothed. Use fMRIPrep's --cifti-output, or give --smoothing 0."
            )


def read_smoothed(
    image: Image, mask: Path | None, kept: Array, fwhm: float
) -> tuple[Grid, Array, Array]:
    """Read the brain's grid, its kept frames x locations, and which locations have signal.

    As in nilearn, a volume is smoothed before it is masked.
    """
    brain, sigma = maps.brain_positions(image, mask), fwhm / FWHM_PER_SIGMA
    near = _within_reach(image.grid, brain, sigma)
    inside = np.searchsorted(near.index, brain)
    series = image.read(near.index, np.flatnonzero(kept))
    with np.errstate(invalid="ignore"):  # infinities give NaN, which is no signal
        spread = np.concatenate([series[:, part].std(0, float) for part in _blocks(near.size)])
    usable = denoise.has_signal(np.nan_to_num(spread[inside]))
    if not usable.any():
        raise InputError(
            f"{image.path} is constant or NaN throughout the brain. Rerun fMRIPrep for this run."
        )
    _check_level(image, series[:, inside[usable][::LEVEL_STRIDE]])
    geometry = near.geometry if sigma else None
    for start in range(0, len(series), FRAMES):
        frames = series[start : start + FRAMES]
        smoothed = geometry.smooth(frames, sigma, spread > 0) if geometry else frames
        frames[:, : len(inside)] = smoothed[:, inside]
    return image.grid.subset(brain), series[:, : len(inside)], usable


def fit_run(
    grid: Grid, series: Array, usable: Array, design: RunDesign, contrasts: Mapping[str, Array]
) -> dict[str, Estimate]:
    """Scale frames x locations to percent signal, and fit them with AR(1) noise."""
    from nilearn.glm import compute_contrast
    from nilearn.glm.first_level import run_glm

    columns, means = design.independent, series.mean(0, float)
    locations = np.flatnonzero(usable & (means > 0))
    matrix = design.matrix.to_numpy()[:, columns]
    dof = len(matrix) - len(columns)
    estimates = {
        name: Estimate(
            grid, np.full((*weights.shape[:-1], grid.size), np.nan), np.full(grid.size, np.nan), dof
        )
        for name, weights in contrasts.items()
    }
    for part in _blocks(len(locations)):
        block = locations[part]
        labels, fits = run_glm(100 * (series[:, block] / means[block] - 1), matrix, "ar1")
        for name, weights in contrasts.items():
            test = "F" if estimates[name].is_f else "t"
            contrast = compute_contrast(labels, fits, weights[..., columns], test)
            estimates[name].effect[..., block] = contrast.effect_size()
            estimates[name].variance[block] = contrast.effect_variance()
    return estimates


def fixed_effects(estimates: Sequence[Estimate], lattice: Grid) -> Estimate:
    """Compute the mean of runs, as nilearn forms it.

    Where any run has no signal, the result has none.
    """
    brains = [lattice.take(np.zeros((1, e.grid.size), np.float32), e.grid)[1] for e in estimates]
    grid = lattice.subset(np.any(brains, axis=0))
    total = np.zeros((1 + len(np.atleast_2d(estimates[0].effect)), grid.size))
    for estimate in estimates:
        known = np.isfinite(estimate.variance)
        values = np.where(known, np.vstack([estimate.effect, estimate.variance]), 0)
        taken, present = grid.take(values, estimate.grid, known)
        total += np.where(present, taken, np.nan)
    count = len(estimates)
    effect = total[:-1] if estimates[0].is_f else total[0]
    return Estimate(grid, effect / count, total[-1] / count**2, sum(e.dof for e in estimates))


def _check_level(image: Image, sample: Array) -> None:
    """Effects are in percent of the mean, which a demeaned run has lost."""
    if np.median(sample.mean(0, float) / sample.std(0, float)) < 1:
        raise InputError(
            f"{image.path} varies about 0, so it was probably demeaned or standardised, and has no "
            "percent signal change. Give the run as fMRIPrep wrote it, or add its mean again."
        )


def _within_reach(grid: Grid, brain: Array, sigma: float) -> Grid:
    """The positions that smoothing carries into the brain."""
    if not isinstance(grid, VolumeGrid):
        return grid
    if not sigma:
        return grid.subset(brain)
    inside = np.zeros((1, grid.size), np.float32)
    inside[0, brain] = 1
    return grid.subset(grid.geometry.blur(inside, sigma)[0] > 1e-5)


def _blocks(size: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, size, BLOCK)]
