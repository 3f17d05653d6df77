"""From a person's indices to the index that a measurement would give, by a model's held-out people.

Most training people have one side, and a plain regression would hand that side to everybody. So
two readings are weighed, with equal odds: the person is like the training people, or like their
mirror images. Only the person's resting index, which knows no side, decides between the two.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.stats.scores import correlation
from rest2task_app.stats.sides import INDICES, IndexEstimate

MEASURED, RESTING, PREDICTED = range(3)  # the order of a person's indices
FEWEST_SUBJECTS = 10
CALIBRATING_SUBJECTS = 100  # at the most; each one's rest may have to be read once more
NOISE = 0.05  # no index is taken to be more exact, however uniform the training people are
PRIOR_PEOPLE = 6  # the weight of what is known of real people, beside a model's own
OWN_EVIDENCE = 0.1  # the least resting index on the side that is called
UNUSUAL = 0.002  # the share of training people beyond a resting index that is out of their range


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

    @property
    def discrepancy(self) -> float:
        """The root mean square of the resting index less the measured one."""
        less = np.eye(3)[RESTING] - np.eye(3)[MEASURED]
        return float(np.sqrt(less @ self.covariance @ less + (less @ self.mean) ** 2))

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


def estimate_from_rest(
    resting: float, predicted: float, calibration: Calibration | None, doubt: str | None
) -> tuple[IndexEstimate, str]:
    """Estimate the measured index, and say why it has its side.

    `doubt` is a reason not to trust the scan or the model.
    """
    if np.isnan(resting):
        doubt = doubt or "The map has no part in which the two hemispheres can be compared."
    if calibration is None:
        return IndexEstimate(resting), doubt or (
            "The index comes from the person's rest and is uncalibrated: a side needs a model "
            f"that reads rest and was evaluated on {FEWEST_SUBJECTS} people or more."
        )
    if not doubt and max(map(calibration.beyond, (resting, -resting))) < UNUSUAL:
        doubt = "The person's rest is like neither the training people's nor its mirror image."
    if doubt:
        return IndexEstimate.doubted(resting), doubt
    estimate = IndexEstimate.of(calibration.distribution(resting, predicted))
    if estimate.side in ("left", "right") and np.sign(estimate.index) * resting < OWN_EVIDENCE:
        reason = (
            f"The training people suggest the {estimate.side}, but the person's own rest does not."
        )
        return IndexEstimate.doubted(resting), reason
    return estimate, estimate.reason("By the person's own rest, this activation")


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
