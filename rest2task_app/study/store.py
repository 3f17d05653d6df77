"""The feature store: all that is computed once and read again, from denoised runs to predictions.

This module alone knows what goes into a cache key and which arrays an entry holds. Others get
handles, which are small and can be opened in any process.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.statmaps import MapFile
from rest2task_app.models.contract import SIDE, FittedParams, Method
from rest2task_app.models.examples import Example
from rest2task_app.models.following import Turn
from rest2task_app.models.options import Options
from rest2task_app.models.quality import Measures
from rest2task_app.models.registry import METHODS
from rest2task_app.models.sample import reduce_rest
from rest2task_app.models.seeded import LanguageSide
from rest2task_app.models.typicality import profile
from rest2task_app.models.uncertainty import widened
from rest2task_app.runtime.cache import Cache
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.files import GB
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.grid import Grid, grid_from_arrays
from rest2task_app.signal.inspection import Inspection
from rest2task_app.signal.placement import as_landmarks
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.features import Features
from rest2task_app.stats.laterality import PairedRest, resting_indices
from rest2task_app.stats.verdict import Verdict
from rest2task_app.study.rest import (
    DenoisedRun,
    PooledRest,
    denoise_run,
    pool_runs,
    read_fingerprint,
)
from rest2task_app.study.sessions import CheckedRun, Session

PREPARED, SERIES = "prepared-", "series-"  # at the start of a key


class FeatureStore(Cache):
    """The cache of one call, with what it holds."""

    @classmethod
    def at(cls, folder: Path, gigabytes: float) -> "FeatureStore":
        return cls(folder, gigabytes * GB)

    def prepare(self, session: Session) -> bool:
        """Denoise a session's runs into the store, and say whether there was room for all."""
        return all(
            self.has_spare(key := PREPARED + run.digest)
            or self.offer(key, self.denoised(run).to_arrays())
            for run in session.runs
        )

    def forget_series(self) -> None:
        """Remove people's frames, except those that the `prepare` step was asked for."""
        self.discard(lambda key: not key.startswith(PREPARED), lambda key: key.startswith(SERIES))

    def denoised(self, run: CheckedRun, keep: bool = False) -> DenoisedRun:
        """Return a run, denoised now or earlier.

        `keep` says that it will be needed again. It is then stored, unless its file is as quick to
        read as a stored copy would be.
        """
        if arrays := self._stored(run):
            return DenoisedRun.from_arrays(arrays)
        clean = denoise_run(run)
        if keep and not run.is_quick_to_read:
            self.offer(run.digest, clean.to_arrays())
        return clean

    def rest(self, session: Session, grid: Grid, keep: bool = False) -> PooledRest:
        """Return a session's rest on a grid, without its lesions."""
        return pool_runs(session, grid, partial(self.denoised, keep=keep))

    def fingerprint(self, run: CheckedRun) -> Array:
        """Return a run's fingerprint without denoising it."""
        arrays = self._stored(run)
        return arrays["fingerprint"] if arrays else read_fingerprint(run)

    def _stored(self, run: CheckedRun) -> Arrays | None:
        return self.find_spare(PREPARED + run.digest) or self.find_spare(run.digest)

    def add(self, arrays: Arrays) -> str:
        """Store arrays under a key made from their values, and return the key."""
        key = digest(arrays)
        if not self.has(key):
            self.write(key, arrays)
        return key

    def add_grid(self, grid: Grid) -> "GridHandle":
        """Store a grid. Every group step starts with one, so its claim on the cache starts here."""
        self.claim()
        return GridHandle(self, self.add(grid.to_arrays()))

    def add_vectors(self, vectors: Iterable[tuple[str, Array]]) -> "Stack":
        """Store one vector for each subject, such as their connectivity."""
        keys, size = {}, 0
        for subject, values in vectors:
            keys[subject], size = self.add({"maps": values[None]}), len(values)
        return Stack(self, keys, 0, size, {})


@dataclass(frozen=True)
class GridHandle:
    """A stored grid, and what is computed on it from a sample of sessions or from maps."""

    store: FeatureStore
    key: str

    def open(self) -> Grid:
        return _open_grid(self)

    def mask(
        self, sample: Sequence[Session], fixed: bool, compute: Callable[[], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """Return which locations are modelled, and which sessions of the sample cover them."""
        key = digest("mask", self.key, fixed, [session.digest for session in sample])
        arrays = self.store.get(key, lambda: dict(zip(("mask", "usable"), compute(), strict=True)))
        return arrays["mask"], arrays["usable"]

    def reduced(self, session: Session, rest: Callable[[], Rest]) -> Arrays:
        """Return a session's part in a `ReducedSample`, which is kept where there is room."""
        key = digest("reduced", self.key, session.digest)
        if (arrays := self.store.find_spare(key)) is None:
            self.store.offer(key, arrays := reduce_rest(self.open(), rest()))
        return arrays

    def basis(
        self,
        name: str,
        sample: Sequence[Session],
        seed: int,
        atlas: Array | None,
        compute: Callable[[Workspace], Arrays],
    ) -> str:
        """Store what is learned from the sample's rest alone, and return its key."""
        key = digest("basis", name, self.key, [session.digest for session in sample], seed, atlas)
        return self.store.add(self.store.get_resuming(key, seed, compute))

    def add_maps(
        self, files: Sequence[Sequence[MapFile]], average: Callable[[], Array]
    ) -> tuple[str, Array]:
        """Store the average of each contrast's files. Return its key, and each map's locations."""
        key = digest("stacked", self.key, _identities(files))
        return key, np.isfinite(self.store.get(key, lambda: {"maps": average()})["maps"]).sum(1)


@dataclass(frozen=True)
class MethodHandle:
    """A method with its stored basis."""

    grid: GridHandle
    name: str
    basis_key: str
    options: Options = field(default_factory=Options)
    seed: int = 0
    minutes: float | None = None  # use only this much of each session's rest
    variant: str | None = None  # the label of a configuration that is only compared

    @property
    def label(self) -> str:
        return self.variant or self.name

    def open(self) -> Method:
        return _open_method(self.grid, self.name, self.basis_key, self.options)

    def has_features(self, session: Session) -> bool:
        """Whether a session's features are stored. If so, they are kept for this call."""
        return self.grid.store.has(self._key(session), verify=False)

    def _key(self, session: Session) -> str:
        method, start = METHODS[self.name], SERIES * METHODS[self.name].keeps_series(self.options)
        kind = method.features_id(self.options)
        return start + digest(
            "features", self.grid.key, kind, self.basis_key, self.minutes, session.digest
        )


@dataclass(frozen=True, eq=False)
class SessionFeatures:
    """A session whose features and measured maps are in the store."""

    store: FeatureStore
    session: Session
    rest_key: str  # of its valid locations, fingerprints and connectivity profile
    maps_key: str  # of its measured maps
    coverage: float
    fingerprints: Array
    measures: Measures
    verdict: Verdict | None = None  # on its scan, from `screened`
    group: str = ""  # sessions that share it stay in one fold
    fold: int = 1

    @classmethod
    def compute(
        cls,
        session: Session,
        methods: Sequence[MethodHandle],
        regions: Array,
        read_maps: Callable[[Array], Array],
        keep_paired: bool,
    ) -> "SessionFeatures":
        """Store what is missing, reading the rest at most once.

        `read_maps` takes the locations with signal, and gives runs x contrasts x locations.
        `keep_paired` also keeps what `resting_index` needs.
        """
        grid, store = methods[0].grid, methods[0].grid.store
        rest_key = digest("rest", grid.key, regions, session.digest)
        # The place of a scan's networks is checked against those of the first method that has any.
        main = (method for method in methods if not method.variant)
        guide = next((method for method in main if method.open().networks is not None), None)
        measures_key = digest("measures", rest_key, guide and guide.basis_key)
        distinct = {method._key(session): method for method in methods}
        lacking = {key: method for key, method in distinct.items() if not store.has(key)}
        if lacking or not (store.has(rest_key) and store.has(measures_key)):
            pooled = store.rest(session, grid.open())
            rest = (scan := Inspection.of(pooled.spots())).rest
            for key, method in lacking.items():
                used = rest.first(method.minutes) if method.minutes else rest
                store.write(key, method.open().features(used))
            summary = {"valid": rest.valid, "profile": profile(rest, regions)}
            store.write(rest_key, summary | {"fingerprints": pooled.fingerprints})
            if keep_paired:
                store.offer(rest_key, vars(PairedRest.of(rest, grid.open())))
            measured = astuple(Measures.of(scan, _landmarks(guide) if guide else None))
            store.write(measures_key, {"measures": np.array(measured)})
        summary, measures = store.read(rest_key), store.read(measures_key)["measures"].tolist()
        valid = summary["valid"]
        maps_key = digest("maps", grid.key, session.digest, _identities(session.maps))
        if not store.has(maps_key):
            store.write(maps_key, {"runs": read_maps(valid)})
        facts = float(valid.mean()), summary["fingerprints"], Measures(*measures)
        return cls(store, session, rest_key, maps_key, *facts)

    @property
    def subject(self) -> str:
        return self.session.subject

    @property
    def measured(self) -> Callable[..., Array]:
        """Reads the measured maps (runs x contrasts x locations), or the part at an index.

        It is much smaller than the session, and so quick to send to a worker.
        """
        return partial(self.store.read_row, self.maps_key, "runs")

    def profile(self) -> Array:
        """Read the correlations between regions."""
        return self.store.read(self.rest_key)["profile"]

    def example(self, method: MethodHandle) -> Example:
        """Hand the session to a method's training, which reads it when it is needed."""
        key, store = method._key(self.session), self.store
        features, part = partial(store.read, key), partial(store.read_row, key)
        return Example(self.group, features, self.measured, self.subject, part)

    def resting_index(self, group: Array, grid: Grid) -> Array:
        """Return the laterality of the rest under each group map (contrasts x locations)."""
        key = digest("resting index", self.rest_key, group)

        def compute() -> Arrays:
            return {"index": resting_indices(self._paired_rest(grid), group, grid)[0]}

        return self.store.get(key, compute)["index"]

    def _paired_rest(self, grid: Grid) -> PairedRest:
        """It holds frames, so it is a spare entry, and may have to be made again."""
        if arrays := self.store.find_spare(self.rest_key):
            return PairedRest(**arrays)
        pooled = self.store.rest(self.session, grid)
        rest = Inspection.of(pooled.spots()).rest if self.measures.silent else pooled.rest
        return PairedRest.of(rest, grid)


@dataclass(frozen=True)
class FitHandle:
    """A method's fitted parameters in the store, or the place where they will be."""

    method: MethodHandle
    key: str
    subjects: int  # how many it is trained on
    sessions: Sequence[SessionFeatures] = field(default=(), compare=False)
    start: "FitHandle | None" = None  # the fit that this one adapts

    @classmethod
    def on(
        cls,
        method: MethodHandle,
        sessions: Sequence[SessionFeatures],
        start: "FitHandle | None" = None,
    ) -> "FitHandle":
        """Name the fit of a method on some sessions, without computing it."""
        data = [(method._key(s.session), s.maps_key, s.group) for s in sessions]
        key = digest("fit", method.name, method.options, method.seed, start and start.key, data)
        return cls(method, key, len({s.subject for s in sessions}), sessions, start)

    @classmethod
    def given(cls, method: MethodHandle, params: FittedParams, subjects: int) -> "FitHandle":
        """Store parameters that were fitted elsewhere."""
        return cls(method, method.grid.store.add(params.to_arrays()), subjects)

    @property
    def store(self) -> FeatureStore:
        return self.method.grid.store

    def exists(self) -> bool:
        return self.store.has(self.key)

    def compute(self, fit: Callable[[Workspace], FittedParams]) -> None:
        """Store the result of a fit, which may leave checkpoints in its workspace."""
        self.store.get_resuming(self.key, self.method.seed, lambda place: fit(place).to_arrays())

    def open(self) -> FittedParams:
        return FittedParams.from_arrays(self.store.read(self.key))

    def mean(self, contrast: int) -> Array:
        return self.store.read_row(self.key, "mean", contrast)

    def sd(self, contrast: int) -> Array:
        return self.store.read_row(self.key, "sd", contrast)

    def maps_of(self, session: Session, share: float = 1) -> "PredictedMaps":
        """`share` is how much of the usual scan's signal the session has."""
        return PredictedMaps(self, self.method._key(session), share)


@dataclass(frozen=True)
class PredictedMaps:
    """One fit's maps of one session in the store, or the place where they will be."""

    fit: FitHandle
    features_key: str
    share: float

    @cached_property
    def _key(self) -> str:
        return digest("predicted", self.fit.key, self.features_key)

    def compute(self) -> Array:
        """Predict the maps (contrasts x locations) from the session's features, and store them."""

        def maps() -> Arrays:
            features = self.fit.store.read(self.features_key)
            return {"maps": self.fit.method.open().predict(self.fit.open(), features)}

        return self.fit.store.get(self._key, maps)["maps"]

    def read(self, contrast: int) -> Array:
        """Read one map that `compute` has stored."""
        return self.fit.store.read_row(self._key, "maps", contrast)

    @cached_property
    def language_side(self) -> LanguageSide:
        """That of the session's language network, which its language maps follow."""
        return LanguageSide.from_array(self.fit.store.read_row(self.features_key, SIDE))

    def sd(self, contrast: int) -> Array:
        """Return the uncertainty of one stored map."""
        mean, sd, method = self.fit.mean(contrast), self.fit.sd(contrast), self.fit.method.open()
        values = self.read(contrast)
        if method.follows_side:
            sd = Turn.of(self.language_side.index, method.grid, np.isfinite(values)).sd(sd, mean)
        return widened(mean, sd, values, self.share)


@dataclass(frozen=True)
class Stack:
    """Subjects x locations in the store: one contrast of one set of maps, or a measure of rest."""

    store: FeatureStore
    keys: dict[str, str]  # of each subject's entry
    row: int  # in an entry
    size: int
    fits: dict[str, str]  # where a fit predicted the subject

    def among(self, subjects: Sequence[str]) -> tuple[str, ...]:
        """Keep the subjects who have a row. One who is alone in a fold cannot be told from its mean."""
        present = [subject for subject in subjects if subject in self.keys]
        sizes = Counter(self.fits.get(subject) for subject in present)
        return tuple(subject for subject in present if sizes[self.fits.get(subject)] > 1)

    def features(self, subjects: Sequence[str]) -> Features:
        rows = [partial(self.store.read_row, self.keys[s], "maps", self.row) for s in subjects]
        folds = np.unique([self.fits.get(s, "") for s in subjects], return_inverse=True)[1]
        return Features(rows, self.size, folds)

    def gram(self) -> Array:
        """Return the products of all subjects' rows, in the order of their labels."""
        key = digest("gram", self.keys, self.row, self.fits)
        rows = partial(self.features, sorted(self.keys))
        return self.store.get(key, lambda: {"gram": rows().gram()})["gram"]


def _identities(files: Sequence[Sequence[MapFile]]) -> list[list[tuple[Path, int]]]:
    return [[(map_file.file.path, map_file.row) for map_file in runs] for runs in files]


@lru_cache(maxsize=1)
def _landmarks(method: MethodHandle) -> Array:
    networks = method.open().networks
    assert networks is not None
    return as_landmarks(networks, method.grid.open())


@lru_cache(maxsize=2)
def _open_grid(grid: GridHandle) -> Grid:
    return grid_from_arrays(grid.store.read(grid.key))


@lru_cache(maxsize=2 * len(METHODS))  # each session opens all methods and variants in turn
def _open_method(grid: GridHandle, name: str, basis_key: str, options: Options) -> Method:
    return METHODS[name](grid.open(), grid.store.read(basis_key), options)
