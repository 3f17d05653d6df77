"""ConnTask (Tavor et al. 2016): connectivity maps of group networks, one linear model a parcel."""

from functools import cached_property, partial

import numpy as np
import scipy
from pydantic import Field

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import InputError
from rest2task_app.models.contract import FitResult, FittedParams, Method
from rest2task_app.models.examples import INNER_FOLDS, Example, TrainingSet
from rest2task_app.models.options import Options
from rest2task_app.models.sample import LOCATIONS_PER_NETWORK, RestSample
from rest2task_app.models.sums import added
from rest2task_app.runtime.device import product
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.networks import GROUP_COMPONENTS
from rest2task_app.signal.rest import Rest

NETWORKS = 45  # or as many as a small grid holds


class ConnTaskOptions(Options):
    networks: int = Field(default=NETWORKS, ge=2, le=GROUP_COMPONENTS)  # of the group ICA


class ConnTask(Method):
    """Features are stored as locations x (networks + 1), sorted by parcel; the last column is
    the intercept. Rows of locations without signal are 0."""

    name = "conntask"
    options_type = ConnTaskOptions

    @classmethod
    def check_grid(cls, grid: Grid, options: ConnTaskOptions) -> str | None:
        return _too_many(options, grid.size // LOCATIONS_PER_NETWORK)

    @classmethod
    def features_id(cls, options: ConnTaskOptions) -> str:
        return f"{cls.name} {options.networks}"

    @classmethod
    def fit_basis(cls, sample: RestSample, options: ConnTaskOptions) -> Arrays:
        networks = sample.networks(options.networks)
        if reason := _too_many(options, len(networks)):
            raise InputError(reason)
        return {"networks": networks, "parcels": sample.parcels}

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.basis["parcels"], kind="stable")

    @cached_property
    def _parcels(self) -> list[slice]:
        ends = np.unique(self.basis["parcels"], return_counts=True)[1].cumsum().tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def transform(self, rest: Rest) -> Arrays:
        maps = connectivity(rest, self.basis["networks"])
        maps -= maps.sum(1, keepdims=True) / rest.valid.sum()
        maps *= rest.valid
        maps *= np.float32(rest.valid.sum() ** 0.5) / np.maximum(
            np.linalg.norm(maps, axis=1, keepdims=True), 1e-12
        )
        design = np.ones((self.grid.size, len(maps) + 1), np.float32)
        design[:, :-1] = maps.T[self._order]
        valid = rest.valid[self._order]
        for rows in self._parcels:
            design[rows, :-1] -= design[rows, :-1].sum(0) / max(valid[rows].sum(), 1)
        design[~valid] = 0
        # The same in every fold, so it is summed once here.
        gram = np.stack([design[rows].T @ design[rows] for rows in self._parcels])
        return {"design": design, "gram": gram}

    @classmethod
    def feature_bytes(cls, grid: Grid, options: ConnTaskOptions, frames: int) -> float:
        width = options.networks + 1
        return 4 * width * (1 + width / max(60, grid.size / 100))

    def learn(self, training: TrainingSet) -> FitResult:
        folds = training.sums(ConnTask._products, INNER_FOLDS)
        whole = added(folds.values())
        inner = {
            fold: _solve({name: total - sums.get(name, 0) for name, total in whole.items()})
            for fold, sums in folds.items()
        }
        return FitResult(
            {"coefficients": _solve(whole)},
            np.nan_to_num(training.mean),
            training.errors(partial(_held_out, inner)),
        )

    def _products(self, example: Example, fold: int) -> Arrays:
        """One person's normal equations for each parcel, and what a contrast's gaps take from them."""
        features, maps = example.features(), example.target().mean[:, self._order]
        design = features["design"]
        gaps, maps = np.isnan(maps) & (design[:, -1] > 0), np.nan_to_num(maps)
        moment = np.stack([maps[:, rows] @ design[rows] for rows in self._parcels])
        terms = {"gram": features["gram"], "moment": moment}
        for contrast in np.flatnonzero(gaps.any(1)):
            lacking = (design[rows][gaps[contrast, rows]] for rows in self._parcels)
            terms[f"gaps.{contrast}"] = np.stack([part.T @ part for part in lacking])
        return terms

    def output(self, weights: Arrays, features: Arrays) -> Array:
        coefficients, design = weights["coefficients"], features["design"]
        maps = np.empty((coefficients.shape[1], self.grid.size), np.float32)
        parts = [
            betas @ design[rows].T for betas, rows in zip(coefficients, self._parcels, strict=True)
        ]
        maps[:, self._order] = np.concatenate(parts, 1)
        return maps

    def network_contributions(self, fit: FittedParams, features: Arrays) -> Array:
        difference = np.nan_to_num(self.predict(fit, features) - fit.mean)
        coefficients = fit.weights["coefficients"]
        alone = (
            {"coefficients": coefficients * row}
            for row in np.eye(coefficients.shape[2], dtype=np.float32)[:-1]
        )
        along = np.stack([np.vecdot(self.output(w, features), difference) for w in alone], 1)
        return np.asarray(along / np.maximum((difference**2).sum(1, keepdims=True), 1e-12))


def connectivity(rest: Rest, networks: Array) -> Array:
    """Dual regression of the z-scored rest, then each weighted seed's correlation map."""
    frames, scale = len(rest.series), rest.inverse_sd

    def courses(maps: Array) -> Array:
        unmixing = scipy.linalg.pinvh(product(maps, maps.T).astype(float), rtol=1e-7).astype(
            np.float32
        )
        return np.asarray(product(rest.series, (maps * scale).T) @ unmixing)

    first = courses(networks * rest.valid)
    inverse = scipy.linalg.pinvh((first.T @ first).astype(float), rtol=1e-7).astype(np.float32)
    moments = product(first.T, rest.series) * scale
    slopes = inverse @ moments
    residual = np.maximum(frames - np.einsum("kv,kv->v", slopes, moments), 1e-3 * frames)
    # Proportional to t maps: the factor that each map lacks cancels in the correlation.
    seeds = courses(slopes / np.sqrt(residual))
    seeds -= seeds.mean(0)
    seeds /= np.maximum(np.linalg.norm(seeds, axis=0), 1e-12) * np.float32(frames**0.5)
    return np.asarray(product(seeds.T, rest.series) * scale)


def _held_out(
    inner: dict[int, Array], method: ConnTask, features: Arrays, fold: int, others: Array
) -> Array:
    return method.output({"coefficients": inner[fold]}, features)


def _too_many(options: ConnTaskOptions, most: int) -> str | None:
    """A number that was asked for is met or refused. Only the default gives way."""
    if options.networks <= most or options.networks == NETWORKS:
        return None
    return (
        f"conntask.networks is {options.networks}, but these data hold at most {most} networks. "
        "Lower it."
    )


def _solve(sums: Arrays) -> Array:
    """Least squares for parcels x contrasts. The trace of ridge settles parcels too small to fit."""
    moment = sums["moment"]
    gram = np.stack([sums["gram"] - sums.get(f"gaps.{at}", 0) for at in range(moment.shape[1])], 1)
    width = gram.shape[-1]
    ridge = 1e-6 * np.maximum(np.einsum("...ii", gram), 1.0)[..., None, None] / width
    return np.asarray(
        np.linalg.solve(gram + ridge * np.eye(width), moment[..., None])[..., 0], np.float32
    )
