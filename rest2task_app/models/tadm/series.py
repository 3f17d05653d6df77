"""Rest of any length, TR and censoring, as points that are a fixed number of seconds apart."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Moments
from rest2task_app.models.sample import RestSample
from rest2task_app.models.tadm.options import EncoderOptions
from rest2task_app.signal.layout import blocks_of
from rest2task_app.signal.rest import Rest

WIDTH = 0.6  # sigma of the Gaussian that weighs frames, in points
LEAST_WEIGHT = 0.4  # of what an uncensored stretch gives; a point with less is left out
LONGEST_BRIDGE = 8.0  # seconds between two frames; over more, a line says little about the series


def projection(rest: Rest, seconds: float) -> sparse.csr_array:
    """Points x frames. There are no points between runs, or in a long stretch of censored frames."""
    bridged = _bridged(rest)
    weights = _smoothing(bridged @ rest.times, bridged @ rest.seconds, seconds)
    return (weights @ bridged).astype(np.float32)


def _bridged(rest: Rest) -> sparse.csr_array:
    """The frames, with short gaps filled linearly: closing them would speed the series up."""
    gaps = np.diff(rest.times, append=np.inf)
    counts = np.where(gaps <= LONGEST_BRIDGE, np.rint(gaps / rest.seconds), 1).astype(int)
    before = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(before))
    share = (rows - (counts.cumsum() - counts)[before]) / counts[before]
    return sparse.csr_array(
        (np.r_[1 - share, share], (np.r_[rows, rows], np.r_[before, before + (share > 0)]))
    )


def _smoothing(times: Array, durations: Array, seconds: float) -> sparse.csr_array:
    sigma = np.maximum(WIDTH * seconds, durations / 3)[:, None]
    reach = int(np.ceil(4 * sigma.max() / seconds))
    place = (times - times[0]) / seconds
    near = np.rint(place).astype(int)[:, None] + np.arange(-reach, reach + 1)
    density = np.exp(-0.5 * ((near - place[:, None]) * seconds / sigma) ** 2)
    density *= durations[:, None] / sigma
    frames = np.broadcast_to(np.arange(len(place))[:, None], near.shape)
    weights = sparse.csr_array((density.ravel(), (near.ravel() + reach, frames.ravel())))
    total = weights.sum(1)
    kept = np.flatnonzero(total >= LEAST_WEIGHT * total.max())
    return sparse.diags_array(1 / total[kept]) @ weights[kept]


@dataclass(frozen=True)
class Points:
    """A person's projected series, made a few locations at a time."""

    rest: Rest
    weights: sparse.csr_array
    sd: Array  # of each location; NaN without signal

    @classmethod
    def of(cls, rest: Rest, seconds: float) -> "Points":
        weights = projection(rest, seconds)
        sd = np.concatenate(
            [(weights @ rest.series[:, block]).std(0) for block in blocks_of(rest.series)]
        )
        return cls(rest, weights, np.where(rest.valid & (sd > 0), sd, np.nan))

    def standard(self, locations: Array) -> Array:
        """Locations x points, each with mean 0 and SD 1."""
        series = self.weights @ self.rest.series[:, locations]
        return np.ascontiguousarray(((series - series.mean(0)) / self.sd[locations]).T)

    def gain(self, typical: Array | float) -> Array:
        """Each location's SD over what is typical there. The median is 1, whatever the units."""
        return np.asarray((ratio := self.sd / typical) / np.nanmedian(ratio))


def windows(count: int, most: int) -> Iterator[slice]:
    """Cut a run into windows, as few as will hold `count` points, and nearly equally long."""
    edges = np.linspace(0, count, -(-count // most) + 1).round().astype(int)
    return map(slice, edges[:-1], edges[1:])


@dataclass(frozen=True)
class Draw:
    """One window from each of a few of a person's locations."""

    options: EncoderOptions
    seed: int

    def __call__(self, rest: Rest) -> Arrays:
        points = Points.of(rest, self.options.point_seconds)
        # The signs of a frame give each person another draw.
        rng = np.random.default_rng((self.seed, zlib.crc32((rest.series[0] > 0).tobytes())))
        locations = rng.permutation(np.flatnonzero(points.sd > 0))[: self.options.locations]
        series = points.standard(locations)
        length = min(series.shape[1], self.options.points)
        starts = rng.integers(series.shape[1] - length + 1, size=(len(series), 1))
        series = np.take_along_axis(series, starts + np.arange(length), 1)
        return {"series": series, "locations": locations, "gain": points.gain(1.0)}


def sampled_series(sample: RestSample, options: EncoderOptions) -> tuple[Array, Array]:
    """Draw windows x points to train on, and each location's typical SD."""
    logs, drawn = Moments(), []
    for of_subject in sample.each(Draw(options, sample.seed)):
        logs.add(np.log(of_subject["gain"]))
        locations = of_subject["locations"]
        drawn.append((of_subject["series"], locations, of_subject["gain"][locations]))
    typical = np.exp(np.nan_to_num(logs.mean))
    length = int(np.median([series.shape[1] for series, _, _ in drawn]))
    scaled = [
        series.take(range(length), 1, mode="wrap") * (gain / typical[locations])[:, None]
        for series, locations, gain in drawn
    ]
    return np.concatenate(scaled, dtype=np.float32), typical
