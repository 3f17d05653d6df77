"""The end of the participant level's `glm` step: measured maps in the person's head, and their report."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rest2task_app.bids.measured import find_designs
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.spaces import Space
from rest2task_app.derivatives import methods
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.measured import measured_sides
from rest2task_app.errors import InputError
from rest2task_app.reports.content import ParticipantContent
from rest2task_app.reports.methods_text import methods_text
from rest2task_app.reports.wording import counted
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.files import check_present
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import PredictSettings
from rest2task_app.study.first_level import FirstLevelPlan
from rest2task_app.study.inputs import Exclusion, Inputs
from rest2task_app.study.plan import Plan
from rest2task_app.study.plan_inputs import PlanInputs, asks_for_plan
from rest2task_app.study.task_runs import RUNS_OWN_SPACES, TaskSession
from rest2task_app.workflows.planning import Delivery, for_report, own_measured_maps

log = logging.getLogger(__name__)


def with_anatomy(inputs: Inputs, plan: FirstLevelPlan, settings: PredictSettings) -> FirstLevelPlan:
    """Leave out the sessions that lack what `--t1w`, `--dicom` or `--lesion-mask` needs."""
    failed = {}
    for session in plan.outlines if asks_for_plan(settings) else ():
        try:
            _plan_inputs(inputs, plan.space, settings, session, list)
        except InputError as error:
            failed[session] = error
    return plan.without(failed)


def finish(
    inputs: Inputs,
    outputs: Outputs,
    pool: Pool,
    plan: FirstLevelPlan,
    settings: PredictSettings,
    last: bool,
) -> list[Exclusion]:
    """Tell what each session got, place its maps in the person's head, and write the reports.

    The `last` step of a call also writes the first methods text. Returns whoever was refused.
    """
    by_subject = defaultdict(list)
    for session, outline in plan.outlines.items():
        contrasts, runs = len(outline.contrasts), len(outline.minutes)
        print(f"{session}: {counted(contrasts, 'contrast')} from {counted(runs, 'task run')}.")
        by_subject[session.subject].append(session)
    if by_subject and last and not outputs.citation.exists():
        designs = find_designs(outputs.root, min(by_subject))
        methods.write_citation(outputs, methods_text(methods.first_level_sentences(designs)))
    task = partial(_finish_subject, inputs, outputs, plan.space, settings, plan.excluded)
    refused = []
    for exclusions, lines in pool.map(task, list(by_subject.values()), "Reporting"):
        refused += exclusions
        for line in lines:
            print(line)
    return refused


def _plan_inputs(
    inputs: Inputs,
    space: Space,
    settings: PredictSettings,
    session: TaskSession,
    maps: Callable[[], list[BidsFile]],
) -> PlanInputs:
    run = session.files.runs(session.images, space)[0].bold
    if space.template in RUNS_OWN_SPACES:
        raise InputError(
            f"{run.path} is in its own space, where no anatomy is known. Choose another with --space."
        )
    lesions = session.files.lesion_masks(run, settings.lesion_mask)
    for path in (path for lesion in lesions for path in lesion.files):
        check_present(path)
    return PlanInputs.find(inputs.datasets.preprocessed, run, lesions, maps, settings)


def _finish_subject(
    inputs: Inputs,
    outputs: Outputs,
    space: Space,
    settings: PredictSettings,
    excluded: Sequence[Exclusion],
    sessions: Sequence[TaskSession],
) -> tuple[list[Exclusion], list[str]]:
    """Return the sessions that were refused now, and lines for the user."""
    subject, plans, results = sessions[0].subject, {}, list[str]()
    refused, lines = list[Exclusion](), list[str]()
    maps = partial(own_measured_maps, inputs, outputs, subject)
    for session in sessions if space.template not in RUNS_OWN_SPACES else ():
        try:
            found, plan = _plan_inputs(inputs, space, settings, session, maps), None
            is_wanted = asks_for_plan(settings) or found.lesions
            if found.tasks.files and (is_wanted or outputs.reports):
                plans[str(session)] = plan = found.open(None).plan([], settings.threshold)
            delivered = Delivery(outputs, found, None).write(plan if is_wanted else None)
        except InputError as error:
            if asks_for_plan(settings):
                refused.append(session.excluded(error))
            else:
                log.warning(
                    "%s: The maps were not drawn, nor their distances to a lesion measured: %s",
                    session,
                    error,
                )
        else:
            results += delivered.results
            lines += delivered.lines
    if outputs.reports:
        theirs = for_report([e for e in (*excluded, *refused) if e.subject == subject], settings)
        lines.append(_report(outputs, theirs, subject, space, plans, results))
    return refused, lines


def _report(
    outputs: Outputs,
    refusals: Sequence[str],
    subject: str,
    space: Space,
    plans: Mapping[str, Plan],
    uses: Sequence[str],
) -> str:
    from rest2task_app.reports.participant import participant_report

    path, record, result = outputs.report(subject), outputs.record, f"sub-{subject}/report"
    if path.exists() and record.notes(result).get("predictions"):
        return f"{path} shows predictions and was kept; --steps predict adds the designs to it."
    designs = find_designs(outputs.root, subject)
    content = ParticipantContent(
        subject,
        methods_text(methods.first_level_sentences(designs)),
        designs=list(map(methods.read_design, designs)),
        measured=measured_sides(outputs, subject),
        space=space,
        measured_plans=plans,
        refusals=refusals,
    )
    page = participant_report(content)
    uses = [*uses, *record.owners(design.path for design in designs)]
    undated = page.replace(str(content.date), "")  # a later day alone supersedes nothing
    record.begin(result, digest(undated), [path], uses)
    write_text(path, page)
    record.finish(result)
    return f"Report: {path}"
