"""A person's denoised rest on a model's grid: the input of every method."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.layout import blocks_of, column_dots

SLOW_SECONDS = 1.0  # sigma of the low-pass that favours the haemodynamic band over thermal noise
ROUNDING = 1e-6  # of the weights of a filter
LEAST_COVERAGE = 0.5  # of a grid, where a subject must have signal


@dataclass(frozen=True, eq=False)
class Rest:
    """The runs of one session, one after the other."""

    series: Array  # frames x locations, float32, mean 0 in each run; 0 where not valid
    valid: Array  # locations with usable signal
    times: Array  # seconds of each frame; runs lie far apart
    seconds: Array  # the duration of each frame, which is its run's TR
    starts: tuple[float, ...] = (0.0,)  # of the runs, in seconds
    levels: Array | None = None  # runs x locations: the means that denoising took off; or 0

    @property
    def minutes(self) -> float:
        return float(self.seconds.sum() / 60)

    @cached_property
    def inverse_sd(self) -> Array:
        """What z-scores each location; 0 where it is not valid."""
        sd = np.sqrt(column_dots(self.series, self.series) / len(self.series))
        return np.asarray(np.divide(1, sd, out=np.zeros_like(sd), where=self.valid & (sd > 0)))

    @cached_property
    def low_pass(self) -> "scipy.sparse.csr_array":
        """Frames x frames weights that smooth in time, never across runs."""
        frames = len(self.times)
        offsets = range(
            -(reach := min(int(3 * SLOW_SECONDS / self.seconds.min()), frames - 1)), reach + 1
        )
        gaps = [self.times[abs(k) :] - self.times[: frames - abs(k)] for k in offsets]
        bands = [np.exp(-0.5 * np.minimum((gap / SLOW_SECONDS) ** 2, 50)) for gap in gaps]
        weights = scipy.sparse.diags_array(bands, offsets=list(offsets))
        return (scipy.sparse.diags_array(1 / weights.sum(1)) @ weights).tocsr().astype(np.float32)

    def log_amplitude(self) -> Array:
        """Of the low-passed series; NaN where they are not valid."""
        power = self.filtered_squares(self.low_pass) / len(self.series)
        return np.where(self.valid, np.log(np.maximum(power, 1e-9)) / 2, np.nan)

    def filtered_squares(self, weights: "scipy.sparse.csr_array") -> Array:
        """Return each location's sum of squares after a filter (some x frames) of short reach.

        The series are not filtered. Where frames follow each other evenly, the sum is one of a few
        lagged products. Only the frames beside gaps and ends need weights of their own.
        """
        pairs = weights.T @ weights  # how much the product of each two frames counts
        frames, reach = pairs.shape[0], int(np.ptp(pairs.nonzero(), axis=0).max(initial=0))
        lags = np.arange(-reach, reach + 1)
        usual = [np.median(pairs.diagonal(lag)) for lag in lags]
        departures = pairs - scipy.sparse.diags_array(usual, offsets=lags, shape=pairs.shape)
        uneven = np.flatnonzero(abs(departures).sum(1) > ROUNDING)
        departures = departures[uneven][:, uneven]
        squares = np.empty(len(self.valid), np.float32)
        for columns in blocks_of(self.series):
            block, some = self.series[:, columns], self.series[uneven, columns]
            squares[columns] = column_dots(some, departures @ some) + sum(
                (2 if lag else 1) * weight * column_dots(block[lag:], block[: frames - lag])
                for lag, weight in enumerate(usual[reach:])
            )
        return squares.clip(0)

    def runs(self) -> list[tuple[slice, Array]]:
        """The frames and the level of each run that has any frames."""
        edges = [*np.searchsorted(self.times, self.starts).tolist(), len(self.times)]
        levels = np.zeros((len(edges) - 1, len(self.valid))) if self.levels is None else self.levels
        return [
            (slice(*ends), level)
            for ends, level in zip(pairwise(edges), levels, strict=True)
            if ends[0] < ends[1]
        ]

    @property
    def longest_run(self) -> int:
        return int(max(frames.stop - frames.start for frames, _ in self.runs()))

    def part(self, frames: slice) -> "Rest":
        """Some frames, without a copy. Denoising left no slow drift, so their mean stays near 0."""
        return replace(
            self, series=self.series[frames], times=self.times[frames], seconds=self.seconds[frames]
        )

    def first(self, minutes: float) -> "Rest":
        return self.part(slice(int(np.searchsorted(self.seconds.cumsum(), 60 * minutes, "right"))))

    def without(self, gap: Array) -> "Rest":
        """Take the signal from some locations. The series are changed in place."""
        self.series[:, gap] = 0
        levels = None if self.levels is None else self.levels * ~gap
        return replace(self, valid=self.valid & ~gap, levels=levels)


def fingerprint(series: Array) -> Array:
    """Hash a run (frames x locations), alike under any name, orientation or data type."""
    frame = np.sort(series[len(series) // 2])
    return np.frombuffer(hashlib.sha256(frame.tobytes()).digest()[:8], np.int64)
