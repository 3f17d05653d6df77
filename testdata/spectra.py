"""Simulated people whose activation at each location follows the spectrum of its series."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array

TICK = 0.5  # seconds; a TR is a multiple of it
SLOW, FAST = (0.01, 0.05), (0.08, 0.14)  # Hz


@dataclass(frozen=True)
class Spectra:
    """Every series has the same variance and no correlation with any other. A trait of the person
    and location sets how much of it is slow, and two contrasts rise and fall with that trait."""

    traits: Array  # people x locations
    runs: Array  # people x runs x contrasts x locations

    @classmethod
    def of(cls, people: int, size: int) -> "Spectra":
        rng = np.random.default_rng(0)
        traits = rng.standard_normal((people, size))
        maps = rng.normal(0, 2, (2, size)) + traits[:, None] * np.array([[1], [-1]])
        runs = maps[:, None] + rng.normal(0, 0.7, (people, 1, 2, size))
        return cls(traits, runs.astype(np.float32))

    def X(self, people: Iterable[int], **scan: float) -> list[Array]:
        return [self.run(person, **scan) for person in people]

    def run(self, person: int, minutes: float = 8, tr: float = 1, censored: float = 0) -> Array:
        """Frames x locations; censored frames are NaN."""
        rng, ticks = np.random.default_rng((1, person)), int(minutes * 60 / TICK)

        def band(edges: tuple[float, float]) -> Array:
            hertz = np.fft.rfftfreq(ticks, TICK)[:, None]
            white = np.fft.rfft(rng.standard_normal((ticks, self.traits.shape[1])), axis=0)
            series = np.fft.irfft(white * ((edges[0] < hertz) & (hertz < edges[1])), ticks, 0)
            return series / series.std(0)

        slow = 1 / (1 + np.exp(-self.traits[person]))
        series = np.sqrt(slow) * band(SLOW) + np.sqrt(1 - slow) * band(FAST)
        series = series[:: round(tr / TICK)]
        kept = np.repeat(rng.random(len(series)) >= censored, 3)[: len(series)]
        series[kept] += rng.normal(0, 0.3, (kept.sum(), series.shape[1]))
        series[~kept] = np.nan
        return (series / np.nanstd(series, 0)).astype(np.float32)
