"""Where a person's networks lie: the local shift and gain of the group's that fits their rest.

Maps are locations x networks here, the layout in which sparse gradients are fastest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import product
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.rest import Rest
from rest2task_app.signal.shifts import UPPER, pooled_field, solve_field

ROUNDS = 2
POOLING_MM = 7.0
RIDGE = 0.06  # of the mean curvature


def time_courses(rest: Rest, maps: Array, weights: Array, gain: Array | float = 1) -> Array:
    """Return frames x networks, of maps times a gain.

    `weights` says how much each location counts.
    """
    weighted, root = maps * gain, np.sqrt(weights)[:, None]
    weighted -= weights @ weighted / weights.sum()
    weighted *= root
    unmixing = scipy.linalg.pinvh(product(weighted.T, weighted).astype(float), rtol=1e-6)
    weighted *= root
    return np.asarray(product(rest.series, weighted) @ unmixing.astype(np.float32))


@dataclass(frozen=True)
class Alignment:
    """Normal equations for a shift along x, y and z and a gain, at each location."""

    geometry: Geometry
    equations: Array  # as `pooled_field` takes them
    field: Array  # 4 x locations: the shift and gain at which they were formed
    shifted: Array  # locations x networks: the template, moved by that shift
    probes: Array  # frames x uncorrelated time courses of unit length
    loadings: Array  # of the networks' time courses on those: those x networks
    own: Array  # those x locations: their covariance with the person's rest
    unexplained: Array  # locations x those: the part of it that the moved networks leave

    @property
    def covariance(self) -> Array:
        """Of the networks' time courses."""
        return np.asarray(self.loadings.T @ self.loadings)

    def condensed(self, rest: Rest) -> Rest:
        """Reduce a rest to one frame for each network. Their covariance stays as it is.

        It is the rest that was aligned, or the same on a finer grid.
        """
        frames, own = len(self.own), self.own
        if len(rest.valid) > own.shape[1]:
            own = _covariance(self.probes, rest)
        return replace(rest.part(slice(frames)), series=own * np.float32(frames**0.5))

    def fields(self, sigmas: Sequence[float], ridge: float) -> list[Array]:
        return [
            solve_field(blurred, ridge) for blurred in self.geometry.blurs(self.equations, sigmas)
        ]


def align(
    rest: Rest, geometry: Geometry, template: Array, weights: Array, rounds: int = ROUNDS
) -> Alignment:
    """Move the template's networks onto the person's, re-estimating their time courses each round."""
    weights = weights * rest.valid
    field = np.zeros((4, len(template)), np.float32)
    alignment = _linearise(rest, geometry, template, weights, field)
    for _ in range(rounds):
        field = pooled_field(alignment.equations, geometry, POOLING_MM, RIDGE)
        del alignment
        alignment = _linearise(
            rest, geometry, geometry.displace(template, field[:3]), weights, field
        )
    return alignment


def _linearise(
    rest: Rest, geometry: Geometry, shifted: Array, weights: Array, field: Array
) -> Alignment:
    """On uncorrelated time courses, every sum over pairs of networks is a plain dot product."""
    gain, scale = 1 + field[3][:, None], np.float32(len(rest.series) ** -0.5)
    probes, loadings = np.linalg.qr(time_courses(rest, shifted, weights, gain) * scale)
    maps = product(shifted, loadings.T)
    own = _covariance(probes, rest)
    matrix, right = np.empty((4, 4, len(gain)), np.float32), np.empty_like(field)
    unexplained = np.empty_like(maps)
    for block, slopes in geometry.gradient_in_blocks(maps):
        effects = [*slopes, maps[block]]
        left = np.subtract(own.T[block], maps[block] * gain[block], out=unexplained[block])
        for a, b in zip(*UPPER, strict=True):
            matrix[a, b, block] = matrix[b, a, block] = _dots(effects[a], effects[b])
        right[:, block] = [_dots(effect, left) for effect in effects]
    # The gain scales the effect of a shift. It is applied to the sums, which are far fewer.
    for shifts in (matrix[:3], matrix[:, :3], right[:3]):
        shifts *= gain[:, 0]
    equations = np.vstack([matrix[UPPER], right + np.einsum("abv,bv->av", matrix, field)])
    unexplained[~rest.valid] = 0
    return Alignment(
        geometry, equations * weights, field, shifted, probes, loadings, own, unexplained
    )


def _covariance(probes: Array, rest: Rest) -> Array:
    """Return probes x locations. They lie by location, like the maps that they are compared with."""
    return product(rest.series.T, probes * np.float32(len(rest.series) ** -0.5)).T


def _dots(first: Array, second: Array) -> Array:
    """Of short rows, for which einsum takes half the time of vecdot."""
    return np.asarray(np.einsum("vk,vk->v", first, second))
