"""What is said of a map's side: an index with its uncertainty, and the rule that calls a side."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.stats.laterality import FRACTIONS, LATERAL, mean_index

INDICES = np.linspace(-1, 1, 401)
RISK = 0.025  # the largest chance that a measurement would show the other side than the call
UNCALLED_LATERAL = 0.3  # the least index that warns of a side which could not be called
MOST_LOST = 0.25  # of the regions that are compared
UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class IndexEstimate:
    """An index from -1 (right) to 1 (left), and what a measurement could give. NaN is not known."""

    index: float
    low: float = np.nan  # the 90% interval
    high: float = np.nan
    left: float = np.nan  # the chance of an index above `LATERAL`
    right: float = np.nan
    negative: float = np.nan  # the chance of an index below 0

    @classmethod
    def of(cls, below: Array) -> "IndexEstimate":
        """`below` holds the chance that a measured index is below each of `INDICES`."""
        index, low, high = np.interp([0.5, 0.05, 0.95], below, INDICES)
        not_left, right, negative = np.interp([LATERAL, -LATERAL, 0], INDICES, below)
        return cls(*map(float, (index, low, high, 1 - not_left, right, negative)))

    @classmethod
    def normal(cls, index: float, sd: float) -> "IndexEstimate":
        return cls.of(scipy.special.ndtr((INDICES - index) / max(sd, 0.01)))

    @classmethod
    def doubted(cls, index: float) -> "IndexEstimate":
        return cls(index, -1.0, 1.0)

    @property
    def side(self) -> str:
        """Call left, right or bilateral, or leave it undetermined."""
        if max(-self.low, self.high) < LATERAL:
            return "bilateral"
        side, risk = ("left", self.negative) if self.index > 0 else ("right", 1 - self.negative)
        return side if abs(self.index) >= LATERAL and risk <= RISK else UNDETERMINED

    def reason(self, source: str) -> str:
        """Say in a sentence why that is the side. `source` names what the index comes from."""
        uncalled = {
            "bilateral": f"Neither side leads: the whole interval lies within ±{LATERAL}.",
            UNDETERMINED: "The evidence is too weak to name a side.",
        }
        return uncalled.get(self.side, f"{source} lies on the {self.side}.")

    def to_json(self) -> dict[str, Any]:
        between = max(1 - self.left - self.right, 0)
        chances = {"Left": self.left, "Bilateral": between, "Right": self.right}
        return {
            "Index": _number(self.index),
            "Interval90": [_number(self.low), _number(self.high)],
            "Probability": {side: _number(chance) for side, chance in chances.items()},
        }


@dataclass(frozen=True)
class Laterality:
    """What can be said of one map."""

    region: str  # over which the side is called
    estimate: IndexEstimate
    side: str  # left, right, bilateral or undetermined
    reason: str  # one sentence on why
    curve: Array  # the map's own index at each of `FRACTIONS`
    parts: Mapping[str, IndexEstimate] = field(default_factory=dict)  # over other regions
    group_curve: Array | None = None  # of the group's map
    agreement: float = np.nan  # a model's cross-validated r of its indices with measured ones
    same_side: float = np.nan  # the share of those people whose two indices have one sign
    training: Mapping[str, int] | None = None  # a model's people on each side

    @property
    def contradicts_map(self) -> bool:
        """Whether the map shows one side while the person's rest points to the other."""
        shown, index = float(mean_index(self.curve)), self.estimate.index
        least = UNCALLED_LATERAL if self.side == UNDETERMINED else LATERAL
        return bool(shown * index < 0 and min(abs(shown), abs(index)) > least)

    def to_json(self) -> dict[str, Any]:
        group = None if self.group_curve is None else list(map(_number, self.group_curve))
        return {
            "Side": self.side,
            "Reason": self.reason,
            "Region": self.region,
            **self.estimate.to_json(),
            "Regions": {name: part.to_json() for name, part in self.parts.items()},
            "ActiveFractions": FRACTIONS.tolist(),
            "MapIndex": list(map(_number, self.curve)),
            "GroupMapIndex": group,
            "CrossValidatedAgreement": _number(self.agreement),
            "CrossValidatedSameSide": _number(self.same_side),
            "TrainingPeople": self.training and {s.title(): n for s, n in self.training.items()},
        }


def gap_doubt(lost: float) -> str | None:
    """Say why no side can be called, if too much of what is compared has no signal."""
    if lost <= MOST_LOST:
        return None
    return (
        f"There is no signal in {lost:.0%} of the regions that are compared, on one side or both."
    )


def count_sides(indices: Array) -> dict[str, int]:
    """Count the people on each side, by their measured indices."""
    left, right = int((indices > LATERAL).sum()), int((indices < -LATERAL).sum())
    return {"left": left, "bilateral": len(indices) - left - right, "right": right}


def _number(value: float) -> float | None:
    return round(float(value), 3) if np.isfinite(value) else None
