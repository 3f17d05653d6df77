"""The rules that choose tasks."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtr

from rest2task_app.adaptive.search.belief import Belief, Observations
from rest2task_app.adaptive.search.gp import Hyperparameters, Sample, posterior
from rest2task_app.adaptive.search.mixture import Mixture
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

OUTCOMES, LIKELIHOODS = np.polynomial.hermite_e.hermegauss(15)
MOST_REPEATS = 10


class Strategy(ABC):
    def __init__(self, space: TaskSpace, seed: int) -> None:
        self.space, self._order = space, np.random.default_rng(seed).permutation(len(space))

    @abstractmethod
    def believe(self, seen: Observations) -> Belief: ...

    @abstractmethod
    def choose(self, belief: Belief, seen: Observations, block: int) -> int:
        """The task of a block, counted from 1."""

    def plan(self, belief: Belief, seen: Observations, blocks: range) -> list[int]:
        """Tasks for several blocks, of which the later ones serve if nothing more is learned."""
        tasks = []
        for block in blocks:
            tasks.append(self.choose(belief, seen, block))
            belief = belief.expecting(tasks[-1])
        return tasks

    def in_turn(self, block: int) -> int:
        return int(self._order[(block - 1) % len(self._order)])


class Default(Strategy):
    """The knowledge gradient, on a Gaussian process that averages over its hyperparameters.

    One block seldom changes which task leads, so a task is valued by what it would show if it got
    half of the blocks that are left.
    """

    def __init__(
        self, space: TaskSpace, seed: int, blocks: int, predicted: Array | None = None
    ) -> None:
        super().__init__(space, seed)
        self._mixture, self._blocks = Mixture(space, predicted), blocks

    def believe(self, seen: Observations) -> Belief:
        return self._mixture.posterior(seen)

    def choose(self, belief: Belief, seen: Observations, block: int) -> int:
        repeats = min(max((self._blocks - block + 1) / 2, 1), MOST_REPEATS)
        gains = knowledge_gradient(belief, repeats)[self._order]
        # One block alone says nothing, as it could be the offset. It goes to the favourite.
        merit = belief.mean[self._order] if block == 1 else gains
        tied = merit >= merit.max() - 1e-6 * np.ptp(merit)  # so that rounding never decides
        return int(self._order[tied.argmax()])


class Cycle(Default):
    """Every task in turn, in a random order."""

    def choose(self, belief: Belief, seen: Observations, block: int) -> int:
        return self.in_turn(block)


class Published(Strategy):
    """Lorenz et al. (2018): a random burn-in, then expected improvement."""

    def __init__(
        self,
        space: TaskSpace,
        seed: int,
        given: Hyperparameters,
        burn_in: int = 5,
        incumbent: str = "predicted",
    ) -> None:
        super().__init__(space, seed)
        self._given, self._burn_in, self._incumbent = given, burn_in, incumbent

    def believe(self, seen: Observations) -> Belief:
        return posterior(self.space, self._given, Sample.of(seen.tasks, seen.values))

    def choose(self, belief: Belief, seen: Observations, block: int) -> int:
        if block <= self._burn_in or not len(seen):
            return self.in_turn(block)
        best = (belief.mean if self._incumbent == "predicted" else seen.values).max()
        return int(expected_improvement(belief.mean - best, self._spread(belief)).argmax())

    def _spread(self, belief: Belief) -> Array:
        """The predictive SD, which includes the noise of a block."""
        return np.asarray(np.sqrt(np.square(belief.sd) + belief.noise))


def expected_improvement(lead: Array, sd: Array) -> Array:
    z = lead / sd
    return np.asarray(lead * ndtr(z) + sd * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi))


def knowledge_gradient(belief: Belief, repeats: float = 1) -> Array:
    """For each task, how much so many more blocks of it are expected to raise the highest mean."""
    spread = np.sqrt(belief.covariance.diagonal() + belief.noise / repeats)
    shifts = belief.covariance / spread[:, None]
    gaps = belief.mean - belief.mean.max()
    gains = gaps[:, None] + (shifts - shifts[:, [belief.best]])[:, :, None] * OUTCOMES
    return np.asarray(gains.max(1) @ LIKELIHOODS / LIKELIHOODS.sum())
