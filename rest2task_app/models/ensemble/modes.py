"""A person's own modes on a dense grid: the projection of a map on them, and the leading ones.

All of it starts from the rest as `Alignment.condensed` has it, so nothing here grows with the
number of frames.
"""

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.ensemble.alignment import Alignment
from rest2task_app.models.ensemble.regional import Regions
from rest2task_app.runtime.device import one_thread, product
from rest2task_app.signal.layout import each_row
from rest2task_app.signal.networks import top_eigenvectors

LEADING = 10  # of the group's modes; later ones hold more and more of single people
PROJECTED = 30  # of a person's modes
HALF_PASS = 0.01  # the share of the variance at which a mode passes half of a map
WHITENING_RIDGE = 0.05  # of a leading mode's usual variance


@one_thread()
def leading_modes(template: Array, covariance: Array, weights: Array) -> Array:
    """Return the strongest principal components of the group's networks, as locations x modes.

    `template` is locations x networks, and `covariance` that of their time courses. The modes are
    scaled so that their own time courses usually have unit variance.
    """
    variances, axes = top_eigenvectors(covariance, len(covariance))
    maps = template @ (axes.T * np.sqrt(variances)).astype(np.float32)
    weighted = (maps - weights @ maps / weights.sum()) * np.sqrt(weights)[:, None]
    return np.asarray(maps @ top_eigenvectors(weighted.T @ weighted, LEADING)[1].T)


def own_versions(aligned: Alignment) -> Array:
    """Return a person's versions of the modes that they were aligned to, as locations x modes.

    They are the covariance of each location with the modes' time courses, once those are made
    uncorrelated by the least change. That is the Procrustes rotation of hyperalignment.
    """
    variances, axes = np.linalg.eigh(aligned.covariance.astype(float))
    whitening = (axes / np.sqrt(variances.clip(0) + WHITENING_RIDGE)) @ axes.T
    return product(aligned.own.T, (aligned.loadings @ whitening).astype(np.float32))


def detail(maps: Array, regions: Regions, weights: Array) -> Array:
    """Return what a projection is fitted to: maps x locations less their regional averages.

    A few broad patterns hold most of the variance of rest and task alike, and are the least
    related. Without them, each of a map's many borders has a say in the fit.
    """
    root = np.sqrt(weights)
    weighted = maps * root
    return np.asarray((weighted - regions.smooth(weighted)) * root)


def projector(own: Array, regions: Regions, weights: Array) -> Array:
    """Scale a person's modes x locations, so that a map's projection is `detail @ modes.T @ modes`."""
    weighted = own * np.sqrt(weights)
    sums, averages = each_row(regions.spreading.T, weighted), each_row(regions.pooling, weighted)
    gram = product(weighted, weighted.T) - sums @ averages.T
    return product(ridge_axes(gram)[:PROJECTED], own)


def ridge_axes(gram: Array) -> Array:
    """Return rows, strongest first, whose `rows.T @ rows` inverts a Gram matrix under a ridge."""
    variances, axes = np.linalg.eigh(gram.astype(float))
    variances = variances.clip(0)
    scaled = axes / np.sqrt(variances + HALF_PASS * variances.sum() + 1e-12)
    return np.ascontiguousarray(scaled.T[::-1], np.float32)
