"""One person at the participant level: each session's maps, then their report."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rest2task_app.bids.atlases import load_atlas
from rest2task_app.derivatives.record import Receipt
from rest2task_app.errors import InputError
from rest2task_app.models.predictors import Predictor, predictor_for
from rest2task_app.reports import methods_text as text
from rest2task_app.reports.content import ParticipantContent, SessionContent
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.cache import digest
from rest2task_app.runtime.files import check_present
from rest2task_app.settings import TAILORED, Resources
from rest2task_app.signal.maps import Atlas
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.rest import fingerprints_of
from rest2task_app.study.sessions import Session
from rest2task_app.workflows.designs import design_files, designs_of, first_level_sentences
from rest2task_app.workflows.predict import SessionInputs, predict_session
from rest2task_app.workflows.source import Source

log = logging.getLogger(__name__)


def predict_subject(
    job: Job, source: Source, work: tuple[list[Session], list[Exclusion]]
) -> tuple[list[Exclusion], list[str]]:
    """From usable visits and refused ones, return all refusals, and lines for the user."""
    (visits, refused), cases = work, []
    for visit in visits:
        try:
            cases.append(_case(job, source, visit))
        except InputError as error:
            refused.append(visit.excluded(error))
    if not cases:
        return refused, []
    receipt = Receipt(job.cache, _inputs_key(job, source, cases, refused))
    if (lines := receipt.lines()) is not None and job.outputs.citation.exists():
        log.info("sub-%s is finished already.", visits[0].subject)
        return refused, lines

    done, files, predictor, atlas = [], [], None, None
    known = len(visits) > 1 and any(_was_trained_on(job, source, visit) for visit in visits)
    for case in cases:
        try:
            predictor = predictor or predictor_for(source, case.visit)
            atlas = atlas or _atlas(job, source, predictor)
            content, written = predict_session(job, source, predictor, case, known)
        except InputError as error:
            refused.append(case.visit.excluded(error))
        else:
            done.append(content)
            files += written
    if not (done and predictor):
        return refused, []

    paragraph, lines = _methods(job, source, predictor, visits), list(map(_headline, done))
    if not job.outputs.group.exists():  # the group level's paragraph says more
        write_text(job.outputs.citation, paragraph)
    if job.settings.reports:
        bundle = predictor.bundle
        page = ParticipantContent(
            subject=visits[0].subject,
            methods_text=paragraph,
            sessions=done,
            grid=predictor.grid,
            space=source.space,
            card=bundle.card if bundle else None,
            networks=bundle.method.networks if bundle else None,
            atlas=atlas,
            designs=designs_of(job, visits[0].subject),
            refusals=list(map(str, refused)),
        )
        files.append(_write_report(job, page))
        lines.append(f"Report: {files[-1]}")
    if len(done) == len(cases):
        receipt.sign(files, lines)
    return refused, lines


def _case(job: Job, source: Source, visit: Session) -> SessionInputs:
    case = SessionInputs.of(job, source.space, visit)
    for path in filter(None, (*case.files, job.settings.atlas, job.settings.explain)):
        check_present(path)
    return case


def _was_trained_on(job: Job, source: Source, visit: Session) -> bool:
    try:
        bundle = predictor_for(source, visit).bundle if source.model else None
        return bool(bundle and bundle.saw(fingerprints_of(job.cache, visit)))
    except InputError:
        return False  # the visit is refused in its turn


def _inputs_key(
    job: Job, source: Source, cases: Sequence[SessionInputs], refused: Sequence[Exclusion]
) -> str:
    """Of all that a person's maps and report depend on. Who else is in the run does not count."""
    settings = replace(job.settings, participants=(), resources=Resources(), work_dir=None)
    runs = [run for case in cases for run in case.visit.checked]
    return digest(
        "person",
        (str(job.outputs.root.resolve()), repr(settings), repr(job.datasets), repr(source)),
        (settings.atlas, settings.group_maps, settings.explain),
        [(case.files, repr((case.unused_lesion, case.visit.elsewhere))) for case in cases],
        [(run.key, run.tr, run.displacement, run.left_out) for run in runs],
        [design.path for design in design_files(job, cases[0].visit.subject)],
        list(map(str, refused)),
    )


def _atlas(job: Job, source: Source, predictor: Predictor) -> Atlas | None:
    if job.settings.atlas is None:
        return None
    return load_atlas(job.settings.atlas, source.space, predictor.grid)


def _methods(job: Job, source: Source, predictor: Predictor, visits: Sequence[Session]) -> str:
    upstream = all(run.files.denoised for visit in visits for run in visit.runs)
    method = predictor.bundle.card.method if predictor.bundle else TAILORED
    denoising = text.denoising_text(None if upstream else source.denoising)
    measured = first_level_sentences(design_files(job, visits[0].subject))
    return text.methods_text([denoising, text.METHODS[method], *measured])


def _headline(visit: SessionContent) -> str:
    kept = " Its out-of-fold maps were kept." if visit.out_of_fold else ""
    return f"{visit.label}: {visit.verdict.headline}{kept}"


def _write_report(job: Job, content: ParticipantContent) -> Path:
    from rest2task_app.reports.participant import participant_report

    write_text(path := job.outputs.report(content.subject), participant_report(content))
    return path
