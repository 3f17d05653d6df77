"""The group level: train and cross-validate, or test or adapt a given model; then analyse the maps."""

import logging
from collections.abc import Sequence

import pandas as pd

from rest2task_app.derivatives.evaluation import write_results
from rest2task_app.derivatives.models import open_model, remember_models, write_model
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.config import chosen_options
from rest2task_app.reports.dry_run import describe_study
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import ANALYSES
from rest2task_app.stats.summary import Summary
from rest2task_app.study.dataset import Job
from rest2task_app.study.folds import grouped
from rest2task_app.study.survey import Study, choose_lattice, fitted_to
from rest2task_app.workflows import curves
from rest2task_app.workflows.analyses import check_analyses, run_analyses
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.earlier import check_room_for, is_saved, with_earlier_groups
from rest2task_app.workflows.evaluate import Candidate, Scored, predict_held_out, score
from rest2task_app.workflows.group_plan import Plan, check_size, plan_given, plan_training
from rest2task_app.workflows.group_study import study_with_maps
from rest2task_app.workflows.laterality import calibrations
from rest2task_app.workflows.train import fit_all

log = logging.getLogger(__name__)


def run_group(job: Job, pool: Pool) -> None:
    steps = set(job.settings.steps)
    if not steps & set(ANALYSES):
        _train(job, pool)
        return
    variables = check_analyses(analysing := with_earlier_groups(job))
    members = _train(job, pool) if steps - set(ANALYSES) else []
    # A dry run of a training has no maps to show yet.
    if members or steps <= set(ANALYSES):
        run_analyses(analysing, pool, variables, members)


def _train(job: Job, pool: Pool) -> list[SessionFeatures]:
    bundle, chosen = _given_model(job), chosen_options(job.settings)
    study, groups = grouped(job, study_with_maps(job, pool, bundle))
    if job.settings.dry_run:
        print(describe_study(_placed(study, bundle)))
        return []
    check_size(job, study, groups)
    lattice = bundle.grid if bundle else choose_lattice(study)
    check_size(job, study := fitted_to(study, lattice), groups)
    job.outputs.describe()

    if bundle is None:
        plan = plan_training(job, pool, study, groups, lattice, chosen)
    else:
        plan = plan_given(job, pool, study, groups, bundle)
    for exclusion in plan.study.excluded:
        log.warning("Left out: %s", exclusion)
    _carry_out(job, pool, plan, bundle)
    return plan.members


def _placed(study: Study, bundle: Bundle | None) -> Study:
    """For a dry run: without those whose files fit no common grid, unless maps are only planned."""
    paths = [m.file.path for visit in study.visits for own in visit.maps for m in own]
    if not paths or not all(path.exists() for path in paths):
        return study
    return fitted_to(study, bundle.grid if bundle else choose_lattice(study))


def _given_model(job: Job) -> Bundle | None:
    if (folder := job.settings.model) is None:
        return None
    bundle = open_model(folder, job.settings)
    check_room_for(job, bundle)
    return bundle


def _carry_out(job: Job, pool: Pool, plan: Plan, bundle: Bundle | None) -> None:
    study, members = plan.study, plan.members
    fit_all(pool, [*plan.saved, *(f for fits in plan.held_out.values() for f in fits.values())])
    if not plan.held_out and all(is_saved(job, fitting) for fitting in plan.saved):
        print(f"The models in {job.outputs.models} are up to date.")
        remember_models(job, [fitting.method.name for fitting in plan.saved])
        return
    simulated = job.datasets.simulated or bool(bundle and bundle.card.simulated)
    model_id = bundle.card.id if bundle and not plan.saved else None
    candidates = [
        Candidate(
            label, {fold: f.finished for fold, f in fits.items()}, label in plan.written, model_id
        )
        for label, fits in plan.held_out.items()
    ]
    scored = _scored(job, pool, plan, candidates, simulated) if candidates else None
    summary = Summary.of(scored.rows, job.settings.seed) if scored else None

    saved = {fitting.method.name: fitting for fitting in plan.saved}
    sides = calibrations(pool, plan.tested, [c for c in candidates if c.label in saved])
    for name, fitting in saved.items():
        laterality = sides.get(name, {})
        write_model(job, study, members, fitting, plan.regions_key, summary, laterality, bundle)
    remember_models(job, list(saved))

    table = _curves(job, pool, plan, simulated) if job.settings.curves else None
    write_results(job, plan, candidates, scored, summary, table, simulated)


def _curves(job: Job, pool: Pool, plan: Plan, simulated: bool) -> pd.DataFrame:
    seed = job.settings.seed
    fittings = curves.curve_fittings(plan.study, plan.members, plan.shown.method, seed)
    fit_all(pool, [fitting for fits in fittings.values() for fitting in fits.values()])
    points = [
        Candidate(label, {fold: f.finished for fold, f in fits.items()}, False)
        for label, fits in fittings.items()
    ]
    return curves.curve_table(_scored(job, pool, plan, points, simulated).rows, seed)


def _scored(
    job: Job, pool: Pool, plan: Plan, candidates: Sequence[Candidate], simulated: bool
) -> Scored:
    predict_held_out(job, pool, plan.study, plan.tested, candidates, simulated)
    return score(job, pool, plan.study, plan.tested, candidates)
