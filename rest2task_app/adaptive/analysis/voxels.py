"""A Gaussian process for each voxel of a run."""

import itertools
from dataclasses import dataclass

import numpy as np

from rest2task_app.adaptive.analysis.runs import Run
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.adaptive.live.measurement import percent
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime import files, tensors
from rest2task_app.signal.images import open_image

LENGTHS = (0.07, 0.15, 0.3, 0.6, 1.5)  # of each axis' span
SIGNALS = np.geomspace(0.03, 300, 9)  # the kernel's variance, over that of the noise
CHUNK = 8192  # voxels


@dataclass(frozen=True, eq=False)
class Profiles:
    layout: Layout
    values: Array  # tasks x voxels, each column of mean 0 and length 1, or all 0


def voxel_profiles(run: Run) -> Profiles:
    """Estimate each voxel's response against that of the control networks, over the task space."""
    files.check_present(run.files.layout)
    if not tensors.is_whole(run.files.layout):
        raise InputError(f"{run.files.layout} is damaged. Restore it from a copy.")
    measured, layout = run.measured, Layout.load(run.files.layout)
    image, frames = open_image(run.files.bold), measured.numbers[measured.used] - 1
    if image.frames <= frames.max() or image.grid.positions != layout.grid.positions:
        raise InputError(f"{run.files.bold} is not the run that its log describes. Restore it.")
    series = image.read(layout.grid.index, frames)
    if not series.any(1).all():
        raise InputError(
            f"{run.files.bold} lacks volumes that the log has: the disk was full during the run. "
            "Leave this person out with --participant-label."
        )
    weights = measured.history.experiment.networks.weights.clip(max=0)
    control = percent(measured.means[measured.used]) @ weights
    seen, parts = measured.contrast.measured, []
    for start in range(0, series.shape[1], CHUNK):
        fit = measured.fit(percent(series[:, start : start + CHUNK]) + control[:, None])
        means = predictions(measured.history.space, measured.tasks[seen], fit.effects[seen])
        parts.append(unit(means, 0).astype(np.float32))
    return Profiles(layout, np.hstack(parts))


def predictions(space: TaskSpace, tasks: Array, values: Array) -> Array:
    """Tasks x series, from blocks x series. Each series has its type-2 maximum likelihood on a grid."""
    best, means = np.full(values.shape[1], np.inf), np.zeros((len(space), values.shape[1]))
    count = len(space.axes)
    # With more axes, lengths of their own would be too many to try, and to tell from one run.
    choices = itertools.product(LENGTHS, repeat=count if count <= 2 else 1)
    for lengths in choices:
        shared = space.kernel(space.spans * lengths)[:, tasks]
        strengths, axes = np.linalg.eigh(shared[tasks])
        rotated, totals = axes.T @ values, SIGNALS[:, None] * strengths.clip(0) + 1
        misfit = np.maximum(1 / totals @ np.square(rotated), 1e-300)
        surprise = len(tasks) * np.log(misfit) + np.log(totals).sum(1, keepdims=True)
        better = surprise.min(0) < best
        gains = (SIGNALS[:, None] / totals)[surprise.argmin(0)[better]]
        means[:, better] = shared @ axes @ (gains.T * rotated[:, better])
        best = np.minimum(best, surprise.min(0))
    return means


def unit(values: Array, axis: int) -> Array:
    """Centre and scale vectors, so that the product of two is their correlation."""
    centred = values - values.mean(axis, keepdims=True)
    return np.asarray(
        centred / np.maximum(np.linalg.norm(centred, axis=axis, keepdims=True), 1e-30)
    )
