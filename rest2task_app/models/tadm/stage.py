"""The people whom both stages learn from, as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import Learned
from rest2task_app.models.examples import Example, Moments, Training


@dataclass(frozen=True)
class People:
    training: Training
    features: Array  # locations x people x latent
    valid: Array  # people x 1 x locations
    maps: Array  # people x contrasts x locations; NaN where unknown

    @classmethod
    def of(cls, training: Training, most: int, latent: int) -> "People":
        chosen, (contrasts, size) = training.evenly(most), training.mean.shape
        training = replace(training, examples=chosen)
        features = np.empty((size, len(chosen), latent), np.float16)
        valid = np.empty((len(chosen), 1, size), bool)
        maps = np.empty((len(chosen), contrasts, size), np.float32)
        for at, (example, _) in enumerate(training.examples):
            own = example.features()
            features[:, at], valid[at] = own["latent"], own["valid"]
            maps[at] = np.where(own["valid"], example.target().mean, np.nan)
        return cls(training, features, valid, maps)

    @property
    def folds(self) -> Array:
        return np.array([fold for _, fold in self.training.examples])

    def validating(self, share: float) -> Array:
        """A mask of about `share` of the people, which splits no group."""
        held = set(map(id, self.training.split(share)[1]))
        return np.array([id(example) in held for example, _ in self.training.examples])

    def learned(self, weights: Arrays, held_out: dict[int, Array]) -> Learned:
        """`held_out` has the deviations that were predicted for some people without their maps."""
        unseen = [
            (_with_deviations(self.training.examples[at][0], own), 0)
            for at, own in held_out.items()
        ]
        offset = np.zeros_like(self.training.mean)
        return Learned(weights, offset, lambda own, _, mean: mean + own["deviations"], unseen)


def _with_deviations(example: Example, deviations: Array) -> Example:
    return replace(example, features=lambda: {"deviations": deviations})


def mean_of(maps: Array, people: Array) -> Array:
    """Over the people in a mask; NaN where none was measured."""
    moments = Moments()
    moments.add(np.full_like(maps[0], np.nan))
    for at in np.flatnonzero(people):
        moments.add(maps[at])
    return moments.mean
