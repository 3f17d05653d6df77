"""The geometry of one person's charts, which `templates/participant_charts.html` draws as SVG.

Every map has a chart or two, and matplotlib would take most of the report's time over them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.reports.content import RunQuality
from rest2task_app.reports.painting import encoded
from rest2task_app.stats.clusters import CHOSEN, FACTORS, Distances
from rest2task_app.stats.laterality import FRACTIONS
from rest2task_app.stats.sides import Laterality

SMALL_X, SMALL_Y = (66, 392), (172, 26)  # the pixels of a small chart's axes, from low to high
FRAMES_X, MOTION_Y = (66, 890), (110, 10)
CARPET_SD = 2.5  # from black to grey, and from grey to white
MOST_COLUMNS = 2400  # of the carpet


@dataclass(frozen=True)
class Axis:
    """Places values between two pixels."""

    title: str
    limits: tuple[float, float]
    pixels: tuple[int, int]
    ticks: Mapping[float, str]

    @classmethod
    def from_zero(cls, title: str, high: float, pixels: tuple[int, int], ticks: int) -> "Axis":
        """With at most so many round ticks after 0."""
        unit = 10 ** math.floor(math.log10(high / ticks))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= high / ticks)
        values = step * np.arange(high // step + 1)
        return cls(title, (0, high), pixels, {value: f"{value:g}" for value in values})

    def at(self, value: float) -> float:
        (low, high), (start, end) = self.limits, self.pixels
        return round(float(start + (value - low) / (high - low) * (end - start)), 1)


@dataclass(frozen=True)
class Curve:
    name: str
    x: Array
    y: Array  # NaN leaves a break
    span: tuple[float, float, float] | None = None  # an uncertainty: its x, and its two ends


@dataclass(frozen=True)
class LineChart:
    x: Axis
    y: Axis
    curves: Sequence[Curve]

    def points(self, curve: Curve) -> list[tuple[float, float]]:
        known = np.isfinite(curve.y)
        pairs = zip(curve.x[known], curve.y[known], strict=True)
        return [(self.x.at(x), self.y.at(y)) for x, y in pairs]

    def path(self, curve: Curve) -> str:
        """Spell a curve as an SVG path."""
        known = np.isfinite(curve.y)
        follows = np.append(False, known[:-1])[known]
        steps = zip(follows, self.points(curve), strict=True)
        return "".join(f"{'L' if joined else 'M'}{x:g} {y:g}" for joined, (x, y) in steps)


@dataclass(frozen=True)
class RestChart:
    """Displacement above the carpet, on one axis of frames, with the runs end to end."""

    frames: Axis
    motion: LineChart | None  # None where no run has confounds
    limits: list[tuple[int, int, float]]  # a run's first frame, its end, and where it is censored
    unused: list[list[int]]  # the first frame and the end of each stretch
    joints: list[int]  # between runs
    carpet: str  # a data URI


def rest_quality(runs: Sequence[RunQuality], carpet: Array) -> RestChart:
    """`carpet` holds the kept frames x some locations."""
    kept = np.concatenate([run.kept & (run.left_out is None) for run in runs])
    moved = np.concatenate([run.displacement for run in runs])
    starts = np.cumsum([0] + [len(run.kept) for run in runs]).tolist()
    frames, motion = Axis.from_zero("Frame", len(kept), FRAMES_X, 10), None
    if np.isfinite(moved).any():
        highest = 1.05 * max(np.nanmax(moved), 0.1, *(run.fd_threshold for run in runs))
        displacement = Axis.from_zero("Displacement (mm)", highest, MOTION_Y, 4)
        motion = LineChart(frames, displacement, [Curve("", np.arange(len(kept)) + 0.5, moved)])
    stretches = zip(runs, starts, starts[1:], strict=False)
    limits = [(start, end, run.fd_threshold) for run, start, end in stretches if run.fd_threshold]
    unused = np.flatnonzero(np.diff(~kept, prepend=False, append=False)).reshape(-1, 2).tolist()
    return RestChart(frames, motion, limits, unused, starts[1:-1], _carpet(carpet, kept))


def _carpet(carpet: Array, kept: Array) -> str:
    """Rows are sorted along the strongest pattern that they share, so that an artefact makes a streak."""
    standard = (carpet - carpet.mean(0)) / np.maximum(carpet.std(0), 1e-12)
    pattern = np.linalg.eigh(standard.T @ standard)[1][:, -1]
    frames = np.zeros((carpet.shape[1], len(kept)))
    frames[:, kept] = standard.T[np.argsort(pattern)]
    frames = frames[:, :: -(-len(kept) // MOST_COLUMNS)]
    return encoded((127.5 * (1 + (frames / CARPET_SD).clip(-1, 1))).astype(np.uint8), lossy=True)


def laterality_curve(laterality: Laterality) -> LineChart:
    """The index of the map, and of the group's, at each threshold."""
    percent = 100 * FRACTIONS
    ticks = {value: f"{value:.0f}" for value in percent[1::2]}
    x = Axis("Share of the brain counted as active (%)", (1, 21), SMALL_X, ticks)
    y = Axis("", (-1.1, 1.1), SMALL_Y, {-1: "Right \N{MINUS SIGN}1", 0: "0", 1: "Left +1"})
    curves = {"This map": laterality.curve, "Group map": laterality.group_curve}
    return LineChart(x, y, [Curve(n, percent, c) for n, c in curves.items() if c is not None])


def distance_curve(threshold: float, distances: Sequence[Distances]) -> LineChart:
    """How near whatever is active comes to each lesion, at each threshold and within the uncertainty."""
    curves, farthest = [], 10.0
    for each in distances:
        low, high = each.low[-1], np.fmax(each.high[-1], each.nearest)
        span = (FACTORS[CHOSEN], low, high) if np.isfinite(low + high) else None
        curves.append(Curve(f"To the {each.lesion.name}", FACTORS, each.edges[:, -1], span))
        farthest = np.nanmax([farthest, high, *each.edges[:, -1]])
    ticks = {factor: f"{factor * threshold:.3g}" for factor in FACTORS}
    x = Axis("Threshold", (FACTORS[0] - 0.05, FACTORS[-1] + 0.05), SMALL_X, ticks)
    return LineChart(x, Axis.from_zero("Distance (mm)", 1.05 * farthest, SMALL_Y, 5), curves)
