"""The study of the group level: everybody's rest, paired with their task maps."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from rest2task_app.bids.measured import MEASURED, Recipe, by_task, record_of
from rest2task_app.bids.names import BidsFile, parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.derivatives.models import contrasts_of, space_of
from rest2task_app.errors import InputError
from rest2task_app.models.bundle import Bundle
from rest2task_app.reports.dry_run import pair_planned
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Denoising, FirstLevel
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import (
    Study,
    find_maps,
    find_space,
    find_subjects,
    pair_maps,
    survey,
)
from rest2task_app.study.task_runs import TaskSession
from rest2task_app.workflows.glm import Measured, for_every_task, measure_visits, task_sessions

Maps = dict[str, list[BidsFile]]  # by participant label
log = logging.getLogger(__name__)


def study_with_maps(job: Job, pool: Pool, bundle: Bundle | None) -> Study:
    """A bundle fixes the space, the denoising and the contrasts."""
    people, root = find_subjects(job), job.datasets.statmaps or job.datasets.preprocessed
    files = _placed(find_maps(job, root, people))
    wanted = contrasts_of(bundle.card) if bundle else ()
    if any(files.values()):
        if job.settings.first_level != FirstLevel():
            log.warning("%s has task maps, so the options for task runs have no effect.", root)
        study = _surveyed(job, pool, bundle, people, _flat(files))
        for own in by_task(f for f in _flat(files) if Space.of(f) == study.space).values():
            check_alike(own)
    elif job.datasets.statmaps:
        raise _no_maps(job)
    else:
        study, files = _from_task_runs(job, pool, bundle, people)
        if job.settings.dry_run:
            return pair_planned(job, study, files, wanted)
    return pair_maps(job, study, files, wanted)


def _surveyed(
    job: Job,
    pool: Pool,
    bundle: Bundle | None,
    people: Sequence[SubjectFiles],
    measurements: Iterable[BidsFile],
) -> Study:
    if bundle:
        return survey(job, pool, people, space_of(bundle.card), bundle.card.denoising)
    space = find_space(job, people, map(Space.of, measurements))
    return survey(job, pool, people, space, job.settings.denoising or Denoising())


def _from_task_runs(
    job: Job, pool: Pool, bundle: Bundle | None, people: Sequence[SubjectFiles]
) -> tuple[Study, Maps]:
    """Run the `glm` step for whoever has usable rest. Maps that are up to date are kept."""
    written = _placed(find_maps(job, job.outputs.root, people))
    earlier = [file for file in _flat(written) if file.get("desc") == MEASURED]
    recipes = _recipes(job, people, earlier)
    visits = task_sessions(job, people, recipes)
    kept = _without_runs(earlier, recipes, visits)
    if not (visits or kept):
        raise _no_maps(job)
    runs = [image for visit in visits for image in visit.images]
    study = _surveyed(job, pool, bundle, people, [f for f in (*runs, *kept) if f.get("space")])
    usable = {(visit.subject, visit.session) for visit in study.visits}
    visits = [visit for visit in visits if (visit.person.subject, visit.session) in usable]
    measured = measure_visits(job, pool, study.space, recipes, visits)

    files: Maps = {person.subject: [] for person in people}
    made = (parse(path) for outline in measured.outlines.values() for path in outline.maps)
    for file in (*made, *kept):
        if job.filters.keeps(file, "statmap"):
            files[str(file.get("subject"))].append(file)
    return _without_failures(study, measured, files), files


def _recipes(
    job: Job, people: Sequence[SubjectFiles], earlier: list[BidsFile]
) -> dict[str, Recipe]:
    """The options' recipe; or with no such option, those of the participant level's maps."""
    chosen = {}
    if job.settings.first_level == FirstLevel():
        for task, files in by_task(earlier).items():
            if own := [f for f in files if record_of(f)["AnalysisLevel"] == "participant"]:
                check_alike(own)
                chosen[task] = Recipe.stored(own[0])
    if chosen:
        print(
            f"Task maps follow the glm step's settings in {job.outputs.root}: {', '.join(chosen)}."
        )
        return chosen
    recipe = Recipe.of(job.settings)
    return for_every_task(recipe, people) | {str(file.get("task")): recipe for file in earlier}


def _without_runs(
    earlier: list[BidsFile], recipes: Mapping[str, Recipe], visits: Sequence[TaskSession]
) -> list[BidsFile]:
    """The maps of the same recipe whose task runs or events are no longer at hand."""

    def task_of(file: BidsFile) -> tuple[str | None, ...]:
        return tuple(map(file.get, ("subject", "session", "task")))

    modelled = {task_of(image) for visit in visits for image in visit.images}
    return [
        file
        for file in earlier
        if task_of(file) not in modelled
        and (recipe := recipes.get(str(file.get("task"))))
        and record_of(file).get("FirstLevel") == recipe.about
    ]


def _without_failures(study: Study, measured: Measured, files: Maps) -> Study:
    reasons = {(e.subject, e.session): e.reason for e in measured.excluded}
    for visit in study.visits:
        if not any(file.get("session") == visit.session for file in files[visit.subject]):
            reasons.setdefault(
                (visit.subject, visit.session),
                f"{visit.runs[0].files.bold.path.parent} has no task run with events that the "
                "first-level model selects. Add fMRIPrep's task runs and their _events.tsv files.",
            )
    return study.sifted(
        visit.excluded(reason) if (reason := reasons.get((visit.subject, visit.session))) else visit
        for visit in study.visits
    )


def check_alike(files: Sequence[BidsFile]) -> None:
    """Refuse maps of one task that the `glm` step made with different settings."""
    first = record_of(files[0])["FirstLevel"]
    for file in files[1:]:
        if (other := record_of(file)["FirstLevel"]) != first:
            differing = ", ".join(name for name in first if first[name] != other.get(name))
            raise InputError(
                f"{files[0].path} and {file.path} come from different first-level models (they "
                f"differ in {differing}). Run --steps glm again for everybody, with one set of options."
            )


def _placed(files: Maps) -> Maps:
    """Without the `glm` step's maps of runs that name no space, which are in none."""
    return {
        label: [file for file in own if file.get("space") or not record_of(file)]
        for label, own in files.items()
    }


def _flat(files: Maps) -> list[BidsFile]:
    return [file for own in files.values() for file in own]


def _no_maps(job: Job) -> InputError:
    if root := job.datasets.statmaps:
        return InputError(
            f"{root} has no *_statmap file of these people. Name the folder of task maps with "
            "-d statmaps=DIR, or drop that option to compute them from task runs."
        )
    model = job.settings.first_level.stats_model
    selected = f" that the Input of {model} selects" if model else ""
    return InputError(
        f"{job.datasets.preprocessed} has no *_statmap file of these people, and no task run with "
        f"events{selected}. Name a folder of task maps with -d statmaps=DIR, or the raw dataset "
        "that has the events with -d raw=DIR."
    )
