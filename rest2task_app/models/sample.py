"""The rest of a sample of people, from which methods learn their basis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Moments
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.networks import (
    data_parcels,
    group_components,
    independent_maps,
    own_components,
)
from rest2task_app.signal.rest import Rest

LOCATIONS_PER_NETWORK = 8
LOCATIONS_PER_PARCEL = 60
MOST_PARCELS = 100
SAMPLED_SESSIONS = 100  # group networks hardly improve beyond this
MOST_KEPT_BYTES = 1.5e9  # of a reduced sample; that of 100 people on 3 mm voxels fits


@dataclass(frozen=True)
class ReducedSample:
    """Each person's rest, reduced to its leading components on cells.

    It is kept in memory where it fits. Otherwise each pass reduces it again, to the same values.
    """

    cells: Cells
    people: Callable[[], Iterable[Arrays]]
    components: Array  # the group's, x cells
    usual: Arrays  # each location's mean `variance` and log `amplitude`

    @classmethod
    def of(cls, sample: "RestSample") -> "ReducedSample":
        reduce_all = sample.reductions or partial(sample.each, partial(reduce_rest, sample.grid))
        usual = {"variance": Moments(), "amplitude": Moments()}
        kept: list[Arrays] = []
        room = MOST_KEPT_BYTES

        def keep(person: Arrays) -> Array:
            nonlocal room
            for name, moments in usual.items():
                moments.add(person[name])
            kept.append(_compact(person))
            if (room := room - kept[-1]["components"].nbytes) < 0:
                kept.clear()
            return person["components"]

        def people() -> Iterable[Arrays]:
            return kept or map(_compact, reduce_all())

        components = group_components(map(keep, reduce_all()))
        means = {name: np.nan_to_num(moments.mean) for name, moments in usual.items()}
        return cls(_cells_of(sample.grid), people, components, means)

    def rests(self) -> Iterator[Rest]:
        """Yield rests that have a frame for each component, and the covariance of those."""
        for person in self.people():
            frames, sd = len(person["components"]), person["sd"]
            series = person["components"] * (sd * np.float32(frames**0.5))
            yield Rest(series, sd > 0, np.arange(frames), np.ones(frames))


@dataclass
class RestSample:
    """What several methods need is computed once, and only when one of them asks."""

    grid: Grid
    # Applies a picklable function to each person's rest, wherever the work runs, in a fixed order.
    each: Callable[[Callable[[Rest], Any]], Iterator[Any]]
    workspace: Workspace = field(default_factory=Workspace)
    atlas: Array | None = None  # a label for each location
    # Yields `reduce_rest` of each person, where there is a quicker way to it than `each`.
    reductions: Callable[[], Iterator[Arrays]] | None = None
    _cell_parcels: dict[int, Array] = field(default_factory=dict, init=False)

    @property
    def regions(self) -> Array:
        """A label for each location, between which a subject's connectivity is profiled."""
        if not self.grid.geometry:
            return np.arange(self.grid.size)
        if self.atlas is not None:
            return self.atlas
        return np.asarray(self.cell_parcels(self._parcel_count)[self.reduced.cells.labels])

    @property
    def seed(self) -> int:
        return self.workspace.seed

    @cached_property
    def reduced(self) -> ReducedSample:
        return ReducedSample.of(self)

    @cached_property
    def components(self) -> Array:
        """The group's principal components x locations."""
        if self._cells_are_locations:
            return self.reduced.components
        return group_components(self.each(own_components))

    @cached_property
    def parcels(self) -> Array:
        if self.atlas is not None:
            return self.atlas
        if self._cells_are_locations:
            return self.cell_parcels(self._parcel_count)
        points = self.grid.geometry.points if self.grid.geometry else None
        return data_parcels(self.components, points, self._parcel_count, self.seed)

    def networks(self, count: int) -> Array:
        """Group ICA maps: `count`, or fewer where the grid or the data cannot hold so many."""
        return _networks(self.components, count, self.seed)

    def cell_networks(self, count: int) -> Array:
        """The same on cells."""
        return _networks(self.reduced.components, count, self.seed)

    def cell_parcels(self, count: int) -> Array:
        """Give each cell one of `count` labels."""
        if count not in self._cell_parcels:
            components, points = self.reduced.components, self.reduced.cells.geometry.points
            self._cell_parcels[count] = data_parcels(components, points, count, self.seed)
        return self._cell_parcels[count]

    @property
    def _cells_are_locations(self) -> bool:
        """Whether what is found on cells serves for the locations as it is."""
        return bool(self.grid.geometry) and len(_cells_of(self.grid).sizes) == self.grid.size

    @property
    def _parcel_count(self) -> int:
        return int(np.clip(self.grid.size // LOCATIONS_PER_PARCEL, 1, MOST_PARCELS))


def reduce_rest(grid: Grid, rest: Rest) -> Arrays:
    """Return all that a `ReducedSample` needs of one person."""
    coarse = _cells_of(grid).rest(rest)
    return {
        "components": own_components(coarse),
        "sd": 1 / np.where(coarse.inverse_sd > 0, coarse.inverse_sd, np.inf),
        "variance": 1 / np.where(rest.valid, rest.inverse_sd, np.nan) ** 2,
        "amplitude": rest.log_amplitude(),
    }


def means(summaries: Iterable[Arrays]) -> Arrays:
    """Average each array of a summary over people, passing over NaN."""
    sums: dict[str, Moments] = defaultdict(Moments)
    for summary in summaries:
        for name, values in summary.items():
            sums[name].add(values)
    return {name: np.nan_to_num(moments.mean) for name, moments in sums.items()}


def sampled(count: int, seed: int) -> list[int]:
    """Choose which of a study's sessions make the sample."""
    return sorted(np.random.default_rng(seed).permutation(count)[:SAMPLED_SESSIONS].tolist())


def common_mask(usable: Sequence[Array]) -> Array:
    """Find the locations where most sessions have signal, from a mask of each."""
    return np.asarray(np.count_nonzero(usable, axis=0) > len(usable) / 2)


def _cells_of(grid: Grid) -> Cells:
    assert grid.geometry is not None
    return Cells.chosen_for(grid.geometry)


def _networks(components: Array, count: int, seed: int) -> Array:
    most = max(components.shape[1] // LOCATIONS_PER_NETWORK, 1)
    return independent_maps(components, min(count, most), seed)


def _compact(person: Arrays) -> Arrays:
    return {"components": person["components"].astype(np.float16), "sd": person["sd"].copy()}
