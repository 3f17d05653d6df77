"""The contract of a set of views: ways to pass a group map through a person's rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.regional import Regions
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.tensors import as_array
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.rest import Rest

REGIONAL = "regional weights"  # a family of one view, which is learned from the task maps

T = TypeVar("T")


class PersonViews(Protocol):
    """One person's views of some group maps, without the regional one."""

    def at(self, locations: slice) -> Array:
        """Write them out, as contrasts x views x some locations."""

    def weighted(self, coefficients: Array) -> Array:
        """Add them up by contrasts x views. A last, regional coefficient is passed over."""


@dataclass(frozen=True)
class WrittenViews:
    """Views that are small enough to be written out at once."""

    views: Array  # contrasts x views x locations

    def at(self, locations: slice) -> Array:
        return self.views[..., locations]

    def weighted(self, coefficients: Array) -> Array:
        weights = coefficients[:, : self.views.shape[1]].astype(np.float32)
        return np.asarray(np.vecmat(weights, self.views))


def listing(families: Iterable[str]) -> Arrays:
    """Return the part of a basis that says which families of views a model uses, and in what order."""
    return {"families": as_array("\n".join(families).encode())}


class Views(ABC):
    """Features depend on rest alone; every view is linear in the group map that it is given."""

    def __init__(self, grid: Grid, basis: Arrays) -> None:
        self.grid, self.basis = grid, basis

    @cached_property
    def families(self) -> list[str]:
        return self.basis["families"].tobytes().decode().split("\n")

    def uses(self, *families: str) -> bool:
        """Whether the model has any of these families. What the others need is not computed."""
        return not set(families).isdisjoint(self.families)

    @classmethod
    @abstractmethod
    def fit_basis(cls, sample: RestSample) -> Arrays: ...

    @abstractmethod
    def transform(self, rest: Rest) -> Arrays: ...

    @property
    @abstractmethod
    def regions(self) -> Regions:
        """Those over which regional weights are learned."""

    @abstractmethod
    def prepare(self, group: Array) -> Arrays:
        """Do what depends on the group maps (contrasts x locations, no NaN) alone, once for all."""

    @abstractmethod
    def of(self, prepared: Arrays, features: Arrays) -> PersonViews: ...

    def in_order(self, by_family: Mapping[str, Sequence[T]]) -> list[T]:
        """List the views of the model's families, as its coefficients have them."""
        return [view for name in self.families if name != REGIONAL for view in by_family[name]]
