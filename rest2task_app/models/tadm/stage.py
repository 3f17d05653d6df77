"""The people whom both stages learn from, as arrays."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import FitResult
from rest2task_app.models.examples import Example, Moments, TrainingSet

CONFIDENCE = 0.975  # one-sided


class Trust:
    """The slope, for each contrast and within 0 to 1, of what was to be predicted on its prediction.

    It is 0 unless a t-test over the people shows it to be positive. However small, a slope that is
    only noise would give each person a pattern of their own, and `individual_r` ignores its size.
    """

    def __init__(self, contrasts: int) -> None:
        self.products, self.energy = Moments(), np.zeros((contrasts, 1))
        self.products.add(self.energy * np.nan)

    def add(self, predicted: Array, wanted: Array) -> None:
        known = np.isfinite(wanted)
        predicted = np.where(known, predicted, 0).astype(float)
        product = np.nansum(predicted * wanted, 1, keepdims=True)
        self.products.add(np.where(known.any(1, keepdims=True), product, np.nan))
        self.energy += (predicted**2).sum(1, keepdims=True)

    @property
    def slope(self) -> Array:
        total, count = self.products.total, self.products.count
        margin = scipy.special.stdtrit(count - 1, CONFIDENCE) * np.sqrt(
            count * self.products.variance
        )
        slope = (total / np.maximum(self.energy, 1e-300)).clip(0, 1)
        return np.where(total > margin, slope, 0).astype(np.float32)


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
        errors = self.training.errors(
            lambda method, features, fold, others: others + features["deviations"], unseen
        )
        return FitResult(weights, offset, errors)


def _with_deviations(example: Example, deviations: Array) -> Example:
    return replace(example, features=lambda: {"deviations": deviations})


def mean_of(maps: Array, subjects: Array) -> Array:
    """Average maps over the people in a mask; NaN where none was measured."""
    moments = Moments()
    moments.add(np.full_like(maps[0], np.nan))
    for at in np.flatnonzero(subjects):
        moments.add(maps[at])
    return moments.mean
