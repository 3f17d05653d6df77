"""Bring the surveyed maps onto one grid and into the cache, one person at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast, MapFile
from rest2task_app.errors import InputError
from rest2task_app.models.examples import Moments
from rest2task_app.runtime.cache import Cache, digest
from rest2task_app.runtime.files import check_present
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import read_map
from rest2task_app.stats.features import Features
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.map_sets import MapSet, SubjectMaps, Survey
from rest2task_app.study.store import GridHandle

SAMPLED_SUBJECTS = (
    24  # of each kind, for the grid; which locations are used is decided on everybody
)


@dataclass(frozen=True)
class Stack:
    """People x locations in the cache: one contrast of one kind of map, or a measure of rest."""

    cache: Cache
    keys: dict[str, str]  # of each person's entry
    row: int  # in an entry
    size: int
    fits: dict[str, str]  # where a fit predicted the person

    def among(self, people: Sequence[str]) -> tuple[str, ...]:
        """Someone who is alone in their fold cannot be told from its mean."""
        people = [person for person in people if person in self.keys]
        sizes = Counter(self.fits.get(person) for person in people)
        return tuple(person for person in people if sizes[self.fits.get(person)] > 1)

    def features(self, people: Sequence[str]) -> Features:
        rows = [partial(self.cache.read_row, self.keys[p], "maps", self.row) for p in people]
        folds = np.unique([self.fits.get(person, "") for person in people], return_inverse=True)[1]
        return Features(rows, self.size, folds)


@dataclass(frozen=True)
class MapMatrix:
    space: Space
    grid: Grid
    stacks: dict[str, dict[Contrast, Stack]]  # by kind of map
    excluded: list[Exclusion]

    @property
    def people(self) -> list[str]:
        stacks = (stack for own in self.stacks.values() for stack in own.values())
        return sorted({person for stack in stacks for person in stack.keys})


def open_library(job: Job, pool: Pool, survey: Survey) -> MapMatrix:
    grid = _grid(job, pool, survey.kinds)
    maps = sum(len(kind.holdings) * len(kind.contrasts) for kind in survey.kinds)
    job.cache.reserve(4 * maps * grid.open().size)
    library = MapMatrix(survey.space, grid.open(), {}, list(survey.excluded))
    for kind in survey.kinds:
        results = pool.map(partial(attempt, partial(_store, grid)), kind.holdings, "Reading maps")
        stored = {}
        for holding, result in zip(kind.holdings, results, strict=True):
            if isinstance(result, InputError):
                library.excluded.append(Exclusion(holding.subject, None, str(result)))
            else:
                stored[holding] = result
        stacks = {
            contrast: _stack(grid, kind, row, stored, library.excluded)
            for row, contrast in enumerate(kind.contrasts)
        }
        library.stacks[kind.name] = {c: stack for c, stack in stacks.items() if stack.keys}
    if not library.people:
        raise InputError(f"No person's maps can be used, such as {library.excluded[-1]}")
    return library


def _stack(
    grid: GridHandle,
    kind: MapSet,
    row: int,
    stored: dict[SubjectMaps, tuple[str, Array]],
    excluded: list[Exclusion],
) -> Stack:
    """Of those whose map covers half of what is usual. The others are added to `excluded`."""
    usual = np.median([counts[row] for _, counts in stored.values() if counts[row]] or [1])
    keys = {h.subject: key for h, (key, counts) in stored.items() if 2 * counts[row] >= usual}
    fits = {holding.subject: holding.fit for holding in stored}
    whole = Stack(grid.cache, keys, row, grid.open().size, fits)
    kept = {person: keys[person] for person in whole.among(list(keys))}
    for holding in (holding for holding in stored if holding.subject not in kept):
        if holding.subject in keys:
            finding = "is the only one of its fold. Evaluate with fewer --folds"
        else:
            finding = "covers less than half of the usual" if holding.maps[row] else "is absent"
        reason = f"the {kind.name} map of {kind.contrasts[row]} {finding}."
        excluded.append(Exclusion(holding.subject, None, reason))
    return Stack(grid.cache, kept, row, whole.size, fits)


def _grid(job: Job, pool: Pool, kinds: Sequence[MapSet]) -> GridHandle:
    """The last kind's usual lattice, which is a model's if there is one, without its empty parts."""
    samples = [own[:: len(own) // SAMPLED_SUBJECTS + 1] for kind in kinds if (own := kind.holdings)]
    paths = [maps[0].file.path for own in samples[-1:] for h in own for maps in h.maps if maps]
    opened = [attempt(open_image, path) for path in paths]
    if not (grids := [image.grid for image in opened if not isinstance(image, InputError)]):
        raise InputError(f"No task map can be read. {''.join(map(str, opened[:1]))}")
    usual = Counter(grid.lattice_id for grid in grids).most_common(1)[0][0]
    lattice = next(grid for grid in grids if grid.lattice_id == usual)
    task = partial(attempt, partial(_covered, GridHandle.of(job.cache, lattice)))
    mask = np.zeros(lattice.size, bool)
    for sample in samples:
        found = [r for r in pool.map(task, sample, "Masking") if not isinstance(r, InputError)]
        mask |= 4 * np.sum(found, 0) >= max(len(found), 1)
    return GridHandle.of(job.cache, lattice.subset(mask) if mask.any() else lattice)


def _covered(lattice: GridHandle, holding: SubjectMaps) -> Array:
    firsts = [_read(maps[0], lattice.open()) for maps in holding.maps if maps]
    return np.asarray(np.isfinite(firsts).reshape(-1, lattice.open().size).any(0))


def _store(stored: GridHandle, holding: SubjectMaps) -> tuple[str, Array]:
    """The entry's key, and how many locations each of its maps covers."""

    def averaged() -> Arrays:
        maps = np.full((len(holding.maps), stored.open().size), np.nan, np.float32)
        for row, runs in enumerate(holding.maps):
            moments = Moments()
            for found in runs:
                moments.add(_read(found, stored.open()))
            maps[row] = moments.mean if runs else np.nan
        return {"maps": maps}

    for found in (found for runs in holding.maps for found in runs):
        check_present(found.file.path)
    key = digest(
        "stacked", stored.key, [[(m.file.path, m.row) for m in own] for own in holding.maps]
    )
    return key, np.isfinite(stored.cache.get(key, averaged)["maps"]).sum(1)


def _read(found: MapFile, grid: Grid) -> Array:
    path = found.file.path
    unnamed = not found.file.get("space")
    if unnamed and isinstance(grid, VolumeGrid) and not grid.aligns_with(open_image(path).grid):
        raise InputError(
            f"{path} names no space, and its voxels are not those of the other maps. If it is in "
            "their space, add that to its name; if not, transform it first."
        )
    return read_map(path, found.row, grid)
