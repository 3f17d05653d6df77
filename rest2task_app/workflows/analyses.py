"""The steps that analyse maps, `traits` and `fuse`, alone or after a training."""

import logging
from collections.abc import Sequence

from rest2task_app.bids.references import check_references
from rest2task_app.derivatives.analyses import Findings, publish
from rest2task_app.derivatives.tables import exclusion_table
from rest2task_app.runtime.pool import Pool
from rest2task_app.study.dataset import Job
from rest2task_app.study.map_matrix import MapMatrix, open_library
from rest2task_app.study.map_sets import Survey, analysed_subjects, survey_maps
from rest2task_app.study.phenotypes import Phenotypes
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.fuse import find_components
from rest2task_app.workflows.traits import find_traits

log = logging.getLogger(__name__)


def check_analyses(job: Job) -> Phenotypes:
    """Refuse a wrong column or reference before any training."""
    for files in job.settings.references:
        check_references(files)
    return Phenotypes.read(job, set(analysed_subjects(job)))


def run_analyses(
    job: Job, pool: Pool, variables: Phenotypes, members: Sequence[SessionFeatures]
) -> None:
    survey = survey_maps(job, analysed_subjects(job))
    if job.settings.dry_run:
        print(_described(survey, variables))
        return
    library = open_library(job, pool, survey)
    if "traits" in job.settings.steps:
        _finish(job, survey, library, find_traits(job, pool, library, variables, members))
    if "fuse" in job.settings.steps:
        _finish(job, survey, library, find_components(job, pool, library, variables))
    if job.settings.reports:
        print(f"Report: {job.outputs.report()}")


def _finish(job: Job, survey: Survey, library: MapMatrix, findings: Findings) -> None:
    if excluded := findings.excluded:
        log.warning(
            "%d people are left out of some or all of %s; see group/exclusions.tsv. %s",
            len({exclusion.subject for exclusion in excluded}),
            findings.name,
            excluded[0],
        )
    html = ""
    if job.settings.reports:
        from rest2task_app.reports.analyses import AnalysisContent, section

        html = section(
            AnalysisContent(
                findings.name,
                library.grid,
                library.space,
                job.datasets.simulated,
                {name: table.rows for name, table in findings.tables.items()},
                {file: values for file, (values, _) in findings.maps.items()},
                exclusion_table(excluded),
                findings.methods,
                findings.conclusions,
            )
        )
    publish(job, survey, library, findings, html)


def _described(survey: Survey, variables: Phenotypes) -> str:
    excluded = [*survey.excluded, *variables.unplaced]
    lines = [f"Space: {survey.space} ({survey.space.kind})"]
    for kind in survey.kinds:
        people = variables.placed([holding.subject for holding in kind.holdings])
        lines.append(f"{kind.name}: {len(people)} people; {', '.join(map(str, kind.contrasts))}")
        lines += [f"  {t}: {len(variables.placed(people, t))} people" for t in variables.traits]
    return "\n".join([*lines, "", f"People left out: {len(excluded)}", *map(str, excluded)])
