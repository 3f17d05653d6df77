"""The regression of people's maps on their views, none of which holds the map that it is to predict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.regional import RegionalFit
from rest2task_app.models.ensemble.views import Views
from rest2task_app.models.examples import INNER_FOLDS, Example, GroupMaps, Target, TrainingSet
from rest2task_app.models.sums import added

REGRESSED_LOCATIONS = 10_000  # of a larger grid; they settle a few coefficients as well as all do
MANY_CONTRASTS = 16  # share their coefficients, and so need only half of those locations
ROUNDING = 1e-10  # of a view's sum of squares; no more than this is left of one that never varies


def evenly(contrasts: int, locations: int) -> slice:
    """Choose the locations that stand for all."""
    most = REGRESSED_LOCATIONS if contrasts < MANY_CONTRASTS else REGRESSED_LOCATIONS // 2
    return slice(None, None, math.ceil(locations / most))


@dataclass(frozen=True)
class Differences:
    """Gives a person's maps less the group's, in units of each contrast's SD between people."""

    mean: Array
    unit: Array

    def __call__(self, example: Example, at: slice = slice(None)) -> Array:
        maps = (Target(example.runs()[..., at]).mean - self.mean[:, at]) / self.unit
        known = np.isfinite(maps)
        # A map's overall level moves no correlation, and rest does not show it.
        maps -= np.where(known, maps, 0).sum(1, keepdims=True) / known.sum(1, keepdims=True).clip(1)
        return np.asarray(maps, np.float32)


@dataclass(frozen=True)
class Design:
    """Each half of the people sees the mean map of the other half, and is centred on its own.

    A mean that included a person would pass some of their own map through their views, and the
    regression would favour whichever views pass the most. Regional weights come from the other
    inner folds for the same reason. Their view comes last, and is centred already.
    """

    groups: Sequence[Arrays]  # for each half, the other's mean as `Views.prepare` gives it
    regional: RegionalFit | None
    differences: Differences
    emphasis: Array  # contrasts x locations

    def views(self, views: Views, example: Example, fold: int, at: slice) -> Array:
        """Return a person's views, as contrasts x views x some locations."""
        features = example.features()
        stack = views.of(self.groups[fold % 2], features).at(at)
        if self.regional:
            return np.concatenate([stack, self.regional.held_out(features, fold, at)[:, None]], 1)
        return stack

    def normal_equations(self, training: TrainingSet) -> tuple[Array, Array]:
        """Return folds x contrasts x views x views, and folds x contrasts x views."""
        folds = training.sums(self._products, INNER_FOLDS)
        shape = (INNER_FOLDS, *folds[0]["moment"].shape)
        grams, moments = np.zeros((*shape, shape[-1])), np.zeros(shape)
        for half in {fold % 2 for fold in folds}:
            own = {fold: sums for fold, sums in folds.items() if fold % 2 == half}
            whole = added(own.values())
            centre = whole["views"] / whole["count"].clip(1)[:, None]
            if self.regional:
                centre[:, -1] = 0
            for fold, sums in own.items():
                # The sum of (x - c)(x - c)' is that of xx', less this and its transpose.
                shared = centre @ (sums["views"] - centre * sums["count"][:, None] / 2).mT
                grams[fold] = sums["gram"] - shared - shared.mT
                moments[fold] = sums["moment"] - np.matvec(centre, sums["maps"])
        uncentred = sum(np.einsum("cvv->v", sums["gram"]) for sums in folds.values())
        varies = np.einsum("fcvv->v", grams) > ROUNDING * uncentred
        return grams * np.outer(varies, varies), moments * varies

    def offset_and_errors(self, training: TrainingSet, coefficients: Array) -> tuple[Array, Arrays]:
        """Return what the training people's views give on average, and their squared errors.

        The errors are those of the final coefficients, which are too few to fit one person's maps.
        """
        terms = partial(self._outcome, training.group, coefficients)
        halves = training.sums(terms, 2, training.sampled).values()
        scale, squares = self.emphasis * self.differences.unit, []
        for sums in halves:
            centre = scale * sums["output"] / sums["valid"].clip(1)
            # Centring a half's outputs adds `centre` to each of its errors.
            total = sums["squares"] + centre * (2 * sums["errors"] + centre * sums["count"])
            squares.append({"squares": total.clip(0), "count": sums["count"]})
        usual = sum(s["output"] for s in halves) / np.maximum(sum(s["valid"] for s in halves), 1)
        if self.regional:
            usual += coefficients[:, -1:] * self.regional.usual_view()
        return np.asarray(scale * usual, np.float32), added(squares)

    def _products(self, method: Any, example: Example, fold: int) -> Arrays:
        at = evenly(*self.emphasis.shape)
        maps = self.differences(example, at)
        known = np.isfinite(maps)
        maps = np.where(known, maps, 0).astype(float)
        weights = (self.emphasis[:, at] * known).astype(float)
        views = self.views(method.views, example, fold, at) * weights[:, None]
        products = {"gram": views @ views.mT, "moment": np.matvec(views, maps)}
        return products | {"views": views, "maps": maps, "count": known}

    def _outcome(
        self, group: GroupMaps, coefficients: Array, method: Any, example: Example, fold: int
    ) -> Arrays:
        features, target = example.features(), example.target()
        output = method.views.of(self.groups[fold % 2], features).weighted(coefficients)
        output *= features["valid"]
        individual = output
        if self.regional:
            individual = output + coefficients[:, -1:] * self.regional.held_out(features, fold)
        errors = target.mean - group.without(target)
        errors -= self.emphasis * self.differences.unit * individual
        unknown = np.isnan(errors)
        squares = errors**2 + target.scatter
        errors[unknown] = squares[unknown] = 0
        sums = {"errors": errors, "squares": squares, "count": ~unknown}
        return sums | {"output": output, "valid": features["valid"]}
