"""Where a person's networks lie: the local shift and gain of the group's that fits their rest.

Maps are locations x networks here, the layout in which sparse gradients are fastest.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import product
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.rest import Rest
from rest2task_app.signal.shifts import UPPER, pooled_field

ROUNDS = 2
POOLING_MM = 7.0
RIDGE = 0.06  # of the mean curvature


@dataclass(frozen=True)
class Regression:
    """A person's rest against the time courses of some network maps."""

    covariance: Array  # networks x networks
    moments: Array  # locations x networks: each location's covariance with each course

    @classmethod
    def of(cls, rest: Rest, maps: Array, weights: Array) -> "Regression":
        """`weights` says how much each location counts in the time courses."""
        weighted, root = maps - weights @ maps / weights.sum(), np.sqrt(weights)[:, None]
        weighted *= root
        unmixing = scipy.linalg.pinvh(product(weighted.T, weighted).astype(float), rtol=1e-6)
        weighted *= root
        courses = product(rest.series, weighted) @ unmixing.astype(np.float32)
        probes = courses / np.float32(len(courses))
        return cls(courses.T @ probes, product(rest.series.T, probes))


@dataclass(frozen=True)
class Alignment:
    """Normal equations for a shift along x, y and z and a gain, at each location."""

    geometry: Geometry
    equations: Array  # as `pooled_field` takes them
    field: Array  # 4 x locations: the shift and gain at which they were formed
    covariance: Array  # of the networks' time courses
    residual: Array  # locations x networks: covariance that the moved networks leave unexplained

    def solve(self, sigma: float, ridge: float) -> Array:
        return pooled_field(self.equations, self.geometry, sigma, ridge)


def align(
    rest: Rest, geometry: Geometry, template: Array, weights: Array, rounds: int = ROUNDS
) -> Alignment:
    """Move the template's networks onto the person's, re-estimating their time courses each round."""
    weights = weights * rest.valid
    field = np.zeros((4, len(template)), np.float32)
    alignment = _linearise(rest, geometry, template, weights, field)
    for _ in range(rounds):
        field = alignment.solve(POOLING_MM, RIDGE)
        del alignment
        alignment = _linearise(
            rest, geometry, geometry.displace(template, field[:3]), weights, field
        )
    return alignment


def _linearise(
    rest: Rest, geometry: Geometry, shifted: Array, weights: Array, field: Array
) -> Alignment:
    gain = 1 + field[3][:, None]
    fitted = Regression.of(rest, shifted * gain, weights)
    residual, slopes = fitted.moments, geometry.gradient(shifted)
    matrix, right = np.empty((4, 4, len(gain)), np.float32), np.empty_like(field)
    for block in rest.blocks():
        effects = [*slopes[:, block], shifted[block]]
        mixed = [effect @ fitted.covariance for effect in effects]
        residual[block] -= mixed[3] * gain[block]
        for a, b in zip(*UPPER, strict=True):
            matrix[a, b, block] = matrix[b, a, block] = np.vecdot(effects[a], mixed[b])
        right[:, block] = [np.vecdot(effect, residual[block]) for effect in effects]
    # The gain scales the effect of a shift. It is applied to the sums, which are far fewer.
    for shifts in (matrix[:3], matrix[:, :3], right[:3]):
        shifts *= gain[:, 0]
    equations = np.vstack([matrix[UPPER], right + np.einsum("abv,bv->av", matrix, field)])
    residual[~rest.valid] = 0
    return Alignment(geometry, equations * weights, field, fitted.covariance, residual)
