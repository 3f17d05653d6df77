"""Adapt a fit to a new site from a few local people, whatever its method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.contract import PRIOR_SUBJECTS, FittedParams, Method
from rest2task_app.models.examples import Example, Moments


def adapt(method: Method, fit: FittedParams, examples: Sequence[Example]) -> FittedParams:
    """Keep how rest maps to differences between people; re-estimate what a site changes.

    That is the scale of its maps, its mean map, the usual output for its scans, and the error. The
    two means move only as far as the local people show a real difference (James-Stein).
    """
    measured, outputs, errors = Moments(), Moments(), Moments()

    def individual(example: Example) -> Array:
        return np.asarray(method.predict(fit, example.features()) - fit.mean)

    for example in examples:
        measured.add(example.target().mean)
        outputs.add(individual(example))
    scale = _slope(measured.mean, fit.mean)
    drift = _trust(outputs.mean, outputs) * np.nan_to_num(outputs.mean)

    residuals = Moments()
    for example in examples:
        residuals.add(example.target().mean - scale * (fit.mean + individual(example) - drift))
    trust = _trust(residuals.mean, residuals)
    for example in examples:
        target = example.target()
        unadapted = scale * (fit.mean + individual(example) - drift)
        others = (residuals.total - (target.mean - unadapted)) / np.maximum(residuals.count - 1, 1)
        errors.add(target.squared_error(unadapted + trust * others) / (scale * fit.sd) ** 2)
    subjects = errors.count.max(1, keepdims=True)
    ratio = errors.total.sum(1, keepdims=True) / np.maximum(errors.count.sum(1, keepdims=True), 1)
    widening = np.sqrt((subjects * ratio + 1 / PRIOR_SUBJECTS) / (subjects + 1 / PRIOR_SUBJECTS))
    changed = {
        "mean": scale * fit.mean + trust * np.nan_to_num(residuals.mean),
        "sd": scale * widening * fit.sd,
        "gain": scale * fit.gain,
        "offset": fit.offset + drift / fit.gain,
    }
    return replace(fit, **{name: values.astype(np.float32) for name, values in changed.items()})


def _slope(local: Array, original: Array) -> Array:
    """The local maps' scale against the original's, for each contrast; 1 where it is unknown."""
    both = np.isfinite(local) & np.isfinite(original)
    x, y = np.where(both, original, 0), np.where(both, local, 0)
    slope = (x * y).sum(1, keepdims=True) / np.maximum((x * x).sum(1, keepdims=True), 1e-30)
    return np.where(slope > 0, slope, 1)


def _trust(mean: Array, moments: Moments) -> Array:
    """The share of a mean map's energy, for each contrast, that is not sampling noise."""
    noise = moments.variance / np.maximum(moments.count, 1)
    energy = np.where(np.isfinite(noise), mean**2, 0).sum(1, keepdims=True)
    share = 1 - np.nansum(noise, 1, keepdims=True) / np.maximum(energy, 1e-30)
    return np.where(energy > 0, share.clip(0, 1), 0)
