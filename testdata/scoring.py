"""Scores that share no code with the product, and a fit that keeps an earlier one's basis."""

import copy
from typing import Any

import numpy as np

from rest2task_app.api import RestToTask
from rest2task_app.arrays import Array


def mean_r(first: Array, second: Array) -> float:
    """Over all pairs of maps; a flat map counts as 0."""
    a, b = (maps - maps.mean(-1, keepdims=True) for maps in np.broadcast_arrays(first, second))
    norms = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return float(np.mean((a * b).sum(-1) / np.maximum(norms, 1e-12)))


def individual_r(predicted: Array, measured: Array) -> float:
    return mean_r(predicted - predicted.mean(0), measured - measured.mean(0))


def refitted(model: RestToTask, X: Any, y: Any, **params: Any) -> RestToTask:
    """Fit a copy of a model on what the model has learned from rest alone."""
    return copy.copy(model).set_params(warm_start=True, **params).fit(X, y)
