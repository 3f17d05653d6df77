"""What a network sees of a person: windows of their rest, or views of its connectivity."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import InputError
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.examples import Example, Moments
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.models.volume.options import VolumeOptions
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.rest import Rest

Subject: TypeAlias = Example | Arrays  # their features, in the cache or in memory


@dataclass(frozen=True)
class Inputs(ABC):
    """A person gives one or more samples, each of channels x locations."""

    grid: Grid
    basis: Arrays
    options: VolumeOptions
    group: Array | None = None  # the group maps, for reading; contrasts x locations, without NaN
    usual: Arrays | None = None  # what `describe` found

    @classmethod
    @abstractmethod
    def features_id(cls, options: VolumeOptions) -> str: ...

    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        return {}

    @abstractmethod
    def transform(self, rest: Rest) -> Arrays: ...

    def describe(self, examples: Sequence[Example]) -> Arrays:
        """What reading needs to know of the training people."""
        return {}

    @abstractmethod
    def channels(self, contrasts: int) -> int: ...

    @abstractmethod
    def count(self, subject: Subject) -> int: ...

    @abstractmethod
    def read(self, subject: Subject, index: int, contrasts: Sequence[int]) -> Array: ...

    def blank(self, subject: Subject, index: int) -> Array:
        """The part of a sample (locations) that owes nothing to the fluctuations of the rest."""
        return np.zeros(self.grid.size, np.float32)


class Windows(Inputs):
    """Consecutive usable frames of one run. The voxel means are stored apart from them, as half
    precision would otherwise lose fluctuations of 1%."""

    @classmethod
    def features_id(cls, options: VolumeOptions) -> str:
        return f"windows of {options.frames}"

    def transform(self, rest: Rest) -> Arrays:
        size, runs = self.options.frames, rest.runs()
        places = [
            (at, start)
            for at, (frames, _) in enumerate(runs)
            for start in range(frames.start, frames.stop - size + 1, size)
        ]
        if not places:
            raise InputError(f"No run has the {size} usable frames of a window.")
        windows = np.empty((len(places), size, self.grid.size), np.float16)
        for window, (_, start) in zip(windows, places, strict=True):
            window[:] = rest.series[start : start + size]
        peaks = [(rest.series[frames].max(0) + level).max() for frames, level in runs]
        return {
            "windows": windows,
            "run": np.array([at for at, _ in places]),
            "level": np.array([level for _, level in runs], np.float32),
            "peak": np.array(peaks, np.float32),
            "inverse_sd": rest.inverse_sd,
        }

    def channels(self, contrasts: int) -> int:
        return self.options.frames

    def count(self, subject: Subject) -> int:
        return len(_part(subject)("run"))

    def read(self, subject: Subject, index: int, contrasts: Sequence[int]) -> Array:
        part = _part(subject)
        window = part("windows", index).astype(np.float32)
        if self.options.input == "zscore":
            window *= part("inverse_sd")
        elif self.options.input == "scaled":
            window /= part("peak")[part("run")[index]]
            window += self.blank(subject, index)
        return window

    def blank(self, subject: Subject, index: int) -> Array:
        if self.options.input != "scaled":
            return super().blank(subject, index)
        part = _part(subject)
        run = int(part("run")[index])
        return np.asarray(part("level", run) / part("peak")[run])


class Connectivity(Inputs):
    """The ensemble's views of each group map, less the training people's mean, at unit spread."""

    @classmethod
    def features_id(cls, options: VolumeOptions) -> str:
        return Ensemble.features_id(Options())

    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        return Ensemble.fit_basis(sample, Options())

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.grid, self.basis)

    def transform(self, rest: Rest) -> Arrays:
        return self.ensemble.transform(rest)

    def describe(self, examples: Sequence[Example]) -> Arrays:
        views = Moments()
        for example in examples:
            features = example.features()
            views.add(np.where(features["valid"], self._view(features), np.nan))
        spread = np.sqrt(np.nan_to_num(views.variance).mean(-1, keepdims=True))
        return {"centre": np.nan_to_num(views.mean), "spread": np.where(spread > 0, spread, 1)}

    def channels(self, contrasts: int) -> int:
        assert self.usual is not None
        return int(contrasts * self.usual["spread"].shape[1])

    def count(self, subject: Subject) -> int:
        return 1

    def read(self, subject: Subject, index: int, contrasts: Sequence[int]) -> Array:
        assert self.usual is not None
        features = subject.features() if isinstance(subject, Example) else subject
        views = (self._view(features) - self.usual["centre"]) / self.usual["spread"]
        return np.asarray(views[list(contrasts)].reshape(-1, self.grid.size) * features["valid"])

    def _view(self, features: Arrays) -> Array:
        return self.ensemble.views.of(self._prepared, features).at(slice(None))

    @cached_property
    def _prepared(self) -> Arrays:
        assert self.group is not None
        return self.ensemble.views.prepare(self.group)

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in vars(self).items() if k not in ("ensemble", "_prepared")}


def inputs_for(options: VolumeOptions) -> type[Inputs]:
    """Choose what the network sees, by its option `input`."""
    return Connectivity if options.input == "connectivity" else Windows


def _part(subject: Subject) -> Callable[..., Array]:
    if isinstance(subject, Example):
        return subject.feature
    return lambda name, *index: np.asarray(subject[name][index])
