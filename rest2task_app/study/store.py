"""Small handles to grids and methods in the cache, which any process can open."""

from dataclasses import dataclass
from functools import lru_cache

from rest2task_app.arrays import Arrays
from rest2task_app.models.contract import Method
from rest2task_app.models.options import Options
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.cache import Cache, digest
from rest2task_app.signal.grid import Grid, grid_from_arrays
from rest2task_app.study.sessions import Session


def store(cache: Cache, arrays: Arrays) -> str:
    """Put arrays in the cache under a key made from their values."""
    if not cache.has(key := digest(arrays)):
        cache.write(key, arrays)
    return key


def timed_key(visit: Session) -> str:
    """Of a visit's `Rest`. A small change of TR leaves its denoised runs as they are, but not this."""
    return digest(visit.key, [run.tr for run in visit.runs])


@dataclass(frozen=True)
class GridHandle:
    cache: Cache
    key: str

    @classmethod
    def of(cls, cache: Cache, grid: Grid) -> "GridHandle":
        """Every group run starts with its grid, so its claim on the cache starts here."""
        cache.claim()
        return cls(cache, store(cache, grid.to_arrays()))

    def open(self) -> Grid:
        return _open_grid(self)


@dataclass(frozen=True)
class MethodHandle:
    grid: GridHandle
    name: str
    basis_key: str
    options: Options = Options()  # noqa: RUF009
    seed: int = 0
    minutes: float | None = None  # use only this much of each person's rest

    def open(self) -> Method:
        return _open_method(self.grid, self.name, self.basis_key, self.options)

    def features_key(self, visit: Session) -> str:
        method = (
            self.grid.key,
            METHODS[self.name].features_id(self.options),
            self.basis_key,
            self.minutes,
        )
        return digest("features", method, timed_key(visit))


@lru_cache(maxsize=2)
def _open_grid(stored: GridHandle) -> Grid:
    return grid_from_arrays(stored.cache.read(stored.key))


@lru_cache(maxsize=len(METHODS))  # each visit opens all of a run's methods in turn
def _open_method(grid: GridHandle, name: str, basis_key: str, options: Options) -> Method:
    return METHODS[name](grid.open(), grid.cache.read(basis_key), options)
