"""A trained network on one person: the mean of their windows' maps, and what drove it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.neural import running
from rest2task_app.models.volume.inputs import Inputs
from rest2task_app.models.volume.learner import MapLearner

PATH_STEPS = 12


def mean_maps(
    learner: MapLearner, inputs: Inputs, features: Arrays, contrasts: Sequence[int]
) -> Array:
    """Average a network's maps over windows, as contrasts x locations.

    One window at a time fills a GPU, and needs the least memory.
    """
    with _running(learner), torch.inference_mode():
        maps = (
            learner.maps(running.tensor(inputs.read(features, index, contrasts)[None]))[0]
            for index in range(inputs.count(features))
        )
        return running.array(sum(maps, torch.zeros(())) / inputs.count(features))


def integrated_gradients(
    learner: MapLearner, inputs: Inputs, features: Arrays, contrasts: Sequence[int], region: Array
) -> Array:
    """Compute each location's part (contrasts x locations) in how far the mean inside a region lies
    from that for rest without fluctuations (Sundararajan et al.

    2017).

    A network that normalises its input changes most at the start of the path, so the steps are
    shortest there.
    """
    nodes, weights = np.polynomial.legendre.leggauss(PATH_STEPS)
    roots = (nodes + 1) / 2
    inside, total = running.tensor(region), np.zeros((len(contrasts), len(region)))
    count = inputs.count(features)
    for index in range(count):
        blank = running.tensor(inputs.blank(features, index))
        change = running.tensor(inputs.read(features, index, contrasts)) - blank
        for share, length in zip(roots**2, weights * roots, strict=True):
            point = (blank + float(share) * change).requires_grad_()
            with _running(learner):
                sums = learner.maps(point[None])[0][:, inside].sum(1)
                for row, value in zip(total, sums, strict=True):
                    (slope,) = torch.autograd.grad(value, point, retain_graph=True)
                    row += length * running.array((slope * change).sum(0))
    return np.asarray(total / (count * region.sum()), np.float32)


@contextmanager
def _running(learner: MapLearner) -> Iterator[None]:
    with (
        running.memory_advice(running.FEWER_PROCESSES),
        running.autocast(learner.options.schedule.precision),
    ):
        yield
