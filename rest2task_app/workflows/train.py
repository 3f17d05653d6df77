"""The `train` step: plan which fits a call needs, fit them, and write the models and the report."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.measured import by_task
from rest2task_app.derivatives.evaluation import Evaluation, begin_evaluation, write_evaluation
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.group_report import record_training, write_group_report
from rest2task_app.derivatives.methods import example_designs, first_level_sentences, write_citation
from rest2task_app.derivatives.models import is_saved, write_model
from rest2task_app.derivatives.record import MODELS
from rest2task_app.derivatives.superseding import (
    FOLDS,
    folds_input,
    retire_other_studies,
    study_inputs,
)
from rest2task_app.derivatives.tables import exclusion_rows, session_row, write_exclusions
from rest2task_app.errors import InputError
from rest2task_app.models.adaptation import adapt
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.config import describe_changes
from rest2task_app.models.contract import Method
from rest2task_app.models.registry import METHODS
from rest2task_app.models.sums import BATCH_BYTES, Spread, batch_count
from rest2task_app.reports import methods_text as text
from rest2task_app.reports.content import GroupContent
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import TEST_SHARE, EvaluateSettings
from rest2task_app.study.folds import Cohort
from rest2task_app.study.store import FitHandle, MethodHandle, SessionFeatures
from rest2task_app.study.survey import Study

FEWEST_SUBJECTS = 3
METHOD = "method "  # starts the name of a method's fit among a plan's inputs


@dataclass(frozen=True)
class Candidate:
    """One row of an evaluation's comparison."""

    label: str
    fits: dict[int, FitHandle]  # for each fold, the fit that did not see it
    written: bool = True  # whether its maps are outputs

    @property
    def fitted(self) -> "Candidate":
        """Without the training sessions, and so small enough to send to workers."""
        return replace(self, fits={fold: replace(f, sessions=()) for fold, f in self.fits.items()})


@dataclass(frozen=True)
class Plan:
    """What is to be fitted, compared and saved."""

    cohort: Cohort  # in folds
    scheme: str  # one sentence on how subjects are held out
    candidates: list[Candidate]  # the one that the report is about comes first
    saved: list[FitHandle]
    given: Bundle | None = None  # the model that is tested or adapted

    @property
    def fits(self) -> list[FitHandle]:
        return [*self.saved, *(fit for c in self.candidates for fit in c.fits.values())]

    @property
    def main_fits(self) -> dict[str, FitHandle]:
        """Each method's saved fit, or else that of its first fold. The main method comes first."""
        first_folds = {candidate.label: candidate.fits[1] for candidate in self.candidates}
        return first_folds | {fit.method.name: fit for fit in self.saved}

    @cached_property
    def inputs(self) -> dict[str, str]:
        """What an earlier result must have been made from, to stay beside this plan's."""
        sessions = self.cohort.sessions
        inputs = study_inputs(
            [s.subject for s in sessions], np.concatenate([s.fingerprints for s in sessions])
        )
        inputs["data"] = digest([(s.session.digest, s.maps_key, s.group) for s in sessions])
        for name, fit in self.main_fits.items():
            inputs[f"{METHOD}{name}"] = FitHandle.on(fit.method, sessions, fit.start).key
        if self.candidates:
            inputs[FOLDS] = folds_input({s.subject: s.fold for s in sessions})
            inputs["model"] = self.given.card.id if self.given else ""
        return inputs

    @property
    def key(self) -> str:
        """A digest of all that the tables and the report depend on."""
        study = self.cohort.study
        fits = {c.label: [fit.key for fit in c.fits.values()] for c in self.candidates}
        sites = sorted((subject, study.grouping.site(subject)) for subject in study.subjects)
        excluded, motion = (
            exclusion_rows(study.excluded),
            [s.task_confounds for s in study.sessions],
        )
        return digest(self.inputs, list(fits.items()), self.scheme, sites, excluded, motion)

    @property
    def tests_strangers(self) -> bool:
        """The estimator's models know their people by the denoised runs, which the command never sees."""
        return not self.given or bool(self.given.card.sample.input_tasks)

    def simulated(self, outputs: Outputs) -> bool:
        return outputs.datasets.simulated or bool(self.given and self.given.card.simulated)


def of_method(inputs: Mapping[str, str], name: str) -> dict[str, str]:
    """Keep of a plan's inputs those that one method's results depend on."""
    others = [what for what in inputs if what.startswith(METHOD) and what != f"{METHOD}{name}"]
    return {what: state for what, state in inputs.items() if what not in others}


def needs(settings: EvaluateSettings, evaluating: bool) -> tuple[int, int]:
    """Return the fewest subjects, and the fewest groups of them, that a training needs."""
    parts = settings.splits + 1 if settings.splits else settings.folds
    return FEWEST_SUBJECTS, parts if evaluating else 1


def check_size(
    outputs: Outputs,
    study: Study,
    needs: tuple[int, int],
    settings: EvaluateSettings,
    listing: bool = True,
) -> None:
    """Refuse a study that has become too small. With `listing`, leave the list of who was lost."""
    groups = len({study.groups[subject] for subject in study.subjects})
    if len(study.subjects) < needs[0]:
        message = (
            f"Only {len(study.subjects)} people of {outputs.datasets.runs_source} have usable rest "
            f"and task maps, and {needs[0]} are needed."
        )
        if study.excluded:
            message += f" {len(study.excluded)} were left out, such as {study.excluded[0]}"
    elif groups < needs[1]:
        column = study.grouping.names[0]
        what = f"values of '{column}'" if column else "usable people"
        count, parts = (settings.splits, "splits") if settings.splits else (needs[1], "folds")
        message = f"There are {groups} {what}, too few for {count} {parts}. Lower --{parts}, or add people."
        message += (
            " If that column does not name families, give --fold-groups none."
            if column and not settings.fold_groups
            else ""
        )
    else:
        return
    if listing and study.excluded and not outputs.record.get("training"):
        outputs.describe()
        write_exclusions(outputs, study.excluded)
    raise InputError(message)


def plan_training(
    outputs: Outputs,
    cohort: Cohort,
    methods: Sequence[MethodHandle],
    settings: EvaluateSettings,
    steps: Collection[str],
) -> Plan:
    """Split a cohort into folds, and name the fits of `train` and of `evaluate`."""
    if settings.splits:
        cohort = cohort.in_folds(settings.splits, settings.seed, TEST_SHARE)
        scheme = f"Each of {settings.splits} random splits held out another {TEST_SHARE:.0%} of the people"
    else:
        cohort = cohort.in_folds(settings.folds, settings.seed)
        scheme = f"Each person was held out once in {settings.folds}-fold cross-validation"
    # An evaluation alone completes the card of a model that was trained before.
    whole = (FitHandle.on(method, cohort.sessions) for method in methods if not method.variant)
    saved = [fit for fit in whole if "train" in steps or is_saved(outputs, fit)]
    if "evaluate" not in steps:
        return Plan(cohort, "The models were not evaluated.", [], saved)
    candidates = [Candidate(m.label, by_fold(m, cohort.sessions), not m.variant) for m in methods]
    sentences = [f"{scheme}.", str(cohort.study.grouping), *_variant_sentences(methods)]
    return Plan(cohort, " ".join(filter(None, sentences)), candidates, saved)


def _variant_sentences(methods: Sequence[MethodHandle]) -> list[str]:
    main = {method.name: method.options for method in methods if not method.variant}
    return [
        text.variant_text(m.label, m.name, describe_changes(main[m.name], m.options))
        for m in methods
        if m.variant
    ]


def by_fold(
    method: MethodHandle, sessions: Sequence[SessionFeatures], start: FitHandle | None = None
) -> dict[int, FitHandle]:
    """Name, for each fold that is held out, the fit on all other sessions. `start` is adapted."""
    folds = sorted({features.fold for features in sessions})
    if len(folds) < 2:
        raise InputError(
            "All people have the same resting run, so none can be held out. Check the input files."
        )
    others = {fold: [s for s in sessions if s.fold != fold] for fold in folds if fold}
    return {fold: FitHandle.on(method, training, start) for fold, training in others.items()}


def fit_all(pool: Pool, fits: Iterable[FitHandle], task_bytes: float) -> None:
    """Compute the fits that are not in the store.

    A network takes the whole machine. Other fits run side by side, or, where that keeps more
    workers busy, one after the other with their people spread over the workers.
    """
    lacking = [fit for fit in dict.fromkeys(fits) if not fit.exists()]
    networks = [fit for fit in lacking if METHODS[fit.method.name].neural and not fit.start]
    others = [fit for fit in lacking if fit not in networks]
    enough = max(min(len(others), pool.slots(task_bytes)), 2)
    large = [fit for fit in others if batch_count(len(fit.sessions)) >= enough and not fit.start]
    for fit in large:
        _fit(fit, partial(_spread, pool, fit, task_bytes))
    list(pool.map(_fit, [fit for fit in others if fit not in large], "Fitting", task_bytes))
    list(pool.map(_fit, networks, "Training", math.inf))


def make_way(outputs: Outputs, plan: Plan, trains: bool, settings: EvaluateSettings) -> None:
    """Set aside what a plan's results will supersede, before the first of them is written."""
    retire_other_studies(outputs, plan.inputs, models=trains and not plan.given)
    if plan.candidates:
        begin_evaluation(outputs, digest(plan.key, settings.curves, settings.seed), plan.inputs)


def is_up_to_date(outputs: Outputs, plan: Plan) -> bool:
    """Whether a plan evaluates nothing, and its models are in the folder as they are."""
    return not plan.candidates and all(is_saved(outputs, fit) for fit in plan.saved)


def save_models(outputs: Outputs, plan: Plan, evaluation: Evaluation | None, seed: int) -> None:
    """Write each fit on the whole cohort as a bundle, with what the evaluation found of it."""
    summary, sides = (evaluation.summary, evaluation.laterality) if evaluation else (None, {})
    for fit in (fit for fit in plan.saved if evaluation or not is_saved(outputs, fit)):
        inputs = of_method(plan.inputs, fit.method.name)
        inputs = {what: state for what, state in inputs.items() if what not in (FOLDS, "model")}
        laterality = sides.get(fit.method.name, {})
        write_model(outputs, plan.cohort, fit, summary, laterality, plan.given, seed, inputs)


def write_results(outputs: Outputs, plan: Plan, evaluation: Evaluation | None, seed: int) -> None:
    """Write the tables, the methods text and the report."""
    if not evaluation and outputs.record.get("evaluation"):
        return  # it is of the same people and maps, and says more
    study, methods, main = (
        plan.cohort.study,
        list(plan.main_fits),
        next(iter(plan.main_fits.values())),
    )
    maps = by_task(m.file for session in study.sessions for runs in session.maps for m in runs)
    modelled = [files[0] for files in maps.values()]
    upstream = all(session.denoised_upstream for session in study.sessions)
    minutes = [features.session.minutes for features in plan.cohort.sessions]
    left_out = {exclusion.subject for exclusion in study.excluded} - study.subjects
    sentences = [text.sample_text(len(study.subjects), minutes, len(left_out))]
    sentences += [text.denoising_text(None if upstream else study.denoising)]
    sentences += first_level_sentences(modelled)
    sentences += _method_sentences({label: fit.method for label, fit in plan.main_fits.items()})
    content = GroupContent(
        grid=main.method.grid.open(),
        space=study.space,
        contrasts=study.contrasts,
        methods=methods,
        simulated=plan.simulated(outputs),
        scheme=plan.scheme,
        sample=pd.DataFrame(map(session_row, plan.cohort.sessions)).drop(columns=["fold", "group"]),
        exclusions=exclusion_rows(study.excluded),
        means=dict(zip(study.contrasts, main.open().mean, strict=True)),
        designs=example_designs(modelled),
        learning=_learning_curves(plan),
        strangers=plan.tests_strangers,
    )
    if evaluation:
        write_evaluation(outputs, plan.cohort, evaluation, seed)
        print(evaluation.summary.conclusion(methods[0], plan.tests_strangers))
        known = evaluation.summary.people.notna().any()
        motion = text.motion_text(at_rest=known["mean_fd"], in_task=known["task_fd"])
        sentences += [plan.scheme, text.SCORES, motion]
        shown = {example.contrast for example in evaluation.examples}
        content = replace(
            content,
            means={
                contrast: mean for contrast, mean in content.means.items() if contrast not in shown
            },
            summary=evaluation.summary,
            matrices=evaluation.matrices,
            examples=evaluation.examples,
            curves=evaluation.curves,
        )
    write_exclusions(outputs, study.excluded)
    write_citation(outputs, text.methods_text(sentences))
    uses = ["evaluation"] if evaluation else [f"{MODELS}/{fit.method.name}" for fit in plan.saved]
    record_training(
        outputs, content, digest(plan.key, bool(evaluation and evaluation.curves is not None)), uses
    )
    write_group_report(outputs)


def _method_sentences(methods: Mapping[str, MethodHandle]) -> list[str]:
    """Describe the methods, from each by its label. A variant's changes are in the plan's scheme."""
    main = {label: method.options for label, method in methods.items() if label in text.METHODS}
    extended = {METHODS[name].extends for name in main}  # their text begins the other's
    sentences = [text.METHODS[name] for name in main if name not in extended]
    for name, options in main.items():
        defaults = METHODS[name].options_type()
        sentences.append(text.options_text(name, describe_changes(defaults, options)))
    losses = dict.fromkeys(getattr(method.options, "loss", None) for method in methods.values())
    return sentences + [text.LOSSES[loss] for loss in losses if loss in text.LOSSES]


def _learning_curves(plan: Plan) -> dict[str, Array]:
    return {
        f"{label}: {stage}": curve
        for label, fit in plan.main_fits.items()
        if METHODS[fit.method.name].neural
        for stage, curve in fit.method.open().curves(fit.open()).items()
    }


def _spread(
    pool: Pool,
    fit: FitHandle,
    task_bytes: float,
    function: Callable[[Method, Any], Arrays],
    batches: Sequence[Any],
) -> Iterator[Arrays]:
    """A batch's sums are as large as several maps, so only so many may wait for their turn."""
    values = len(fit.sessions[0].session.maps) * fit.method.grid.open().size
    task = partial(_with_method, fit.method, function)
    return pool.map(task, batches, "Fitting", task_bytes, BATCH_BYTES * values)


def _with_method(
    method: MethodHandle, function: Callable[[Method, Any], Arrays], batch: Any
) -> Arrays:
    return function(method.open(), batch)


def _fit(fit: FitHandle, spread: Spread | None = None) -> None:
    method = fit.method.open()
    examples = [features.example(fit.method) for features in fit.sessions]
    if start := fit.start:
        fit.compute(lambda _: adapt(method, start.open(), examples))
    else:
        fit.compute(lambda workspace: method.fit(examples, workspace, spread))
