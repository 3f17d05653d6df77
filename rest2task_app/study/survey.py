"""Survey a study's rest before the long work: who can be used, on which grid, and who cannot."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from rest2task_app.bids.atlases import place_parcels
from rest2task_app.bids.grouping import Grouping
from rest2task_app.bids.names import parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import UNSPECIFIED, Space, choose_space
from rest2task_app.errors import InputError
from rest2task_app.models.bundle import Bundle
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Denoising
from rest2task_app.signal.grid import Grid, ParcelGrid, VolumeGrid, usual_lattice
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.inputs import Exclusion, Inputs
from rest2task_app.study.sessions import Session, check_subject

KINDS_FOR_SEEDS = ("volume", "grayordinates", "surface", "parcels")
USUAL = "MNI152NLin2009cAsym"  # fMRIPrep's default
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """The sessions that can be used, and those that cannot. Later checks fill in the rest."""

    space: Space
    denoising: Denoising
    sessions: list[Session]
    excluded: list[Exclusion]
    contrasts: Sequence[Contrast] = ()  # from `pair_maps`
    groups: Mapping[str, str] = field(default_factory=dict)  # by subject, from `grouped`
    grouping: Grouping = field(default_factory=Grouping)  # from `grouped` too
    lattice: Grid | None = None  # from `on_lattice`

    @property
    def subjects(self) -> set[str]:
        return {session.subject for session in self.sessions}

    @property
    def task_bytes(self) -> float:
        """The memory that the work on one session takes: three times its denoised matrix."""
        brain = 1 / 3 if self.space.kind == "volume" else 1  # of the positions in a file
        sizes = (sum(run.kept.sum() * run.positions for run in s.runs) for s in self.sessions)
        return float(3 * 4 * brain * max(sizes, default=0))

    def sifted(self, results: Iterable[Session | Exclusion]) -> "Study":
        """Return the study with each session as a later check left it."""
        results = list(results)
        sessions = [result for result in results if isinstance(result, Session)]
        excluded = [result for result in results if isinstance(result, Exclusion)]
        return replace(self, sessions=sessions, excluded=[*self.excluded, *excluded])

    def without_refused(self, results: Iterable[object]) -> "Study":
        """Leave out the sessions whose result, in their order, is a refusal."""
        return self.sifted(
            session.excluded(result) if isinstance(result, InputError) else session
            for session, result in zip(self.sessions, results, strict=True)
        )


def space_of_rest(
    inputs: Inputs,
    subjects: Sequence[SubjectFiles],
    maps: Iterable[Space] = (),
    atlas: Path | None = None,
) -> Space:
    """Choose among the spaces of the resting runs, by `--space` and the spaces of the task maps.

    Where dense maps leave a choice among parcellations, the name of `--atlas` makes it.
    """
    spaces = [Space.of(image) for subject in subjects for image in subject.images(inputs.filters)]
    if not spaces or (inputs.datasets.manifest and not any(space.template for space in spaces)):
        first = subjects[0]
        raise InputError(f"sub-{first.subject}: {first.explain_absence(inputs.filters, None)}")
    maps, seg = list(maps), parse(atlas).get("seg") if atlas else None
    if seg and any(s.seg == seg for s in spaces) and not (inputs.space or any(m.seg for m in maps)):
        spaces = [space for space in spaces if space.seg in (seg, None)]
    return choose_space(spaces, inputs.space, inputs.datasets.runs_source, maps)


def space_for_seeds(inputs: Inputs, subjects: Sequence[SubjectFiles], atlas: Path | None) -> Space:
    """Choose the runs' space for seeded maps: volumes if there are any, and parcels last."""
    present = (Space.of(image) for subject in subjects for image in subject.images(inputs.filters))
    allowed = [
        s for s in present if s.is_adult_mni and (not inputs.space or s.answers(inputs.space))
    ]
    allowed.sort(
        key=lambda s: (KINDS_FOR_SEEDS.index(s.kind), s.template != USUAL, str(s.template))
    )
    best = [Space(space.template, space.kind) for space in allowed[:1]]
    if not (space := space_of_rest(inputs, subjects, best, atlas)).is_adult_mni:
        raise InputError(
            f"The runs of {inputs.datasets.runs_source} are in {space}, where the functions' MNI "
            f"coordinates do not hold. Rerun fMRIPrep with --output-spaces {USUAL}, or give a "
            "--group-map or --model of that space."
        )
    return space


def space_of_model(inputs: Inputs, subjects: Sequence[SubjectFiles], bundle: Bundle) -> Space:
    """Return a model's space. One that names none gets `--space`, or that of runs on its own grid."""
    space, grid = Space.of_model(bundle.card), bundle.grid
    if space.template != UNSPECIFIED:
        return _mesh_of_runs(space, subjects) if space.kind == "surface" else space
    runs = {Space.of(image): image for s in subjects for image in s.images(inputs.filters)}
    alike = [
        s
        for s in runs
        if s.kind == grid.kind and (inputs.space or grid.aligns_with(open_image(runs[s].path).grid))
    ]
    return choose_space(
        alike, inputs.space, inputs.datasets.runs_source, what=f"run on the model's {grid}"
    )


def _mesh_of_runs(space: Space, subjects: Sequence[SubjectFiles]) -> Space:
    """Runs on another of fsaverage's meshes serve where none has the model's."""
    alike = [s for files in subjects for s in map(Space.of, files.series) if s == space]
    return alike[0] if alike and not any(map(space.resolution_matches, alike)) else space


def survey(
    inputs: Inputs,
    pool: Pool,
    subjects: Sequence[SubjectFiles],
    space: Space,
    denoising: Denoising,
    lesion_mask: Path | None = None,
) -> Study:
    """Check every resting run of some subjects, from headers, confounds and first frames."""
    check = partial(check_subject, inputs.filters, space, denoising, lesion_mask)
    results = (result for batch in pool.map(check, subjects, "Checking runs") for result in batch)
    study = Study(space, denoising, [], []).sifted(results)
    for session in study.sessions:
        for path, reason in session.left_out.items():
            log.warning("%s: %s is left out: %s.", session, path.name, reason)
    return study


def on_lattice(study: Study, lattice: Grid | None = None, atlas: Path | None = None) -> Study:
    """Put a study on a model's grid or on its own, without the sessions that do not fit there."""
    if not study.sessions:
        return study
    grid = lattice or _choose_lattice(study, atlas)

    def checked(session: Session) -> Session | Exclusion:
        try:
            session.check_fits(grid)
        except InputError as error:
            return session.excluded(error)
        return session

    study = study.sifted(map(checked, study.sessions))
    if moved := [path for session in study.sessions for path in session.resampled(grid)]:
        log.warning("%d files are resampled to %s, such as %s.", len(moved), grid, moved[0])
    return replace(study, space=study.space.on(grid), lattice=grid)


def _choose_lattice(study: Study, atlas: Path | None) -> Grid:
    """Return the positions that most task maps have, unless the runs are coarser."""
    runs = [run.files.bold.path for session in study.sessions for run in session.runs]
    maps = [repeats[0].path for session in study.sessions for repeats in session.maps if repeats]
    of_runs = usual_lattice(open_image(path).grid for path in runs)
    of_maps = usual_lattice(open_image(path).grid for path in maps)
    if isinstance(of_runs, ParcelGrid) and not of_runs.has_members:
        tables = (run.files.bold for session in study.sessions for run in session.runs)
        table = next(file for file in tables if open_image(file.path).grid.aligns_with(of_runs))
        return place_parcels(table, [of_maps], atlas)
    if isinstance(of_runs, VolumeGrid) and isinstance(of_maps, VolumeGrid):
        return of_runs if np.prod(of_runs.zooms) > 1.01 * np.prod(of_maps.zooms) else of_maps
    return of_maps if of_maps.kind == of_runs.kind and of_maps.size <= of_runs.size else of_runs
