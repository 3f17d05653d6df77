"""Survey a whole study before the long work: who can be used, with what, and who cannot."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rest2task_app.bids.datasets import subjects
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space, choose_space
from rest2task_app.bids.statmaps import (
    Contrast,
    MapFile,
    check_map,
    choose_contrasts,
    find_map_files,
    maps_in,
    may_hold,
    of_session,
    repeats,
    with_tasks,
)
from rest2task_app.errors import InputError
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Denoising
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.sessions import Session, check_subject

FEWEST_OWNERS = 3  # of a contrast
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    space: Space
    denoising: Denoising
    visits: list[Session]
    excluded: list[Exclusion]
    contrasts: Sequence[Contrast] = ()

    def sifted(self, results: Iterable[Session | Exclusion]) -> "Study":
        """The study with each visit as a later check left it."""
        results = list(results)
        excluded = [*self.excluded, *(r for r in results if isinstance(r, Exclusion))]
        return replace(
            self, visits=[r for r in results if isinstance(r, Session)], excluded=excluded
        )

    @property
    def largest_visit_bytes(self) -> float:
        """Of a denoised matrix. The brain fills about a third of a volume's box."""
        share = 1 / 3 if self.space.kind == "volume" else 1
        sizes = (sum(run.kept.sum() * run.positions for run in visit.runs) for visit in self.visits)
        return float(4 * share * max(sizes, default=0))


def find_subjects(job: Job) -> list[SubjectFiles]:
    root, wanted = job.datasets.preprocessed, job.settings.participants
    if not (labels := sorted(set(wanted)) or subjects(root)):
        raise InputError(
            f"{root} has no sub-* folder. Give fMRIPrep's output folder as BIDS_DIR, "
            "or name it with -d fmriprep=DIR."
        )
    return [SubjectFiles.read(job.datasets, label) for label in labels]


def find_space(job: Job, people: Sequence[SubjectFiles], maps: Iterable[Space] = ()) -> Space:
    spaces = [Space.of(image) for person in people for image in person.images(job.filters)]
    if not spaces:
        raise InputError(f"sub-{people[0].subject}: {people[0].explain_absence(job.filters, None)}")
    return choose_space(spaces, maps, job.settings.space, job.datasets.preprocessed)


def survey(
    job: Job, pool: Pool, people: Sequence[SubjectFiles], space: Space, denoising: Denoising
) -> Study:
    checked = pool.map(partial(check_subject, job, space, denoising), people, "Checking runs")
    study = Study(space, denoising, [], []).sifted(result for own in checked for result in own)
    for visit in study.visits:
        for run in visit.checked:
            if run.left_out:
                log.warning(
                    "%s: %s is left out: %s.", visit, run.files.bold.path.name, run.left_out
                )
        for path in visit.elsewhere:
            log.warning("%s: %s is left out: it has no copy in %s.", visit, path.name, space)
    pool.task_bytes = 3 * study.largest_visit_bytes
    return study


def find_maps(job: Job, root: Path, people: Sequence[SubjectFiles]) -> dict[str, list[BidsFile]]:
    return {person.subject: find_map_files(root, person.subject, job.filters) for person in people}


def pair_maps(
    job: Job, study: Study, files: dict[str, list[BidsFile]], wanted: Sequence[Contrast] = ()
) -> Study:
    """Give each visit its own task maps. `wanted` fixes the contrasts, as a model does."""
    found = {v: _Found.of(v, study.space, files[v.subject]) for v in study.visits}
    people: dict[str, set[Contrast]] = defaultdict(set)
    for visit, own in found.items():
        people[visit.subject] |= {m.contrast for m in own.maps}
    chosen = wanted or choose_contrasts(people.values(), job.settings.contrasts)
    contrasts = wanted or common_contrasts(chosen, people.values())

    def paired(visit: Session) -> Session | Exclusion:
        try:
            found[visit].check_readable(chosen)
            own = found[visit].measurements(visit, study.space, contrasts)
        except InputError as error:
            return visit.excluded(error)
        if not any(own):
            return visit.excluded(_no_maps(visit, study.space, contrasts, files[visit.subject]))
        if absent := [c for c, maps in zip(contrasts, own, strict=True) if not maps]:
            log.warning("%s has no map of %s; its other contrasts are used.", visit, _named(absent))
        return replace(visit, maps=own)

    return replace(study.sifted(map(paired, study.visits)), contrasts=contrasts)


def common_contrasts(
    chosen: Sequence[Contrast], people: Collection[Collection[Contrast]]
) -> list[Contrast]:
    """A contrast of one or two people is left out: its prediction would be their own maps."""
    owners = {contrast: sum(contrast in own for own in people) for contrast in chosen}
    enough = min(FEWEST_OWNERS, max(owners.values(), default=0))
    if rare := [contrast for contrast in chosen if owners[contrast] < enough]:
        log.warning("Left out, as fewer than %d people have them: %s.", enough, _named(rare))
    return [contrast for contrast in chosen if contrast not in rare]


def choose_lattice(study: Study) -> Grid:
    """The positions that most task maps have, unless the runs are coarser."""
    lattices = Counter(run.lattice_id for visit in study.visits for run in visit.runs)
    commonest = lattices.most_common(1)[0][0]
    usual = next(run for v in study.visits for run in v.runs if run.lattice_id == commonest)
    of_runs = open_image(usual.files.bold.path).grid
    counts: Counter[str] = Counter()
    of_maps = of_runs
    for path in (own[0].file.path for visit in study.visits for own in visit.maps if own):
        grid = open_image(path).grid
        counts[grid.lattice_id] += 1
        if counts[grid.lattice_id] > counts[of_maps.lattice_id]:
            of_maps = grid
    if isinstance(of_runs, VolumeGrid) and isinstance(of_maps, VolumeGrid):
        return of_runs if np.prod(of_runs.zooms) > 1.01 * np.prod(of_maps.zooms) else of_maps
    return of_maps if of_maps.kind == of_runs.kind and of_maps.size < of_runs.size else of_runs


def fitted_to(study: Study, grid: Grid) -> Study:
    """The study without the visits whose files cannot be brought onto a grid."""

    def checked(visit: Session) -> Session | Exclusion:
        try:
            visit.check_fits(grid)
            for path in visit.map_paths:
                open_image(path).check_fits(grid)
        except InputError as error:
            return visit.excluded(error)
        return visit

    study = study.sifted(map(checked, study.visits))
    if moved := [path for visit in study.visits for path in visit.resampled(grid)]:
        log.warning("%d files are resampled to %s, such as %s.", len(moved), grid, moved[0])
    return study


@dataclass(frozen=True)
class _Found:
    """The maps of a visit that were not measured in a run that it is predicted from."""

    maps: list[MapFile]
    unreadable: dict[BidsFile, InputError]  # files of which even the contrasts are unknown

    @classmethod
    def of(cls, visit: Session, space: Space, files: Sequence[BidsFile]) -> "_Found":
        maps, unreadable = [], {}
        for file in files:
            try:
                maps += maps_in(file) if space.admits(Space.of(file)) else []
            except InputError as error:
                if file.get("session") in (visit.session, None):
                    unreadable[file] = error
        own = of_session(with_tasks(maps), visit.session)
        inputs = [run.files.bold for run in visit.runs]
        return cls([m for m in own if not any(map(m.measured_in, inputs))], unreadable)

    def check_readable(self, contrasts: Sequence[Contrast]) -> None:
        """A bad file matters only if it might be used."""
        for file, error in self.unreadable.items():
            if not self.maps or any(may_hold(file, contrast) for contrast in contrasts):
                raise error

    def measurements(
        self, visit: Session, space: Space, contrasts: Sequence[Contrast]
    ) -> tuple[tuple[MapFile, ...], ...]:
        """For each contrast, its repeats."""
        own = tuple(repeats(self.maps, contrast, space) for contrast in contrasts)
        for file in dict.fromkeys(found.file for maps in own for found in maps):
            check_map(file, visit.runs[0].files.bold)
        return own


def _named(contrasts: Sequence[Contrast]) -> str:
    return ", ".join(f"{contrast} (stat-{contrast.stat})" for contrast in contrasts)


def _no_maps(
    visit: Session, space: Space, contrasts: Sequence[Contrast], files: Sequence[BidsFile]
) -> str:
    needed = _named(contrasts) or "any contrast"
    if not files:
        return f"no task map was found. Add *_statmap files of {needed} to the statmaps folder."
    return (
        f"no task map of {needed} is in space {space}, in this session, and from another run than "
        f"the input (found: {files[0].path} and {len(files) - 1} more). Compute such maps, "
        "or predict from other runs with --task-id."
    )
