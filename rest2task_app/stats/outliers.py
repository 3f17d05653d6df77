"""Find the people whose task maps cannot be the same measurement as the others'."""

from collections.abc import Iterator, Sequence

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.scores import correlation

FEWEST_PEOPLE = 5
REFERENCE_PEOPLE = 200
SCALES = 2.5, 4.0  # times the usual size, or its inverse: in a uniform study, and in a varied one
STATISTIC_SIZES = 0.2, 20.0  # the root mean square that a z or t map can have
ALIKE = 0.2  # the usual r with the median map, below which a contrast has no common pattern
MISNAMED = 0.6  # the r with the median map of another contrast
REVERSED = -0.35  # of the usual r
UNRELATED = 0.25  # of the usual r, on average over the contrasts
APART = 4.0  # robust SDs of r between people


def faulty_maps(
    maps: Sequence[Array], mirror: Array, contrasts: Sequence[Contrast]
) -> list[str | None]:
    """Say what is wrong with each person's maps (runs x contrasts x locations), if anything.

    `mirror` holds the column opposite each one. A map is judged by the better of its two
    orientations, so that a right-dominant person is not taken for a mistake.
    """
    findings: list[str | None] = [None] * len(maps)
    likeness = np.full((len(maps), len(contrasts)), np.nan)
    by_contrast = [_runs_of(maps, at) for at in range(len(contrasts))]
    medians = {
        at: _median(runs) for at, runs in enumerate(by_contrast) if len(runs) >= FEWEST_PEOPLE
    }
    for at, median in medians.items():
        for who, share, finding in _compared(by_contrast[at], median, mirror, contrasts[at].stat):
            likeness[who, at] = share
            other = _best_other(by_contrast[at][who], medians, at) if share < UNRELATED else None
            if not finding and other is not None:
                finding = f"seems misnamed, as it is like the other people's of {contrasts[other]}"
            findings[who] = findings[who] or (finding and f"the map of {contrasts[at]} {finding}")

    known = np.isfinite(likeness)
    if (judged := np.flatnonzero(known.any(1))).size >= FEWEST_PEOPLE:
        means = np.nanmean(likeness[judged], 1)
        for who in judged[(means < UNRELATED) & _far_below(means)]:
            findings[who] = findings[who] or "the task maps are unlike the other people's"
    return findings


def _runs_of(maps: Sequence[Array], contrast: int) -> dict[int, Array]:
    """Collect the runs x locations of each person who has a contrast."""
    runs = (own[np.isfinite(own[:, contrast]).any(1), contrast] for own in maps)
    return {who: rows for who, rows in enumerate(runs) if len(rows)}


def _median(runs: dict[int, Array]) -> Array:
    """The median of the people's first runs, each with an SD of 1."""
    firsts = np.ma.masked_invalid([rows[0] for rows in runs.values()][:REFERENCE_PEOPLE])
    scaled = firsts / np.ma.maximum(firsts.std(1, keepdims=True), 1e-30)
    return np.asarray(np.ma.median(scaled, 0).filled(np.nan))


def _best_other(rows: Array, medians: dict[int, Array], own: int) -> int | None:
    """Find another contrast whose median map one of a person's runs clearly resembles."""
    others = (at for at in medians if at != own)
    fits = {at: max(correlation(row, medians[at]) for row in rows) for at in others}
    return max((at for at in fits if fits[at] > MISNAMED), key=fits.__getitem__, default=None)


def _compared(
    runs: dict[int, Array], median: Array, mirror: Array, stat: str
) -> Iterator[tuple[int, float, str | None]]:
    """Yield each person, their likeness to the median map as a share of the usual, and any fault."""
    sizes = [np.sqrt(np.nanmean(rows.astype(float) ** 2, 1)) for rows in runs.values()]
    usual_size, scale = _usual_size(np.array([size[0] for size in sizes]).clip(1e-30), stat)
    worst = np.array(
        [min(_likeness(row, median, mirror) for row in rows) for rows in runs.values()]
    )
    usual = float(np.nanmedian(worst)) if np.isfinite(worst).any() else 0
    shares = worst / usual if usual >= ALIKE else np.full(len(worst), np.nan)
    plain = [min(correlation(row, median) for row in rows) for rows in runs.values()]
    for who, size, share, r in zip(runs, sizes, shares, plain, strict=True):
        ratio, finding = max(size / usual_size, key=lambda v: abs(np.log(max(v, 1e-30)))), None
        if not 1 / scale < ratio < scale:
            finding = f"is {ratio:.2g} times the size of the other people's"
        elif r < REVERSED * usual and share < UNRELATED:
            finding = f"seems to have its sign reversed (r = {r:.2f} with the other people's)"
        yield who, share, finding


def _usual_size(sizes: Array, stat: str) -> tuple[float, float]:
    """Return the median size, and the factor by which a map may differ from it.

    Sizes that no z or t map has do not count, even where most maps have them.
    """
    possible = (STATISTIC_SIZES[0] < sizes) & (sizes < STATISTIC_SIZES[1])
    logs = np.log(sizes[possible] if stat in ("z", "t") and possible.mean() >= 0.1 else sizes)
    spread = 1.4826 * np.median(np.abs(logs - np.median(logs)))
    return float(np.exp(np.median(logs))), float(np.clip(np.exp(APART * spread), *SCALES))


def _likeness(values: Array, median: Array, mirror: Array) -> float:
    return max(correlation(values, median), correlation(values[mirror], median))


def _far_below(values: Array) -> Array:
    centre = np.median(values)
    return np.asarray(values < centre - APART * 1.4826 * np.median(np.abs(values - centre)))
