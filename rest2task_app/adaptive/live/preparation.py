"""Read and check everything that a run needs, before the scan starts."""

import glob
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.adaptive.config import Experiment, Paper, read_experiment
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.adaptive.live.motion import head_mask
from rest2task_app.adaptive.live.placing import Placer
from rest2task_app.adaptive.live.volumes import Volume, read_volume
from rest2task_app.adaptive.search.gp import Hyperparameters, Sample, tune
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.adaptive.search.strategies import Cycle, Default, Published, Strategy
from rest2task_app.arrays import Array
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError

FEWEST_SLICES = 8  # for motion correction
FEWEST_PILOT_BLOCKS = 10


@dataclass(frozen=True)
class Paths:
    """The files that an experiment names for one person."""

    experiment: Path
    subject: str

    def __call__(self, text: str) -> Path:
        return self.experiment.parent / Path(self.spelled(text)).expanduser()

    def spelled(self, text: str) -> str:
        return text.replace("{subject}", self.subject)


@dataclass(frozen=True, eq=False)
class Preparation:
    experiment: Experiment
    reference: Volume
    layout: Layout
    predicted: Array | None  # each task's contrast in the predicted maps, or NaN
    hyperparameters: Hyperparameters | None

    def strategy(self, seed: int) -> Strategy:
        space, paper = self.experiment.space.build(), self.experiment.paper
        if paper and self.hyperparameters:
            return Published(space, seed, self.hyperparameters, paper.burn_in, paper.incumbent)
        kind = Cycle if self.experiment.strategy == "cycle" else Default
        return kind(space, seed, self.experiment.timing.blocks, self.predicted)


def prepare(paths: Paths) -> Preparation:
    """Read the experiment and its images, and place the networks on the reference volume."""
    experiment = read_experiment(paths.experiment)
    networks, space = experiment.networks, experiment.space.build()
    reference = _reference(paths(experiment.scan.reference), experiment)
    placer = Placer(reference, list(map(paths, networks.transform)))
    maps = [placer.place(paths(name)) for name in networks.maps.values()]
    layout, predicted = Layout.of(reference, maps, networks.threshold), None
    if warm := experiment.warm_start:
        if warm.transform is not None:
            placer = Placer(reference, list(map(paths, warm.transform)))
        contrasts = {
            task: networks.weights @ layout.means_of(placer.place(paths(name)))
            for task, name in warm.maps.items()
        }
        predicted = np.array([contrasts.get(name, np.nan) for name in space.names])
    paper = experiment.paper if experiment.strategy == "paper" else None
    given = _hyperparameters(paper, space, paths) if paper else None
    return Preparation(experiment, reference, layout, predicted, given)


def _reference(path: Path, experiment: Experiment) -> Volume:
    reference = read_volume(path)
    if not np.ptp(reference.values) or not head_mask(reference.values).any():
        raise InputError(f"{path} shows no head. Give one volume of the run's sequence.")
    if experiment.processing.motion_correction and min(reference.values.shape) < FEWEST_SLICES:
        raise InputError(
            f"{path} has {reference.grid}, and motion correction needs {FEWEST_SLICES} voxels along each "
            "axis. Set motion_correction = false in [processing]."
        )
    return reference


def _hyperparameters(paper: Paper, space: TaskSpace, paths: Paths) -> Hyperparameters:
    if paper.variance and paper.length_scales and paper.noise_variance:
        return Hyperparameters(paper.variance, np.array(paper.length_scales), paper.noise_variance)
    samples = [_pilot(path, space) for pattern in paper.pilot for path in _matches(pattern, paths)]
    if (blocks := sum(sample.counts.sum() for sample in samples)) < FEWEST_PILOT_BLOCKS:
        raise InputError(
            f"{paths.experiment}: the pilot has {blocks} measured blocks, but needs "
            f"{FEWEST_PILOT_BLOCKS}. Name more runs, or use strategy 'default', which needs none."
        )
    return tune(space, samples)


def _matches(pattern: str, paths: Paths) -> list[Path]:
    names = glob.glob(paths.spelled(pattern), root_dir=paths.experiment.parent)  # noqa: PTH207 - may be absolute
    return [paths(name) for name in sorted(names) or [pattern]]


def _pilot(path: Path, space: TaskSpace) -> Sample:
    table = read_table(path)
    known = {
        unicodedata.normalize("NFC", " ".join(n.split())): at for at, n in enumerate(space.names)
    }
    names, values = table.text("trial_type"), table.numbers("contrast")
    rows = np.flatnonzero(np.isfinite(values))
    for row in rows:
        if names[row] not in known:
            raise InputError(
                f"{path}, line {table.lines[row]}: '{names[row] or 'n/a'}' is not a task in [space]. "
                "Correct the name, or give a pilot of this task space."
            )
    if not len(rows):
        raise InputError(f"{path} has no value in column 'contrast'. Leave it out of the pilot.")
    return Sample.of(np.array([known[str(names[row])] for row in rows]), values[rows])
