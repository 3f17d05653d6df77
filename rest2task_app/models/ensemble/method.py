"""Predict a person's difference from the group mean (Zheng et al. 2022) from views of their rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import FitResult, FittedParams, Method, shares
from rest2task_app.models.ensemble.flow import FlowViews
from rest2task_app.models.ensemble.ridge import solve
from rest2task_app.models.ensemble.spatial import SpatialViews
from rest2task_app.models.ensemble.views import Viewer, Views
from rest2task_app.models.examples import INNER_FOLDS, Example, TrainingSet, overall_variance
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.spill import SpillFile
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.networks import regress
from rest2task_app.signal.rest import Rest

FILL_MM = 6.0
EXPLAINED_NETWORKS = 8  # of each contrast; the others' share is not computed


def views_for(grid: Grid) -> type[Views]:
    return FlowViews if grid.geometry is None else SpatialViews


class Ensemble(Method):
    """Each contrast is scaled to unit spread between people, so that contrasts can share weights."""

    name = "ensemble"

    @classmethod
    def fit_basis(cls, sample: RestSample, options: Options) -> Arrays:
        return views_for(sample.grid).fit_basis(sample)

    @cached_property
    def views(self) -> Views:
        return views_for(self.grid)(self.grid, self.basis)

    def transform(self, rest: Rest) -> Arrays:
        return self.views.transform(rest)

    def learn(self, training: TrainingSet) -> FitResult:
        unit, emphasis = self._spread(training.moments.variance)
        group = self.filled(training.mean) / unit
        views_of = _remembering(self.viewer(group), training.workspace)
        centre = _centre([example for example, _ in training.sampled], views_of)

        shape = (INNER_FOLDS, *centre.shape[:2])
        grams, moments = np.zeros((*shape, shape[-1])), np.zeros(shape)
        for example, fold in training.examples:
            difference = (example.target().mean - training.mean) / unit
            known = np.isfinite(difference)
            design = views_of(example)
            design -= centre
            design *= (emphasis * known)[:, None]
            # A map's overall level moves no correlation, and rest does not show it.
            level = np.nansum(difference, 1, keepdims=True) / np.maximum(
                known.sum(1, keepdims=True), 1
            )
            grams[fold] += design @ design.transpose(0, 2, 1)
            moments[fold] += np.matvec(design, np.nan_to_num(difference - level).astype(np.float32))
        solution, emphasis = solve(grams, moments), emphasis * unit
        coefficients = solution.coefficients.astype(np.float32)

        def held_out(features: Arrays, fold: int, mean: Array) -> Array:
            return np.asarray(
                mean + emphasis * _combine(solution.inner[fold], features["views"] - centre)
            )

        def viewed(example: Example) -> Example:
            return replace(example, features=lambda: {"views": views_of(example)})

        weights = {"group": group, "emphasis": emphasis, "coefficients": coefficients}
        unseen = [(viewed(example), fold) for example, fold in training.sampled]
        return FitResult(weights, emphasis * _combine(coefficients, centre), held_out, unseen)

    def viewer(self, group: Array) -> Viewer:
        return self.views.viewer(group)

    def output(self, weights: Arrays, features: Arrays) -> Array:
        views = self.viewer(weights["group"])(features)
        return np.asarray(weights["emphasis"] * _combine(weights["coefficients"], views))

    def network_contributions(self, fit: FittedParams, features: Arrays) -> Array:
        """Views are linear in the group map, so its networks can be passed through one by one."""
        networks, weights = self.basis["networks"], fit.weights
        loadings = regress(np.vstack([networks, np.ones_like(networks[0])]), weights["group"])[
            :, :-1
        ]
        difference = np.nan_to_num(self.predict(fit, features) - fit.mean)
        result, contrasts = np.zeros_like(loadings), np.arange(len(loadings))
        for chosen in np.argsort(-np.abs(loadings) * networks.std(1))[:, :EXPLAINED_NETWORKS].T:
            part = loadings[contrasts, chosen][:, None] * networks[chosen]
            alone = fit.gain * self.output(weights | {"group": part}, features)
            result[contrasts, chosen] = shares(alone[None], difference)[:, 0]
        return result

    def _spread(self, variance: Array) -> tuple[Array, Array]:
        """Each contrast's SD between people, and an emphasis on the locations that vary most."""
        mean = overall_variance(variance)
        relative = np.where(np.isfinite(variance), variance / mean, 1)
        if self.grid.geometry:
            relative = self.grid.geometry.smooth(relative, FILL_MM).clip(0)
        emphasis = ((relative + relative.mean(0)) / 2) ** 0.35
        return np.sqrt(mean).astype(np.float32), emphasis.astype(np.float32)

    def filled(self, mean: Array) -> Array:
        """Continue the group maps past their edge, where a drop to 0 would look like a gradient."""
        filled = np.nan_to_num(mean)
        for row, known in zip(filled, np.isfinite(mean), strict=True):
            if self.grid.geometry and not known.all():
                row[~known] = self.grid.geometry.smooth(row, FILL_MM, known)[~known]
        return filled


def _remembering(view: Viewer, workspace: Workspace) -> Callable[[Example], Array]:
    """A fit needs each person's views three times, and reading them is faster than making them."""
    if workspace.prefix is None:
        return lambda example: view(example.features())
    spill = SpillFile(workspace.prefix.parent)
    return lambda example: spill.get(id(example), lambda: view(example.features()))


def _centre(examples: Sequence[Example], views_of: Callable[[Example], Array]) -> Array:
    """The mean views of the people who have signal at each location."""
    total = count = np.zeros(())
    for example in examples:
        views, valid = views_of(example), example.feature("valid")
        views[..., ~valid] = 0
        total, count = np.add(total, views, out=total if total.ndim else None), count + valid
    return np.asarray(total / np.maximum(count, 1), np.float32)


def _combine(coefficients: Array, views: Array) -> Array:
    return np.asarray((coefficients[:, None].astype(np.float32) @ views)[:, 0])
