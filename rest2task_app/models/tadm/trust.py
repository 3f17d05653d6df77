"""How far a stage's change to the maps is to be trusted."""

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.models.examples import Moments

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
