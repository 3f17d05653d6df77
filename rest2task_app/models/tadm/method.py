"""TADM, which maps each location's series to its activation, and TADM-CGAN, which refines that."""

from typing import Any, ClassVar

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.contract import CURVES, FitResult, Method
from rest2task_app.models.examples import TrainingSet
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.models.tadm.options import TadmCganOptions, TadmOptions
from rest2task_app.models.tadm.stage import Subjects, Trust, mean_of
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.rest import Rest

QUICK_ENCODER = {"points": 128, "heads": 2, "channels": (16, 32), "latent": 16}


class Tadm(Method):
    name = "tadm"
    options_type: ClassVar[type[Options]] = TadmOptions
    options: TadmOptions
    quick: ClassVar[dict[str, Any]] = {"encoder": QUICK_ENCODER | {"training": {"epochs": 4}}}
    neural = True
    personal_data = (
        "Per-person data. With the default regressor the arrays hold support vectors: each training "
        "person's features of rest at every location, and coefficients that reveal much of their "
        "task maps. The components of tadmcgan are combinations of those maps. There is no "
        "participant label, but share this model only as you may share the people's images. It "
        "also holds a one-way hash of each resting run."
    )

    @classmethod
    def features_id(cls, options: TadmOptions) -> str:
        return f"tadm {options.encoder!r}"

    @classmethod
    def fit_basis(cls, sample: RestSample, options: TadmOptions) -> Arrays:
        from rest2task_app.models.tadm.encoder import learn_encoder

        return learn_encoder(sample, options.encoder)

    def transform(self, rest: Rest) -> Arrays:
        from rest2task_app.models.tadm.encoder import describe

        return {"latent": describe(rest, self.basis, self.options.encoder)}

    @classmethod
    def feature_bytes(cls, grid: Grid, options: TadmOptions, frames: int) -> float:
        return 2 * options.encoder.latent + 1

    def learn(self, training: TrainingSet) -> FitResult:
        subjects, weights, held_out = self.first_stage(training)
        return subjects.learned(weights, dict(enumerate(held_out)))

    def first_stage(self, training: TrainingSet) -> tuple[Subjects, Arrays, Array]:
        """The people, the weights, and each person's out-of-fold deviation from the mean."""
        from rest2task_app.models.tadm.regression import out_of_fold, regress

        options = self.options.regression
        subjects = Subjects.of(training, options.people, self.options.encoder.latent)
        held_out = out_of_fold(subjects.features, subjects.maps, subjects.folds, options)
        held_out *= subjects.valid
        trust = (
            _trust(subjects, held_out) if self.options.shrink else np.ones_like(held_out[0, :, :1])
        )
        held_out *= trust
        weights = prefixed("regression", regress(subjects.features, subjects.maps, options))
        return subjects, weights | {"trust": trust}, held_out

    def output(self, weights: Arrays, features: Arrays) -> Array:
        from rest2task_app.models.tadm.regression import deviations

        maps = deviations(section("regression", weights), features["latent"][:, None])[0]
        return np.asarray(maps * weights["trust"] * features["valid"])


def _trust(subjects: Subjects, held_out: Array) -> Array:
    trust, folds = Trust(subjects.maps.shape[1]), subjects.folds
    for fold in np.unique(folds):
        mean = mean_of(subjects.maps, folds != fold)
        for at in np.flatnonzero(folds == fold):
            trust.add(held_out[at], subjects.maps[at] - mean)
    return trust.slope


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
