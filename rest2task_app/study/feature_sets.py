"""The sets of features that traits are predicted from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.examples import Moments
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.features import centred_within
from rest2task_app.stats.summary import ALL
from rest2task_app.study.folds import Cohort
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.store import SessionFeatures, Stack


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """One contrast of a set of maps, all of its contrasts, or a measure of rest."""

    maps: str  # a set of maps, or a measure of rest
    stacks: Sequence[Stack]
    contrast: Contrast | None = None  # where it is a single one

    @property
    def subjects(self) -> list[str]:
        return sorted(set.intersection(*(set(stack.keys) for stack in self.stacks)))

    @property
    def key(self) -> tuple[str, str] | tuple[None, None]:
        """The task and the contrast of its rows."""
        if self.contrast:
            return self.contrast.key
        return (ALL, ALL) if len(self.stacks) > 1 else (None, None)

    def __str__(self) -> str:
        part = self.contrast or ("all contrasts" if len(self.stacks) > 1 else None)
        return f"{self.maps} ({part})" if part else self.maps

    def gram(self, subjects: Sequence[str], folds: Sequence[int]) -> Array:
        """Return the subjects x subjects products, without the means of `folds`, if any.

        Contrasts that are taken together get the same total variance.
        """
        total = np.zeros((len(subjects), len(subjects)))
        for stack in self.stacks:
            rows = np.searchsorted(sorted(stack.keys), subjects)
            gram = stack.gram()[np.ix_(rows, rows)]
            gram = centred_within(gram, np.array(folds)) if folds else gram
            total += gram / (gram.trace() or 1) if len(self.stacks) > 1 else gram
        return total


def feature_sets(matrix: MapMatrix, rest: Cohort | None) -> Iterator[FeatureSet]:
    """List each contrast of each set of maps, its contrasts together, and the resting measures."""
    for name, stacks in matrix.stacks.items():
        yield from (FeatureSet(name, [stack], contrast) for contrast, stack in stacks.items())
        if len(stacks) > 1:
            yield FeatureSet(name, list(stacks.values()))
    if rest and rest.sessions:
        yield from _resting_sets(rest.sessions)


def _resting_sets(sessions: Sequence[SessionFeatures]) -> Iterator[FeatureSet]:
    """Average each subject's connectivity, as Fisher's z, and head motion over their sessions."""
    by_subject = defaultdict(list)
    for features in sessions:
        by_subject[features.subject].append(features)
    measures: dict[str, Callable[[SessionFeatures], Array]] = {
        "connectivity": lambda features: np.arctanh(features.profile().clip(-0.999, 0.999)),
        "motion": lambda features: np.array([features.session.mean_fd]),
    }
    for name, measure in measures.items():
        means = ((s, Moments.of(map(measure, theirs)).mean) for s, theirs in by_subject.items())
        known = ((subject, mean) for subject, mean in means if np.isfinite(mean).any())
        stack = sessions[0].store.add_vectors(known)
        if stack.keys:
            yield FeatureSet(name, [stack])


def pairs(sets: Sequence[FeatureSet]) -> Iterator[tuple[FeatureSet, FeatureSet]]:
    """Pair each two sets of maps on the same contrasts, and each as a whole with the rest."""
    whole = {features.maps: features for features in sets}  # the last has all contrasts
    for at, first in enumerate(sets):
        for second in sets[at + 1 :]:
            if first.key[0] and first.key == second.key:
                yield second, first
            elif first.key[0] and not second.key[0] and whole[first.maps] is first:
                yield first, second


def shared_folds(first: FeatureSet, second: FeatureSet, subjects: Sequence[str]) -> tuple[int, ...]:
    """Number the folds on which two sets are centred. That costs signal, so both must pay it."""
    fits = [tuple(s.stacks[0].fits.get(subject) for s in (first, second)) for subject in subjects]
    numbers = {fit: at for at, fit in enumerate(dict.fromkeys(fits))}
    return tuple(numbers[fit] for fit in fits) if len(numbers) > 1 else ()
