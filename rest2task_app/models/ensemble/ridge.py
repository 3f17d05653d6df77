"""Ridge regression from sums, with penalties and shrinkage set by inner cross-validation."""

import itertools

import numpy as np

from rest2task_app.arrays import Array

SHARED_PENALTIES = (0.001, 0.01, 0.1, 1.0)  # in units of each view's own sum of squares
OWN_PENALTIES = (0.03, 0.3, 3.0, 30.0)


def solve(grams: Array, moments: Array) -> Array:
    """Fit contrasts x views, from folds x contrasts x views x views and folds x contrasts x views.

    Contrasts share one set of coefficients and each departs from it as far as its data support.
    The result is then scaled by how much of it held in the inner folds, which is 0 without signal.
    """
    scale = np.sqrt(np.einsum("fcvv->v", grams))
    scale[scale == 0] = 1
    grams, moments = grams / np.outer(scale, scale), moments / scale
    gram, moment = grams.sum(0), moments.sum(0)

    def held_out(penalties: tuple[float, float]) -> tuple[Array, Array]:
        inner = np.stack(
            [_ridge(gram - g, moment - m, *penalties) for g, m in zip(grams, moments, strict=True)]
        )
        return (
            np.einsum("fcv,fcv->c", inner, moments),
            np.einsum("fcv,fcvw,fcw->c", inner, grams, inner),
        )

    trials = {pair: held_out(pair) for pair in itertools.product(SHARED_PENALTIES, OWN_PENALTIES)}
    best = max(trials, key=lambda pair: (2 * trials[pair][0] - trials[pair][1]).sum())
    agreement, energy = trials[best]
    trust = np.clip(agreement / np.maximum(energy, 1e-30), 0, 1)[:, None]
    return np.asarray(trust * _ridge(gram, moment, *best) / scale)


def _ridge(gram: Array, moment: Array, shared: float, specific: float) -> Array:
    identity = np.eye(gram.shape[-1])
    common = np.linalg.solve(gram.sum(0) + shared * identity, moment.sum(0))
    left = moment - gram @ common
    return np.asarray(
        common + np.linalg.solve(gram + specific / len(gram) * identity, left[..., None])[..., 0]
    )
