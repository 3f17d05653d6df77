"""Predict each member with a fit that never saw them, write those maps, and score them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.derivatives.predictions import Destination, rest_digest, session_sidecar
from rest2task_app.errors import InputError
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.cache import Cache, digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.stats.scores import Pair, score_fold
from rest2task_app.stats.summary import RETEST
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import Study
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.train import FitHandle

SHOWN_SUBJECTS = 40  # in the picture of a correlation matrix
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """One row of the comparison."""

    label: str
    fits: dict[int, FitHandle]  # for each fold, the fit that did not see it
    written: bool = True  # whether its maps are outputs
    model_id: str | None = None  # where the fit is a bundle's

    def maps_key(self, member: SessionFeatures) -> str:
        fitting = self.fits[member.fold]
        return digest("predicted", fitting.key, fitting.method.features_key(member.visit))

    def predicted(self, member: SessionFeatures, contrast: int) -> Array:
        return self.fits[member.fold].method.grid.cache.read_row(
            self.maps_key(member), "maps", contrast
        )


@dataclass(frozen=True)
class Scored:
    rows: pd.DataFrame  # for each visit, candidate and contrast, as `Summary.of` takes them
    matrices: dict[tuple[str, Contrast], Array]  # of the first fold


def predict_held_out(
    job: Job,
    pool: Pool,
    study: Study,
    members: Sequence[SessionFeatures],
    candidates: Sequence[Candidate],
    simulated: bool,
) -> None:
    task = partial(_predict, job, study.space, study.contrasts, candidates, simulated)
    fits = (fitting for candidate in candidates for fitting in candidate.fits.values())
    neural = any(METHODS[fitting.method.name].neural for fitting in fits)
    list(pool.mapping(neural)(task, members, "Predicting held-out people"))


def score(
    job: Job,
    pool: Pool,
    study: Study,
    members: Sequence[SessionFeatures],
    candidates: Sequence[Candidate],
) -> Scored:
    """Everything is scored against a visit's first run, so that the retest stands on equal terms."""
    cache, parts = job.cache, []
    for label, candidate in [*((c.label, c) for c in candidates), (RETEST, None)]:
        for at, contrast in enumerate(study.contrasts):
            for fold in sorted({member.fold for member in members}):
                own = [
                    m
                    for m in members
                    if m.fold == fold and len(m.visit.maps[at]) > (candidate is None)
                ]
                if pairs := [(m, pair) for m in own if (pair := _pair(cache, candidate, m, at))]:
                    parts.append((label, contrast, pairs))
    _check_scorable(study, {contrast for label, contrast, _ in parts if label != RETEST})
    rows: list[dict[str, Any]] = []
    matrices: dict[tuple[str, Contrast], Array] = {}
    results = pool.map(score_fold, [[pair for _, pair in pairs] for *_, pairs in parts], "Scoring")
    for (label, contrast, pairs), scores in zip(parts, results, strict=True):
        matrices.setdefault(
            (label, contrast), scores.matrix[:SHOWN_SUBJECTS, :SHOWN_SUBJECTS].copy()
        )
        for (member, _), row, others in zip(pairs, scores.rows, scores.others, strict=True):
            key = {"method": label, "task": contrast.task, "contrast": contrast.name}
            rows.append(member.row | key | row | {"others": others})
    return Scored(pd.DataFrame(rows), matrices)


def _check_scorable(study: Study, scorable: set[Contrast]) -> None:
    measured = [c for at, c in enumerate(study.contrasts) if any(v.maps[at] for v in study.visits)]
    if lost := ", ".join(str(contrast) for contrast in measured if contrast not in scorable):
        finding = f"{lost} cannot be evaluated: no training person of its fold has it."
        if not scorable:
            raise InputError(f"{finding} Choose other --fold-groups.")
        log.warning(finding)


def _pair(
    cache: Cache, candidate: Candidate | None, member: SessionFeatures, contrast: int
) -> Pair | None:
    """None if no training person of the member's fold had the contrast."""
    run = partial(cache.read_row, member.maps_key, "runs")
    if candidate is None:
        return Pair(member.visit.subject, partial(run, 0, contrast), partial(run, 1, contrast))
    fit_key = candidate.fits[member.fold].key
    if np.isnan(cache.read_row(fit_key, "mean", contrast)).all():
        return None
    predicted = partial(cache.read_row, candidate.maps_key(member), "maps", contrast)
    return Pair(
        member.visit.subject,
        partial(run, 0, contrast),
        predicted,
        partial(cache.read_row, fit_key, "sd", contrast),
    )


def _predict(
    job: Job,
    space: Space,
    contrasts: Sequence[Contrast],
    candidates: Sequence[Candidate],
    simulated: bool,
    member: SessionFeatures,
) -> None:
    cache = job.cache
    for candidate in candidates:
        fitting, key = candidate.fits[member.fold], candidate.maps_key(member)
        method, fit = fitting.method.open(), fitting.open()
        if (found := cache.find(key)) is None:
            features = cache.read(fitting.method.features_key(member.visit))
            cache.write(key, found := {"maps": method.predict(fit, features)})
        if not candidate.written:
            continue
        model = {
            "Method": method.name,
            "Id": candidate.model_id,
            "TrainingPeople": fitting.people,
            "Simulated": simulated,
        }
        sidecar = session_sidecar(job, member.visit, method.grid, member.coverage)
        sidecar |= {"Model": model, "OutOfFold": True, "Fold": member.fold, "SeenInTraining": False}
        sidecar["RestDigest"] = rest_digest(member.fingerprints)
        place = Destination(job.outputs, member.visit, space, method.grid, method.name)
        place.write(contrasts, found["maps"], fit.sd, sidecar)
