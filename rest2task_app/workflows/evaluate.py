"""The `evaluate` step: predict each subject with a fit that never saw them, and score the maps."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.spaces import Space
from rest2task_app.derivatives.evaluation import Evaluation
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.predictions import Destination, rest_digest
from rest2task_app.derivatives.tables import session_row
from rest2task_app.errors import InputError
from rest2task_app.models import predictors, registry
from rest2task_app.models.judging import side_doubt
from rest2task_app.models.sidedness import Sides
from rest2task_app.reports.content import ExampleMaps
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import BASELINE
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.regions import LANGUAGE, cerebrum, language_regions
from rest2task_app.stats.dominance import CALIBRATING_SUBJECTS, FEWEST_SUBJECTS, calibrate
from rest2task_app.stats.labels import is_variant
from rest2task_app.stats.laterality import map_index, shows_language
from rest2task_app.stats.scores import Pair, score_fold
from rest2task_app.stats.summary import RETEST, Summary, overall_scores
from rest2task_app.study.folds import Cohort
from rest2task_app.study.store import FitHandle, MethodHandle, PredictedMaps, SessionFeatures
from rest2task_app.study.survey import Study
from rest2task_app.study.task_motion import mean_displacement
from rest2task_app.workflows.train import Candidate, Plan, fit_all, of_method

SHOWN_SUBJECTS = 40  # in the picture of a correlation matrix
SHORTEST_MINUTES = 2  # on the curve of rest length
SMALLEST_SAMPLE = 10  # on the curve of training size
log = logging.getLogger(__name__)


def evaluate(outputs: Outputs, pool: Pool, plan: Plan, seed: int) -> Evaluation | None:
    """Write and score the held-out maps of a plan's candidates, if it has any."""
    if not (candidates := [candidate.fitted for candidate in plan.candidates]):
        return None
    results = _predict_held_out(outputs, pool, plan, candidates)
    rows, matrices = _score(pool, plan.cohort, candidates, _task_motion(pool, plan.cohort))
    summary = Summary.of(rows, seed, partial(pool.map, label="Resampling"))
    saved = {fit.method.name for fit in plan.saved} - {BASELINE}
    laterality = _calibrate(pool, plan.cohort, [c for c in candidates if c.label in saved])
    results += outputs.record.owners(
        path for s in plan.cohort.study.sessions for path in s.map_paths
    )
    examples = _examples(plan.cohort, [c for c in candidates if not is_variant(c.label)], rows)
    options = {c.label: c.fits[1].method.options.model_dump(mode="json") for c in candidates}
    return Evaluation(summary, matrices, examples, laterality, results, options)


def shortened(study: Study, method: MethodHandle) -> list[MethodHandle]:
    """Return the method on 2, 3, 4, 6, 8, ... minutes of rest, as far as most sessions have."""
    usual = np.median([session.minutes for session in study.sessions])
    lengths = sorted(SHORTEST_MINUTES * step * 2**k for step in (1, 1.5) for k in range(6))
    window = method.open().fewest_frames * max(r.tr for s in study.sessions for r in s.runs) / 60
    return [replace(method, minutes=m) for m in lengths if 2 * window <= m < 0.9 * usual]


def curves(outputs: Outputs, pool: Pool, plan: Plan, seed: int) -> pd.DataFrame:
    """Score the main method with fewer training subjects, and with shorter rest."""
    sessions, study, whole = plan.cohort.sessions, plan.cohort.study, plan.candidates[0].fits
    method, subjects = whole[1].method, sorted(study.subjects)
    rank = dict(zip(subjects, np.random.default_rng(seed).permutation(len(subjects)), strict=True))

    def fits(on: MethodHandle, count: int | None = None) -> dict[int, FitHandle]:
        by_fold = {}
        for fold in whole:
            others = {s.subject for s in sessions if s.fold != fold}
            chosen = set(sorted(others, key=rank.__getitem__)[:count])
            by_fold[fold] = FitHandle.on(on, [s for s in sessions if s.subject in chosen])
        return by_fold

    most = min(fit.subjects for fit in whole.values())
    sizes = [SMALLEST_SAMPLE * 2**k for k in range(12)]
    points = {
        **{f"people={size}": fits(method, size) for size in sizes if size < most},
        f"people={most}": whole,
        **{f"minutes={short.minutes:g}": fits(short) for short in shortened(study, method)},
        f"minutes={np.median([session.minutes for session in study.sessions]):.1f}": whole,
    }
    fit_all(pool, (fit for point in points.values() for fit in point.values()), study.task_bytes)
    candidates = [Candidate(label, point, written=False).fitted for label, point in points.items()]
    _predict_held_out(outputs, pool, plan, candidates)
    rows, _ = _score(pool, plan.cohort, candidates, {})
    table = overall_scores(rows[rows["method"] != RETEST], seed)
    varied, value = table["method"].str.split("=", expand=True).T.to_numpy()
    scores = table.filter(regex="^(n|r|individual_r)(_low|_high)?$")
    return pd.DataFrame({"varied": varied, "value": value.astype(float), **scores})


def _predict_held_out(
    outputs: Outputs, pool: Pool, plan: Plan, candidates: Sequence[Candidate]
) -> list[str]:
    """Store every held-out session's predictions, and name the results of those that are outputs."""
    study = plan.cohort.study
    model_id = plan.given.card.id if plan.given and not plan.saved else None
    model = model_id, plan.simulated(outputs)
    task = partial(_predict, outputs, study.space, study.contrasts, candidates, plan.inputs, *model)
    neural = any(registry.METHODS[candidate.fits[1].method.name].neural for candidate in candidates)
    label = "Predicting held-out participants"
    tested = [(features, plan.cohort.signal_share(features)) for features in plan.cohort.tested]
    written = pool.map(task, tested, label, study.task_bytes, neural=neural)
    return [name for names in written for name in names]


def _predict(
    outputs: Outputs,
    space: Space,
    contrasts: Sequence[Contrast],
    candidates: Sequence[Candidate],
    inputs: Mapping[str, str],
    model_id: str | None,
    simulated: bool,
    tested: tuple[SessionFeatures, float],
) -> list[str]:
    (features, share), written = tested, []
    for candidate in candidates:
        fit = candidate.fits[features.fold]
        maps = (stored := fit.maps_of(features.session, share)).compute()
        if candidate.written:
            method = fit.method
            place = Destination(outputs, features.session, space, method.grid.open(), method.name)
            sidecar = predictors.model_sidecar(method.name, model_id, fit.subjects, simulated)
            sidecar |= {"OutOfFold": True, "Fold": features.fold, "SeenInTraining": False}
            sidecar["RestDigest"] = rest_digest(features.fingerprints, features.session.lesions)
            key = digest(fit.key, features.session.digest, share, sidecar)
            sidecar = place.provenance(features.coverage) | sidecar
            with place.recording(key, contrasts, **of_method(inputs, method.name)):
                sd = np.stack([stored.sd(at) for at in range(len(maps))])
                place.write(contrasts, maps, sd, sidecar, _lateralities(stored, features, maps))
            written.append(place.result)
    return written


def _lateralities(
    stored: PredictedMaps, features: SessionFeatures, maps: Array
) -> list[dict[str, Any]]:
    """Give each held-out map its `Laterality`."""
    method, entries = stored.fit.method.open(), []
    sides = Sides(method.grid)
    doubt = side_doubt(features.verdict.checks if features.verdict else ())
    for at, values in enumerate(maps):
        if method.reads_rest and shows_language(stored.fit.mean(at), method.grid):
            side = sides.of_language(values, stored.language_side, doubt)
        else:
            side = sides.of_map_alone(values)
        entries.append({"Laterality": side.to_json()})
    return entries


def _task_motion(pool: Pool, cohort: Cohort) -> dict[tuple[Path, ...], float]:
    """Read the mean displacement behind each scored map. A faulty table only leaves it unknown."""
    tables = sorted({runs for s in cohort.tested for runs in s.session.task_confounds if runs})
    results = pool.attempt(mean_displacement, tables, "Reading task motion") if tables else []
    if faults := [result for result in results if isinstance(result, InputError)]:
        log.warning("Motion in the task is unknown for %d of the runs. %s", len(faults), faults[0])
    return {runs: mm for runs, mm in zip(tables, results, strict=True) if isinstance(mm, float)}


def _score(
    pool: Pool,
    cohort: Cohort,
    candidates: Sequence[Candidate],
    task_motion: Mapping[tuple[Path, ...], float],
) -> tuple[pd.DataFrame, dict[tuple[str, Contrast], Array]]:
    """Score each session, candidate and contrast. Also return the first fold's correlation matrices.

    Everything is scored against a session's first run, so that the retest stands on equal terms.
    A session is compared with those of its fold and site, so that knowing the site earns nothing.
    """
    contrasts, site_of, parts = cohort.study.contrasts, cohort.study.grouping.site, []
    peers = defaultdict(list)
    for features in cohort.tested:
        peers[features.fold, site_of(features.subject)].append(features)
    for candidate in [*candidates, None]:
        label, maps = candidate.label if candidate else RETEST, _held_out_maps(cohort, candidate)
        for at, (fold, site) in product(range(len(contrasts)), sorted(peers)):
            if candidate and np.isnan(candidate.fits[fold].mean(at)).all():
                continue  # no training subject of the fold had the contrast
            runs = 1 if candidate else 2
            if tested := [s for s in peers[fold, site] if len(s.session.maps[at]) >= runs]:
                parts.append((label, at, {s: _pair(maps.get(s), s, at) for s in tested}))
    _check_scorable(cohort.study, {contrasts[at] for label, at, _ in parts if label != RETEST})
    rows, matrices = [], dict[tuple[str, Contrast], Array]()
    work = [list(pairs.values()) for *_, pairs in parts]
    results = pool.map(score_fold, work, "Scoring", cohort.study.task_bytes)
    described = {features: session_row(features) for features in cohort.tested}
    for (label, at, pairs), scores in zip(parts, results, strict=True):
        contrast = contrasts[at]
        shown = scores.matrix[:SHOWN_SUBJECTS, :SHOWN_SUBJECTS].copy()
        matrices.setdefault((label, contrast), shown)
        key = {"method": label, "task": contrast.task, "contrast": contrast.name}
        for features, row, others in zip(pairs, scores.rows, scores.others, strict=True):
            where = {"site": site} if (site := site_of(features.subject)) else {}
            confounds = features.session.task_confounds[at]
            moved = {"task_fd": task_motion.get(confounds, np.nan)}
            rows.append(described[features] | where | key | moved | row | {"others": others})
    return pd.DataFrame(rows), matrices


def _held_out_maps(
    cohort: Cohort, candidate: Candidate | None
) -> dict[SessionFeatures, PredictedMaps]:
    if candidate is None:
        return {}
    fits = candidate.fits
    return {s: fits[s.fold].maps_of(s.session, cohort.signal_share(s)) for s in cohort.tested}


def _pair(maps: PredictedMaps | None, features: SessionFeatures, contrast: int) -> Pair:
    """Without predicted maps, the session's second run stands for them."""
    first_run = partial(features.measured, 0, contrast)
    if maps is None:
        return Pair(features.subject, first_run, partial(features.measured, 1, contrast))
    return Pair(
        features.subject, first_run, partial(maps.read, contrast), partial(maps.sd, contrast)
    )


def _check_scorable(study: Study, scorable: set[Contrast]) -> None:
    measured = [c for k, c in enumerate(study.contrasts) if any(s.maps[k] for s in study.sessions)]
    if lost := ", ".join(str(contrast) for contrast in measured if contrast not in scorable):
        finding = f"{lost} cannot be evaluated: everybody who has it is in the same fold."
        if not scorable:
            raise InputError(f"{finding} Choose other --fold-groups.")
        log.warning(finding)


def _examples(
    cohort: Cohort, candidates: Sequence[Candidate], rows: pd.DataFrame
) -> list[ExampleMaps]:
    """Pick each contrast's median subject, so that the picture is typical and not flattering."""
    sessions = {str(features.session): features for features in cohort.tested}
    rows = rows[rows["method"] == candidates[0].label]
    rows = rows.sort_values([score for score in ("individual_r", "r") if score in rows])
    examples = []
    for at, contrast in enumerate(cohort.study.contrasts):
        ranked = rows[(rows["task"] == contrast.task) & (rows["contrast"] == contrast.name)]
        if len(ranked):
            row = ranked.iloc[len(ranked) // 2]
            label = " ".join(row[["participant_id", "session_id"]].dropna())
            median = sessions[label]
            fits = {candidate.label: candidate.fits[median.fold] for candidate in candidates}
            predicted = {name: fit.maps_of(median.session).read(at) for name, fit in fits.items()}
            examples.append(ExampleMaps(label, contrast, median.measured(0, at), predicted))
    return examples


def _calibrate(pool: Pool, cohort: Cohort, candidates: Sequence[Candidate]) -> dict[str, Arrays]:
    """Relate each candidate's laterality indices to the measured ones, over held-out subjects."""
    firsts = list({features.subject: features for features in reversed(cohort.tested)}.values())
    if len(firsts) < FEWEST_SUBJECTS or not candidates:
        return {}
    chosen = np.linspace(0, len(firsts) - 1, min(len(firsts), CALIBRATING_SUBJECTS)).astype(int)
    task, sessions = partial(_laterality_indices, candidates), [firsts[at] for at in chosen]
    indices = np.stack(list(pool.map(task, sessions, "Laterality", cohort.study.task_bytes)), 1)
    return {c.label: calibrate(values) for c, values in zip(candidates, indices, strict=True)}


def _laterality_indices(candidates: Sequence[Candidate], features: SessionFeatures) -> Array:
    """Return candidates x contrasts x (measured, resting, predicted)."""
    fits = [candidate.fits[features.fold] for candidate in candidates]
    grid, group = fits[0].method.grid.open(), fits[0].open().mean

    def of_map(values: Array, region: Array) -> float:
        return map_index(values, grid, region) if np.isfinite(values).any() else np.nan

    resting = features.resting_index(group, grid)
    stored = [fit.maps_of(features.session) for fit in fits]
    indices = np.empty((len(fits), len(group), 3))
    for at, measured in enumerate(features.measured(0)):
        if shows_language(group[at], grid):  # its index is the network's, whatever the method
            own = stored[0].language_side.index
            indices[:, at] = of_map(measured, language_regions(grid)[LANGUAGE]), own, own
        else:
            indices[:, at, :2] = of_map(measured, cerebrum(grid)), resting[at]
            indices[:, at, 2] = [of_map(maps.read(at), cerebrum(grid)) for maps in stored]
    return indices
