"""The second stage: principal components of the measured maps, and the GAN that works in them.

Maps are deviations from the mean here, contrasts x locations for each person.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.neural.loop import train
from rest2task_app.models.neural.running import array, restored, tensor
from rest2task_app.models.neural.task import TrainingTask
from rest2task_app.models.tadm.gan import Gan, Perceptrons, generator
from rest2task_app.models.tadm.options import RefinerOptions
from rest2task_app.runtime.workspace import Workspace

LEAST_VARIANCE = 1e-6  # of a component, as a share of the first's


def principal_components(deviations: Array, count: int) -> Array:
    """Orthonormal rows, from people x locations; rows of 0 where the people span fewer."""
    exact = deviations.astype(float)
    variances, vectors = (part[..., : -count - 1 : -1] for part in np.linalg.eigh(exact @ exact.T))
    lengths = np.sqrt(np.where(variances > LEAST_VARIANCE * variances[0], variances, np.inf))
    return np.asarray((vectors / np.where(lengths > 0, lengths, np.inf)).T @ exact, np.float32)


@dataclass(frozen=True)
class Refiner:
    arrays: Arrays  # components, unit, given_unit and the generator's state
    options: RefinerOptions

    def embed(self, maps: Array) -> Array:
        if not self.options.pca:
            return maps
        return np.asarray((self.arrays["components"] @ maps[..., None])[..., 0])

    def expand(self, embedding: Array) -> Array:
        if not self.options.pca:
            return embedding
        return np.asarray((embedding[:, None] @ self.arrays["components"])[:, 0])

    def start(self, first: Array) -> Array:
        """What is kept of a first-stage map, to which the generator adds."""
        return first if self.options.remainder else self.expand(self.embed(first))

    def change(self, first: Array) -> Array:
        """The refined map less the first-stage map."""
        step = array(self._generator(tensor(self.embed(first) / self.arrays["given_unit"])[None]))
        return np.asarray(self.start(first) - first + self.expand(step[0] * self.arrays["unit"]))

    @cached_property
    def _generator(self) -> Perceptrons:
        state = section("generator", self.arrays)
        contrasts, components = len(self.arrays["unit"]), state["0.0.weight"].shape[1]
        return restored(generator(contrasts, components, self.options), state)


def learn_refiner(
    first: Array,
    maps: Array,
    mean: Array,
    validating: Array,
    options: RefinerOptions,
    workspace: Workspace,
) -> tuple[Arrays, Array]:
    """Train the second stage.

    The arrays of a `Refiner` and its learning curve. `first` holds out-of-fold deviations, and
    `mean` is that of the people who are not `validating`, who alone shape the components.
    """
    refiner = _space(first, maps, mean, np.flatnonzero(~validating), options)
    constant = refiner.embed(np.full_like(mean, mean.shape[1] ** -0.5))
    samples = [_sample(refiner, *pair, mean, constant) for pair in zip(first, maps, strict=True)]
    build = partial(Gan, len(constant), constant.shape[1], options)
    taught, checked = ([samples[at] for at in np.flatnonzero(m)] for m in (~validating, validating))
    table, schedule = "tadmcgan.refiner.training", options.training
    task = TrainingTask("refiner", table, build, taught, checked, schedule, options.pretraining)
    trained = train(task, workspace)
    return refiner.arrays | prefixed(
        "generator", section("generator", trained.state)
    ), trained.curve


def _space(
    first: Array, maps: Array, mean: Array, subjects: Array, options: RefinerOptions
) -> Refiner:
    """A refiner without its generator. The units give embeddings a mean square of 1."""
    refiner = Refiner({}, options)
    if options.pca:
        count = max(min(options.components, len(subjects) - 1, mean.shape[1]), 1)
        deviations = (np.nan_to_num(maps[subjects, at] - usual) for at, usual in enumerate(mean))
        refiner.arrays["components"] = np.stack(
            [principal_components(d, count) for d in deviations]
        )
    refiner.arrays["unit"] = _unit(
        [refiner.embed(np.nan_to_num(maps[at] - mean)) for at in subjects]
    )
    refiner.arrays["given_unit"] = _unit([refiner.embed(first[at]) for at in subjects])
    return refiner


def _unit(embeddings: list[Array]) -> Array:
    size = np.sqrt(np.square(embeddings, dtype=float).mean((0, 2)))[:, None]
    return np.where(size > 0, size, 1).astype(np.float32)


def _sample(refiner: Refiner, first: Array, maps: Array, mean: Array, constant: Array) -> Arrays:
    """What the loss needs of one person. Where nothing was measured, the start counts as right."""
    unit, deviations, mean = refiner.arrays["unit"], maps - mean, np.nan_to_num(mean)
    known, start = np.isfinite(deviations), refiner.start(first)
    deviations = np.where(known, deviations, start)
    whole = [(mean + part) / unit for part in (start, deviations)]
    start, measured = (values - values.mean(1, keepdims=True) for values in whole)
    return {
        "used": constant != 0,  # not the components of 0
        "given": refiner.embed(first) / refiner.arrays["given_unit"],
        "first": refiner.embed(first) / unit,
        "measured": refiner.embed(deviations) / unit,
        "known": known.any(1),
        "start_start": (start * start).sum(1),
        "start_measured": (start * measured).sum(1),
        "measured_measured": (measured * measured).sum(1),
        "along_start": refiner.embed(start),
        "along_measured": refiner.embed(measured),
        "along_constant": constant,
    }
