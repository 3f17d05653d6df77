"""How good the scans of a cohort are, and on which side their language maps lie."""

import pandas as pd

from rest2task_app.models.sidedness import LANGUAGE_NAMES
from rest2task_app.reports.findings.sample import failed_checks
from rest2task_app.reports.wording import counted, listed
from rest2task_app.stats.verdict import LEVELS
from rest2task_app.study.quality import SIDE


def quality_findings(quality: pd.DataFrame) -> list[str]:
    """Give the verdicts with the checks behind them, and then the sessions to look at first."""
    verdicts = [_verdicts(quality)]
    if quality["cautions"].count():
        verdicts.append(failed_checks(quality["cautions"]))
    notable = []
    if len(poor := quality[quality["verdict"] == "poor"]):
        notable.append(f"The verdict is poor for {_sessions(poor)}.")
    if len(outliers := quality[quality["stands_out"].notna() & (quality["verdict"] != "poor")]):
        notable.append(
            f"For {_sessions(outliers)}, the verdict is not poor, but some measure of quality is far "
            "worse than is usual in this cohort."
        )
    return [" ".join(sentences) for sentences in (verdicts, notable) if sentences]


def _verdicts(quality: pd.DataFrame) -> str:
    counts, unknown = quality["verdict"].value_counts(), quality["verdict"].isna().sum()
    verdicts = [f"{level} for {counts[level]:,}" for level in LEVELS if level in counts]
    verdicts += [f"missing for {unknown:,}"] if unknown else []
    sample = counted(quality["participant_id"].nunique(), "participant")
    if not quality["participant_id"].is_unique:
        sample = f"{counted(len(quality), 'session')} from {sample}"
    return f"Of {sample}, the verdict on the scan is {listed(verdicts)}."


def language_findings(quality: pd.DataFrame) -> list[str]:
    """Count the sides of each map whose name says that it is of language."""
    paragraphs = []
    for column in quality:
        if column.startswith(SIDE) and LANGUAGE_NAMES.search(column) and quality[column].count():
            counts = quality[column].value_counts()
            sides = listed(f"{side} in {count:,}" for side, count in counts.items())
            paragraphs.append(
                f"Of {counted(counts.sum(), 'session')}, the side of {map_name(column)} is {sides}."
            )
    return paragraphs


def map_name(column: str) -> str:
    """Spell the map whose side a column of `quality.tsv` holds."""
    return column.removeprefix(SIDE).replace("_", "/")


def _sessions(rows: pd.DataFrame) -> str:
    labels = rows[["participant_id", "session_id"]].to_numpy()
    return listed(" ".join(filter(pd.notna, parts)) for parts in labels)
