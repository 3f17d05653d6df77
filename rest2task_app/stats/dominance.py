"""From a person's indices to the index that a measurement would give, and to a side.

Most training people have one side, and a plain regression would hand that side to everybody. So
two readings are weighed, with equal odds: the person is like the training people, or like their
mirror images. Only the person's resting index, which knows no side, decides between the two.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.stats.laterality import Laterality
from rest2task_app.stats.scores import correlation

MEASURED, RESTING, PREDICTED = range(3)  # the order of a person's indices
FEWEST_SUBJECTS = 10
NOISE = 0.05  # no index is taken to be more exact, however uniform the training people are
LATERAL = 0.2  # the customary bound between a bilateral and a one-sided index
UNCALLED_LATERAL = 0.3  # the same, for warning of a side that could not be called
OWN_EVIDENCE = 0.1  # the least resting index on the side that is called
RISK = 0.025  # the largest chance that a measurement would show the other side than the call
UNUSUAL = 0.002  # the share of training people beyond a resting index that is out of their range
MOST_LOST = 0.25  # of the seed
INDICES = np.linspace(-1, 1, 401)


@dataclass(frozen=True)
class Calibration:
    """One contrast's indices over held-out people, as aggregates only."""

    people: int  # the fields are named as the arrays of a bundle
    mean: Array
    covariance: Array
    agreement: float
    same_side: float

    @classmethod
    def from_arrays(cls, arrays: Arrays, contrast: int) -> "Calibration | None":
        if not arrays or arrays["people"][contrast] < FEWEST_SUBJECTS:
            return None
        return cls(**{name: values[contrast] for name, values in arrays.items()})

    def beyond(self, resting: float) -> float:
        """The share of people like the training people whose resting index is further out."""
        return float(2 * scipy.special.stdtr(self.people - 1, -abs(self._standard(resting))))

    def distribution(self, resting: float, predicted: float) -> Array:
        """The chance that a measured index is below each of `INDICES`."""
        freedom = self.people - 1
        alike, mirrored = (
            -(freedom + 1) / 2 * np.log1p(self._standard(reading) ** 2 / freedom)
            for reading in (resting, -resting)
        )
        weight = scipy.special.expit(alike - mirrored)
        # The prediction leans on the group, so it says nothing of somebody who mirrors the group.
        return np.asarray(
            weight * self._below({RESTING: resting, PREDICTED: predicted})
            + (1 - weight) * (1 - self._below({RESTING: -resting})[::-1])
        )

    @property
    def _spread(self) -> Array:
        return np.asarray(self.covariance + NOISE**2 * np.eye(3))

    def _standard(self, resting: float) -> float:
        variance = self._spread[RESTING, RESTING] * (1 + 1 / self.people)
        return float((resting - self.mean[RESTING]) / np.sqrt(variance))

    def _below(self, known: dict[int, float]) -> Array:
        """The predictive t distribution of a regression on the known indices."""
        rows, subjects, spread = list(known), self.people, self._spread
        offset = np.array(list(known.values())) - self.mean[rows]
        inverse = np.linalg.inv(spread[np.ix_(rows, rows)])
        slopes, freedom = inverse @ spread[rows, MEASURED], subjects - 1 - len(rows)
        error = (spread[MEASURED, MEASURED] - slopes @ spread[rows, MEASURED]) * (subjects - 1)
        leverage = 1 / subjects + offset @ inverse @ offset / (subjects - 1)
        centre = self.mean[MEASURED] + slopes @ offset
        scale = np.sqrt(error / freedom * (1 + leverage))
        return np.asarray(scipy.special.stdtr(freedom, (INDICES - centre) / scale))


def calibrate(indices: Array) -> Arrays:
    """Compute what a bundle keeps of the held-out people's indices (people x contrasts x 3)."""
    contrasts = [_aggregates(rows[np.isfinite(rows).all(1)]) for rows in indices.transpose(1, 0, 2)]
    return {name: np.array([aggregates[name] for aggregates in contrasts]) for name in contrasts[0]}


def assess(
    curve: Array,
    group_curve: Array,
    resting: float,
    lost: float,
    calibration: Calibration | None,
    doubt: str | None = None,
) -> Laterality:
    """Call a side, unless there is `doubt`: a reason not to trust the scan or the model."""
    predicted = float(curve.mean())
    if doubt := _obstacle(resting, lost, calibration) or doubt or _unusual(resting, calibration):
        bound = 1.0 if calibration else np.nan
        call = (resting, -bound, bound, "undetermined", doubt)
    else:
        assert calibration is not None
        call = _call(calibration.distribution(resting, predicted), resting, predicted)
    if calibration is None:
        return Laterality(curve, group_curve, *call, np.nan, np.nan)
    return Laterality(curve, group_curve, *call, calibration.agreement, calibration.same_side)


def contradicts(laterality: Laterality) -> bool:
    """Whether the map shows one side while the person's rest points to the other."""
    shown, index = float(laterality.curve.mean()), laterality.index
    least = UNCALLED_LATERAL if laterality.side == "undetermined" else LATERAL
    return bool(shown * index < 0 and min(abs(shown), abs(index)) > least)


def _aggregates(indices: Array) -> Arrays:
    enough = len(indices) >= FEWEST_SUBJECTS
    values = indices if enough else np.zeros((2, 3))  # means of so few would be nearly personal
    measured, predicted = values[:, MEASURED], values[:, PREDICTED]
    return {
        "people": np.array(len(indices)),
        "mean": values.mean(0),
        "covariance": np.cov(values.T),
        "agreement": np.array(correlation(measured, predicted) if enough else 0.0),
        "same_side": np.mean(measured * predicted > 0),
    }


def _obstacle(resting: float, lost: float, calibration: Calibration | None) -> str | None:
    if lost > MOST_LOST:
        return f"There is no signal in {lost:.0%} of what tells the two sides apart, on one side or both."
    if np.isnan(resting):
        return "The map has no part in which the two hemispheres can be compared."
    if calibration is None:
        return (
            "The index comes from the person's rest and is uncalibrated: a side needs a model "
            f"that reads rest and was evaluated on {FEWEST_SUBJECTS} people or more."
        )
    return None


def _unusual(resting: float, calibration: Calibration | None) -> str | None:
    if calibration and max(map(calibration.beyond, (resting, -resting))) < UNUSUAL:
        return "The person's rest is like neither the training people's nor its mirror image."
    return None


def _call(below: Array, resting: float, predicted: float) -> tuple[float, float, float, str, str]:
    low, index, high = map(float, np.interp([0.05, 0.5, 0.95], below, INDICES))
    right = float(np.interp(0, INDICES, below))
    side, sign, risk = ("left", 1, right) if index > 0 else ("right", -1, 1 - right)
    if max(-low, high) < LATERAL:
        return index, low, high, "bilateral", f"The whole interval lies within ±{LATERAL}."
    if abs(index) < LATERAL or risk > RISK:
        return index, low, high, "undetermined", "A measurement could show more than one side."
    if sign * resting < OWN_EVIDENCE:
        reason = f"The training people suggest the {side}, but the person's own rest does not."
        return resting, -1.0, 1.0, "undetermined", reason
    reason = f"The person's own rest places this activation on the {side}"
    if sign * predicted < 0:
        reason += "; the map leans on the group and shows the other side, so do not rely on it"
    return index, low, high, side, f"{reason}."
