"""The files that a run ends as: events, time series, the estimate and the corrected volumes."""

import gzip

import nibabel as nib
import numpy as np
import pandas as pd

from rest2task_app.adaptive.config import Timing
from rest2task_app.adaptive.live.measurement import MISSING, Measurement
from rest2task_app.adaptive.search.belief import Belief
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array
from rest2task_app.bids.adaptive import RunFiles
from rest2task_app.bids.tables import write_table
from rest2task_app.runtime.atomic import write_bytes, write_json
from rest2task_app.signal.confounds import MOTION
from rest2task_app.signal.grid import VolumeGrid

OFFSET = 352  # of a NIfTI file's data
COLUMNS = {
    "onset": "Seconds from the start of the first volume, dummy volumes included",
    "duration": "Seconds",
    "trial_type": "The task, or instruction or response",
    "block": "The block's number, from 1",
    "contrast": "The block's target contrast in percent signal change; n/a if it was not measured",
    "source": "What chose the task: the strategy, fallback (an earlier plan), or the client",
    "task": "The task's name",
    "mean": "The estimate of the task's target contrast, in percent signal change",
    "sd": "Its posterior standard deviation",
    "chance": "The posterior probability that this is the best task",
    "blocks": "Measured blocks of the task",
    "predicted": "The target contrast in the person's predicted map of the task",
    "volume": "The volume's number, from 1",
    "status": "used, or why the GLM leaves it out: dummy, motion, spike or missing",
    "framewise_displacement": "From the volume before, in mm",
    "seconds": "From opening the file to the network means",
    **dict.fromkeys(MOTION[:3], "Translation from the reference, in mm"),
    **dict.fromkeys(MOTION[3:], "Rotation about the centre of the head, in radians"),
}


class Bold:
    """The corrected run. Each volume is written to its place, and those that never come stay 0."""

    def __init__(self, files: RunFiles, grid: VolumeGrid, timing: Timing) -> None:
        self._path, self._grid, self._timing = files.bold, grid, timing
        self._task = files.task

    def size(self, volumes: int) -> int:
        return OFFSET + 4 * self._grid.positions * volumes

    def resize(self, volumes: int) -> None:
        header = self._grid.image(np.zeros(self._grid.size)).header
        header.set_data_shape((*self._grid.shape, volumes))
        header.set_zooms((*self._grid.zooms, self._timing.tr))
        header.set_xyzt_units("mm", "sec")
        header.set_data_offset(OFFSET)
        about = {"RepetitionTime": self._timing.tr, "SkullStripped": True, "TaskName": self._task}
        write_json(self._path.with_suffix(".json"), about)
        self._path.touch()
        with self._path.open("rb+") as stream:
            stream.truncate(self.size(volumes))
            header.write_to(stream)

    def write(self, number: int, values: Array) -> None:
        frame = np.zeros(self._grid.positions, np.float32)
        frame[self._grid.index] = values
        with self._path.open("rb+") as stream:
            stream.seek(self.size(number - 1))
            stream.write(frame.tobytes())


def write_networks(files: RunFiles, grid: VolumeGrid, members: Array) -> None:
    """Write the networks as they were placed, to be looked at over the reference."""
    image = nib.concat_images([grid.image(member) for member in members])
    write_bytes(files.networks, gzip.compress(image.to_bytes(), 1))


def task_table(space: TaskSpace, **columns: object) -> pd.DataFrame:
    """List the tasks with their coordinates, and further columns."""
    axes = dict(zip(space.axes, space.coordinates.T, strict=True))
    return pd.DataFrame({"task": space.names, **axes, **columns})


def axis_columns(space: TaskSpace) -> dict[str, str]:
    """Describe the columns that `task_table` has for the axes."""
    return dict.fromkeys(space.axes, "The task's coordinate on this axis")


def estimate_table(measured: Measurement, belief: Belief, predicted: Array | None) -> pd.DataFrame:
    """Tabulate what is believed of each task, and how often it was measured."""
    space = measured.history.space
    counts = np.bincount(measured.observations.tasks, minlength=len(space))
    table = task_table(space, mean=belief.mean, sd=belief.sd, chance=belief.chances, blocks=counts)
    if not counts.any():
        table[["mean", "sd", "chance"]] = np.nan
    if predicted is not None:
        table["predicted"] = predicted
    return table.sort_values("mean", ascending=False, kind="stable")


def write_results(files: RunFiles, measured: Measurement, estimate: pd.DataFrame) -> None:
    """Write a run's events, time series and estimate."""
    history = measured.history
    described = COLUMNS | axis_columns(history.space)
    write_table(files.events, _events(measured), described)
    write_table(files.estimate, estimate, described)
    names = [f"network_{name}" for name in history.experiment.networks.maps]
    means = dict.fromkeys(names, "The network's mean after motion correction and smoothing")
    write_table(files.series, _series(measured, names), COLUMNS | means)


def _events(measured: Measurement) -> pd.DataFrame:
    space, timing, rows = measured.history.space, measured.history.experiment.timing, []
    for at, block in enumerate(measured.blocks):
        task = (block.onset, timing.task, space.names[block.task], at + 1)
        contrast = measured.contrast.effects[at, 0]
        rows.append((*task, contrast, block.source, *space.coordinates[block.task]))
        rows += [
            (block.onset + shift, duration, name, at + 1)
            for name, (shift, duration) in timing.around_task.items()
        ]
    columns = ["onset", "duration", "trial_type", "block", "contrast", "source", *space.axes]
    return pd.DataFrame(rows, columns=columns).sort_values("onset")


def _series(measured: Measurement, names: list[str]) -> pd.DataFrame:
    numbers = measured.numbers
    table = pd.DataFrame(
        np.column_stack([measured.means, measured.motion, measured.fd]),
        numbers,
        [*names, *MOTION, "framewise_displacement"],
    )
    table["seconds"] = [measured.history.volumes[n]["seconds"] for n in numbers]
    table.insert(0, "status", measured.status)
    table = table.reindex(np.arange(numbers.max(initial=0)) + 1).fillna({"status": MISSING})
    return table.rename_axis("volume").reset_index()
