"""The training people's mean map: what can be said without looking at the person."""

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.contract import FitResult, Method
from rest2task_app.models.examples import TrainingSet
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.rest import Rest


class GroupMean(Method):
    name = "groupmean"
    reads_rest = False

    @classmethod
    def fit_basis(cls, sample: RestSample, options: Options) -> Arrays:
        return {}

    def transform(self, rest: Rest) -> Arrays:
        return {}

    @classmethod
    def feature_bytes(cls, grid: Grid, options: Options, frames: int) -> float:
        return 1

    def learn(self, training: TrainingSet) -> FitResult:
        return FitResult({}, np.zeros_like(training.mean), training.errors(_mean_of_others))

    def output(self, weights: Arrays, features: Arrays) -> Array:
        return np.zeros((1, self.grid.size), np.float32)


def _mean_of_others(method: Method, features: Arrays, fold: int, others: Array) -> Array:
    return others
