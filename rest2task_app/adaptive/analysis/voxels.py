"""How each voxel's own response differs between the blocks of a run."""

from dataclasses import dataclass

import numpy as np

from rest2task_app.adaptive.analysis.realignment import remove_false_motion
from rest2task_app.adaptive.analysis.runs import Run
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.adaptive.live.measurement import percent
from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime import files, tensors
from rest2task_app.signal.images import open_image

CHUNK = 8192  # voxels
FEWEST_FREE = 2  # degrees of freedom; with 1, every correlation is 1 or -1
ROUNDING = 1e-9  # a vector that is shorter than this is 0


@dataclass(frozen=True, eq=False)
class Profiles:
    """Voxels' responses to a run's blocks, less their level and their trend over the run.

    The search shows good tasks more often, and later. A response that is the same for all tasks,
    or only fades, would follow the target contrast if its level or trend were left in.
    """

    design: Array  # degrees of freedom x tasks
    values: Array  # degrees of freedom x voxels, each column of length 1 or all 0

    @classmethod
    def of(cls, tasks: Array, task_count: int, effects: Array) -> "Profiles":
        """From each block's task and blocks x voxels of effects, NaN where not measured."""
        measured = np.flatnonzero(np.isfinite(effects[:, 0]))
        trends = np.column_stack([np.ones(len(measured)), np.log1p(measured), measured])
        trends = trends[:, : len(measured) - FEWEST_FREE]
        detrend = np.linalg.svd(trends)[0][:, trends.shape[1] :].T
        design = detrend @ np.eye(task_count)[tasks[measured]]
        return cls(design, _unit(detrend @ effects[measured]).astype(np.float32))

    def correlations(self, reference: Array) -> Array:
        """Each voxel's partial correlation over blocks with a value for each task, in any unit."""
        scaled = reference / (np.abs(reference).max() or 1)
        return np.asarray(_unit(self.design @ scaled).astype(np.float32) @ self.values)


def read_layout(run: Run) -> Layout:
    """Read where the head and the networks lay in a run."""
    files.check_present(run.files.layout)
    if not tensors.is_whole(run.files.layout):
        raise InputError(f"{run.files.layout} is damaged. Restore it from a copy.")
    return Layout.load(run.files.layout)


def block_effects(run: Run, layout: Layout) -> Array:
    """Fit the loop's GLM to the corrected volumes: blocks x voxels, in percent signal change."""
    measured = run.measured
    image, frames = open_image(run.files.bold), measured.numbers[measured.used] - 1
    if image.frames <= frames.max() or image.grid.positions != layout.grid.positions:
        raise InputError(f"{run.files.bold} is not the run that its log describes. Restore it.")
    series = image.read(layout.grid.index, frames)
    if not series.any(1).all():
        raise InputError(
            f"{run.files.bold} lacks volumes that the log has: the disk was full during the run. "
            "Leave this person out with --participant-label."
        )
    chunks = (series[:, start : start + CHUNK] for start in range(0, series.shape[1], CHUNK))
    effects = np.hstack([measured.fit(percent(chunk)).effects for chunk in chunks])
    if measured.history.experiment.processing.motion_correction:
        mean, in_network = series.mean(0, dtype=float), layout.members.sum(0) > 0
        effects = remove_false_motion(effects, mean, layout.grid, in_network)
    return effects


def _unit(columns: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > ROUNDING, lengths, np.inf))
