"""The `traits` step: what each kind of map tells about columns of the participants' tables."""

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
from rest2task_app.derivatives.analyses import Findings, Maps, Table, add_map
from rest2task_app.derivatives.columns import COMPARISON_COLUMNS, TRAIT_COLUMNS
from rest2task_app.errors import InputError
from rest2task_app.reports.analysis_text import traits_text
from rest2task_app.runtime.pool import Pool
from rest2task_app.stats.inference import holm
from rest2task_app.stats.permutations import family_p_values, p_values
from rest2task_app.stats.traits import FEWEST_TESTED, METRICS, Outcome, Sample, Trait, compare
from rest2task_app.study.dataset import Job
from rest2task_app.study.feature_sets import (
    FeatureSet,
    Task,
    feature_sets,
    pairs,
    shared_folds,
    store_gram,
)
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.phenotypes import Phenotypes, Target, lacking
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.resting import resting_stacks

FEWEST_SUBJECTS = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TraitModel:
    """One trait, predicted from one set of features."""

    features: FeatureSet
    people: tuple[str, ...]
    target: Target
    folds: tuple[int, ...] = ()  # of each person, where a comparison takes their means away

    @property
    def row(self) -> dict[str, Any]:
        task, contrast = self.features.key
        own = {"maps": self.features.maps, "task": task, "contrast": contrast}
        return own | {"trait": self.target.name, "level": self.target.level, "n": len(self.people)}

    @property
    def binary(self) -> bool:
        return self.target.level is not None


def find_traits(
    job: Job,
    pool: Pool,
    library: MapMatrix,
    variables: Phenotypes,
    members: Sequence[SessionFeatures],
) -> Findings:
    _possible(job, variables, list(feature_sets(library, {})), warn=False)
    sets = list(feature_sets(library, resting_stacks(job, pool, library, members)))
    cases = _possible(job, variables, sets, warn=True)
    pool.task_bytes = 1e9 + 50 * len(library.people) ** 2
    list(
        pool.map(store_gram, [s.stacks[0] for s in sets if len(s.stacks) == 1], "Comparing people")
    )
    outcomes = _predict(job, pool, variables, cases, job.settings.permutations)

    maps: Maps = {}
    files = _weights(library, outcomes, maps)
    scores = pd.DataFrame(_score_rows(outcomes, files), columns=list(TRAIT_COLUMNS))
    comparisons = _comparisons(job, pool, variables, sets, outcomes)
    missing = (e for target in variables.traits for e in lacking(target, library.people))
    return Findings(
        "traits",
        {
            "traits": Table(scores, TRAIT_COLUMNS),
            "traits_comparisons": Table(comparisons, COMPARISON_COLUMNS),
        },
        maps,
        list(dict.fromkeys([*library.excluded, *variables.unplaced, *missing])),
        traits_text(job.settings),
        [_conclusion(scores, target) for target in variables.traits],
    )


def _possible(
    job: Job, variables: Phenotypes, sets: Sequence[FeatureSet], warn: bool
) -> list[TraitModel]:
    """A set that too few people have is passed over, unless the trait is left with no maps."""
    cases = []
    for target in variables.traits:
        own = [
            TraitModel(features, variables.placed(features.people, target), target)
            for features in sets
        ]
        obstacles = {case: found for case in own if (found := _obstacle(job, variables, case))}
        if len(obstacles) == len(own):
            raise InputError(obstacles[max(own, key=lambda case: len(case.people))])
        for case in obstacles if warn else ():
            log.warning("'%s' is not predicted from %s. %s", target, case.features, obstacles[case])
        cases += [case for case in own if case not in obstacles]
    return cases


def _obstacle(job: Job, variables: Phenotypes, case: TraitModel) -> str | None:
    if (count := len(case.people)) < FEWEST_SUBJECTS:
        return (
            f"{case.target.path}: only {count} people have '{case.target.name}' and maps, and "
            f"{FEWEST_SUBJECTS} are needed. Add people; labels are text, and leading zeros count."
        )
    largest = np.unique(variables.groups(case.people), return_counts=True)[1].max()
    if variables.families and count - largest < FEWEST_TESTED:
        return (
            f"{variables.families.path}: {largest} of {count} people have the same "
            f"'{job.settings.fold_groups}', so too few can be held out. Choose other --fold-groups."
        )
    return variables.obstacle(case.people, case.target)


def _sample(job: Job, variables: Phenotypes, people: Sequence[str]) -> Sample:
    return Sample(variables.groups(people), variables.design(people), job.settings.seed)


def _predict(
    job: Job, pool: Pool, variables: Phenotypes, cases: Sequence[TraitModel], permutations: int
) -> dict[TraitModel, Outcome]:
    shared = defaultdict(list)
    for case in cases:
        shared[case.features, case.people, case.folds].append(case)
    tasks = [
        Task(
            features,
            people,
            folds,
            _sample(job, variables, people),
            [Trait(case.target.of(people), case.binary) for case in own],
            permutations,
        )
        for (features, people, folds), own in shared.items()
    ]
    results = zip(shared.values(), pool.map(Task.run, tasks, "Predicting traits"), strict=True)
    found = {case: o for own, outcomes in results for case, o in zip(own, outcomes, strict=True)}
    return {case: found[case] for case in cases}


def _score_rows(
    outcomes: dict[TraitModel, Outcome], files: dict[TraitModel, str]
) -> Iterator[dict[str, Any]]:
    """Cases of one trait and the same people share their permutations, and are corrected together.

    Each such family then gets its share of the error rate (Bonferroni).
    """
    families, corrected = defaultdict(list), dict[TraitModel, Array]()
    for case in outcomes:
        families[case.target, case.people].append(case)
    for family in families.values():
        merits = np.array([outcomes[case].merits for case in family]).T
        p = np.array([family_p_values(metric) for metric in merits]).T
        corrected |= dict(zip(family, (p * len(outcomes) / len(family)).clip(0, 1), strict=True))
    for case, outcome in outcomes.items():
        columns = {
            "metric": METRICS[case.binary],
            "value": outcome.scores[0],
            "p": p_values(outcome.merits),
            "p_corrected": corrected[case],
            "chance": outcome.scores[1:].mean(0),
        }
        row = case.row | {"splits": outcome.splits, "file": files.get(case)}
        row["test_share"] = np.mean([len(own) for own in outcome.truths]) / len(case.people)
        for values in zip(*columns.values(), strict=True):
            yield row | dict(zip(columns, values, strict=True))


def _comparisons(
    job: Job,
    pool: Pool,
    variables: Phenotypes,
    sets: Sequence[FeatureSet],
    outcomes: dict[TraitModel, Outcome],
) -> pd.DataFrame:
    """Two sets are compared on the people who have both, and centred on the same folds."""
    compared = []
    for target in variables.traits:
        for first, second in pairs(sets):
            people = variables.placed(sorted({*first.people} & {*second.people}), target)
            case = TraitModel(first, people, target, shared_folds(first, second, people))
            if not _obstacle(job, variables, case):
                compared.append((case, replace(case, features=second)))
    others = dict.fromkeys(case for both in compared for case in both if case not in outcomes)
    outcomes = outcomes | _predict(job, pool, variables, list(others), 0)
    count = job.settings.permutations
    tests = [
        partial(
            compare, outcomes[a], outcomes[b], _sample(job, variables, a.people), a.binary, count
        )
        for a, b in compared
    ]
    results = pool.map(call, tests, "Comparing kinds of map")
    rows = [
        a.row
        | {"versus": b.features.maps, "metric": METRICS[a.binary][0], "difference": d, "p": p}
        | {"value": outcomes[a].scores[0, 0], "versus_value": outcomes[b].scores[0, 0]}
        for (a, b), (d, p) in zip(compared, results, strict=True)
    ]
    table = pd.DataFrame(rows, columns=list(COMPARISON_COLUMNS))
    return table.assign(p_corrected=holm(table["p"].to_numpy(float)))


def _weights(
    library: MapMatrix, outcomes: dict[TraitModel, Outcome], maps: Maps
) -> dict[TraitModel, str]:
    """Add each single contrast's weights to `maps`, in one pass over its people."""
    files = {}
    for features in dict.fromkeys(case.features for case in outcomes):
        if features.contrast is None:
            continue
        people, own = features.people, [case for case in outcomes if case.features is features]
        duals = np.zeros((len(own), len(people)))
        for dual, case in zip(duals, own, strict=True):
            dual[np.searchsorted(people, case.people)] = outcomes[case].dual
        weights = features.stacks[0].features(people).combine(duals)
        for case, values in zip(own, weights, strict=True):
            meaning = (
                "Weights of the model of a trait, fitted to everybody; not a test of locations."
            )
            about = {"Description": meaning, "Trait": case.target.name, "Level": case.target.level}
            entities = {
                "trait": case.target.name,
                "level": case.target.level,
                "desc": features.maps,
            }
            files[case] = add_map(
                maps, library, features.contrast, entities, "weights", (values, about)
            )
    return files


def _conclusion(scores: pd.DataFrame, target: Target) -> str:
    metric = METRICS[target.level is not None][0]
    own = scores[(scores["trait"] == target.name) & (scores["metric"] == metric)]
    own = own[own["level"] == target.level] if target.level else own
    if not (
        found := own[own["p_corrected"] < 0.05].groupby("maps", sort=False)["value"].max()
    ).size:
        return f"'{target}' was not predicted better than chance."
    listed = ", ".join(f"{maps} ({value:.2f})" for maps, value in found.items())
    name = "AUROC" if target.level else "r"
    return f"'{target}' was predicted better than chance from (best {name}): {listed}."
