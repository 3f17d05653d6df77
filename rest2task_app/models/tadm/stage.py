"""The people whom both stages learn from, as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import FitResult
from rest2task_app.models.examples import Example, Moments, TrainingSet


@dataclass(frozen=True)
class Subjects:
    training: TrainingSet
    features: Array  # locations x people x latent
    valid: Array  # people x 1 x locations
    maps: Array  # people x contrasts x locations; NaN where unknown

    @classmethod
    def of(cls, training: TrainingSet, most: int, latent: int) -> "Subjects":
        chosen, (contrasts, size) = training.evenly(most), training.mean.shape
        training = replace(training, examples=chosen)
        features = np.empty((size, len(chosen), latent), np.float16)
        valid = np.empty((len(chosen), 1, size), bool)
        maps = np.empty((len(chosen), contrasts, size), np.float32)
        for at, (example, _) in enumerate(training.examples):
            transformed = example.features()
            features[:, at], valid[at] = transformed["latent"], transformed["valid"]
            maps[at] = np.where(transformed["valid"], example.target().mean, np.nan)
        return cls(training, features, valid, maps)

    @property
    def folds(self) -> Array:
        return np.array([fold for _, fold in self.training.examples])

    def validating(self, share: float) -> Array:
        """A mask of about `share` of the people, which splits no group."""
        held = set(map(id, self.training.split(share)[1]))
        return np.array([id(example) in held for example, _ in self.training.examples])

    def learned(self, weights: Arrays, held_out: dict[int, Array]) -> FitResult:
        """`held_out` has the deviations that were predicted for some people without their maps."""
        unseen = [
            (_with_deviations(self.training.examples[at][0], deviations), 0)
            for at, deviations in held_out.items()
        ]
        offset = np.zeros_like(self.training.mean)
        return FitResult(
            weights, offset, lambda features, _, mean: mean + features["deviations"], unseen
        )


def _with_deviations(example: Example, deviations: Array) -> Example:
    return replace(example, features=lambda: {"deviations": deviations})


def mean_of(maps: Array, subjects: Array) -> Array:
    """Over the people in a mask; NaN where none was measured."""
    moments = Moments()
    moments.add(np.full_like(maps[0], np.nan))
    for at in np.flatnonzero(subjects):
        moments.add(maps[at])
    return moments.mean
