"""Read each visit once, and leave its features and its measured maps in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import InputError
from rest2task_app.models.examples import Example
from rest2task_app.models.typicality import profile
from rest2task_app.runtime.cache import Cache, digest
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import read_map
from rest2task_app.study.rest import check_length, load_session
from rest2task_app.study.sessions import Session
from rest2task_app.study.store import GridHandle, MethodHandle, timed_key
from rest2task_app.study.survey import Study


@dataclass(frozen=True, eq=False)
class SessionFeatures:
    visit: Session
    rest_key: str  # of its valid locations, fingerprints and connectivity profile
    maps_key: str  # of its measured maps
    coverage: float
    fingerprints: Array
    group: str = ""  # members who share it stay in one fold
    fold: int = 1

    @property
    def row(self) -> dict[str, object]:
        """How tables describe the member."""
        return {
            "participant_id": f"sub-{self.visit.subject}",
            "session_id": self.visit.session and f"ses-{self.visit.session}",
            "fold": self.fold,
            "group": self.group,
            "minutes": self.visit.minutes,
            "mean_fd": self.visit.mean_fd,
            "coverage": self.coverage,
        }

    def example(self, method: MethodHandle) -> Example:
        cache = method.grid.cache
        features = partial(cache.read, key := method.features_key(self.visit))
        runs = partial(_entry, cache, self.maps_key, "runs")
        return Example(self.group, features, runs, self.visit.subject, partial(cache.read_row, key))

    def profile(self, cache: Cache) -> Array:
        return _entry(cache, self.rest_key, "profile")


def gather(
    pool: Pool, study: Study, methods: Sequence[MethodHandle], regions_key: str
) -> tuple[Study, list[SessionFeatures]]:
    """The study without those whose data turn out to be unusable, and its members."""
    task = partial(attempt, partial(_gather, methods[0].grid, methods, regions_key))
    results = list(pool.map(task, study.visits, "Computing features"))
    sifted = (
        v.excluded(r) if isinstance(r, InputError) else v
        for v, r in zip(study.visits, results, strict=True)
    )
    return study.sifted(sifted), [
        result for result in results if isinstance(result, SessionFeatures)
    ]


def bytes_needed(study: Study, methods: Sequence[MethodHandle]) -> float:
    """An upper estimate of what `gather` and the predictions will add to the cache."""
    cache, size = methods[0].grid.cache, methods[0].grid.open().size
    maps, total = 4 * len(study.contrasts) * size, 0.0
    for visit in study.visits:
        lacking = [m for m in methods if not cache.has(m.features_key(visit), verify=False)]
        total += maps * len(lacking) * (1 + max(map(len, visit.maps)) / len(methods))
        for method in {m.features_key(visit): m.open() for m in lacking}.values():
            total += method.feature_bytes + size * visit.frames * method.frame_bytes(method.options)
    return total


def _entry(cache: Cache, key: str, name: str) -> Array:
    return cache.read(key)[name]


def _gather(
    stored: GridHandle, methods: Sequence[MethodHandle], regions_key: str, visit: Session
) -> SessionFeatures:
    cache, grid = stored.cache, stored.open()
    for method in methods:
        check_length(visit, method.name, method.open().fewest_frames)
    rest_key = digest("rest", stored.key, regions_key, timed_key(visit))
    distinct = {method.features_key(visit): method for method in methods}
    lacking = [method for key, method in distinct.items() if not cache.has(key)]
    if lacking or not cache.has(rest_key):
        prepared = load_session(cache, grid, visit)
        for method in lacking:
            rest = prepared.rest.first(method.minutes) if method.minutes else prepared.rest
            cache.write(method.features_key(visit), method.open().features(rest))
        connectivity = profile(prepared.rest, cache.read(regions_key)["regions"])
        cache.write(
            rest_key,
            {
                "valid": prepared.rest.valid,
                "fingerprints": prepared.fingerprints,
                "profile": connectivity,
            },
        )
    own = cache.read(rest_key)
    maps_key = digest(
        "maps", stored.key, visit.key, [[(m.file.path, m.row) for m in runs] for runs in visit.maps]
    )
    if not cache.has(maps_key):
        cache.write(maps_key, _measured(visit, grid, own["valid"]))
    return SessionFeatures(
        visit, rest_key, maps_key, float(own["valid"].mean()), own["fingerprints"]
    )


def _measured(visit: Session, grid: Grid, valid: Array) -> Arrays:
    runs = np.full((max(map(len, visit.maps)), len(visit.maps), grid.size), np.nan, np.float32)
    for contrast, own in enumerate(visit.maps):
        for run, found in enumerate(own):
            runs[run, contrast, valid] = read_map(found.file.path, found.row, grid)[valid]
            if np.isfinite(runs[run, contrast]).sum() < 4:
                raise InputError(
                    f"{found.file.path} has no values where the rest has signal. "
                    "Check that both were registered to the same space."
                )
    return {"runs": runs}
