"""The `fuse` step: components that the contrasts share, and whether two groups differ in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rest2task_app.arrays import Array
from rest2task_app.bids.references import References, read_references
from rest2task_app.derivatives.analyses import Findings, Maps, Table, add_map
from rest2task_app.derivatives.columns import FUSION_COLUMNS, ORDER_COLUMNS, PROFILE_COLUMNS
from rest2task_app.errors import UsageError
from rest2task_app.reports.analysis_text import fusion_text
from rest2task_app.runtime.pool import Pool
from rest2task_app.stats import fusion
from rest2task_app.stats.fusion import Solution, Sources
from rest2task_app.stats.permutations import p_values, permutations
from rest2task_app.stats.reduction import Reduced
from rest2task_app.study.dataset import Job
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.phenotypes import Phenotypes, Target, lacking
from rest2task_app.workflows.fusion_cases import FusionSet, Guide, fusion_cases

MEANINGS = {
    "iva": "A spatial component, of SD 1.",
    "tiva": "What one SD of the component's profile adds to a person's map, in the maps' units.",
}


@dataclass(frozen=True)
class Sweep:
    reduced: Reduced
    guides: list[Guide]
    solutions: dict[int, list[Solution]]  # by order, one for each guide


@dataclass(frozen=True)
class Fused:
    """The components that are reported: all of IVA's, and the guided one of tIVA."""

    case: FusionSet
    guide: Guide
    order: int
    isi: dict[int, float]  # by order
    maps: Array  # datasets x components x locations
    profiles: Array  # datasets x components x people
    columns: dict[str, Array]  # of the table, each datasets x components, or only the guided ones

    @property
    def row(self) -> dict[str, Any]:
        return {"fusion": self.case.fusion, "maps": self.case.maps, "reference": self.guide.name}


def find_components(job: Job, pool: Pool, library: MapMatrix, variables: Phenotypes) -> Findings:
    settings = job.settings
    references = read_references(settings.references, library.grid, library.space)
    for own in references:
        if min(settings.components, default=np.inf) < len(own.networks):
            raise UsageError(
                f"{own.path} gives {len(own.networks)} references, and each needs a component. "
                "Raise --components, or group the maps into networks with a table."
            )
    cases = list(fusion_cases(job, library, variables))
    size = max(settings.components, default=20) * max(len(case.stacks) for case in cases)
    pool.task_bytes = 1e9 + 24 * len(library.people) ** 2 + 24 * size * library.grid.size
    fused = _fuse(job, pool, variables, references, cases)

    maps: Maps = {}
    rows = [row for own in fused for row in _rows(library, variables, own, maps)]
    table = pd.DataFrame(rows, columns=list(FUSION_COLUMNS))
    for _, own in table.dropna(subset="p").groupby("fusion"):
        table.loc[own.index, "p_corrected"] = stats.false_discovery_control(own["p"])
    orders = pd.DataFrame(
        own.row | {"order": order, "cross_joint_isi": isi, "chosen": int(order == own.order)}
        for own in fused
        for order, isi in own.isi.items()
    )
    profiles = pd.concat((_profiles(own, variables.group) for own in fused), ignore_index=True)
    needed = [*variables.traits * ("tiva" in settings.fusions), *filter(None, [variables.group])]
    missing = (e for target in needed for e in lacking(target, library.people))
    return Findings(
        "fusion",
        {
            "fusion": Table(table, FUSION_COLUMNS),
            "fusion_orders": Table(orders, ORDER_COLUMNS),
            "fusion_profiles": Table(profiles, PROFILE_COLUMNS),
        },
        maps,
        list(dict.fromkeys([*library.excluded, *variables.unplaced, *missing])),
        fusion_text(settings),
        [_conclusion(name, own, variables) for name, own in table.groupby("fusion")],
    )


def _fuse(
    job: Job,
    pool: Pool,
    variables: Phenotypes,
    sets: Sequence[References],
    cases: Sequence[FusionSet],
) -> list[Fused]:
    """Kinds of map and reference sets are there to be compared, so they get the same order."""
    sweeps = list(pool.map(partial(_sweep, job, variables, sets), cases, "Fusing"))
    worst: dict[tuple[Target | None, int], float] = defaultdict(float)
    for case, sweep in zip(cases, sweeps, strict=True):
        for order, solutions in sweep.solutions.items():
            worst[case.score, order] = max(worst[case.score, order], *(s.isi for s in solutions))
    tasks = []
    for case, sweep in zip(cases, sweeps, strict=True):
        orders = list(sweep.solutions)
        order = fusion.choose_order(orders, [worst[case.score, own] for own in orders])
        tasks += [
            partial(_tested, job, variables, case, sweep, at, order)
            for at in range(len(sweep.guides))
        ]
    return list(pool.map(call, tasks, "Testing components"))


def _sweep(job: Job, variables: Phenotypes, sets: Sequence[References], case: FusionSet) -> Sweep:
    reduced, orders = case.reduce(job, variables, max((len(s.networks) for s in sets), default=0))
    guides, starts, seed = (
        case.guides(reduced, variables, sets),
        job.settings.starts,
        job.settings.seed,
    )
    solutions = {
        order: [Solution.of(reduced.cross(order), g.correlations, starts, seed) for g in guides]
        for order in orders
    }
    return Sweep(reduced, guides, solutions)


def _tested(
    job: Job, variables: Phenotypes, case: FusionSet, sweep: Sweep, at: int, order: int
) -> Fused:
    reduced, guide = sweep.reduced, sweep.guides[at]
    found = Sources.of(reduced, guide.correlations, sweep.solutions[order][at].demixing)
    values, profiles = found.sources, found.mixing
    if case.score:
        values, profiles = found.mixing[:, :1], found.sources[:, :1]
    maps = np.full((*values.shape[:2], len(reduced.usable)), np.nan, np.float32)
    maps[..., reduced.usable] = values
    columns = {"similarity": found.similarity} | _group_tests(job, variables, case, profiles)
    columns |= _refitted(job, variables, case, reduced, order)
    isi = {own: solutions[at].isi for own, solutions in sweep.solutions.items()}
    return Fused(case, guide, order, isi, maps, profiles, columns)


def _shuffles(job: Job, variables: Phenotypes, people: Sequence[str]) -> Array:
    return permutations(variables.groups(people), job.settings.permutations, job.settings.seed)


def _group_tests(
    job: Job, variables: Phenotypes, case: FusionSet, profiles: Array
) -> dict[str, Array]:
    """Student's p holds only for unrelated people, so with --fold-groups it is permuted."""
    if variables.group is None:
        return {}
    people = variables.placed(case.people, variables.group)
    own = profiles[..., np.isin(case.people, people)]
    group, covariates = variables.group.of(people), variables.design(people)
    t, d, p = fusion.group_test(own, group, covariates)
    if variables.families and not case.score:
        sizes = fusion.shuffled_groups(own, group, covariates, _shuffles(job, variables, people))
        p = p_values(sizes).reshape(t.shape)
    return {"t": t, "d": d, "p": p}


def _refitted(
    job: Job, variables: Phenotypes, case: FusionSet, reduced: Reduced, order: int
) -> dict[str, Array]:
    """A profile that was pulled towards a score resembles it, and its groups, even in noise."""
    if case.score is None:
        return {}
    people = case.people
    score, group = case.score.of(people), (variables.group or case.score).of(people)
    shuffles = _shuffles(job, variables, people)
    sizes = fusion.refit_shuffled(reduced, order, score, group, variables.design(people), shuffles)
    similarity, difference = (p_values(own)[:, None] for own in sizes)
    return {"similarity_p": similarity} | ({"p": difference} if variables.group else {})


def _rows(
    library: MapMatrix, variables: Phenotypes, fused: Fused, maps: Maps
) -> Iterator[dict[str, Any]]:
    """The table's rows. Each one's map is added to `maps`."""
    case, guide, group = fused.case, fused.guide, variables.group
    shared = fused.row | {"order": fused.order, "n": len(variables.placed(case.people, group))}
    shared |= {"group": group.level, "versus": group.versus} if group else {}
    for component in range(fused.maps.shape[1]):
        network = guide.networks[component] if component < len(guide.networks) else None
        entities = {"fusion": case.fusion, "ref": guide.name, "comp": f"{component + 1:02d}"}
        about = {"Description": MEANINGS[case.fusion], "Reference": guide.name, "Network": network}
        for at, contrast in enumerate(case.stacks):
            content = fused.maps[at, component], about
            file = add_map(
                maps, library, contrast, entities | {"desc": case.maps}, "component", content
            )
            own = {n: v[at, component] for n, v in fused.columns.items() if component < v.shape[1]}
            place = {"task": contrast.task, "contrast": contrast.name, "component": component + 1}
            yield shared | place | own | {"network": network, "file": file}


def _profiles(fused: Fused, group: Target | None) -> pd.DataFrame:
    dataset, component, person = np.indices(fused.profiles.shape).reshape(3, -1)
    tasks, contrasts = np.array([contrast.key for contrast in fused.case.stacks], object).T
    labels = np.array([f"sub-{label}" for label in fused.case.people], object)
    place = {"task": tasks[dataset], "contrast": contrasts[dataset], "component": component + 1}
    names: dict[float, str | None] = {1: group.level, 0: group.versus} if group else {}
    sides = [
        names.get(group.values.get(label, -1)) if group else None for label in fused.case.people
    ]
    values = {"value": fused.profiles.ravel(), "group": np.array(sides, object)[person]}
    return pd.DataFrame({"participant_id": labels[person]} | fused.row | place | values)


def _conclusion(name: str, rows: pd.DataFrame, variables: Phenotypes) -> str:
    """Groups can differ in a guided profile that has nothing to do with its score."""
    start = {"iva": "IVA", "tiva": "Transposed IVA"}[name]
    if not (group := variables.group):
        return f"{start} gave {len(rows)} component maps. No groups were compared."
    found = rows[rows["p_corrected"] < 0.05]
    following = (
        f" Of those, {(found['similarity_p'] < 0.05).sum()} also follow their score beyond chance."
    )
    return (
        f"{start}: '{group.level}' and '{group.versus}' differ in {len(found)} of {len(rows)} "
        f"profiles, at a false discovery rate of 5%.{following * (name == 'tiva' and len(found) > 0)}"
    )
