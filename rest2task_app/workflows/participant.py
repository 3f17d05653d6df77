"""The participant level: each person is finished, or refused, without regard to the others."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError, ResourceError, UsageError
from rest2task_app.reports.dry_run import describe_study
from rest2task_app.runtime.pool import Pool, attempt
from rest2task_app.settings import Denoising
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.rest import prepare
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import (
    Study,
    find_maps,
    find_space,
    find_subjects,
    fitted_to,
    survey,
)
from rest2task_app.workflows.source import Source


def run_participants(job: Job, pool: Pool) -> list[Exclusion]:
    """Return whoever was refused. A step imports what only it needs, so `prepare` starts fast."""
    settings, people = job.settings, find_subjects(job)
    if settings.lesion_mask and len(people) > 1:
        raise UsageError("--lesion-mask belongs to one person. Name them with --participant-label.")
    source = _source(job, people)
    if settings.t1w and source.space.kind != "volume":
        raise InputError(
            f"--t1w needs volumes, but the maps of {source.model or settings.bids_dir} are "
            f"{source.space.kind} in {source.space}. Drop --t1w, or predict in a volume space."
        )
    study = survey(job, pool, people, source.space, source.denoising)
    if settings.dry_run:
        print(describe_study(_fitting(study, source.model) if source.model else study))
        return []
    if study.visits:
        job.outputs.describe()
    if "prepare" in settings.steps:
        study = _prepared(job, pool, study)
    return _predicted(job, pool, source, study) if "predict" in settings.steps else study.excluded


def _source(job: Job, people: Sequence[SubjectFiles]) -> Source:
    """`prepare` alone needs no model, and then takes the space that training would."""
    settings = job.settings
    if "predict" in settings.steps or settings.model or settings.group_maps:
        from rest2task_app.models.predictors import choose_source

        return choose_source(job, people)
    maps = find_maps(job, job.datasets.statmaps, people) if job.datasets.statmaps else {}
    space = find_space(job, people, (Space.of(file) for own in maps.values() for file in own))
    return Source(space, settings.denoising or Denoising())


def _fitting(study: Study, model: Path) -> Study:
    from rest2task_app.models.bundle import load_bundle

    return fitted_to(study, load_bundle(model).grid)


def _prepared(job: Job, pool: Pool, study: Study) -> Study:
    results = list(
        pool.map(partial(attempt, partial(prepare, job.cache)), study.visits, "Denoising")
    )
    if False in results:
        raise ResourceError(
            f"{job.cache.root} has no room for {results.count(False)} of the visits. Raise --cache-gb, "
            "or give --work-dir a larger disk. Later steps work without them, by denoising again."
        )
    pairs = zip(study.visits, results, strict=True)
    return study.sifted(
        visit.excluded(r) if isinstance(r, InputError) else visit for visit, r in pairs
    )


def _predicted(job: Job, pool: Pool, source: Source, study: Study) -> list[Exclusion]:
    from rest2task_app.workflows.person import predict_subject

    work: dict[str, tuple[list[Session], list[Exclusion]]] = defaultdict(lambda: ([], []))
    for visit in study.visits:
        work[visit.subject][0].append(visit)
    for exclusion in study.excluded:
        work[exclusion.subject][1].append(exclusion)
    task, refused = partial(predict_subject, job, source), []
    for exclusions, lines in pool.mapping(source.neural)(task, list(work.values()), "Predicting"):
        refused += exclusions
        for line in lines:
            print(line)
    return refused
