"""Columns of `participants.tsv` and of the tables in `phenotype/`."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.columns import labels_of, measures_of
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.labels import label_in
from rest2task_app.bids.manifest_rows import read_manifest
from rest2task_app.bids.names import children
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.bids.tables import Table, read_header, read_table
from rest2task_app.errors import InputError

LABEL, SESSION = "participant_id", "session_id"
EXTENSIONS = (".tsv", ".csv", ".txt")  # in the order of precedence
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    name: str
    path: Path
    values: dict[str, str]  # as text, for each person who has one
    numeric: bool = False  # then equal numbers have equal text
    listed: frozenset[str] = frozenset()  # the people who have a row, with a value or without


def participant_tables(datasets: Datasets) -> list[Path]:
    """List `participants.tsv` and the phenotype tables of each dataset. The first takes precedence."""
    paths, manifest = [], datasets.manifest
    beside = manifest.path.parent if manifest else None
    for root in filter(None, (datasets.raw, datasets.preprocessed, beside, datasets.statmaps)):
        participants = [path for path in children(root) if path.stem.lower() == "participants"]
        for files in (participants, children(root / "phenotype")):
            paths += [path for end in EXTENSIONS for path in files if path.suffix.lower() == end]
    return list(dict.fromkeys(paths))


def manifest_traits(datasets: Datasets) -> Table | None:
    """Read the manifest, if there is one: its other columns describe the people."""
    return read_manifest(datasets.manifest.path) if datasets.manifest else None


def read_column(
    datasets: Datasets, name: str, subjects: Collection[str], sessions: Collection[str] = ()
) -> Column:
    """Read a column of labels, such as families or sites."""
    table = _rows_of(_table_with(datasets, name), subjects, sessions)
    values = _by_subject(table, name, labels_of(table, name))
    return Column(name, table.path, values, listed=frozenset(_labels(table, LABEL, "sub")))


def read_measure(
    datasets: Datasets, name: str, subjects: Collection[str], sessions: Collection[str]
) -> Column:
    """Read a column of numbers or classes."""
    table = _rows_of(_table_with(datasets, name), subjects, sessions)
    cells, numeric = measures_of(table, name)
    return Column(name, table.path, _by_subject(table, name, cells), numeric)


def _table_with(datasets: Datasets, name: str) -> Table:
    """Read the first table of participants that has the column. Faults in the others do no harm."""
    if (manifest := manifest_traits(datasets)) and manifest.has(name):
        return manifest
    seen, faults = [], []
    for path in participant_tables(datasets):
        try:
            header = read_header(path, LABEL)
        except InputError as error:
            faults.append(f" {error}")
            continue
        names = set(map(plain_name, header))
        if {plain_name(name), plain_name(LABEL)} <= names:
            return read_table(path, LABEL)
        if plain_name(name) in names:
            faults.append(f" {path} has it, but no column '{LABEL}'. Give the labels that name.")
        else:
            seen.append(f"{path} ({', '.join(header[:12])[:300]})")
    found = f" Found: {'; '.join(seen) or 'no table'}." if seen or not faults else ""
    remedy = "".join(faults) or (
        " Correct the name, save a workbook as .tsv or .csv, or give the raw dataset with -d raw=DIR."
    )
    raise InputError(
        f"No usable participants.tsv or phenotype table has a column '{name}'.{found}{remedy}"
    )


def _rows_of(table: Table, subjects: Collection[str], sessions: Collection[str]) -> Table:
    """Keep the subjects' rows, but for those that name another session than the chosen ones."""
    if sessions and table.has(SESSION):
        labels = _labels(table, SESSION, "ses")
        table = table.subset([not label or label in sessions for label in labels])
    labels, wanted = _labels(table, LABEL, "sub"), set(subjects)
    if unmatched := ", ".join(f"sub-{subject}" for subject in sorted(wanted - set(labels))):
        strays = ", ".join(sorted(set(labels) - wanted - {""})[:20])
        hint = f" Its unmatched labels are {strays}; leading zeros count." if strays else ""
        log.warning("%s has no row for %s.%s", table.path, unmatched, hint)
    return table.subset([label in wanted for label in labels])


def _labels(table: Table, column: str, entity: str) -> list[str]:
    return [label_in(label or "", entity) for label in table.text(column)]


def _by_subject(table: Table, name: str, cells: Sequence[str | None]) -> dict[str, str]:
    values: dict[str, str] = {}
    for line, subject, value in zip(table.lines, _labels(table, LABEL, "sub"), cells, strict=True):
        if value is not None and values.setdefault(subject, value) != value:
            raise InputError(
                f"{table.path}, line {line}: sub-{subject} has {name} '{value}', but "
                f"'{values[subject]}' in an earlier row. Keep one value for each person."
            )
    return values
