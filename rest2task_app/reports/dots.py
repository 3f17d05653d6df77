"""The axis of a dot plot that is drawn in a table's rows.

Unlike a chart's image, such a plot keeps the page's size of text at any width, and can break
across printed pages.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator

MARGIN = 6  # percent of the width at each end, for the outer dots and labels
LEAST_SPAN = 0.2  # so that scores which hardly differ do not look far apart


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    chance: float | None  # where a line is drawn

    @classmethod
    def around(cls, values: Iterable[float], chance: float | None = None) -> "Axis":
        """Span some scores and the chance level. NaN is passed over."""
        known = [v for v in (*values, chance) if v is not None and np.isfinite(v)] or [0]
        spare = max(LEAST_SPAN - (max(known) - min(known)), 0) / 2
        return cls(min(known) - spare, max(known) + spare, chance)

    @cached_property
    def ticks(self) -> list[float]:
        rounded = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return [round(tick, 3) for tick in rounded if self.low <= tick <= self.high]

    def at(self, value: float) -> str:
        """Give a value's place, as a share of the plot's width."""
        share = (value - self.low) / (self.high - self.low)
        return f"{MARGIN + (100 - 2 * MARGIN) * share:.1f}%"
