"""Simulated people whose activation at each location follows the spectrum of its series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Example
from rest2task_app.models.options import merged
from rest2task_app.models.sample import RestSample
from rest2task_app.models.tadm.options import TadmCganOptions
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.rest import Rest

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

    @property
    def grid(self) -> VolumeGrid:
        size = self.traits.shape[1]
        return VolumeGrid(np.arange(size), (size, 1, 1), np.eye(4))

    def rest(self, person: int, minutes: float = 8, tr: float = 1, censored: float = 0) -> Rest:
        rng, ticks = np.random.default_rng((1, person)), int(minutes * 60 / TICK)

        def band(edges: tuple[float, float]) -> Array:
            hertz = np.fft.rfftfreq(ticks, TICK)[:, None]
            white = np.fft.rfft(rng.standard_normal((ticks, self.traits.shape[1])), axis=0)
            own = np.fft.irfft(white * ((edges[0] < hertz) & (hertz < edges[1])), ticks, 0)
            return own / own.std(0)

        slow = 1 / (1 + np.exp(-self.traits[person]))
        series = np.sqrt(slow) * band(SLOW) + np.sqrt(1 - slow) * band(FAST)
        kept = np.arange(0, ticks, round(tr / TICK))
        kept = kept[np.repeat(rng.random(len(kept)) >= censored, 3)[: len(kept)]]
        series = series[kept] + rng.normal(0, 0.3, (len(kept), series.shape[1]))
        series = ((series - series.mean(0)) / series.std(0)).astype(np.float32)
        return Rest(series, np.ones(series.shape[1], bool), TICK * kept, np.full(len(kept), tr))

    def sample(self, people: range) -> RestSample:
        return RestSample(self.grid, lambda function: (function(self.rest(i)) for i in people))


def examples(features: list[Arrays], runs: Array, people: range) -> list[Example]:
    return [Example(str(i), lambda i=i: features[i], lambda i=i: runs[i]) for i in people]


def mean_r(first: Array, second: Array) -> float:
    """Over all pairs of maps; a flat map counts as 0."""
    a, b = (own - own.mean(-1, keepdims=True) for own in np.broadcast_arrays(first, second))
    norms = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return float(np.mean((a * b).sum(-1) / np.maximum(norms, 1e-12)))


def individual_r(predicted: Array, measured: Array) -> float:
    return mean_r(predicted - predicted.mean(0), measured - measured.mean(0))


def options_with(*changes: dict[str, Any]) -> TadmCganOptions:
    return TadmCganOptions.model_validate(merged(TadmCganOptions().model_dump(), *changes))
