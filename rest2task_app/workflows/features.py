"""Learn what depends on rest alone, from a sample of the study: the mask and each method's basis."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.spaces import check_named_space
from rest2task_app.errors import InputError
from rest2task_app.models.options import Options
from rest2task_app.models.registry import METHODS
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.cache import digest
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import read_atlas
from rest2task_app.signal.networks import OWN_COMPONENTS
from rest2task_app.signal.rest import Rest
from rest2task_app.study.dataset import Job
from rest2task_app.study.rest import LEAST_COVERAGE, load_session, usable_positions
from rest2task_app.study.sessions import Session
from rest2task_app.study.store import GridHandle, MethodHandle, store, timed_key
from rest2task_app.study.survey import Study
from rest2task_app.workflows.storage import check_storage

SAMPLED_VISITS = 100  # group networks hardly improve beyond this, and the rest are read only once


@dataclass(frozen=True)
class Bases:
    grid: GridHandle
    methods: dict[str, MethodHandle]
    regions_key: str  # of the labels between which connectivity is profiled


def learn_bases(
    job: Job,
    pool: Pool,
    study: Study,
    lattice: Grid,
    chosen: Mapping[str, Options],
    masked: bool = False,
) -> Bases:
    """With `masked`, the lattice's columns are already the ones to model."""
    for name, options in chosen.items():
        if reason := METHODS[name].check_grid(lattice, options):
            raise InputError(f"{study.visits[0].runs[0].files.bold.path}: {reason}")
    check_storage(job, study, lattice, chosen)
    cache, seed = job.cache, job.settings.seed
    drawn = np.random.default_rng(seed).permutation(len(study.visits))[:SAMPLED_VISITS]
    visits = [study.visits[at] for at in np.sort(drawn)]
    whole = GridHandle.of(cache, lattice)
    cover = cache.get(
        digest("mask", whole.key, masked, [v.key for v in visits]),
        partial(_cover, pool, whole, visits, masked),
    )
    grid = GridHandle.of(cache, lattice.subset(cover["mask"]))
    visits = [visit for visit, usable in zip(visits, cover["usable"], strict=True) if usable]

    atlas = None
    if path := job.settings.atlas:
        check_named_space(path, study.space)
        atlas = read_atlas(path, grid.open()).labels

    def each(function: Callable[[Rest], Any]) -> Iterator[Any]:
        largest = 4 * OWN_COMPONENTS * grid.open().size
        return pool.map(partial(_apply, grid, function), visits, "Learning networks", largest)

    sample = RestSample(grid.open(), each, Workspace(seed), atlas)

    def learned(name: str, learn: Callable[[RestSample], Arrays]) -> str:
        key = digest("basis", name, grid.key, list(map(timed_key, visits)), seed, atlas)

        def within(workspace: Workspace) -> Arrays:
            sample.workspace = workspace
            return learn(sample)

        return store(cache, cache.get_resuming(key, seed, within))

    methods = {}
    for name, options in chosen.items():
        kind = METHODS[name]
        basis_key = learned(kind.features_id(options), partial(kind.fit_basis, options=options))
        methods[name] = MethodHandle(grid, name, basis_key, options, seed)
    return Bases(grid, methods, learned("regions", _regions))


def _regions(sample: RestSample) -> Arrays:
    return {"regions": sample.parcels if sample.grid.geometry else np.arange(sample.grid.size)}


def _apply(grid: GridHandle, function: Callable[[Rest], Any], visit: Session) -> Any:
    return function(load_session(grid.cache, grid.open(), visit, keep=True).rest)


def _usable(lattice: GridHandle, visit: Session) -> Array:
    return np.packbits(usable_positions(lattice.cache, lattice.open(), visit))


def _cover(pool: Pool, lattice: GridHandle, visits: Sequence[Session], masked: bool) -> Arrays:
    """The locations where most people have signal, and the people who cover most of those."""
    results = list(pool.map(partial(attempt, partial(_usable, lattice)), visits, "Denoising"))
    size = lattice.open().size
    if not (read := [bits for bits in results if not isinstance(bits, InputError)]):
        raise InputError(f"No run could be read. {visits[0]}: {results[0]}")
    mask = masked | (
        sum(np.unpackbits(bits, count=size).astype(int) for bits in read) > len(read) / 2
    )
    usable = [
        not isinstance(bits, InputError)
        and np.any(mask)
        and np.unpackbits(bits, count=size)[mask].mean() >= LEAST_COVERAGE
        for bits in results
    ]
    if not any(usable):
        raise InputError(
            f"The runs, such as {visits[0].runs[0].files.bold.path}, have too few locations with "
            "signal in common. Check their registration in fMRIPrep's reports."
        )
    return {"mask": np.asarray(mask), "usable": np.array(usable)}
