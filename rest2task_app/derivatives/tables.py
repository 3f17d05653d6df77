"""Write the tables in `group/`, and read them back."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from rest2task_app.bids.tables import read_written, write_table
from rest2task_app.derivatives.columns import ANALYSIS_TABLES, TEXT_COLUMNS
from rest2task_app.derivatives.evaluation_columns import EVALUATION_COLUMNS
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.reports.wording import counted, were
from rest2task_app.stats.verdict import LEVELS, Verdict
from rest2task_app.study.inputs import Exclusion
from rest2task_app.study.store import SessionFeatures

COHORT = "tables"  # the result of that step, in the record
log = logging.getLogger(__name__)


def write_group_table(
    outputs: Outputs,
    name: str,
    table: pd.DataFrame,
    columns: Mapping[str, str] = EVALUATION_COLUMNS,
) -> Path:
    """Write a table with the meanings of its columns, and return its path."""
    path = outputs.group / f"{name}.tsv"
    write_table(path, table, columns)
    return path


def read_group_table(outputs: Outputs, name: str) -> pd.DataFrame:
    """Read a table that `write_group_table` wrote."""
    return read_written(outputs.group / f"{name}.tsv", TEXT_COLUMNS)


def write_exclusions(outputs: Outputs, of_training: Sequence[Exclusion] | None = None) -> None:
    """List who was left out of the training, and of each later step, whose name starts the reason.

    Without new exclusions of a training, those on record stay.
    """
    record = outputs.record
    if of_training is not None:
        record.note("exclusions", excluded=exclusion_rows(of_training))
    rows = list(record.notes("exclusions").get("excluded", ()))
    for name in (*ANALYSIS_TABLES, COHORT):
        rows += [[who, f"{name}: {why}"] for who, why in record.notes(name).get("excluded", ())]
    table = pd.DataFrame(sorted(rows), columns=["participant_id", "reason"])
    write_group_table(outputs, "exclusions", table)


def warn_of_exclusions(name: str, excluded: Sequence[Exclusion]) -> None:
    """Say how many people a result lacks, and why the first."""
    if excluded:
        count = len({exclusion.subject for exclusion in excluded})
        log.warning(
            "%s %s left out of some or all of %s; see group/exclusions.tsv. %s",
            *(counted(count, "participant"), were(count), name, excluded[0]),
        )


def exclusion_rows(excluded: Sequence[Exclusion]) -> list[list[str]]:
    """Return each exclusion as a participant's label and a reason."""
    reasons = (
        (e.subject, f"ses-{e.session}: {e.reason}" if e.session else e.reason) for e in excluded
    )
    return sorted([f"sub-{subject}", reason] for subject, reason in reasons)


def session_row(features: SessionFeatures) -> dict[str, object]:
    """Describe a session as the tables do."""
    session, verdict = features.session, features.verdict or Verdict(())
    return {
        "participant_id": f"sub-{session.subject}",
        "session_id": session.label and f"ses-{session.label}",
        "fold": features.fold,
        "group": features.group,
        "minutes": session.minutes,
        "mean_fd": session.mean_fd,
        "coverage": features.coverage,
        "verdict": verdict.level,
        "cautions": ", ".join(c.name for c in verdict.checks if c.level in LEVELS[1:]) or None,
    }
