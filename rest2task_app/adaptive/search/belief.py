"""What is known of the tasks, and what follows from it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rest2task_app.arrays import Array

DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Observations:
    """The target contrast of the blocks that could be measured."""

    tasks: Array
    values: Array
    covariance: Array  # of the values' errors, according to the GLM

    @classmethod
    def none(cls) -> "Observations":
        return cls(np.empty(0, int), np.empty(0), np.empty((0, 0)))

    def __len__(self) -> int:
        return len(self.tasks)


@dataclass(frozen=True, eq=False)
class Belief:
    """A Gaussian posterior of every task's true contrast."""

    mean: Array
    covariance: Array
    noise: float  # the variance of one more block

    @property
    def best(self) -> int:
        return int(self.mean.argmax())

    @property
    def sd(self) -> Array:
        return np.asarray(np.sqrt(self.covariance.diagonal().clip(0)))

    @property
    def chances(self) -> Array:
        """Each task's probability of being the best."""
        return np.bincount(self._draws.argmax(0), minlength=len(self.mean)) / DRAWS

    def sureness(self, tolerance: float) -> float:
        """The probability that `best` falls short by at most this share of the tasks' range."""
        top = self._draws.max(0)
        return float(
            np.mean(top - self._draws[self.best] <= tolerance * (top - self._draws.min(0)))
        )

    def expecting(self, task: int) -> "Belief":
        """After one more block of a task, if it came out as predicted."""
        shared = self.covariance[task]
        learned = np.outer(shared, shared) / (shared[task] + self.noise)
        return Belief(self.mean, self.covariance - learned, self.noise)

    @cached_property
    def _draws(self) -> Array:
        jitter = 1e-9 * self.covariance.trace() * np.eye(len(self.mean))
        root = np.linalg.cholesky(self.covariance + jitter)
        return np.asarray(self.mean[:, None] + root @ _normal_draws(len(self.mean)))


@cache
def _normal_draws(count: int) -> Array:
    """Always the same, so that a decision can be repeated."""
    half = np.random.default_rng(0).standard_normal((count, DRAWS // 2))
    return np.hstack([half, -half])
