"""What the `fuse` step fits: for each kind of map, IVA with each reference set, or tIVA with each score."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.references import References
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.errors import InputError
from rest2task_app.settings import MEASURED
from rest2task_app.stats.fusion import default_orders, highest_tiva_order
from rest2task_app.stats.permutations import without
from rest2task_app.stats.reduction import Reduced
from rest2task_app.study.dataset import Job
from rest2task_app.study.map_matrix import MapMatrix, Stack
from rest2task_app.study.phenotypes import Phenotypes, Target

FEWEST_SUBJECTS = 6
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guide:
    name: str | None  # of the reference set or the score; None for plain IVA
    networks: Sequence[str]  # one for each guided component
    correlations: Array  # datasets x order x references


@dataclass(frozen=True)
class FusionSet:
    """People whose maps are reduced once, for all their guides."""

    maps: str
    stacks: dict[Contrast, Stack]
    people: tuple[str, ...]
    score: Target | None  # the reference of tIVA

    @property
    def fusion(self) -> str:
        return "tiva" if self.score else "iva"

    def reduce(self, job: Job, variables: Phenotypes, references: int) -> tuple[Reduced, list[int]]:
        """The reduced maps, and the orders to try."""
        transposed, asked = self.score is not None, sorted(job.settings.components)
        fewest = 2 if transposed else max(references, 2)
        orders = asked or default_orders(transposed, len(self.people), len(self.stacks), fewest)
        datasets = [stack.features(self.people) for stack in self.stacks.values()]
        reduced = Reduced.of(datasets, variables.design(self.people), orders[-1], transposed)
        if reduced.order < (needed := orders[-1] if asked else fewest):
            raise InputError(
                f"The {self.maps} maps of {len(self.people)} people in {_folder(job, self.maps)} hold "
                f"only {reduced.order} components, and {needed} are needed. Lower --components, "
                "group the references into fewer networks, or choose maps that differ between people."
            )
        return reduced, sorted({min(order, reduced.order) for order in orders})

    def guides(
        self, reduced: Reduced, variables: Phenotypes, sets: Sequence[References]
    ) -> list[Guide]:
        if self.score:
            values = without(self.score.of(self.people), variables.design(self.people))
            return [Guide(str(self.score), [str(self.score)], reduced.guides(values[None]))]
        for own in sets:
            for at in np.flatnonzero(np.ptp(own.maps[:, reduced.usable], axis=1) == 0)[:1]:
                raise InputError(
                    f"{own.path}: the reference '{own.networks[at]}' is empty or constant where the "
                    "task maps have values. Leave it out, by a table that lists the other maps."
                )
        guides = [
            Guide(s.name, s.networks, reduced.guides(s.maps[:, reduced.usable])) for s in sets
        ]
        return guides or [Guide(None, (), np.zeros((*reduced.whitened.shape[:2], 0)))]


def fusion_cases(job: Job, library: MapMatrix, variables: Phenotypes) -> Iterator[FusionSet]:
    """A kind of map that cannot be fused is passed over, unless all are."""
    scores: dict[str, Sequence[Target | None]] = {"iva": [None], "tiva": variables.traits}
    for score in (score for fusion in job.settings.fusions for score in scores[fusion]):
        obstacles = {}
        for name, stacks in library.stacks.items():
            people = variables.placed(library.people, score, variables.group if score else None)
            for stack in 2 * list(stacks.values()):  # a later contrast's gaps can empty a fold
                people = stack.among(people)
            case = FusionSet(name, stacks, people, score)
            if obstacle := _obstacle(job, variables, case):
                obstacles[name] = obstacle
            else:
                _warn_of_order(job, case)
                yield case
        if len(obstacles) == len(library.stacks):
            raise InputError(next(iter(obstacles.values())))
        for name, obstacle in obstacles.items():
            log.warning("The %s maps are not fused. %s", name, obstacle)


def _warn_of_order(job: Job, case: FusionSet) -> None:
    most = highest_tiva_order(len(case.people), len(case.stacks))
    if case.score and max(job.settings.components, default=2) > most:
        log.warning(
            "tiva of the %s maps of %d people with %d contrasts fits noise above order %d. Its p "
            "values hold, but it will find little. Lower --components, or choose fewer contrasts.",
            *(case.maps, len(case.people), len(case.stacks), most),
        )


def _obstacle(job: Job, variables: Phenotypes, case: FusionSet) -> str | None:
    start = f"{_folder(job, case.maps)}: fusion needs"
    if len(case.stacks) < 2:
        found = ", ".join(map(str, case.stacks)) or "none"
        return (
            f"{start} two contrasts or more, and the {case.maps} maps have {found}. Add contrasts."
        )
    if len(case.people) < FEWEST_SUBJECTS:
        return (
            f"{start} {FEWEST_SUBJECTS} people with all contrasts and all the chosen columns, and the "
            f"{case.maps} maps have {len(case.people)}. Choose fewer with --contrast, or add people."
        )
    checks = (
        variables.obstacle(variables.placed(case.people, target), target)
        for target in filter(None, (case.score, variables.group))
    )
    return next(filter(None, checks), None)


def _folder(job: Job, maps: str) -> Path:
    measured = job.datasets.statmaps or job.datasets.preprocessed
    return measured if maps == MEASURED else job.outputs.root
