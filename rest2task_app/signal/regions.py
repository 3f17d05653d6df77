"""The regions over which the hemispheres are compared. Each holds a place and its mirror image."""

from functools import lru_cache

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.functions import FRONTAL_LANGUAGE, TEMPORAL_LANGUAGE
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.signal.places import on_both_sides, places_of

LANGUAGE, FRONTAL, TEMPORAL, CEREBRUM = "language", "frontal", "temporal", "cerebrum"
RADIUS_MM = 16.0  # around each language seed


@lru_cache(maxsize=1)
def language_regions(grid: Grid) -> dict[str, Array]:
    """Mark the language regions, together and then apart. None, if the grid is too small or coarse."""
    places, seeds = places_of(grid), on_both_sides(np.array(FRONTAL_LANGUAGE + TEMPORAL_LANGUAGE))
    if places is None or np.median(places.distances(seeds)) > RADIUS_MM / 2:
        return {}
    if grid.geometry and grid.geometry.spacing > RADIUS_MM:
        return {}
    frontal, temporal = (
        with_mirror_image(places.within(on_both_sides(np.array(lobe)), RADIUS_MM), grid)
        for lobe in (FRONTAL_LANGUAGE, TEMPORAL_LANGUAGE)
    )
    if not ((frontal | temporal) & (counterparts(grid) >= 0)).any():
        return {}
    return {LANGUAGE: frontal | temporal, FRONTAL: frontal, TEMPORAL: temporal}


@lru_cache(maxsize=1)
def cerebrum(grid: Grid) -> Array:
    """Mark all but the cerebellum, which works with the opposite hemisphere."""
    places = places_of(grid)
    return places.cerebrum if places else np.ones(grid.size, bool)


def with_mirror_image(region: Array, grid: Grid) -> Array:
    """Add to some marked locations those that mirror them."""
    other = counterparts(grid)
    return np.asarray(region | (region[other] & (other >= 0)))


def on_either_side(weights: Array, grid: Grid) -> Array:
    """Give each location the lesser of its weight and its mirror image's, so that no gap has a side.

    A location whose mirror image lies outside the grid gets 0, as beside a resection.
    """
    other = counterparts(grid)
    if np.mean(other >= 0) < 0.5:  # the grid does not say what mirrors what
        return weights
    mirrored = np.where(other >= 0, weights[other], weights * (grid.side == 0))
    return np.asarray(np.minimum(weights, mirrored))
