"""Columns of `participants.tsv` and of the tables in `phenotype/`."""

import logging
import math
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.names import children
from rest2task_app.bids.tables import Table, read_table
from rest2task_app.errors import InputError

LABEL, SESSION = "participant_id", "session_id"
LIKE_MISSING = re.compile(r"null|n[./]?a\.?|nan|<na>|missing|#\w+[!?]|[-.?]+", re.IGNORECASE)
LIKE_A_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}(]?[$€£]?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?[%)]?"
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    name: str
    path: Path
    values: dict[str, str]  # as text, for each person who has one
    numeric: bool = False  # then equal numbers have equal text


def read_column(
    datasets: Datasets, name: str, subjects: Collection[str], sessions: Collection[str] = ()
) -> Column:
    """Read a column of labels, such as families or sites."""
    table = _of_sessions(_table_with(datasets, name), sessions)
    values = _by_subject(table, name, table.text(name), subjects)
    check_spellings(table, name, set(values.values()))
    return Column(name, table.path, values)


def read_measure(
    datasets: Datasets, name: str, subjects: Collection[str], sessions: Collection[str]
) -> Column:
    """Read a column of numbers or classes.

    One number among the cells makes any other text a mistake.
    """
    table = _of_sessions(_table_with(datasets, name), sessions)
    if not any(LIKE_A_NUMBER.fullmatch(cell) for cell in table.columns[name]):
        values = _by_subject(table, name, table.text(name), subjects)
        check_spellings(table, name, set(values.values()))
        _check_not_missing(table, name, set(values.values()))
        return Column(name, table.path, values)
    cells = [None if math.isnan(value) else f"{value:z.15g}" for value in table.numbers(name)]
    return Column(name, table.path, _by_subject(table, name, cells, subjects), numeric=True)


def _of_sessions(table: Table, sessions: Collection[str]) -> Table:
    """Without the rows that name another session than the chosen ones."""
    if not (sessions and SESSION in table.columns):
        return table
    labels = enumerate(table.text(SESSION))
    rows = [at for at, label in labels if not label or label.removeprefix("ses-") in sessions]
    columns = {name: [cells[at] for at in rows] for name, cells in table.columns.items()}
    return Table(table.path, columns, [table.lines[at] for at in rows])


def _check_not_missing(table: Table, name: str, classes: set[str]) -> None:
    """Another program's word for a missing value must not become a class."""
    for value in sorted(classes):
        start = f"{table.path}: column '{name}' has the value '{value}'."
        if value.casefold() in ("none", "unknown"):
            log.warning("%s It is taken as a class; if it means missing, write n/a.", start)
        elif LIKE_MISSING.fullmatch(value) and "+" not in classes:
            raise InputError(f"{start} If that means missing, write n/a; if not, rename the class.")


def participant_tables(datasets: Datasets) -> list[Path]:
    """List `participants.tsv` and the phenotype tables, in the order of precedence."""
    return [
        path
        for root in filter(None, (datasets.raw, datasets.preprocessed, datasets.statmaps))
        for path in (root / "participants.tsv", *children(root / "phenotype", end=".tsv"))
        if os.path.lexists(path)
    ]


def _table_with(datasets: Datasets, name: str) -> Table:
    """The first that has the column."""
    paths = participant_tables(datasets)
    seen: list[str] = []
    for table in map(read_table, paths):
        if name in table.columns:
            return table
        seen.append(f"{table.path} ({', '.join(list(table.columns)[:12])})")
    raise InputError(
        f"No participants.tsv or phenotype table has a column '{name}'. Found: "
        f"{'; '.join(seen) or 'no table'}. Correct the name, or give the raw dataset with -d raw=DIR."
    )


def _by_subject(
    table: Table, name: str, cells: Sequence[str | None], subjects: Collection[str]
) -> dict[str, str]:
    values: dict[str, str] = {}
    listed = set()
    labels = table.text(table.spelled(LABEL))
    for line, label, value in zip(table.lines, labels, cells, strict=True):
        subject = (label or "").removeprefix("sub-")
        listed.add(subject)
        if subject in subjects and value is not None and values.setdefault(subject, value) != value:
            raise InputError(
                f"{table.path}, line {line}: sub-{subject} has {name} '{value}', but "
                f"'{values[subject]}' in an earlier row. Keep one value for each person."
            )
    _list_unmatched(table, set(subjects), listed)
    return values


def _list_unmatched(table: Table, subjects: set[str], listed: set[str]) -> None:
    if unmatched := ", ".join(f"sub-{subject}" for subject in sorted(subjects - listed)):
        strays = ", ".join(sorted(listed - subjects)[:20])
        hint = f" Its unmatched labels are {strays}; leading zeros count." if strays else ""
        log.warning("%s has no row for %s.%s", table.path, unmatched, hint)


def check_spellings(table: Table, name: str, values: set[str]) -> None:
    """Refuse labels that differ only in spelling, which would split one family across folds."""
    spellings: dict[str, str] = {}
    for value in sorted(values):
        plain = re.sub(r"\s+|(?<=\d)\.0+$|\.$", "", unicodedata.normalize("NFKC", value).casefold())
        if (other := spellings.setdefault(plain, value)) != value:
            raise InputError(
                f"{table.path}: column '{name}' has both '{other}' and '{value}'. "
                "Spell them alike if they are the same, and apart if they are not."
            )
