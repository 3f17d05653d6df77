"""The contract of a set of views: ways to pass a group map through a person's rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeAlias

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.sample import RestSample
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.rest import Rest

# From a person's features to their views: maps x views x locations.
Viewer: TypeAlias = Callable[[Arrays], Array]


class Views(ABC):
    """Features depend on rest alone; every view is linear in the group map that it is given."""

    families: ClassVar[tuple[str, ...]]  # of each view, in order

    def __init__(self, grid: Grid, basis: Arrays) -> None:
        self.grid, self.basis = grid, basis

    @classmethod
    @abstractmethod
    def fit_basis(cls, sample: RestSample) -> Arrays: ...

    @abstractmethod
    def transform(self, rest: Rest) -> Arrays: ...

    @abstractmethod
    def viewer(self, group: Array) -> Viewer:
        """Prepare for group maps (maps x locations, no NaN), once for all people."""
