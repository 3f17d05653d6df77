"""The sets of features that traits are predicted from, and the tasks that do it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.runtime.cache import digest
from rest2task_app.stats.features import centred_within
from rest2task_app.stats.summary import ALL
from rest2task_app.stats.traits import Outcome, Sample, Trait, predict_traits
from rest2task_app.study.map_matrix import MapMatrix, Stack


@dataclass(frozen=True, eq=False)
class FeatureSet:
    maps: str  # a kind of map, or a measure of rest
    stacks: Sequence[Stack]
    contrast: Contrast | None = None  # where it is a single one

    @property
    def people(self) -> list[str]:
        return sorted(set.intersection(*(set(stack.keys) for stack in self.stacks)))

    @property
    def key(self) -> tuple[str, str] | tuple[None, None]:
        """The task and the contrast of its rows."""
        if self.contrast:
            return self.contrast.key
        return (ALL, ALL) if len(self.stacks) > 1 else (None, None)

    def __str__(self) -> str:
        part = self.contrast or "all contrasts" * (len(self.stacks) > 1)
        return f"{self.maps} ({part})" if part else self.maps

    def gram(self, people: Sequence[str], folds: Sequence[int]) -> Array:
        """Without the means of `folds`, if any. Contrasts together get the same total variance."""
        total = np.zeros((len(people), len(people)))
        for stack in self.stacks:
            rows = np.searchsorted(sorted(stack.keys), people)
            own = stack.cache.read(store_gram(stack))["gram"][np.ix_(rows, rows)]
            own = centred_within(own, np.array(folds)) if folds else own
            total += own / (own.trace() or 1) if len(self.stacks) > 1 else own
        return total


@dataclass(frozen=True, eq=False)
class Task:
    """Traits that the same people have, and so share a set's decompositions."""

    features: FeatureSet
    people: tuple[str, ...]
    folds: tuple[int, ...]
    sample: Sample
    traits: Sequence[Trait]
    permutations: int

    def run(self) -> list[Outcome]:
        gram = self.features.gram(self.people, self.folds)
        return predict_traits(gram, self.sample, self.traits, self.permutations)


def feature_sets(library: MapMatrix, resting: Mapping[str, Stack]) -> Iterator[FeatureSet]:
    for name, stacks in library.stacks.items():
        yield from (FeatureSet(name, [stack], contrast) for contrast, stack in stacks.items())
        if len(stacks) > 1:
            yield FeatureSet(name, list(stacks.values()))
    yield from (FeatureSet(name, [stack]) for name, stack in resting.items())


def pairs(sets: Sequence[FeatureSet]) -> Iterator[tuple[FeatureSet, FeatureSet]]:
    """Each two kinds of map on the same contrasts, and each kind as a whole against the rest."""
    whole = {own.maps: own for own in sets}  # a kind's last set has all its contrasts
    for at, first in enumerate(sets):
        for second in sets[at + 1 :]:
            if first.key[0] and first.key == second.key:
                yield second, first
            elif first.key[0] and not second.key[0] and whole[first.maps] is first:
                yield first, second


def shared_folds(first: FeatureSet, second: FeatureSet, people: Sequence[str]) -> tuple[int, ...]:
    """Taking a fold's mean away costs signal, so two sets that are compared must both pay it."""
    fits = [tuple(s.stacks[0].fits.get(person) for s in (first, second)) for person in people]
    numbers = {fit: at for at, fit in enumerate(dict.fromkeys(fits))}
    return tuple(numbers[fit] for fit in fits) if len(numbers) > 1 else ()


def store_gram(stack: Stack) -> str:
    key = digest("gram", stack.keys, stack.row, stack.fits)
    if not stack.cache.has(key):
        stack.cache.write(key, {"gram": stack.features(sorted(stack.keys)).gram()})
    return key
