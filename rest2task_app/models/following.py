"""Draw a language map on the side where the person has their language network."""

from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.mirror import nearest_counterparts
from rest2task_app.stats.laterality import shows_language

CLEAR = 0.5  # the index from which a person counts as wholly on one side
LATERAL_PART = 0.2  # of the largest asymmetry, from which a location is turned wholly
UNSEEN = 0.3  # of what is moved across: the person's own detail there, which no model has learned


@dataclass(frozen=True)
class Turn:
    """How far a person's language maps go from the left (0) to the right (1).

    A map starts from its group's, and so has the group's asymmetry. That is kept for a clearly
    left-dominant person, removed at an index of 0, and reversed for a clearly right-dominant one.
    """

    grid: Grid
    way: float

    @classmethod
    def of(cls, index: float, grid: Grid, valid: Array) -> "Turn":
        """Where a gap hides the side (NaN), nothing is moved out of the hemisphere that has the gap."""
        if np.isnan(index):
            index = CLEAR if grid.side[~valid].sum() < 0 else 0
        return cls(grid, float(1 - np.clip(index / CLEAR, -1, 1)) / 2)

    def maps(self, maps: Array, group: Array) -> Array:
        """Turn the language maps among some (contrasts x locations)."""
        turned, other = maps.copy(), nearest_counterparts(self.grid)
        for values, mean in zip(turned, group, strict=True):
            if (asymmetry := self._asymmetry(mean)).any():
                # A model's detail there is about the group's side, so it gives way too.
                size = np.abs(asymmetry)
                lateral = (size / (LATERAL_PART * size.max())).clip(0, 1)
                values += self.way * lateral * np.nan_to_num(mean[other] - values)
        return turned

    def sd(self, sd: Array, mean: Array) -> Array:
        """Widen one map's SD by the doubt about the side, and by what is not known of the other."""
        if not (asymmetry := self._asymmetry(mean)).any():
            return sd
        mirrored = np.fmax(sd, sd[nearest_counterparts(self.grid)])
        shares = self.way * (1 - self.way) + (UNSEEN * self.way) ** 2
        variance = (1 - self.way) * sd**2 + self.way * mirrored**2 + shares * (2 * asymmetry) ** 2
        return np.asarray(np.sqrt(variance), np.float32)

    def _asymmetry(self, mean: Array) -> Array:
        """Half of a group's map less its mirror image; 0 for a map that is not turned."""
        if not (self.way and shows_language(mean, self.grid)):
            return np.zeros_like(mean)
        return np.asarray(np.nan_to_num(mean - mean[nearest_counterparts(self.grid)]) / 2)
