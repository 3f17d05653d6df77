"""Draw a language map on the side where the person has their language network."""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.stats.laterality import shows_language

CLEAR = 0.5  # the index from which a person counts as wholly on one side


def following_side(maps: Array, group: Array, grid: Grid, index: float) -> Array:
    """Turn the language maps among some (contrasts x locations) towards a person's language index.

    A map starts from its group's, and so has the group's asymmetry. That is kept for a clearly
    left-dominant person, removed at an index of 0, and reversed for a clearly right-dominant one.
    """
    if index >= CLEAR:
        return maps
    way = (1 - max(index / CLEAR, -1)) / 2  # from the left (0) to the right (1)
    other, turned = counterparts(grid), maps.copy()
    for values, mean in zip(turned, group, strict=True):
        if shows_language(mean, grid):
            asymmetry = np.nan_to_num((mean - mean[other]) / 2 * (other >= 0))
            own = (values - values[other]) / 2 * (other >= 0)
            known = np.isfinite(own)
            shown = own[known] @ asymmetry[known] / max(asymmetry[known] @ asymmetry[known], 1e-30)
            values += way * (min(shown, -1) - shown) * asymmetry
    return turned
