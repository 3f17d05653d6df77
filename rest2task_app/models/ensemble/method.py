"""Predict a person's difference from the group mean (Zheng et al. 2022) from views of their rest."""

from functools import cached_property, partial

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import FitResult, FittedParams, Method
from rest2task_app.models.ensemble.design import Design, Differences, evenly
from rest2task_app.models.ensemble.flow import FlowViews
from rest2task_app.models.ensemble.regional import fit_regions, regional_terms
from rest2task_app.models.ensemble.ridge import solve
from rest2task_app.models.ensemble.spatial import SpatialViews
from rest2task_app.models.ensemble.views import REGIONAL, Views
from rest2task_app.models.examples import INNER_FOLDS, Example, TrainingSet, overall_variance
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.signal.cells import FEWEST_LOCATIONS
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.networks import network_loadings
from rest2task_app.signal.rest import Rest

FILL_MM = 6.0
FINE_MILLILITRES = 0.011  # smaller voxels are joined into cells
EMPHASIS = 0.2  # the power of a location's variance between people by which its views count


def views_for(grid: Grid) -> type[Views]:
    return FlowViews if grid.geometry is None else SpatialViews


class Ensemble(Method):
    """Each contrast is scaled to unit spread between people, so that contrasts can share weights."""

    name = "ensemble"

    @classmethod
    def fit_basis(cls, sample: RestSample, options: Options) -> Arrays:
        return views_for(sample.grid).fit_basis(sample)

    @classmethod
    def feature_bytes(cls, grid: Grid, options: Options, frames: int) -> float:
        if grid.kind == "parcels":
            return 12 * grid.size + 600
        has_large_voxels = grid.millilitres > FINE_MILLILITRES
        return 440 if has_large_voxels or grid.size < FEWEST_LOCATIONS else 180  # less with cells

    @cached_property
    def views(self) -> Views:
        return views_for(self.grid)(self.grid, self.basis)

    def transform(self, rest: Rest) -> Arrays:
        return self.views.transform(rest)

    def learn(self, training: TrainingSet) -> FitResult:
        unit, emphasis = self._spread(training.moments.variance)
        weights = {"group": self.filled(training.mean) / unit, "emphasis": emphasis * unit}
        design = self.design(training, unit, emphasis)
        if design.regional:
            weights["regional"] = design.regional.weights
        weights["coefficients"] = solve(*design.normal_equations(training)).astype(np.float32)
        return FitResult(weights, *design.offset_and_errors(training, weights["coefficients"]))

    def design(self, training: TrainingSet, unit: Array, emphasis: Array) -> Design:
        differences, regional = Differences(training.mean, unit), None
        if self.views.uses(REGIONAL):
            folds = training.sums(partial(_regional_terms, differences), INNER_FOLDS)
            regional = fit_regions(self.views.regions, folds)
        groups = [self.views.prepare(self.filled(m) / unit) for m in reversed(training.half_means)]
        return Design(groups, regional, differences, emphasis)

    def output(self, weights: Arrays, features: Arrays) -> Array:
        coefficients = weights["coefficients"]
        maps = self.views.of(self.views.prepare(weights["group"]), features).weighted(coefficients)
        if self.views.uses(REGIONAL):
            learned = self.views.regions.weigh(weights["regional"], features["profile"])
            maps += coefficients[:, -1:] * learned
        return np.asarray(weights["emphasis"] * maps)

    def network_contributions(self, fit: FittedParams, features: Arrays) -> Array:
        """Views are linear in the group map, so its networks can be passed through one by one.

        Regional weights do not use the group map, so their part is no network's share.
        """
        networks, weights, at = self.basis["networks"], fit.weights, evenly(*fit.mean.shape)
        views = self.views.of(self.views.prepare(networks), features).at(at)
        difference = np.nan_to_num(self.predict(fit, features) - fit.mean)[:, at]
        along = views @ (fit.gain * weights["emphasis"][:, at] * difference).T
        passed = np.einsum("knc,cn->ck", along, weights["coefficients"][:, : views.shape[1]])
        energy = np.maximum((difference**2).sum(1, keepdims=True), 1e-12)
        return np.asarray(network_loadings(networks, weights["group"]) * passed / energy)

    def _spread(self, variance: Array) -> tuple[Array, Array]:
        """Each contrast's SD between people, and an emphasis on the locations that vary most."""
        mean = overall_variance(variance)
        relative = np.where(np.isfinite(variance), variance / mean, 1)
        if isinstance(self.views, SpatialViews):
            relative = self.views.cells.smooth(relative, FILL_MM).clip(0)
        emphasis = ((relative + relative.mean(0)) / 2) ** EMPHASIS
        return np.sqrt(mean).astype(np.float32), emphasis.astype(np.float32)

    def filled(self, mean: Array) -> Array:
        """Continue the group maps past their edge, where a drop to 0 would look like a gradient."""
        filled = np.nan_to_num(mean)
        for row, known in zip(filled, np.isfinite(mean), strict=True):
            if isinstance(self.views, SpatialViews) and not known.all():
                row[~known] = self.views.cells.smooth(row, FILL_MM, known)[~known]
        return filled


def _regional_terms(
    differences: Differences, method: Ensemble, example: Example, fold: int
) -> Arrays:
    return regional_terms(method.views.regions, example, differences(example))
