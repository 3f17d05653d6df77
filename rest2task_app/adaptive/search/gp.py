"""The paper's Gaussian process: zero mean, a squared-exponential kernel and white noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from rest2task_app.adaptive.search.belief import Belief
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

STARTING_LENGTHS = (0.15, 0.5)  # of each axis' span
LENGTH_BOUNDS = (0.03, 10.0)


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    variance: float
    length_scales: Array
    noise_variance: float


@dataclass(frozen=True, eq=False)
class Sample:
    """Blocks, reduced to what the likelihood depends on."""

    tasks: Array  # each once
    counts: Array
    means: Array
    scatter: float  # the sum of squares about the means

    @classmethod
    def of(cls, tasks: Array, values: Array) -> "Sample":
        seen, which, counts = np.unique(tasks, return_inverse=True, return_counts=True)
        means = np.bincount(which, values) / counts
        return cls(seen, counts, means, float(np.square(values - means[which]).sum()))

    def covariance(self, prior: Array, noise: float) -> Array:
        return np.asarray(prior[self.tasks][:, self.tasks] + np.diag(noise / self.counts))

    def surprise(self, prior: Array, noise: float) -> float:
        """Twice the negative log marginal likelihood, but for a constant."""
        covariance, repeats = self.covariance(prior, noise), self.counts.sum() - len(self.tasks)
        between = self.means @ np.linalg.solve(covariance, self.means)
        within = self.scatter / noise + repeats * np.log(noise)
        return float(between + np.linalg.slogdet(covariance)[1] + within)


def posterior(space: TaskSpace, given: Hyperparameters, sample: Sample) -> Belief:
    """Compute the belief about every task, from the blocks that were measured."""
    prior = given.variance * space.kernel(given.length_scales)
    shared = prior[sample.tasks]
    weights = np.linalg.solve(sample.covariance(prior, given.noise_variance), shared)
    return Belief(sample.means @ weights, prior - shared.T @ weights, given.noise_variance)


def tune(space: TaskSpace, samples: Sequence[Sample]) -> Hyperparameters:
    """Choose hyperparameters by Type-2 maximum likelihood, with each sample a draw of its own from the process."""
    squares = sum(s.scatter + s.counts @ np.square(s.means) for s in samples)
    power = max(squares / sum(s.counts.sum() for s in samples), 1e-12)

    def unpack(logs: Array) -> Hyperparameters:
        variance, noise, *lengths = np.exp(logs).tolist()
        return Hyperparameters(power * variance, space.spans * lengths, power * noise)

    def cost(logs: Array) -> float:
        given = unpack(logs)
        prior = given.variance * space.kernel(given.length_scales)
        return sum(sample.surprise(prior, given.noise_variance) for sample in samples)

    axes = len(space.axes)
    bounds = np.log([(1e-3, 100), (1e-5, 10), *[LENGTH_BOUNDS] * axes])
    fits = (
        optimize.minimize(cost, np.log([0.5, 0.5, *[start] * axes]), bounds=bounds)
        for start in STARTING_LENGTHS
    )
    return unpack(min(fits, key=lambda fit: fit.fun).x)
