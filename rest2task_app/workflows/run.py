"""One call of the app: which steps run, in which order, and what each hands to the next."""

import logging
from contextlib import nullcontext
from dataclasses import replace

from rest2task_app.bids.grouping import Grouping
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.models import check_room_for, mark_latest, open_model
from rest2task_app.errors import InputError, ResourceError
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.config import chosen_options
from rest2task_app.reports.dry_run import describe_study
from rest2task_app.runtime import torchrun
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import ANALYSES, READING_MAPS, Settings
from rest2task_app.study.folds import Cohort, grouped
from rest2task_app.study.inputs import Exclusion, Inputs
from rest2task_app.study.phenotypes import Phenotypes
from rest2task_app.study.store import FeatureStore
from rest2task_app.study.survey import Study, on_lattice
from rest2task_app.workflows.call import Call
from rest2task_app.workflows.participant import ParticipantLevel

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    """Carry out a call. Raise `InputError` for whoever was refused, once the others are finished."""
    with torchrun.joined(settings.resources.device) as leading:
        if not leading:
            return
        inputs = Inputs.of(settings.inputs, written=(settings.output_dir, settings.cache_dir))
        outputs = Outputs(settings.output_dir, inputs.datasets, not settings.no_reports)
        outputs.check()
        writes_group = settings.level == "group" and not settings.dry_run
        with outputs.alone() if writes_group else nullcontext():
            refused = _run_steps(settings, inputs, outputs)
    if refused:
        raise InputError("\n".join(map(str, refused)))


def _run_steps(settings: Settings, inputs: Inputs, outputs: Outputs) -> list[Exclusion]:
    if outputs.needs_migration and not settings.dry_run:
        from rest2task_app.derivatives.migration import migrate

        migrate(outputs)
    store = FeatureStore.at(settings.cache_dir, settings.resources.cache_gb)
    resumable = settings.dry_run
    try:
        with Pool(settings.resources) as pool:
            level = GroupLevel if settings.level == "group" else ParticipantLevel
            return level(settings, inputs, outputs, store, pool).run()
    except (ResourceError, KeyboardInterrupt):
        resumable = True
        raise
    finally:
        if not resumable:
            is_shared = store.root.resolve().is_relative_to(outputs.root.resolve())
            if is_shared and settings.level == "group":
                store.forget_series()
            store.trim()
        if outputs.record.outdated.exists():
            print(f"Superseded results were moved to {outputs.record.outdated}.")


class GroupLevel(Call):
    """The steps that fit or test models, and then those that read maps."""

    def run(self) -> list[Exclusion]:
        """Train and evaluate, or test or adapt a given model; then analyse and tabulate the maps."""
        from rest2task_app.bids.references import check_references

        settings, steps = self.settings, set(self.settings.steps)
        grouping = self._grouping() if steps != {"tables"} else Grouping()
        if not steps & set(READING_MAPS):
            self._train(grouping)
            return []
        # A wrong reference or column is refused before any training or prediction.
        for files in settings.fuse.references:
            check_references(files)
        phenotypes = None
        if steps & set(ANALYSES):
            phenotypes = Phenotypes.read(self.inputs, settings.analysis, grouping)
        cohort = None
        if not steps <= set(READING_MAPS) and not (cohort := self._train(grouping)):
            return []  # a dry run of a training has no maps to show yet
        from rest2task_app.workflows.analyse import MapSteps

        MapSteps(settings, self.inputs, self.outputs, self.store, self.pool).run(phenotypes, cohort)
        return []

    def _grouping(self) -> Grouping:
        """Read the families and sites. A later analysis keeps the columns of the evaluation."""
        from rest2task_app.derivatives.evaluation import evaluated_columns

        scheme, inputs, steps = self.settings.evaluate, self.inputs, set(self.settings.steps)
        families, sites = scheme.fold_groups, scheme.site_column
        if not steps & {"evaluate", "adapt"} and steps & set(ANALYSES):
            earlier = evaluated_columns(self.outputs)
            families, sites = families or earlier[0], sites or earlier[1]
        grouping = Grouping.read(
            inputs.datasets, inputs.labels(), inputs.filters.sessions, families, sites
        )
        for option, column in zip(("--fold-groups", "--site-column"), grouping.names, strict=True):
            if column:
                print(f"Using {option} {column}.")
        return grouping

    def _train(self, grouping: Grouping) -> Cohort | None:
        from rest2task_app.study.screening import screened
        from rest2task_app.workflows import adapt, evaluate, features, train

        settings, outputs, store, pool = self.settings, self.outputs, self.store, self.pool
        steps, scheme, adapting = settings.steps, settings.evaluate, "adapt" in settings.steps
        given = None
        if settings.model:
            given = open_model(settings.model, self.inputs.space, settings.denoising)
            check_room_for(outputs, settings.model, given, adapting)
        options = adapt.options_of(given) if given else chosen_options(settings.train)

        study = self._paired_study(given, grouping)
        if settings.dry_run:
            print(describe_study(study))
        needs = adapt.needs(adapting) if given else train.needs(scheme, "evaluate" in steps)
        train.check_size(outputs, study, needs, scheme, listing=not settings.dry_run)
        features.check_methods(study, options)
        features.check_disk(outputs, store, study, options, "evaluate" in steps)
        if settings.dry_run:
            return None
        outputs.describe()

        if given and settings.model:
            afresh = settings.features if adapting else None
            cohort, methods = adapt.features_of_strangers(
                store, pool, study, given, settings.model, afresh
            )
        else:
            methods, regions = features.fit_bases(store, pool, study, options, settings.features)
            shorter = evaluate.shortened(study, methods[0]) if scheme.curves else []
            cohort = features.compute_features(
                pool, study, [*methods, *shorter], regions, "evaluate" in steps
            )
        cohort = screened(cohort, methods[0].grid.open())
        train.check_size(outputs, cohort.study, needs, scheme)
        for exclusion in cohort.study.excluded:
            log.warning("Left out: %s", exclusion)

        if given and adapting:
            plan = adapt.plan_adaptation(cohort, given, methods, scheme)
        elif given:
            plan = adapt.plan_test(cohort, given, methods)
        else:
            plan = train.plan_training(outputs, cohort, methods, scheme, steps)
        train.fit_all(pool, plan.fits, study.task_bytes)
        if train.is_up_to_date(outputs, plan):
            print(f"The models in {outputs.models} are up to date.")
        else:
            train.make_way(outputs, plan, "train" in steps, scheme)
            evaluation = evaluate.evaluate(outputs, pool, plan, scheme.seed)
            train.save_models(outputs, plan, evaluation, scheme.seed)
            if evaluation and scheme.curves:
                curves = evaluate.curves(outputs, pool, plan, scheme.seed)
                evaluation = replace(evaluation, curves=curves)
            train.write_results(outputs, plan, evaluation, scheme.seed)
        mark_latest(outputs, plan.saved)
        return plan.cohort

    def _paired_study(self, given: Bundle | None, grouping: Grouping) -> Study:
        """Pair each session's rest with its task maps. A dry run only leaves out the GLM's fit."""
        from rest2task_app.study.pairing import pair_maps, survey_with_maps
        from rest2task_app.workflows import glm

        settings, inputs, outputs, pool = self.settings, self.inputs, self.outputs, self.pool
        atlas = settings.features.atlas
        study, maps = survey_with_maps(
            inputs, pool, outputs.root, settings.first_level, settings.denoising, given, atlas
        )
        if maps.first_level and not settings.dry_run:
            maps = replace(
                maps, first_level=(fitted := glm.fit(outputs, pool, maps.first_level, "group"))
            )
            glm.retire_refused(inputs, outputs, fitted)
        fixed = given.contrasts if given else ()
        study = pair_maps(inputs, study, maps, settings.train.contrasts, fixed)
        study = grouped(study, grouping)
        return on_lattice(study, given.grid if given else None, atlas)
