"""What every method provides, and the training and prediction that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.examples import Example, TrainingSet
from rest2task_app.models.following import Turn
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.models.seeded import LanguageSide, language_side
from rest2task_app.models.sums import Spread, here
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.regions import language_regions
from rest2task_app.signal.rest import Rest

PRIOR_SUBJECTS = 6  # the weight of the whole map's error in each location's
SIDE = "language side"  # among a session's features
CURVES = "curve"  # the prefix of learning curves, in a basis or in weights


@dataclass(frozen=True)
class FittedParams:
    """A prediction is `mean + gain * (output - offset)`. Maps are contrasts x locations."""

    mean: Array  # the group mean; NaN where nobody was measured
    sd: Array  # of the error of a prediction against one new run
    gain: Array  # contrasts x 1
    offset: Array
    weights: Arrays

    def to_arrays(self) -> Arrays:
        maps = {"mean": self.mean, "sd": self.sd, "gain": self.gain, "offset": self.offset}
        return maps | prefixed("weights", self.weights)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "FittedParams":
        maps = {name: arrays[name] for name in ("mean", "sd", "gain", "offset")}
        return cls(**maps, weights=section("weights", arrays))


@dataclass(frozen=True)
class FitResult:
    """What a method has learned from one training set."""

    weights: Arrays
    offset: Array
    errors: Arrays  # over held-out people, the sum of the `squares` and their `count`


class Method(ABC):
    """Rest becomes features through a basis, which is learned from rest alone and so can serve
    all folds. Whatever depends on task maps is learned in `learn`, from one fold's people."""

    name: ClassVar[str]
    options_type: ClassVar[type[Options]] = Options  # whose defaults are the `paper` preset
    quick: ClassVar[dict[str, Any]] = {}  # what the `quick` preset changes
    extends: ClassVar[str | None] = None  # a method whose table in --config applies here too
    neural: ClassVar[bool] = False  # one fit takes the whole machine, or all of torchrun's
    reads_rest: ClassVar[bool] = True
    personal_data: ClassVar[str | None] = None  # for the card, where a bundle holds more than usual

    def __init__(self, grid: Grid, basis: Arrays, options: Options | None = None) -> None:
        self.grid, self.basis, self.options = grid, basis, options or self.options_type()

    @classmethod
    def check_grid(cls, grid: Grid, options: Any) -> str | None:
        """Why the method cannot work on this grid, if it cannot."""
        return None

    @classmethod
    def features_id(cls, options: Any) -> str:
        """Methods and options with one id have one basis and the same features, computed once."""
        return cls.name

    @classmethod
    @abstractmethod
    def fit_basis(cls, sample: RestSample, options: Any) -> Arrays: ...

    @abstractmethod
    def transform(self, rest: Rest) -> Arrays:
        """A person's features. They are cached, so they should be small."""

    @classmethod
    def feature_bytes(cls, grid: Grid, options: Any, frames: int) -> float:
        """About how large a session's features are at each location, for checking free space."""
        return 12 * grid.size if grid.kind == "parcels" else 200

    @classmethod
    def keeps_series(cls, options: Any) -> bool:
        """Whether the features hold the frames themselves, which must not stay in an output folder."""
        return False

    @property
    def fewest_frames(self) -> int:
        """The usable frames that one of a person's runs must have."""
        return 0

    @abstractmethod
    def learn(self, training: TrainingSet) -> FitResult: ...

    @abstractmethod
    def output(self, weights: Arrays, features: Arrays) -> Array:
        """Contrasts x locations, before the offset is taken off."""

    def network_contributions(self, fit: FittedParams, features: Arrays) -> Array | None:
        """Each network's share (contrasts x networks) of how a prediction differs from the mean."""
        return None

    def curves(self, fit: FittedParams) -> Arrays:
        """For each stage that was trained in epochs: epochs x (training loss, validation score)."""
        return section(CURVES, self.basis) | section(CURVES, fit.weights)

    @property
    def networks(self) -> Array | None:
        """The maps (networks x locations) that `network_contributions` refers to."""
        return self.basis.get("networks")

    @property
    def follows_side(self) -> bool:
        """Whether language maps are turned towards the person's side."""
        return self.reads_rest and bool(language_regions(self.grid))

    def turn(self, features: Arrays) -> Turn:
        """How far a session's language maps are turned to the right."""
        if SIDE not in features:
            return Turn(self.grid, 0)
        return Turn.of(LanguageSide.from_array(features[SIDE]).index, self.grid, features["valid"])

    def features(self, rest: Rest, with_side: bool = True) -> Arrays:
        """A caller that has the language side already, or needs none, can do without."""
        features = {"valid": rest.valid, **self.transform(rest)}
        if with_side and self.follows_side:
            features[SIDE] = language_side(rest, self.grid, resamples=0).to_array()
        return features

    def fit(
        self,
        examples: Sequence[Example],
        workspace: Workspace | None = None,
        spread: Spread | None = None,
    ) -> FittedParams:
        """`spread` shares the sums over people among workers."""
        training = TrainingSet.of(examples, workspace or Workspace(), spread or here(self))
        learned = self.learn(training)
        sd = error_sd(learned.errors, training.mean)
        gain = np.ones((len(training.mean), 1), np.float32)
        return FittedParams(training.mean, sd, gain, learned.offset, learned.weights)

    def predict(self, fit: FittedParams, features: Arrays) -> Array:
        """Contrasts x locations; NaN where the person has no signal."""
        maps = fit.mean + fit.gain * (self.output(fit.weights, features) - fit.offset)
        maps = np.where(features["valid"], maps, np.nan).astype(np.float32)
        return self.turn(features).maps(maps, fit.mean)


def error_sd(errors: Arrays, mean: Array) -> Array:
    """Each location's error, drawn towards the whole map's so that few people suffice."""
    total, count = errors["squares"], errors["count"]
    overall = total.sum(1, keepdims=True) / np.maximum(count.sum(1, keepdims=True), 1)
    variance = (total + PRIOR_SUBJECTS * overall) / (count + PRIOR_SUBJECTS)
    return np.where(np.isfinite(mean) & (overall > 0), np.sqrt(variance), np.nan).astype(np.float32)
