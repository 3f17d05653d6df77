"""The report of a study: its findings in plain sentences, and the evidence folded away below."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rest2task_app.reports import group_charts as charts
from rest2task_app.reports.analyses import analysis_section
from rest2task_app.reports.cohort import CohortContent, cohort_section
from rest2task_app.reports.content import MANY_MAPS, AnalysisContent, GroupContent
from rest2task_app.reports.designs import DesignView
from rest2task_app.reports.findings.cohort import language_findings, quality_findings
from rest2task_app.reports.findings.evaluation import (
    ContrastResult,
    contrast_findings,
    motion_findings,
    rank_contrasts,
    rival_findings,
)
from rest2task_app.reports.findings.fusion import fusion_findings
from rest2task_app.reports.findings.sample import caution_findings, exclusion_findings
from rest2task_app.reports.findings.traits import trait_findings
from rest2task_app.reports.group_evaluation import evaluation_sections, example_maps, scored_methods
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.page import render
from rest2task_app.reports.painting import Scale, picture
from rest2task_app.reports.wording import counted
from rest2task_app.settings import BASELINE

Analysis = AnalysisContent | CohortContent
STEPS = {"cohort": "the tables", "traits": "the prediction of traits", "fusion": "the fusion"}
NOT_MEASURED = (
    "No prediction was compared with a measured task map, so this report says nothing about how "
    "accurate the maps are."
)


@dataclass(frozen=True)
class Finding:
    """One entry at the top of the page."""

    topic: str
    section: str | None  # the id of the section that holds the evidence
    paragraphs: list[str]


def group_report(
    content: GroupContent | None,
    methods_text: str,
    analyses: Sequence[Analysis] = (),
    notices: Mapping[str, str] | None = None,
) -> str:
    """Render the page, of a training, analyses or both. `notices` stand for sections that are lost."""
    simulated = any(part and part.simulated for part in (content, *analyses))
    ranked = (
        rank_contrasts(content.summary, content.methods[0]) if content and content.summary else []
    )
    exclusions = {"the training and evaluation": content.exclusions} if content else {}
    exclusions |= {STEPS[analysis.name]: analysis.exclusions for analysis in analyses}
    findings = _findings(content, ranked, analyses, is_whole=not notices)
    return render(
        "group.html",
        script="folds.js",
        **(_training(content, ranked) if content else {"content": None, "designs": ()}),
        simulated=simulated,
        findings=[finding for finding in findings if finding.paragraphs],
        analyses={analysis.name: _section(analysis) for analysis in analyses},
        exclusions={step: rows for step, rows in exclusions.items() if rows},
        notices=notices or {},
        contents=[],  # each section enters itself
        counted=counted,
        methods_text=methods_text,
        footer="Group report: simulated data" if simulated else "Group report",
    )


def _findings(
    content: GroupContent | None,
    ranked: Sequence[ContrastResult],
    analyses: Sequence[Analysis],
    is_whole: bool,
) -> Iterator[Finding]:
    """Of a page that has lost sections, it is not said that nobody was left out or nothing measured."""
    if content and (summary := content.summary) and (method := content.methods[0]) != BASELINE:
        rivals = [m for m in scored_methods(content, summary) if m not in (method, BASELINE)]
        yield Finding("Contrasts", "contrast-figure", contrast_findings(ranked))
        yield Finding("Comparisons", "comparison", rival_findings(summary, method, rivals))
        yield Finding("Head motion", "motion", motion_findings(summary, method))
    cohorts = [analysis for analysis in analyses if isinstance(analysis, CohortContent)]
    for cohort in cohorts:
        yield Finding("Scan quality", "cohort", quality_findings(cohort.quality))
        yield Finding("Side of language", "laterality", language_findings(cohort.quality))
        if is_whole and not content:
            yield Finding("Accuracy", None, [NOT_MEASURED])
    if content and not cohorts:
        yield Finding("Scan quality", "sample", caution_findings(content.sample))

    of_steps = {STEPS[analysis.name]: analysis.exclusions for analysis in analyses}
    of_training = content.exclusions if content else ()
    if is_whole or of_training or any(of_steps.values()):
        kept = set(content.sample["participant_id"]) if content else set()
        yield Finding("Left out", "exclusions", exclusion_findings(of_training, kept, of_steps))
    for analysis in analyses:
        if isinstance(analysis, CohortContent):
            continue
        if analysis.name == "traits":
            yield Finding("Traits", "traits", trait_findings(analysis.tables, analysis.read_map))
        else:
            yield Finding("Fusion", "fusion", fusion_findings(analysis.tables))


def _section(analysis: Analysis) -> dict[str, Any]:
    if isinstance(analysis, CohortContent):
        return cohort_section(analysis)
    return analysis_section(analysis)


def _training(content: GroupContent, ranked: Sequence[ContrastResult]) -> dict[str, Any]:
    """Gather what the page shows of a training, and of its evaluation if it had one."""
    layout, method, summary = (
        Layout.of(content.grid, content.space),
        content.methods[0],
        content.summary,
    )
    panels, curves, sample = layout.overview(), content.curves, content.sample
    lossy = len(content.contrasts) > MANY_MAPS
    amounts = sample[["minutes", "mean_fd", "coverage"]].astype(float)
    return {
        "content": content,
        "note": layout.note,
        "conclusion": summary.conclusion(method, content.strangers) if summary else None,
        "evaluation": evaluation_sections(content, summary, ranked) if summary else None,
        "examples": [example_maps(example, method, panels, lossy) for example in content.examples],
        "means": [
            picture(str(c), m, Scale.of("signed", m), panels, lossy)
            for c, m in content.means.items()
        ],
        "curves": {
            varied: charts.learning_curve(rows, varied)
            for varied, rows in (() if curves is None else curves.groupby("varied", sort=False))
        },
        "learning": {label: charts.epochs(c) for label, c in content.learning.items() if len(c)},
        "sample": sample.to_dict("records"),
        "spread": amounts.quantile([0.5, 0, 1]),
        "participants": sample["participant_id"].nunique(),
        "designs": [DesignView.of(design) for design in content.designs],
    }
