"""SwiFUN and BrainVolCNN (Kwon et al. 2025), which differ only in their network.

torch and MONAI take seconds to load, so they are imported where they are first needed.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.contract import CURVES, FitResult, FittedParams, Method
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.examples import TrainingSet, overall_variance
from rest2task_app.models.options import merged
from rest2task_app.models.sample import RestSample
from rest2task_app.models.volume.inputs import Inputs, inputs_for
from rest2task_app.models.volume.options import BrainVolCnnOptions, SwifunOptions, VolumeOptions
from rest2task_app.models.volume.samples import MapSamples
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.rest import Rest

if TYPE_CHECKING:
    from rest2task_app.models.volume.learner import MapLearner

QUICK_LENGTH = {"epochs": 6, "epoch_samples": 48, "batch_size": 2}
QUICK_TRAINING = QUICK_LENGTH | {"learning_rate": 2e-3, "warm_up": 0.05, "restart": 1.0}
QUICK = {"input": "denoised", "target": "difference", "joint": True, "training": QUICK_TRAINING}


class VolumeNetwork(Method):
    """Maps are learned in units of their SD between people, so that their own units do not matter."""

    neural = True
    personal_data = (
        "No participant label and no person's image. The arrays are averages and network weights, "
        "and a one-way hash of each resting run. A large network can memorise what it was trained "
        "on, so share it only where the study's consent allows."
    )
    grid: VolumeGrid
    options: VolumeOptions

    @classmethod
    def check_grid(cls, grid: Grid, options: VolumeOptions) -> str | None:
        if isinstance(grid, VolumeGrid):
            return None
        return (
            f"{cls.name} takes NIfTI volumes, and this has {grid}. "
            "Choose a volume with --space, or another --method."
        )

    @classmethod
    def features_id(cls, options: VolumeOptions) -> str:
        return inputs_for(options).features_id(options)

    @classmethod
    def fit_basis(cls, sample: RestSample, options: VolumeOptions) -> Arrays:
        return inputs_for(options).fit_basis(sample)

    @property
    def fewest_frames(self) -> int:
        return 0 if self.options.input == "connectivity" else self.options.frames

    def transform(self, rest: Rest) -> Arrays:
        return self._inputs({}).transform(rest)

    @classmethod
    def feature_bytes(cls, grid: Grid, options: VolumeOptions, frames: int) -> float:
        if options.input == "connectivity":
            return Ensemble.feature_bytes(grid, options, frames)
        return 9 + 2 * frames

    @classmethod
    def keeps_series(cls, options: VolumeOptions) -> bool:
        return options.input != "connectivity"

    def learn(self, training: TrainingSet) -> FitResult:
        from rest2task_app.models.neural.loop import train
        from rest2task_app.models.neural.task import TrainingTask

        unit = np.sqrt(overall_variance(training.moments.variance)).astype(np.float32)
        mean = np.nan_to_num(training.mean)
        group = Ensemble(self.grid, {}).filled(training.mean) / unit
        weights: Arrays = {"unit": unit, "group": group}
        usual = self._inputs(weights).describe([example for example, _ in training.sampled])
        weights = weights | prefixed("usual", usual)
        inputs = self._inputs(weights)
        origin = mean * (self.options.target == "difference")
        sides = training.split(self.options.validation_share)
        for name, contrasts in self._networks(len(mean)).items():
            taught, checked = (MapSamples(side, inputs, contrasts, origin, unit) for side in sides)
            if not taught:  # the few who have the contrast were all set aside
                taught, checked = checked, taught
            if taught:
                build, table = self._builder(inputs, contrasts), f"{self.name}.training"
                task = TrainingTask(name, table, build, taught, checked, self.options.schedule)
                trained = train(task, training.workspace)
                weights |= prefixed(name, trained.state) | prefixed(CURVES, {name: trained.curve})

        def held_out(method: Method, features: Arrays, fold: int, others: Array) -> Array:
            start = others if self.options.target == "difference" else 0
            return np.asarray(start + self.output(weights, features))

        errors = training.errors(held_out, [(example, 0) for example in sides[1]])
        return FitResult(weights, mean - origin, errors)

    def output(self, weights: Arrays, features: Arrays) -> Array:
        from rest2task_app.models.volume.inference import mean_maps

        return self._each_network(weights, features, mean_maps)

    def attribution(self, fit: FittedParams, features: Arrays, region: Array) -> Array:
        """Each location's part (contrasts x locations) in the mean prediction inside a mask."""
        from rest2task_app.models.volume.inference import integrated_gradients

        parts = partial(integrated_gradients, region=region)
        return np.asarray(fit.gain * self._each_network(fit.weights, features, parts))

    def _each_network(
        self, weights: Arrays, features: Arrays, apply: Callable[..., Array]
    ) -> Array:
        from rest2task_app.models.neural.running import restored

        inputs, result = self._inputs(weights), np.zeros_like(weights["group"])
        for name, contrasts in self._networks(len(result)).items():
            if state := section(name, weights):
                learner = restored(self._builder(inputs, contrasts)(), state)
                result[contrasts] = apply(learner, inputs, features, contrasts)
        return np.asarray(weights["unit"] * result)

    def _networks(self, contrasts: int) -> dict[str, list[int]]:
        """Each network's name and contrasts."""
        if self.options.joint:
            return {"network": list(range(contrasts))}
        return {f"contrast{at + 1}": [at] for at in range(contrasts)}

    def _builder(self, inputs: Inputs, contrasts: list[int]) -> Callable[[], "MapLearner"]:
        from rest2task_app.models.volume.learner import MapLearner

        assert inputs.group is not None
        channels = inputs.channels(len(contrasts))
        return partial(
            MapLearner, self.options, self.grid.voxels, channels, inputs.group[contrasts]
        )

    def _inputs(self, weights: Arrays) -> Inputs:
        group, usual = weights.get("group"), section("usual", weights)
        return inputs_for(self.options)(self.grid, self.basis, self.options, group, usual)


class Swifun(VolumeNetwork):
    name = "swifun"
    options_type = SwifunOptions
    quick: ClassVar[dict[str, Any]] = merged(
        QUICK, {"width": 12, "attention_window": 4, "dropout": 0.0, "norm": "group"}
    )


class BrainVolCnn(VolumeNetwork):
    name = "brainvolcnn"
    options_type = BrainVolCnnOptions
    quick: ClassVar[dict[str, Any]] = merged(QUICK, {"width": 8})
