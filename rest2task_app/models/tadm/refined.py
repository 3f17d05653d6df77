"""TADM-CGAN: the first stage, and a generator that refines its maps."""

from typing import ClassVar

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.contract import CURVES, FitResult
from rest2task_app.models.examples import TrainingSet
from rest2task_app.models.options import Options
from rest2task_app.models.tadm.method import Tadm
from rest2task_app.models.tadm.options import TadmCganOptions
from rest2task_app.models.tadm.stage import mean_of
from rest2task_app.models.tadm.trust import Trust


class TadmCgan(Tadm):
    name = "tadmcgan"
    extends = "tadm"
    options_type: ClassVar[type[Options]] = TadmCganOptions
    options: TadmCganOptions

    def learn(self, training: TrainingSet) -> FitResult:
        from rest2task_app.models.tadm.refiner import Refiner, learn_refiner

        (subjects, weights, first), options = self.first_stage(training), self.options.refiner
        validating = subjects.validating(options.validation)
        mean = mean_of(subjects.maps, ~validating)
        arrays, curve = learn_refiner(
            first, subjects.maps, mean, validating, options, training.workspace
        )
        refiner, trust = Refiner(arrays, options), Trust(len(mean))
        changes = {int(at): refiner.change(first[at]) for at in np.flatnonzero(validating)}
        for at, change in changes.items():
            trust.add(change, subjects.maps[at] - mean - first[at])
        slope = trust.slope if self.options.shrink else np.ones_like(trust.slope)
        # A shrunk refiner does no harm, so the first stage's errors stand in for those it has seen.
        held_out = dict(enumerate(first)) if self.options.shrink or not changes else {}
        held_out |= {at: first[at] + slope * change for at, change in changes.items()}
        weights |= prefixed("refiner", arrays | {"trust": slope}) | {f"{CURVES}.refiner": curve}
        return subjects.learned(weights, held_out)

    def output(self, weights: Arrays, features: Arrays) -> Array:
        from rest2task_app.models.tadm.refiner import Refiner

        first, arrays = super().output(weights, features), section("refiner", weights)
        change = Refiner(arrays, self.options.refiner).change(first)
        return np.asarray(first + arrays["trust"] * change)
