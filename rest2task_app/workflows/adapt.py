"""A model that was trained elsewhere: test it on this dataset, or with the `adapt` step, adapt it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rest2task_app.models.bundle import Bundle
from rest2task_app.models.options import Options
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import BASELINE, EvaluateSettings, FeatureSettings
from rest2task_app.study.folds import Cohort
from rest2task_app.study.store import FeatureStore, FitHandle, MethodHandle
from rest2task_app.study.survey import Study
from rest2task_app.workflows.features import compute_features, fit_bases
from rest2task_app.workflows.train import Candidate, Plan, by_fold


def options_of(given: Bundle) -> dict[str, Options]:
    """Return the options of a model's method, and of the baseline."""
    return {BASELINE: Options(), given.card.method: given.method.options}


def needs(adapting: bool) -> tuple[int, int]:
    """Return the fewest subjects, and the fewest groups of them, that are needed."""
    return (2, 2) if adapting else (1, 1)


def features_of_strangers(
    store: FeatureStore,
    pool: Pool,
    study: Study,
    given: Bundle,
    folder: Path,
    afresh: FeatureSettings | None,
) -> tuple[Cohort, list[MethodHandle]]:
    """Compute a model's features, and leave out the subjects whom it was trained on.

    Also return the methods: the model's, the baseline, and with `afresh`, the model's method on a
    basis that is fitted here.
    """
    grid, name, options = store.add_grid(given.grid), given.card.method, given.method.options
    methods = [
        MethodHandle(grid, name, store.add(given.basis), options),
        MethodHandle(grid, BASELINE, store.add({})),
    ]
    if afresh:
        methods += fit_bases(store, pool, study, {name: options}, afresh, masked=True)[0]
    cohort = compute_features(pool, study, methods, given.typical["regions"])
    seen = {features.subject for features in cohort.sessions if given.saw(features.fingerprints)}
    reason = f"{folder} was trained on this person's rest. Test it on other people."
    study = cohort.study.sifted(
        s.excluded(reason) if s.subject in seen else s for s in cohort.study.sessions
    )
    strangers = [features for features in cohort.sessions if features.subject not in seen]
    return replace(cohort, study=study, sessions=strangers), methods


def plan_test(cohort: Cohort, given: Bundle, methods: Sequence[MethodHandle]) -> Plan:
    """Compare a model with its own group mean on the whole cohort, with no training."""
    (method, baseline), params, trained_on = methods, given.fit, given.card.sample.people
    mean_only = replace(params, sd=params.sd * np.nan, offset=0 * params.offset, weights={})
    fits = {
        method.name: FitHandle.given(method, params, trained_on),
        BASELINE: FitHandle.given(baseline, mean_only, trained_on),
    }
    candidates = [Candidate(name, {1: fit}, name == method.name) for name, fit in fits.items()]
    scheme = f"Model {given.card.id}, trained on other people, was tested on this dataset without training."
    scheme = f"{scheme} {cohort.study.grouping.scoring}".strip()
    return Plan(cohort.in_folds(1, 0), scheme, candidates, [], given)


def plan_adaptation(
    cohort: Cohort, given: Bundle, methods: Sequence[MethodHandle], settings: EvaluateSettings
) -> Plan:
    """Adapt a model, and compare it with its unadapted self and with one that is trained afresh."""
    method, baseline, afresh = methods
    groups = {cohort.study.groups[subject] for subject in cohort.study.subjects}
    folds = min(settings.folds, max(len(groups) // 2, 2))
    cohort = cohort.in_folds(folds, settings.seed)
    start = FitHandle.given(method, given.fit, given.card.sample.people)
    adapted = by_fold(method, cohort.sessions, start)
    fits = {
        method.name: adapted,
        "unadapted": dict.fromkeys(adapted, start),
        "afresh": by_fold(afresh, cohort.sessions),
    }
    fits.setdefault(BASELINE, by_fold(baseline, cohort.sessions))
    candidates = [Candidate(name, of_folds, name == method.name) for name, of_folds in fits.items()]
    scheme = (
        f"Model {given.card.id} was adapted to this dataset, and compared with the unadapted model and "
        f"with one trained afresh. Each participant was held out once in {folds} folds. {cohort.study.grouping}"
    ).strip()
    return Plan(cohort, scheme, candidates, [FitHandle.on(method, cohort.sessions, start)], given)
