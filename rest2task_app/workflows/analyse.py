"""The group steps that read maps: predict whoever is missing, and then tables, traits and fusion."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from rest2task_app.bids.atlases import load_atlas
from rest2task_app.bids.predicted import PredictedMap
from rest2task_app.bids.references import read_references
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import choose_contrasts
from rest2task_app.derivatives.analyses import write_findings
from rest2task_app.derivatives.group_report import write_group_report
from rest2task_app.derivatives.predicted_maps import had_lesion_mask, is_of_scan, read_predictions
from rest2task_app.derivatives.tables import COHORT
from rest2task_app.errors import InputError, UsageError
from rest2task_app.reports.dry_run import describe_maps, describe_missing
from rest2task_app.settings import ANALYSES, AnalysisSettings, PredictSettings
from rest2task_app.study.folds import Cohort
from rest2task_app.study.fusion_sets import FEWEST_SUBJECTS
from rest2task_app.study.map_matrix import MapMatrix, read_maps
from rest2task_app.study.map_sets import AllLeftOutError, survey_maps
from rest2task_app.study.origins import Predictions
from rest2task_app.study.phenotypes import Phenotypes
from rest2task_app.study.predictors import PredictorHandle
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import Study
from rest2task_app.workflows import features, fuse, predict, prepare, tables, traits
from rest2task_app.workflows.call import Call

NEEDS_MASK = (
    "the earlier maps were made with a --lesion-mask, which the dataset does not hold. Predict this "
    "participant again at the participant level, with the mask."
)


class MapSteps(Call):
    """`tables`, `traits` and `fuse`, in that order, so that a refused analysis leaves the tables."""

    def run(self, phenotypes: Phenotypes | None, cohort: Cohort | None) -> None:
        """`phenotypes` are those of the analyses, and `cohort` is that of this call's training."""
        settings, predictions = self.settings, self._read_predictions()
        if self._model:
            self._check_fits(self._model)
            missing = self._missing(self._model, predictions)
            if settings.dry_run and missing.sessions:
                missing = predict.foresee(
                    self.inputs, self.outputs, missing, self._model, PredictSettings()
                )
                if missing.sessions:
                    print(describe_missing(missing, predictions))
                    return
            predictions = self._predict(self._model, missing, predictions)
        if "tables" in settings.steps:
            self._tabulate(predictions)
        if phenotypes:
            self._analyse(predictions, phenotypes.described(settings.analysis), phenotypes, cohort)

    @cached_property
    def _model(self) -> PredictorHandle | None:
        """Open `--model`, unless this call has adapted it: the maps are then the adapted folds'."""
        settings, inputs = self.settings, self.inputs
        if not settings.model or "adapt" in settings.steps:
            return None
        options = settings.model, settings.denoising, PredictSettings()
        handle = predict.choose_predictor(inputs, self.outputs, inputs.subjects(), *options)
        if (wanted := settings.analysis.maps) and handle.desc not in wanted:
            if "evaluate" in settings.steps:
                return None
            raise UsageError(
                f"{settings.model} gives {handle.desc} maps, which --maps leaves out. "
                f"Add {handle.desc} to --maps, or drop --model."
            )
        return handle

    def _read_predictions(self) -> Predictions:
        predictions = read_predictions(self.inputs, self.outputs, self.pool)
        if self._model and self._model.bundle:
            return replace(predictions, chosen={self._model.desc: self._model.bundle.card.id})
        return predictions.of_evaluation() if "evaluate" in self.settings.steps else predictions

    def _check_fits(self, model: PredictorHandle) -> None:
        """Refuse an atlas, a reference or a contrast that the model lacks, before anybody is predicted."""
        assert model.bundle
        if not self.inputs.datasets.statmaps:
            choose_contrasts([model.bundle.contrasts], self.settings.analysis.contrasts)
        if self.settings.features.atlas:
            load_atlas(self.settings.features.atlas, model.space, model.bundle.grid)
        read_references(self.settings.fuse.references, model.bundle.grid, model.space)

    def _missing(self, model: PredictorHandle, predictions: Predictions) -> Study:
        """Survey the rest, and keep the sessions that lack the model's maps of their present scan.

        An evaluation's maps are never replaced. Other sessions' files are not touched either,
        whichever options of the participant level they were made with.
        """
        present = defaultdict(list)
        for m in predictions.maps:
            if m.method == model.desc and Space.of(m.map_file.file) == model.space:
                present[m.subject, m.session].append(m)

        def is_missing(session: Session) -> bool:
            first = next(iter(present[session.subject, session.label]), None)
            if first is None or first.fold:
                return first is None
            is_of_model = first.origin.key == predictions.chosen[model.desc]
            return not (is_of_model and is_of_scan(self.outputs, first, session))

        subjects = self.inputs.subjects()
        study = prepare.survey_rest(self.inputs, self.pool, subjects, model, None, None)
        return study.sifted(
            session.excluded(NEEDS_MASK)
            if not session.lesions and had_lesion_mask(self.outputs, session)
            else session
            for session in filter(is_missing, study.sessions)
        )

    def _predict(self, model: PredictorHandle, missing: Study, earlier: Predictions) -> Predictions:
        """Predict as the participant level does, but write no participant's report.

        The model's earlier maps of a session that is now refused stay in the folder, unused.
        """
        refused, predictions = list(missing.excluded), earlier
        if missing.sessions:
            self.outputs.describe()
            self.outputs.record.retire(COHORT)  # its tables lack these people
            where = self.inputs, replace(self.outputs, reports=False), self.store, self.pool
            usable = replace(missing, excluded=[])
            refused += predict.predict(*where, usable, model, PredictSettings())
            predictions = self._read_predictions()
        lost = {(exclusion.subject, exclusion.session) for exclusion in refused}

        def is_lost(m: PredictedMap) -> bool:
            is_refused = (m.subject, m.session) in lost or (m.subject, None) in lost
            return is_refused and m.method == model.desc and not m.fold

        maps = [m for m in predictions.maps if not is_lost(m)]
        return replace(predictions, maps=maps, unusable=[*predictions.unusable, *refused])

    def _tabulate(self, predictions: Predictions) -> None:
        """Where no map is usable, the table of quality is still written, as it says why."""
        settings, outputs, survey, refusal = self.settings, self.outputs, None, None
        try:
            survey = survey_maps(self.inputs, outputs.root, predictions, settings.analysis)
        except AllLeftOutError as error:
            if settings.dry_run or not predictions.maps:
                raise
            refusal = InputError(f"{error}\ngroup/quality.tsv was written, but not regions.tsv.")
        if settings.dry_run:
            assert survey
            tables.check_atlas(survey, settings.features.atlas)
            if not set(settings.steps) & set(ANALYSES):
                print(describe_maps(survey, None))
            return
        options = settings.analysis, settings.features
        tables.write_tables(self.inputs, outputs, self.pool, predictions, survey, *options)
        write_group_report(outputs)
        if refusal:
            raise refusal

    def _analyse(
        self,
        predictions: Predictions,
        analysis: AnalysisSettings,
        phenotypes: Phenotypes,
        cohort: Cohort | None,
    ) -> None:
        settings, outputs, pool = self.settings, self.outputs, self.pool
        survey = survey_maps(self.inputs, outputs.root, predictions, analysis, FEWEST_SUBJECTS)
        if settings.dry_run:
            print(describe_maps(survey, phenotypes))
            return
        matrix = read_maps(self.store, pool, survey)
        if "traits" in settings.steps:
            traits.check_traits(matrix, phenotypes)
            rest = self._rest(matrix, predictions, cohort)
            findings = traits.predict_traits(pool, matrix, phenotypes, rest, analysis)
            write_findings(outputs, findings, analysis.seed)
            write_group_report(outputs)
        if "fuse" in settings.steps:
            findings = fuse.fuse(pool, matrix, phenotypes, analysis, settings.fuse)
            write_findings(outputs, findings, analysis.seed)
            write_group_report(outputs)

    def _rest(
        self, matrix: MapMatrix, predictions: Predictions, cohort: Cohort | None
    ) -> Cohort | None:
        """Take the training's rest, unless people outside the training have predicted maps."""
        outside = {m.subject for m in predictions.maps if not m.fold} & set(matrix.subjects)
        if cohort and outside <= cohort.study.subjects:
            return cohort
        denoising = self._model.denoising if self._model else self.settings.denoising
        where = self.inputs, self.store, self.pool
        return features.rest_alone(*where, matrix, denoising, self.settings.features)
