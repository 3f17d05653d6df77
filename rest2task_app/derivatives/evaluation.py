"""Write the tables, the methods paragraph and the report of the group level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rest2task_app.bids.measured import by_task
from rest2task_app.derivatives.analyses import retire_outdated, write_keeping_findings
from rest2task_app.derivatives.tables import (
    exclusion_table,
    fold_table,
    write_exclusions,
    write_group_table,
)
from rest2task_app.reports import methods_text as text
from rest2task_app.reports.content import ExampleMaps, GroupContent
from rest2task_app.stats.summary import Summary
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import Study
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.designs import example_designs, first_level_sentences
from rest2task_app.workflows.earlier import record_evaluation, retire_evaluation
from rest2task_app.workflows.evaluate import Candidate, Scored
from rest2task_app.workflows.group_plan import Plan
from rest2task_app.workflows.train import learning_curves


def write_results(
    job: Job,
    plan: Plan,
    candidates: Sequence[Candidate],
    scored: Scored | None,
    summary: Summary | None,
    curves: pd.DataFrame | None,
    simulated: bool,
) -> None:
    study, members, scheme, shown = plan.study, plan.members, plan.scheme, plan.shown
    write_exclusions(job, exclusions := exclusion_table(study.excluded))
    tables: dict[str, pd.DataFrame] = {}
    if summary:
        retire_evaluation(job, summary.people)
        retire_outdated(job)
        record_evaluation(job)
        tables |= {
            "folds": fold_table(members),
            "metrics": summary.metrics,
            "overall": summary.overall,
            "people": summary.people,
            "comparisons": summary.comparisons,
            "motion": summary.motion,
        }
    if curves is not None:
        tables["curves"] = curves
    for name, table in tables.items():
        write_group_table(job, name, table)

    methods = [candidate.label for candidate in candidates] or list(job.settings.methods)
    upstream = all(run.files.denoised for visit in study.visits for run in visit.runs)
    modelled = by_task(m.file for visit in study.visits for own in visit.maps for m in own)
    examples = [files[0] for files in modelled.values()]
    paragraph = text.methods_text(
        [
            text.denoising_text(None if upstream else study.denoising),
            *first_level_sentences(examples),
            *(text.METHODS[name] for name in methods if name in text.METHODS),
            *([scheme, text.SCORES] if summary else []),
        ]
    )
    write_keeping_findings(job.outputs.citation, paragraph)
    if summary:
        print(summary.conclusion(methods[0]))
    if job.settings.reports:
        from rest2task_app.reports.group import group_report

        content = GroupContent(
            grid=shown.method.grid.open(),
            space=study.space,
            contrasts=study.contrasts,
            methods=methods,
            simulated=simulated,
            scheme=scheme,
            sample=pd.DataFrame(member.row for member in members).drop(columns=["fold", "group"]),
            exclusions=exclusions,
            methods_text=paragraph,
            means=shown.open().mean,
            summary=summary,
            matrices=scored.matrices if scored else {},
            examples=_examples(job, study, members, candidates, summary) if summary else (),
            curves=curves,
            designs=example_designs(examples),
            learning=learning_curves(plan.saved, plan.held_out),
        )
        write_keeping_findings(job.outputs.report(), group_report(content))
        print(f"Report: {job.outputs.report()}")


def _examples(
    job: Job,
    study: Study,
    members: Sequence[SessionFeatures],
    candidates: Sequence[Candidate],
    summary: Summary,
) -> list[ExampleMaps]:
    """For each contrast the median person, so that the picture is typical and not flattering."""
    by_visit = {
        (member.row["participant_id"], member.row["session_id"] or ""): member for member in members
    }
    examples = []
    for at, contrast in enumerate(study.contrasts):
        key = (candidates[0].label, *contrast.key)
        rows = summary.people[
            (summary.people[["method", "task", "contrast"]] == list(key)).all(axis=1)
        ]
        if len(rows):
            row = (
                rows.sort_values(["individual_r", "r"])
                .fillna({"session_id": ""})
                .iloc[len(rows) // 2]
            )
            member = by_visit[row["participant_id"], row["session_id"]]
            measured = np.asarray(job.cache.read_row(member.maps_key, "runs", 0, at))
            predicted = {
                candidate.label: candidate.predicted(member, at) for candidate in candidates
            }
            examples.append(ExampleMaps(str(member.visit), contrast, "median", measured, predicted))
    return examples
