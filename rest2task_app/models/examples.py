"""Training data, read one person at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.runtime.workspace import Workspace

INNER_FOLDS = 5
SAMPLED_SUBJECTS = 200  # enough for an average or an error; all people enter the regressions


@dataclass(frozen=True)
class Target:
    """A session's measured maps, contrasts x locations, NaN where there is no value."""

    mean: Array  # over its runs
    scatter: Array  # the runs' mean squared distance from that

    @classmethod
    def of(cls, runs: Array) -> "Target":
        """From runs x contrasts x locations."""
        count = np.isfinite(runs).sum(0).astype(np.float32)
        count[count == 0] = np.nan
        mean = np.nansum(runs, 0) / count
        return cls(mean, np.nansum((runs - mean) ** 2, 0) / count)

    def squared_error(self, predicted: Array) -> Array:
        """Against a single run, averaged over the runs."""
        return np.asarray((self.mean - predicted) ** 2 + self.scatter)


@dataclass(frozen=True)
class Example:
    """One training session, whose arrays are read when they are needed."""

    group: str  # examples that share it are never split
    features: Callable[[], Arrays]
    runs: Callable[[], Array]  # runs x contrasts x locations; NaN where rest has no signal, too
    subject: str = ""  # within a group; used where there are too few groups for the inner folds
    part: Callable[..., Array] | None = None  # `feature`, from a memory map

    def feature(self, name: str, *index: int | slice) -> Array:
        """A part of one array of the features, for those too large to read whole."""
        return self.part(name, *index) if self.part else np.asarray(self.features()[name][index])

    def target(self) -> Target:
        return Target.of(self.runs())


class Moments:
    """Running sums of arrays of one shape, passing over NaN."""

    total: Array
    squares: Array
    count: Array

    @classmethod
    def of(cls, arrays: Iterable[Array]) -> "Moments":
        moments = cls()
        for values in arrays:
            moments.add(values)
        return moments

    def add(self, values: Array) -> None:
        known = np.isfinite(values)
        if not hasattr(self, "total"):
            self.total, self.squares, self.count = np.zeros((3, *values.shape))
        values = np.where(known, values, 0)
        self.total += values
        self.squares += values**2
        self.count += known

    @property
    def mean(self) -> Array:
        return np.asarray(self.total / np.where(self.count > 0, self.count, np.nan), np.float32)

    @property
    def variance(self) -> Array:
        """Unbiased; NaN with fewer than two values."""
        deviations = np.maximum(self.squares - self.total**2 / np.maximum(self.count, 1), 0)
        return np.asarray(deviations / np.where(self.count > 1, self.count - 1, np.nan), np.float32)


@dataclass(frozen=True)
class TrainingSet:
    """The examples of one fit, with their mean map."""

    examples: list[tuple[Example, int]]  # each with its inner fold
    moments: Moments  # of the measured maps
    mean: Array
    workspace: Workspace

    @classmethod
    def of(cls, examples: Sequence[Example], workspace: Workspace) -> "TrainingSet":
        moments = Moments.of(example.target().mean for example in examples)
        folds = (unit % INNER_FOLDS for unit in _units(examples, INNER_FOLDS))
        return cls(list(zip(examples, folds, strict=True)), moments, moments.mean, workspace)

    @property
    def sampled(self) -> list[tuple[Example, int]]:
        return self.evenly(SAMPLED_SUBJECTS)

    def evenly(self, most: int) -> list[tuple[Example, int]]:
        """All examples, or `most` of them at even steps."""
        count = len(self.examples)
        chosen = np.linspace(0, count - 1, min(count, most)).round().astype(int)
        return [self.examples[at] for at in chosen]

    def split(self, share: float) -> tuple[list[Example], list[Example]]:
        """Those to learn from, and about `share` of them for validation.

        No group is in both, unless there are so few that one would be too large a share.
        """
        units = _units([example for example, _ in self.examples], INNER_FOLDS)
        order = np.random.default_rng(self.workspace.seed).permutation(max(units) + 1)
        count = min(max(round(share * len(order)), 1), len(order) - 1)
        sides: tuple[list[Example], list[Example]] = ([], [])
        for (example, _), unit in zip(self.examples, units, strict=True):
            sides[int(order[unit] < count)].append(example)
        return sides

    def mean_without(self, target: Target) -> Array:
        others = self.moments.count - 1
        return np.asarray(
            (self.moments.total - target.mean) / np.where(others > 0, others, np.nan), np.float32
        )


def overall_variance(variance: Array) -> Array:
    """Return each contrast's mean variance between people (contrasts x 1), or 1 where it has none."""
    known = np.isfinite(variance).sum(1, keepdims=True)
    mean = np.nansum(variance, 1, keepdims=True) / np.maximum(known, 1)
    return np.where(mean > 0, mean, 1)


def _units(examples: Sequence[Example], fewest: int) -> list[int]:
    """Each example's group as a number from 0, or its person where the groups are too few."""
    few = len({example.group for example in examples}) < fewest
    units = [(e.group, e.subject if few else "") for e in examples]
    rank = {unit: at for at, unit in enumerate(sorted(set(units)))}
    return [rank[unit] for unit in units]
