"""One call of the app, from settings to outputs."""

from rest2task_app.errors import InputError
from rest2task_app.runtime import torchrun as team
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Settings
from rest2task_app.study.dataset import Exclusion, Job


def run(settings: Settings) -> None:
    """Raise `InputError` for whoever was refused, once the others are finished."""
    with team.joined(settings.resources.device) as leading:
        if leading:
            _run(settings)


def _run(settings: Settings) -> None:
    job, refused = Job.of(settings), []
    with Pool(settings.resources) as pool:
        if settings.level == "group":
            from rest2task_app.workflows.group import run_group

            run_group(job, pool)
        else:
            refused = _participant_level(job, pool)
    if not settings.dry_run:
        job.cache.trim()
    if refused:
        raise InputError("\n".join(map(str, refused)))


def _participant_level(job: Job, pool: Pool) -> list[Exclusion]:
    refused = []
    if "glm" in job.settings.steps:
        from rest2task_app.workflows.glm_participant import run_glm

        refused += run_glm(job, pool)
    if set(job.settings.steps) - {"glm"}:
        from rest2task_app.workflows.participant import run_participants

        try:
            refused += run_participants(job, pool)
        except InputError as error:
            raise InputError("\n".join(map(str, [*refused, error]))) from error
    return refused
