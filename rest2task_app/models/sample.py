"""The rest of a sample of people, from which methods learn their basis."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Moments
from rest2task_app.runtime.workspace import Workspace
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


@dataclass
class RestSample:
    """What several methods need is computed once, and only when one of them asks."""

    grid: Grid
    # Applies a picklable function to each person's rest, wherever the work runs, in a fixed order.
    each: Callable[[Callable[[Rest], Any]], Iterator[Any]]
    workspace: Workspace = field(default_factory=Workspace)
    atlas: Array | None = None  # a label for each location

    @property
    def regions(self) -> Array:
        """A label for each location, between which a subject's connectivity is profiled."""
        return self.parcels if self.grid.geometry else np.arange(self.grid.size)

    @property
    def seed(self) -> int:
        return self.workspace.seed

    def means(self, summary: Callable[[Rest], Arrays]) -> Arrays:
        """The average over people of each array of a summary, passing over NaN."""
        sums: dict[str, Moments] = defaultdict(Moments)
        for summarised in self.each(summary):
            for name, values in summarised.items():
                sums[name].add(values)
        return {name: np.nan_to_num(moments.mean) for name, moments in sums.items()}

    @cached_property
    def components(self) -> Array:
        return group_components(self.each(own_components))

    @cached_property
    def parcels(self) -> Array:
        if self.atlas is not None:
            return self.atlas
        count = int(np.clip(self.grid.size // LOCATIONS_PER_PARCEL, 1, MOST_PARCELS))
        geometry = self.grid.geometry
        return data_parcels(
            self.components, geometry.points if geometry else None, count, self.seed
        )

    def networks(self, count: int) -> Array:
        """Group ICA maps: `count`, or fewer where the grid or the data cannot hold so many."""
        count = max(min(count, self.grid.size // LOCATIONS_PER_NETWORK), 1)
        return independent_maps(self.components, count, self.seed)


def sampled(count: int, seed: int) -> list[int]:
    """Choose which of a study's sessions make the sample."""
    return sorted(np.random.default_rng(seed).permutation(count)[:SAMPLED_SESSIONS].tolist())


def common_mask(usable: Sequence[Array]) -> Array:
    """Find the locations where most sessions have signal, from a mask of each."""
    return np.asarray(np.count_nonzero(usable, axis=0) > len(usable) / 2)
