"""The `glm` step at the participant level."""

from collections.abc import Sequence
from functools import partial

from rest2task_app.bids.measured import Recipe
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.task_runs import choose_task_space, task_images
from rest2task_app.reports.content import ParticipantContent
from rest2task_app.reports.dry_run import describe_task_runs
from rest2task_app.reports.methods_text import methods_text
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.pool import Pool
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.survey import find_subjects
from rest2task_app.workflows.designs import design_files, designs_of, first_level_sentences
from rest2task_app.workflows.glm import Measured, for_every_task, measure_visits, task_sessions

OWN_REPORT = "<!-- rest2task: first-level models only -->\n"


def run_glm(job: Job, pool: Pool) -> list[Exclusion]:
    """Return whoever was refused."""
    people, recipe = find_subjects(job), Recipe.of(job.settings)
    visits = task_sessions(job, people, recipes := for_every_task(recipe, people))
    having = {visit.person.subject for visit in visits}
    absent = [
        Exclusion(person.subject, None, _why_none(job, recipe, person))
        for person in people
        if person.subject not in having
        and not (visits and recipe.model and recipe.model.omits(person.subject))
    ]
    if not visits:
        return absent
    space = _space(job, [Space.of(image) for visit in visits for image in visit.images])
    measured = measure_visits(job, pool, space, recipes, visits)
    refused = sorted([*absent, *measured.excluded], key=lambda exclusion: exclusion.subject)
    if job.settings.dry_run:
        print(describe_task_runs(space, measured.outlines, refused))
        return []
    _write_accounts(job, pool, measured)
    return refused


def _space(job: Job, spaces: Sequence[Space]) -> Space:
    """A model fixes the space, as it does for the other steps."""
    settings = job.settings
    if settings.model and not settings.space:
        from rest2task_app.derivatives.models import open_model, space_of

        return space_of(open_model(settings.model, settings).card)
    return choose_task_space(spaces, settings.space, job.datasets.preprocessed)


def _why_none(job: Job, recipe: Recipe, person: SubjectFiles) -> str:
    folder = job.datasets.preprocessed / f"sub-{person.subject}"
    if not folder.is_dir():
        return f"{folder} does not exist. Check the label, or run fMRIPrep for this person."
    if not (images := task_images(person, job.filters)):
        return (
            f"{folder} has no preprocessed task run; rest and denoised runs are not modelled. Give "
            "fMRIPrep's --level full output, and check --session-label and --bids-filter-file."
        )
    if recipe.model and not any(map(recipe.selects, images)):
        return (
            f"the Input of {recipe.model.path} selects none of the runs in {folder}, such as "
            f"{images[0].path.name}. Correct the model's Input."
        )
    return (
        f"{next(filter(recipe.selects, images)).path} has no _events.tsv file. "
        "Name the raw dataset that has the events with -d raw=DIR."
    )


def _write_accounts(job: Job, pool: Pool, measured: Measured) -> None:
    """The lines for the user, and unless predictions follow, the methods and the reports."""
    for visit, outline in measured.outlines.items():
        print(f"{visit}: {len(outline.contrasts)} contrasts from {len(outline.minutes)} task runs.")
    subjects = sorted({visit.person.subject for visit in measured.outlines})
    if subjects and "predict" not in job.settings.steps and not job.outputs.citation.exists():
        write_text(job.outputs.citation, _methods(job, subjects[0]))
    if job.settings.reports:
        for line in pool.map(partial(_report, job, measured.excluded), subjects, "Reporting"):
            print(line)


def _methods(job: Job, subject: str) -> str:
    return methods_text(first_level_sentences(design_files(job, subject)))


def _report(job: Job, refused: Sequence[Exclusion], subject: str) -> str:
    from rest2task_app.reports.participant import participant_report

    path = job.outputs.report(subject)
    if path.exists() and not path.read_bytes().endswith(OWN_REPORT.encode()):
        return f"{path} shows predictions and was kept; --steps predict adds the designs to it."
    content = ParticipantContent(
        subject,
        _methods(job, subject),
        designs=designs_of(job, subject),
        refusals=[str(exclusion) for exclusion in refused if exclusion.subject == subject],
    )
    write_text(path, participant_report(content) + OWN_REPORT)
    return f"Report: {path}"
