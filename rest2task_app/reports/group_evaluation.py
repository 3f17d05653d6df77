"""The group report's sections on an evaluation: the figure of the contrasts, and the evidence."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from rest2task_app.reports import group_charts as charts
from rest2task_app.reports.content import ExampleMaps, GroupContent
from rest2task_app.reports.dots import Axis
from rest2task_app.reports.findings.evaluation import ContrastResult
from rest2task_app.reports.page import method_name
from rest2task_app.reports.painting import Scale, picture
from rest2task_app.reports.panels import Panel
from rest2task_app.settings import BASELINE
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.labels import is_variant, method_of
from rest2task_app.stats.scores import NEAR_MEDIAN
from rest2task_app.stats.summary import ALL, RETEST, TESTED, Summary
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL


def scored_methods(content: GroupContent, summary: Summary) -> list[str]:
    """Order the methods for every table and chart. Variants come last, and so change no colour."""
    scored = summary.overall["method"].tolist()
    named = [method for method in dict.fromkeys([*content.methods, *scored]) if method in scored]
    return sorted(named, key=lambda m: (is_variant(m), m == RETEST, m == BASELINE))


def evaluation_sections(
    content: GroupContent, summary: Summary, ranked: Sequence[ContrastResult]
) -> dict[str, Any]:
    """Gather what `group_contrasts.html` and `group_evaluation.html` show."""
    methods = scored_methods(content, summary)
    main = [method for method in methods if not is_variant(method)]
    contrasts = (_contrast(content, summary, contrast, main) for contrast in content.contrasts)
    return {
        "ranked": ranked,
        "least_individual": LEAST_INDIVIDUAL,
        "axes": {score: _axis(ranked, score) for score in TESTED},
        "sites": [] if summary.sites is None else summary.sites.to_dict("records"),
        "methods": methods,
        "chart": charts.comparison(summary.overall, summary.people, methods),
        "overall": _ordered(summary.overall, methods).to_dict("records"),
        "tests": _tests(summary, ALL, ALL, main),
        "variants": {label: _variant(summary, label) for label in methods if is_variant(label)},
        "thresholds": NEAR_MEDIAN if f"roc_auc_{NEAR_MEDIAN[0]}" in summary.overall else (),
        "contrasts": list(filter(None, contrasts)),
        "motion": _motion(summary, main, "mean_fd", "median_fd"),
        "task_motion": _motion(summary, main, "task_fd", "task_median_fd"),
    }


def _axis(ranked: Sequence[ContrastResult], score: str) -> Axis:
    values = [result.scores[score + end] for result in ranked for end in ("", "_low", "_high")]
    values += [row[score] for r in ranked for row in (r.baseline, r.retest) if row is not None]
    return Axis.around(values, chance=0 if score == "individual_r" else None)


def _tests(summary: Summary, task: str, contrast: str, methods: list[str]) -> list[Any]:
    rows = _rows(summary.comparisons, task, contrast, methods)
    return list(rows[rows["versus"].isin(methods) & rows["metric"].isin(TESTED)].to_dict("records"))


def _variant(summary: Summary, label: str) -> list[Any]:
    """A variant's tests against its method: of all scores overall, and of two in each contrast."""
    rows = summary.comparisons
    rows = rows[(rows["method"] == method_of(label)) & (rows["versus"] == label)]
    is_overall = (rows["task"] == ALL) & (rows["contrast"] == ALL)
    names = (rows["task"] + "/" + rows["contrast"]).mask(is_overall, "All")
    shown = rows.assign(name=names)[is_overall | rows["metric"].isin(TESTED)]
    return list(shown.to_dict("records"))


def _motion(summary: Summary, methods: list[str], column: str, split: str) -> dict[str, Any] | None:
    """None where that motion is unknown, as that of the task is in the tables of earlier releases."""
    if column not in summary.people or summary.people[column].isna().all():
        return None
    rows, models = _rows(summary.motion, ALL, ALL, methods), [m for m in methods if m != RETEST]
    return {
        "chart": charts.against_motion(summary.people, models, column),
        "rows": rows[rows[split].notna()].to_dict("records"),
    }


def _rows(table: pd.DataFrame, task: str, contrast: str, methods: list[str]) -> pd.DataFrame:
    return _ordered(table[(table["task"] == task) & (table["contrast"] == contrast)], methods)


def _ordered(rows: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    rows = rows[rows["method"].isin(methods)]
    return rows.sort_values("method", key=lambda names: names.map(methods.index), kind="stable")


def _contrast(
    content: GroupContent, summary: Summary, contrast: Contrast, methods: list[str]
) -> dict[str, Any] | None:
    rows = _rows(summary.metrics, *contrast.key, methods)
    if rows.empty:
        return None
    matrices = {
        m: content.matrices[m, contrast] for m in methods if (m, contrast) in content.matrices
    }
    return {
        "name": str(contrast),
        "scores": rows.to_dict("records"),
        "tests": _tests(summary, *contrast.key, methods),
        "dice": charts.dice_curves(rows, methods),
        "matrices": charts.correlation_matrices(matrices) if matrices else None,
    }


def example_maps(
    example: ExampleMaps, method: str, panels: list[Panel], lossy: bool
) -> dict[str, Any]:
    """Paint the maps on one scale, and then what is left of them without the group mean."""
    predicted = dict(sorted(example.predicted.items(), key=lambda item: item[0] == BASELINE))
    maps = {"Measured": example.measured} | {method_name(m): v for m, v in predicted.items()}
    scale = Scale.of("signed", *maps.values())
    pictures = [picture(title, values, scale, panels, lossy) for title, values in maps.items()]
    if method != BASELINE and {method, BASELINE} <= predicted.keys():
        for title in ("Measured", method_name(method)):
            individual = maps[title] - predicted[BASELINE]
            title = f"{title} \N{MINUS SIGN} group mean"
            own_scale = Scale.of("difference", individual)
            pictures.append(picture(title, individual, own_scale, panels, lossy))
    return {"content": example, "pictures": pictures}
