"""The `traits` step: what each set of maps tells about columns of the participants' tables."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.derivatives.analyses import Findings
from rest2task_app.derivatives.columns import COMPARISON_COLUMNS, TRAIT_COLUMNS
from rest2task_app.errors import InputError
from rest2task_app.reports.analysis_text import traits_text
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import AnalysisSettings
from rest2task_app.stats import inference, permutations, traits
from rest2task_app.stats.traits import FEWEST_TESTED, METRICS, Outcome, Sample, Trait, compare
from rest2task_app.study.feature_sets import FeatureSet, feature_sets, pairs, shared_folds
from rest2task_app.study.folds import Cohort
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.phenotypes import Phenotypes, Variable, lacking

WEIGHTS = "Weights of the model of a trait, fitted to everybody; not a test of locations."
FEWEST_SUBJECTS = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TraitModel:
    """One trait, predicted from one set of features."""

    features: FeatureSet
    subjects: tuple[str, ...]
    variable: Variable
    folds: tuple[int, ...] = ()  # of each subject, where a comparison takes their means away

    @property
    def row(self) -> dict[str, Any]:
        task, contrast = self.features.key
        source = {"maps": self.features.maps, "task": task, "contrast": contrast}
        return source | {
            "trait": self.variable.name,
            "level": self.variable.level,
            "n": len(self.subjects),
        }

    @property
    def binary(self) -> bool:
        return self.variable.level is not None


def check_traits(matrix: MapMatrix, phenotypes: Phenotypes) -> None:
    """Refuse a trait that no set of maps can predict, before any rest is read."""
    for variable in phenotypes.traits:
        obstacles = _obstacles(phenotypes, list(feature_sets(matrix, None)), variable)
        if all(obstacles.values()):
            raise InputError(obstacles[max(obstacles, key=lambda model: len(model.subjects))])


def predict_traits(
    pool: Pool,
    matrix: MapMatrix,
    phenotypes: Phenotypes,
    rest: Cohort | None,
    settings: AnalysisSettings,
) -> Findings:
    """Predict each trait from each set of maps, and for comparison, from connectivity and motion."""
    sets, models = list(feature_sets(matrix, rest)), []
    for variable in phenotypes.traits:
        for model, obstacle in _obstacles(phenotypes, sets, variable).items():
            if obstacle:
                log.warning(
                    "Skipping the prediction of '%s' from %s. %s",
                    variable,
                    model.features,
                    obstacle,
                )
            else:
                models.append(model)
    single = [features for features in sets if len(features.stacks) == 1]
    list(pool.map(_store_gram, single, "Preparing features", _task_bytes(single)))
    outcomes = _predict(pool, phenotypes, models, settings)

    missing = (e for variable in phenotypes.traits for e in lacking(variable, matrix.subjects))
    excluded = [*matrix.excluded, *phenotypes.unplaced, *missing]
    findings = Findings("traits", matrix, traits_text(settings, matrix.survey), excluded)
    rows = _score_rows(outcomes, _add_weights(findings, outcomes))
    findings.tables["traits"] = pd.DataFrame(rows, columns=list(TRAIT_COLUMNS))
    findings.tables["traits_comparisons"] = _comparisons(pool, phenotypes, sets, outcomes, settings)
    return findings


def _obstacles(
    phenotypes: Phenotypes, sets: Sequence[FeatureSet], variable: Variable
) -> dict[TraitModel, str | None]:
    models = (TraitModel(s, phenotypes.placed(s.subjects, variable), variable) for s in sets)
    return {model: _obstacle(phenotypes, model) for model in models}


def _obstacle(phenotypes: Phenotypes, model: TraitModel) -> str | None:
    if (count := len(model.subjects)) < FEWEST_SUBJECTS:
        return (
            f"{model.variable.path}: {FEWEST_SUBJECTS} participants with both maps and a value of "
            f"'{model.variable.name}' are needed, but only {count} had both. Add participants, or check "
            "that the labels in the table match those of the maps, leading zeros included."
        )
    largest = np.unique(phenotypes.groups(model.subjects), return_counts=True)[1].max()
    if phenotypes.families and count - largest < FEWEST_TESTED:
        return (
            f"{phenotypes.families.path}: {largest} of {count} participants have the same "
            f"'{phenotypes.families.name}', so too few can be held out. Choose other --fold-groups."
        )
    return phenotypes.obstacle(model.subjects, model.variable)


def _task_bytes(sets: Sequence[FeatureSet]) -> float:
    return 1e9 + 50 * max((len(features.subjects) for features in sets), default=0) ** 2


def _store_gram(features: FeatureSet) -> None:
    features.stacks[0].gram()


def _sample(phenotypes: Phenotypes, subjects: Sequence[str], seed: int) -> Sample:
    return Sample(
        phenotypes.groups(subjects), phenotypes.design(subjects), seed, phenotypes.strata(subjects)
    )


def _predict(
    pool: Pool, phenotypes: Phenotypes, models: Sequence[TraitModel], settings: AnalysisSettings
) -> dict[TraitModel, Outcome]:
    """Traits that the same subjects have are predicted together, and share a set's decompositions."""
    together = defaultdict(list)
    for model in models:
        together[model.features, model.subjects, model.folds].append(model)
    batches, task = list(together.values()), partial(_predict_together, phenotypes, settings)
    task_bytes = _task_bytes([model.features for model in models])
    results = pool.map(task, batches, "Predicting traits", task_bytes)
    outcomes: dict[TraitModel, Outcome] = {}
    for batch, result in zip(batches, results, strict=True):
        outcomes |= dict(zip(batch, result, strict=True))
    return {model: outcomes[model] for model in models}


def _predict_together(
    phenotypes: Phenotypes, settings: AnalysisSettings, models: Sequence[TraitModel]
) -> list[Outcome]:
    subjects = models[0].subjects
    gram = models[0].features.gram(subjects, models[0].folds)
    values = [Trait(model.variable.of(subjects), model.binary) for model in models]
    sample = _sample(phenotypes, subjects, settings.seed)
    return traits.predict_traits(gram, sample, values, settings.permutations)


def _score_rows(
    outcomes: dict[TraitModel, Outcome], files: dict[TraitModel, str]
) -> Iterator[dict[str, Any]]:
    """Models of one trait and the same subjects share their permutations, and are corrected together.

    Each such family then gets its share of the error rate (Bonferroni).
    """
    families, corrected = defaultdict(list), dict[TraitModel, Array]()
    for model in outcomes:
        families[model.variable, model.subjects].append(model)
    for family in families.values():
        merits = np.array([outcomes[model].merits for model in family]).T
        p = np.array([permutations.family_p_values(metric) for metric in merits]).T
        corrected |= dict(zip(family, (p * len(outcomes) / len(family)).clip(0, 1), strict=True))
    for model, outcome in outcomes.items():
        columns = {
            "metric": METRICS[model.binary],
            "value": outcome.scores[0],
            "p": permutations.p_values(outcome.merits),
            "p_corrected": corrected[model],
            "chance": outcome.scores[1:].mean(0),
        }
        row = model.row | {"splits": outcome.splits, "file": files.get(model)}
        row["test_share"] = np.mean([len(truth) for truth in outcome.truths]) / len(model.subjects)
        for values in zip(*columns.values(), strict=True):
            yield row | dict(zip(columns, values, strict=True))


def _comparisons(
    pool: Pool,
    phenotypes: Phenotypes,
    sets: Sequence[FeatureSet],
    outcomes: dict[TraitModel, Outcome],
    settings: AnalysisSettings,
) -> pd.DataFrame:
    """Two sets are compared on the subjects who have both, and centred on the same folds."""
    compared = []
    for variable in phenotypes.traits:
        for first, second in pairs(sets):
            subjects = phenotypes.placed(sorted({*first.subjects} & {*second.subjects}), variable)
            model = TraitModel(first, subjects, variable, shared_folds(first, second, subjects))
            if not _obstacle(phenotypes, model):
                compared.append((model, replace(model, features=second)))
    others = dict.fromkeys(model for both in compared for model in both if model not in outcomes)
    untested = replace(settings, permutations=0)
    outcomes = outcomes | _predict(pool, phenotypes, list(others), untested)
    tests = []
    for a, b in compared:
        sample = _sample(phenotypes, a.subjects, settings.seed)
        both = outcomes[a], outcomes[b]
        tests.append(partial(compare, *both, sample, a.binary, settings.permutations))
    results = pool.map(call, tests, "Comparing predictions", _task_bytes(sets))
    rows = [
        a.row
        | {"versus": b.features.maps, "metric": METRICS[a.binary][0], "difference": d, "p": p}
        | {"value": outcomes[a].scores[0, 0], "versus_value": outcomes[b].scores[0, 0]}
        for (a, b), (d, p) in zip(compared, results, strict=True)
    ]
    table = pd.DataFrame(rows, columns=list(COMPARISON_COLUMNS))
    return table.assign(p_corrected=inference.holm(table["p"].to_numpy(float)))


def _add_weights(findings: Findings, outcomes: dict[TraitModel, Outcome]) -> dict[TraitModel, str]:
    """Map each single contrast's weights, in one pass over its subjects, and return the files' names."""
    files = {}
    for features in dict.fromkeys(model.features for model in outcomes):
        if features.contrast is None:
            continue
        subjects, models = features.subjects, [m for m in outcomes if m.features is features]
        duals = np.zeros((len(models), len(subjects)))
        for dual, model in zip(duals, models, strict=True):
            dual[np.searchsorted(subjects, model.subjects)] = outcomes[model].dual
        weights = features.stacks[0].features(subjects).combine(duals)
        for model, values in zip(models, weights, strict=True):
            trait, level = model.variable.name, model.variable.level
            entities = {"trait": trait, "level": level, "desc": features.maps, "suffix": "weights"}
            about = {"Description": WEIGHTS, "Trait": trait, "Level": level}
            files[model] = findings.add_map(features.contrast, entities, values, **about)
    return files
