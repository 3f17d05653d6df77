"""Turn a study's rest into features: fit each method's basis on a sample, then read everybody once."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.templates import find_template_transform
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.errors import InputError
from rest2task_app.models.options import Options
from rest2task_app.models.registry import METHODS
from rest2task_app.models.sample import RestSample, common_mask, sampled
from rest2task_app.runtime.files import check_free, same_disk
from rest2task_app.runtime.pool import Pool
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.settings import BASELINE, Denoising, FeatureSettings
from rest2task_app.signal.evidence import COMPARED_SPOTS, network_evidence
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import read_atlas, read_map
from rest2task_app.signal.networks import OWN_COMPONENTS
from rest2task_app.signal.rest import LEAST_COVERAGE, Rest
from rest2task_app.stats.dominance import CALIBRATING_SUBJECTS
from rest2task_app.stats.labels import is_variant, method_of
from rest2task_app.stats.verdict import Check, judge
from rest2task_app.study.folds import Cohort
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.rest import onto, pool_runs
from rest2task_app.study.screening import unusual_failures
from rest2task_app.study.sessions import Session
from rest2task_app.study.store import FeatureStore, GridHandle, MethodHandle, SessionFeatures
from rest2task_app.study.survey import Study, on_lattice, survey

BRAIN_SHARE = 0.2  # of a volume's box, at the least
NEARLY_ALL = 0.99  # of a file's locations, as usually have signal in a CIFTI or GIFTI run
log = logging.getLogger(__name__)


def check_methods(study: Study, options: Mapping[str, Options]) -> None:
    """Refuse a method that cannot work on the study's grid."""
    assert study.lattice
    for label, chosen in options.items():
        if reason := METHODS[method_of(label)].check_grid(study.lattice, chosen):
            raise InputError(f"{study.sessions[0].runs[0].files.bold.path}: {reason}")


def check_disk(
    outputs: Outputs,
    store: FeatureStore,
    study: Study,
    options: Mapping[str, Options],
    evaluating: bool,
) -> None:
    """Refuse a study whose features and maps will not fit on disk, before any run is read."""
    assert study.lattice
    methods = [(method_of(label), chosen) for label, chosen in options.items()]
    features, predicted = bytes_needed(study.sessions, study.lattice, methods)
    new = [s for s in study.sessions if not (outputs.root / f"sub-{s.subject}").exists()]
    written = 2 * predicted * len(new) / len(study.sessions) if evaluating else 0  # with the SDs
    written *= sum(not is_variant(label) for label in options) / len(options)
    # What the store holds is either used again or can be evicted.
    cached = max(features + (predicted if evaluating else 0) - store.size, 0)
    check_free(outputs.root, written, "OUTPUT_DIR")
    beside = written if same_disk(outputs.root, store.root) else 0
    check_free(store.root, cached + beside, "--work-dir")


def fit_bases(
    store: FeatureStore,
    pool: Pool,
    study: Study,
    options: Mapping[str, Options],
    settings: FeatureSettings,
    masked: bool = False,
) -> tuple[list[MethodHandle], Array]:
    """Learn what depends on rest alone, and so serves all folds: the mask and each method's basis.

    With `masked`, the study's lattice has just the locations to model, as a bundle's grid does.
    Also return each location's region, for connectivity profiles.
    """
    assert study.lattice
    seed, lattice = settings.seed, store.add_grid(study.lattice)
    sessions = [study.sessions[at] for at in sampled(len(study.sessions), seed)]
    find_mask = partial(_find_mask, pool, lattice, sessions, masked, study.task_bytes)
    mask, usable = lattice.mask(sessions, masked, find_mask)
    grid = store.add_grid(study.lattice.subset(mask))
    sessions = [session for session, covers in zip(sessions, usable, strict=True) if covers]

    atlas = None
    if settings.atlas:
        transform = find_template_transform(settings.atlas, study.space)
        atlas = read_atlas(settings.atlas, grid.open(), transform).labels
        if np.unique(atlas[atlas > 0]).size == np.count_nonzero(atlas):
            atlas = None  # it is the data's own parcellation, and groups nothing

    def each_session(task: Callable[[Session], Any]) -> Iterator[Any]:
        largest = 4 * OWN_COMPONENTS * grid.open().size
        return pool.map(task, sessions, "Learning networks", study.task_bytes, largest)

    def each(function: Callable[[Rest], Any]) -> Iterator[Any]:
        return each_session(partial(_apply, grid, function))

    reductions = partial(each_session, partial(_reduced, grid))
    sample = RestSample(grid.open(), each, Workspace(seed), atlas, reductions)

    def basis(name: str, fit: Callable[[RestSample], Arrays]) -> str:
        def within(workspace: Workspace) -> Arrays:
            sample.workspace = workspace
            return fit(sample)

        return grid.basis(name, sessions, seed, atlas, within)

    methods = []
    for label, chosen in options.items():
        kind, variant = METHODS[method_of(label)], label if is_variant(label) else None
        key = basis(kind.features_id(chosen), partial(kind.fit_basis, options=chosen))
        methods.append(MethodHandle(grid, kind.name, key, chosen, seed, variant=variant))
    regions = basis("regions", lambda sample: {"regions": sample.regions})
    return methods, store.read(regions)["regions"]


def compute_features(
    pool: Pool,
    study: Study,
    methods: Sequence[MethodHandle],
    regions: Array,
    evaluating: bool = False,
) -> Cohort:
    """Store each session's features and measured maps. Leave out those whose data are unusable."""
    grid, needed = methods[0].grid, 0.0
    for method in {
        (METHODS[m.name].features_id(m.options), m.minutes): m for m in methods
    }.values():
        lacking = [session for session in study.sessions if not method.has_features(session)]
        needed += sum(bytes_needed(lacking, grid.open(), [(method.name, method.options)]))
    grid.store.reserve(needed)
    # An evaluation needs a little of some people's rest again. In a small study, that is everybody.
    keep_paired = evaluating and len(study.sessions) <= CALIBRATING_SUBJECTS
    task = partial(_features, methods, regions, keep_paired)
    results = pool.attempt(task, study.sessions, "Computing features", study.task_bytes)
    sessions = [result for result in results if isinstance(result, SessionFeatures)]
    return Cohort(study.without_refused(results), sessions, regions)


def rest_alone(
    inputs: Inputs,
    store: FeatureStore,
    pool: Pool,
    matrix: MapMatrix,
    denoising: Denoising | None,
    settings: FeatureSettings,
) -> Cohort | None:
    """Read the rest of the subjects of an analysis, if they have any, as a training would."""
    subjects = [inputs.files_of(label) for label in matrix.subjects]
    if not (subjects := [files for files in subjects if files.images(inputs.filters)]):
        return None
    try:
        study = survey(inputs, pool, subjects, matrix.space, denoising or Denoising())
        study = on_lattice(study, matrix.grid.whole())
        if not study.sessions:
            raise InputError(str(study.excluded[0]))
        methods, regions = fit_bases(store, pool, study, {BASELINE: Options()}, settings)
    except InputError as error:
        log.warning("Traits are predicted from the maps alone, as no rest is usable. %s", error)
        return None
    cohort = compute_features(pool, study, methods, regions)
    for exclusion in cohort.study.excluded:
        log.warning("Left out of the predictions from connectivity and motion: %s", exclusion)
    return cohort


def _find_mask(
    pool: Pool, lattice: GridHandle, sessions: Sequence[Session], masked: bool, task_bytes: float
) -> tuple[Array, Array]:
    """Find the locations where most sessions have signal, and the sessions fit to learn networks from."""
    results = pool.attempt(partial(_with_signal, lattice), sessions, "Denoising", task_bytes)
    if not (read := {at: r for at, r in enumerate(results) if not isinstance(r, InputError)}):
        raise InputError(f"No run could be read. {sessions[0]}: {results[0]}")
    mask = masked | common_mask([signal for signal, _ in read.values()])
    failures = unusual_failures([[networks] for _, networks in read.values()])
    usable = np.zeros(len(sessions), bool)
    for (at, (signal, _)), failed in zip(read.items(), failures, strict=True):
        usable[at] = not failed and mask.any() and signal[mask].mean() >= LEAST_COVERAGE
    if not any(usable):
        raise InputError(
            f"The runs, such as {sessions[0].runs[0].files.bold.path}, have too few locations with "
            "signal in common. Check their registration in fMRIPrep's reports."
        )
    return mask, usable


def _with_signal(lattice: GridHandle, session: Session) -> tuple[Array, Check]:
    """Return where all of a session's runs have signal, and whether that shows networks."""
    grid = lattice.open()
    usable = np.ones(grid.size, bool)
    runs = {run: lattice.store.denoised(run, keep=True) for run in session.runs}
    for run, clean in runs.items():
        usable &= onto(grid, run, clean, clean.series[:1])[1]
    if not usable.any():
        return usable, judge("networks", 0)
    fills_lattice = usable.mean() > NEARLY_ALL
    pooled = pool_runs(session, grid if fills_lattice else grid.subset(usable), runs.pop)
    if fills_lattice and grid.geometry:
        # If the mask turns out to be the whole lattice, this spares the next step a reading of the
        # runs. If it lacks even one location, this result goes unused.
        lattice.reduced(session, lambda: pooled.rest)
    evidence = network_evidence(pooled.spots(COMPARED_SPOTS))
    return usable, judge("networks", evidence.beyond_noise)


def _rest(grid: GridHandle, session: Session) -> Rest:
    return grid.store.rest(session, grid.open(), keep=True).rest


def _apply(grid: GridHandle, function: Callable[[Rest], Any], session: Session) -> Any:
    return function(_rest(grid, session))


def _reduced(grid: GridHandle, session: Session) -> Arrays:
    return grid.reduced(session, partial(_rest, grid, session))


def _features(
    methods: Sequence[MethodHandle], regions: Array, keep_paired: bool, session: Session
) -> SessionFeatures:
    for method in methods:
        session.check_length(method.open())
    read_maps = partial(_measured, session, methods[0].grid.open())
    return SessionFeatures.compute(session, methods, regions, read_maps, keep_paired)


def _measured(session: Session, grid: Grid, valid: Array) -> Array:
    """Read a session's maps as runs x contrasts x locations, NaN where the rest has no signal."""
    shape = max(map(len, session.maps), default=0), len(session.maps), grid.size
    maps = np.full(shape, np.nan, np.float32)
    for contrast, repeats in enumerate(session.maps):
        for run, map_file in enumerate(repeats):
            maps[run, contrast, valid] = read_map(map_file.path, map_file.row, grid)[valid]
            if np.isfinite(maps[run, contrast]).sum() < 4:
                raise InputError(
                    f"{map_file.path} has no values where the rest has signal. "
                    "Check that both were registered to the same space."
                )
    return maps


def bytes_needed(
    sessions: Sequence[Session], grid: Grid, methods: Collection[tuple[str, Options]]
) -> tuple[float, float]:
    """Estimate the bytes of some sessions' features and measured maps, and of their predictions.

    `grid` may be a volume's whole box, before the brain in it is known.
    """
    whole_box = grid.kind == "volume" and grid.size == grid.positions
    locations = grid.size * (BRAIN_SHARE if whole_box else 1)
    distinct = {METHODS[name].features_id(options): (name, options) for name, options in methods}
    features = sum(
        METHODS[name].feature_bytes(grid, options, session.frames)
        for name, options in distinct.values()
        for session in sessions
    )
    measured = 4 * sum(len(runs) for session in sessions for runs in session.maps)
    predicted = 4 * len(methods) * sum(len(session.maps) for session in sessions)
    return locations * (features + measured), locations * predicted
