"""Training data, read one person at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.sums import Spread, added, sums_by_part
from rest2task_app.runtime.workspace import Workspace

INNER_FOLDS = 5
SAMPLED_SUBJECTS = 200  # enough for an average or an error; all people enter the regressions

# From the method, an example's features, its inner fold, and the mean of the other people: the
# prediction of a model that was not fitted on that fold.
HeldOut: TypeAlias = Callable[[Any, Arrays, int, Array], Array]


@dataclass(frozen=True)
class Target:
    """A session's measured maps, contrasts x locations, NaN where there is no value."""

    runs: Array  # runs x the same

    @cached_property
    def mean(self) -> Array:
        return _mean_of_known(self.runs)

    @property
    def scatter(self) -> Array:
        """The runs' mean squared distance from their mean."""
        return _mean_of_known((self.runs - self.mean) ** 2)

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
        return Target(self.runs())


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

    @classmethod
    def from_sums(cls, sums: Arrays) -> "Moments":
        """Take the sums of `terms`."""
        moments = cls()
        moments.total, moments.squares, moments.count = (
            sums["total"],
            sums["squares"],
            sums["count"],
        )
        return moments

    @staticmethod
    def terms(values: Array) -> Arrays:
        known = np.isfinite(values)
        values = np.where(known, values, 0)
        return {"total": values, "squares": values**2, "count": known}

    def add(self, values: Array) -> None:
        if not hasattr(self, "total"):
            self.total, self.squares, self.count = np.zeros((3, *values.shape))
        terms = self.terms(values)
        self.total += terms["total"]
        self.squares += terms["squares"]
        self.count += terms["count"]

    @property
    def mean(self) -> Array:
        return np.asarray(self.total / np.where(self.count > 0, self.count, np.nan), np.float32)

    @property
    def variance(self) -> Array:
        """Unbiased; NaN with fewer than two values."""
        deviations = np.maximum(self.squares - self.total**2 / np.maximum(self.count, 1), 0)
        return np.asarray(deviations / np.where(self.count > 1, self.count - 1, np.nan), np.float32)


@dataclass(frozen=True)
class GroupMaps:
    """The training people's mean maps, from which one person can be taken out again."""

    mean: Array
    others: Array  # how many people are then left at each location; NaN for none

    def without(self, target: Target) -> Array:
        return np.asarray(self.mean + (self.mean - target.mean) / self.others)


@dataclass(frozen=True)
class TrainingSet:
    """The examples of one fit, with their mean map."""

    examples: list[tuple[Example, int]]  # each with its inner fold
    moments: Moments  # of the measured maps
    group: GroupMaps
    half_means: Sequence[Array]  # of the even inner folds and of the odd ones
    workspace: Workspace
    spread: Spread

    @classmethod
    def of(cls, examples: Sequence[Example], workspace: Workspace, spread: Spread) -> "TrainingSet":
        folds = (unit % INNER_FOLDS for unit in _units(examples, INNER_FOLDS))
        in_folds = list(zip(examples, folds, strict=True))
        halves = sums_by_part(spread, _target_terms, in_folds, 2)
        moments = Moments.from_sums(added(halves.values()))
        others = np.where(moments.count > 1, moments.count - 1, np.nan).astype(np.float32)
        group = GroupMaps(moments.mean, others)
        means = [Moments.from_sums(sums).mean for sums in halves.values()]
        means += [np.full_like(group.mean, np.nan)] * (2 - len(means))
        return cls(in_folds, moments, group, means, workspace, spread)

    @property
    def mean(self) -> Array:
        return self.group.mean

    def sums(
        self,
        terms: Callable[[Any, Example, int], Arrays],
        parts: int,
        examples: Sequence[tuple[Example, int]] | None = None,
    ) -> dict[int, Arrays]:
        """Add up a picklable `terms(method, example, fold)` over all examples, or over some.

        The sums are kept apart for each inner fold, for each half (2 parts), or not at all (1).
        """
        return sums_by_part(self.spread, terms, examples or self.examples, parts)

    def errors(
        self, held_out: HeldOut, unseen: Sequence[tuple[Example, int]] | None = None
    ) -> Arrays:
        """Sum held-out squared errors. `unseen` names the examples for which there are any."""
        terms = partial(_error_terms, held_out, self.group)
        return self.sums(terms, 1, unseen or self.sampled)[0]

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


def overall_variance(variance: Array) -> Array:
    """Return each contrast's mean variance between people (contrasts x 1), or 1 where it has none."""
    known = np.isfinite(variance).sum(1, keepdims=True)
    mean = np.nansum(variance, 1, keepdims=True) / np.maximum(known, 1)
    return np.where(mean > 0, mean, 1)


def _mean_of_known(runs: Array) -> Array:
    """Average over the first axis. Gaps are few, so they are dealt with apart."""
    mean = runs.sum(0) / np.float32(len(runs) or np.nan)
    gaps = np.flatnonzero(~np.isfinite(mean))
    some = runs.reshape(len(runs), mean.size)[:, gaps]
    count = np.isfinite(some).sum(0)
    mean.flat[gaps] = np.nansum(some, 0) / np.where(count > 0, count, np.nan)
    return np.asarray(mean)


def _target_terms(method: Any, example: Example, fold: int) -> Arrays:
    return Moments.terms(example.target().mean)


def _error_terms(
    held_out: HeldOut, group: GroupMaps, method: Any, example: Example, fold: int
) -> Arrays:
    target = example.target()
    predicted = held_out(method, example.features(), fold, group.without(target))
    known = np.isfinite(squares := target.squared_error(predicted))
    return {"squares": np.where(known, squares, 0), "count": known}


def _units(examples: Sequence[Example], fewest: int) -> list[int]:
    """Each example's group as a number from 0, or its person where the groups are too few."""
    few = len({example.group for example in examples}) < fewest
    units = [(e.group, e.subject if few else "") for e in examples]
    rank = {unit: at for at, unit in enumerate(sorted(set(units)))}
    return [rank[unit] for unit in units]
