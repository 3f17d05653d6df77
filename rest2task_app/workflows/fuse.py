"""The `fuse` step: components that the contrasts share, and whether two groups differ in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rest2task_app.arrays import Array
from rest2task_app.bids.references import References, read_references
from rest2task_app.derivatives.analyses import Findings
from rest2task_app.derivatives.columns import FUSION_COLUMNS
from rest2task_app.errors import UsageError
from rest2task_app.reports.analysis_text import fusion_text
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import AnalysisSettings, FuseSettings
from rest2task_app.stats import fusion
from rest2task_app.stats.fusion import Solution, Sources
from rest2task_app.stats.permutations import p_values, permutations, sequential_p_values
from rest2task_app.stats.reduction import Reduced
from rest2task_app.study.fusion_sets import FusionSet, Guide, fusion_sets
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.phenotypes import Phenotypes, Variable, lacking

MEANINGS = {
    "iva": "A spatial component, scaled to a standard deviation of 1.",
    "tiva": "What one SD of the component's profile adds to a participant's map, in the maps' units.",
}
UNGUIDED = f"The component of an unguided fit that is most like the guided one. {MEANINGS['tiva']}"


@dataclass(frozen=True)
class Sweep:
    """One set's solutions at every order that was tried."""

    reduced: Reduced
    guides: list[Guide]
    solutions: dict[int, list[Solution]]  # by order, one for each guide


@dataclass(frozen=True)
class Fused:
    """The components that are reported: of guided tIVA the guided one, and otherwise all."""

    fusion_set: FusionSet
    guide: Guide
    order: int
    isi: dict[int, float]  # by order
    maps: Array  # datasets x components x locations
    profiles: Array  # datasets x components x subjects
    columns: dict[str, Array]  # of the table, each datasets x components, or only the guided ones
    unguided: Array | None = None  # of guided tIVA, each dataset's nearest map without guidance

    @property
    def row(self) -> dict[str, Any]:
        return {
            "fusion": self.fusion_set.fusion,
            "maps": self.fusion_set.maps,
            "reference": self.guide.name,
        }


def fuse(
    pool: Pool,
    matrix: MapMatrix,
    phenotypes: Phenotypes,
    analysis: AnalysisSettings,
    settings: FuseSettings,
) -> Findings:
    """Fuse the contrasts of each set of maps, and test the components' profiles."""
    references = read_references(settings.references, matrix.grid, matrix.space)
    for given in references:
        if min(settings.components, default=np.inf) < len(given.networks):
            raise UsageError(
                f"{given.path} gives {len(given.networks)} references, and each needs a component. "
                "Raise --components, or group the maps into networks with a table."
            )
    sets = list(fusion_sets(matrix, phenotypes, settings))
    sources = max(settings.components, default=20) * max(len(s.stacks) for s in sets)
    task_bytes = 1e9 + 24 * len(matrix.subjects) ** 2 + 24 * sources * matrix.grid.size
    task = partial(_sweep, phenotypes, references, settings, analysis.seed)
    sweeps = list(zip(sets, pool.map(task, sets, "Fusing", task_bytes), strict=True))
    tests = [
        partial(_tested, phenotypes, analysis, settings.starts, fusion_set, sweep, at, order)
        for (fusion_set, sweep), order in zip(sweeps, _orders(sweeps), strict=True)
        for at in range(len(sweep.guides))
    ]
    results = list(pool.map(call, tests, "Testing components", task_bytes))

    needed = [*(phenotypes.traits if "tiva" in settings.fusions else ()), phenotypes.group]
    missing = (e for variable in needed if variable for e in lacking(variable, matrix.subjects))
    excluded = [*matrix.excluded, *phenotypes.unplaced, *missing]
    findings = Findings("fusion", matrix, fusion_text(analysis, settings, matrix.survey), excluded)
    rows = [row for fused in results for row in _add_components(findings, phenotypes, fused)]
    table = pd.DataFrame(rows, columns=list(FUSION_COLUMNS))
    for _, tested in table.dropna(subset="p").groupby("fusion"):
        table.loc[tested.index, "p_corrected"] = stats.false_discovery_control(tested["p"])
    findings.tables["fusion"] = table
    findings.tables["fusion_orders"] = pd.DataFrame(
        fused.row | {"order": order, "cross_joint_isi": isi, "chosen": int(order == fused.order)}
        for fused in results
        for order, isi in fused.isi.items()
    )
    findings.tables["fusion_profiles"] = pd.concat(_profiles(f, phenotypes.group) for f in results)
    return findings


def _sweep(
    phenotypes: Phenotypes,
    references: Sequence[References],
    settings: FuseSettings,
    seed: int,
    fusion_set: FusionSet,
) -> Sweep:
    most = max((len(given.networks) for given in references), default=0)
    reduced, orders = fusion_set.reduce(settings.components, phenotypes, most)
    guides = fusion_set.guides(reduced, phenotypes, references)
    solutions = {
        order: [
            Solution.of(reduced.cross(order), g.correlations, settings.starts, seed) for g in guides
        ]
        for order in orders
    }
    return Sweep(reduced, guides, solutions)


def _orders(sweeps: Sequence[tuple[FusionSet, Sweep]]) -> Iterator[int]:
    """Sets of maps and of references are there to be compared, so they get the same order."""
    worst: dict[tuple[str, Variable | None, int], float] = defaultdict(float)
    for fusion_set, sweep in sweeps:
        for order, solutions in sweep.solutions.items():
            key = fusion_set.fusion, fusion_set.score, order
            worst[key] = max(worst[key], *(solution.isi for solution in solutions))
    for fusion_set, sweep in sweeps:
        orders = list(sweep.solutions)
        distances = [worst[fusion_set.fusion, fusion_set.score, order] for order in orders]
        yield fusion.choose_order(orders, distances)


def _tested(
    phenotypes: Phenotypes,
    settings: AnalysisSettings,
    starts: int,
    fusion_set: FusionSet,
    sweep: Sweep,
    at: int,
    order: int,
) -> Fused:
    reduced, guide = sweep.reduced, sweep.guides[at]
    unmixed = Sources.of(reduced, guide.correlations, sweep.solutions[order][at].demixing)
    values, profiles = unmixed.sources, unmixed.mixing
    if fusion_set.transposed:
        shown = slice(1 if fusion_set.score else None)
        values, profiles = unmixed.mixing[:, shown], unmixed.sources[:, shown]
    columns = {"similarity": unmixed.similarity}
    columns |= _group_tests(phenotypes, settings, fusion_set, profiles)
    columns |= _refitted(phenotypes, settings, fusion_set, reduced, order)
    isi = {tried: solutions[at].isi for tried, solutions in sweep.solutions.items()}
    fused = Fused(fusion_set, guide, order, isi, _on_grid(values, reduced), profiles, columns)
    if not fusion_set.score:
        return fused

    none = Guide.none(reduced).correlations
    solution = Solution.of(reduced.cross(order), none, starts, settings.seed)
    r, nearest, theirs = fusion.nearest_components(
        values[:, 0], Sources.of(reduced, none, solution.demixing)
    )
    tests = _group_tests(phenotypes, settings, replace(fusion_set, score=None), theirs[:, None])
    columns |= {f"unguided_{name}": tests[name] for name in ("t", "p") if tests}
    columns["unguided_r"] = r[:, None]
    return replace(fused, columns=columns, unguided=_on_grid(nearest, reduced))


def _on_grid(values: Array, reduced: Reduced) -> Array:
    maps = np.full((*values.shape[:-1], len(reduced.usable)), np.nan, np.float32)
    maps[..., reduced.usable] = values
    return maps


def _group_tests(
    phenotypes: Phenotypes, settings: AnalysisSettings, fusion_set: FusionSet, profiles: Array
) -> dict[str, Array]:
    """Student's p holds only for unrelated subjects, so with --fold-groups it is permuted."""
    if phenotypes.group is None:
        return {}
    subjects = phenotypes.placed(fusion_set.subjects, phenotypes.group)
    profiles = profiles[..., np.isin(fusion_set.subjects, subjects)]
    group, covariates = phenotypes.group.of(subjects), phenotypes.design(subjects)
    t, d, p = fusion.group_test(profiles, group, covariates)
    if phenotypes.families and not fusion_set.score:
        shuffles = permutations(phenotypes.groups(subjects), settings.permutations, settings.seed)
        p = p_values(fusion.shuffled_groups(profiles, group, covariates, shuffles)).reshape(t.shape)
    return {"t": t, "d": d, "p": p}


def _refitted(
    phenotypes: Phenotypes,
    settings: AnalysisSettings,
    fusion_set: FusionSet,
    reduced: Reduced,
    order: int,
) -> dict[str, Array]:
    """A profile that was pulled towards a score resembles it, and its groups, even in noise."""
    subjects, score = fusion_set.subjects, fusion_set.score
    if score is None:
        return {}
    values, group = score.of(subjects), (phenotypes.group or score).of(subjects)
    shuffles = permutations(phenotypes.groups(subjects), settings.permutations, settings.seed)
    covariates = phenotypes.design(subjects)
    refit = partial(fusion.refit_shuffled, reduced, order, values, group, covariates)
    similarity, difference = sequential_p_values(refit, shuffles)[..., None]
    return {"similarity_p": similarity} | ({"p": difference} if phenotypes.group else {})


def _add_components(
    findings: Findings, phenotypes: Phenotypes, fused: Fused
) -> Iterator[dict[str, Any]]:
    """Add each component's map for each contrast, and yield its row of the table."""
    source, guide, group = fused.fusion_set, fused.guide, phenotypes.group
    shared = fused.row | {"order": fused.order, "n": len(phenotypes.placed(source.subjects, group))}
    shared |= {"group": group.level, "versus": group.versus} if group else {}
    for component in range(fused.maps.shape[1]):
        network = guide.networks[component] if component < len(guide.networks) else None
        entities = {"fusion": source.fusion, "ref": guide.name, "comp": f"{component + 1:02d}"}
        entities |= {"desc": source.maps, "suffix": "component"}
        about = {
            "Description": MEANINGS[source.fusion],
            "Reference": guide.name,
            "Network": network,
        }
        for at, contrast in enumerate(source.stacks):
            file = findings.add_map(contrast, entities, fused.maps[at, component], **about)
            tests = {n: v[at, component] for n, v in fused.columns.items() if component < len(v.T)}
            place = {"task": contrast.task, "contrast": contrast.name, "component": component + 1}
            if fused.unguided is not None:
                free, meaning = entities | {"comp": "unguided"}, {"Description": UNGUIDED}
                tests["unguided_file"] = findings.add_map(
                    contrast, free, fused.unguided[at], **meaning
                )
            yield shared | place | tests | {"network": network, "file": file}


def _profiles(fused: Fused, group: Variable | None) -> pd.DataFrame:
    dataset, component, subject = np.indices(fused.profiles.shape).reshape(3, -1)
    tasks, contrasts = np.array([contrast.key for contrast in fused.fusion_set.stacks], object).T
    labels = np.array([f"sub-{label}" for label in fused.fusion_set.subjects], object)
    place = {"task": tasks[dataset], "contrast": contrasts[dataset], "component": component + 1}
    names: dict[float, str | None] = {1: group.level, 0: group.versus} if group else {}
    sides = [
        names.get(group.values.get(label, -1)) if group else None
        for label in fused.fusion_set.subjects
    ]
    values = {"value": fused.profiles.ravel(), "group": np.array(sides, object)[subject]}
    return pd.DataFrame({"participant_id": labels[subject]} | fused.row | place | values)
