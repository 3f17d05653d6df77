"""Tab-separated tables, read as people save them and written so that text stays text."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime import atomic, files

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
MISSING = frozenset({"", "n/a", "N/A", "NA", "NaN", "nan", "#N/A"})
MAX_ROWS = 2**20
MAX_CELLS = 2**25  # the confounds of 4,800 frames have about 10 million


@dataclass(frozen=True)
class Table:
    """Every cell as text, without the spaces around it."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]  # of each row in the file, for messages

    def __len__(self) -> int:
        return len(self.lines)

    def spelled(self, name: str) -> str:
        """The column's name here, where only its case differs."""
        alike = [column for column in self.columns if column.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name

    def text(self, name: str) -> list[str | None]:
        """A column, with None where a value is missing."""
        if name not in self.columns:
            present = ", ".join(list(self.columns)[:12]) + (
                ", ..." if len(self.columns) > 12 else ""
            )
            raise InputError(
                f"{self.path} has no column '{name}'; its first line has: {present}. "
                "Add the column, or correct its name."
            )
        return [None if cell in MISSING else cell for cell in self.columns[name]]

    def numbers(self, name: str) -> Array:
        """A column, with NaN where a value is missing."""
        cells = self.text(name)
        values = np.array([float(c) if c and NUMBER.fullmatch(c) else np.nan for c in cells])
        if unreadable := [row for row in np.flatnonzero(~np.isfinite(values)) if cells[row]]:
            row = unreadable[0]
            raise InputError(
                f"{self.path}, line {self.lines[row]}: '{cells[row]}' in column '{name}' is not a "
                "number. Write numbers with a decimal point and no unit, and n/a where there is none."
            )
        return values


def read_table(path: Path) -> Table:
    """Read a tab-separated table as text, and refuse one whose rows do not fit its header."""
    rows = list(_rows(path))
    if not rows:
        raise InputError(f"{path} has no rows. Save the table again.")
    (_, header), *body = rows
    _check_header(path, header)
    width = max(at for at, name in enumerate(header) if name) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but its first line names {width} "
                "columns. Start with the column names, put one tab between cells, and write n/a "
                "in empty ones."
            )
    columns = {name: [cells[at] for _, cells in body] for at, name in enumerate(header) if name}
    return Table(path, columns, [line for line, _ in body])


def write_table(path: Path, table: pd.DataFrame, descriptions: Mapping[str, str]) -> None:
    """Write a table, and beside it the JSON file that describes its columns."""
    cells = table.map(lambda cell: _inert(cell) if isinstance(cell, str) else cell)
    atomic.write_json(
        path.with_suffix(".json"), {name: {"Description": descriptions[name]} for name in table}
    )
    atomic.write_text(
        path,
        cells.to_csv(sep="\t", index=False, na_rep="n/a", float_format="%.6g", lineterminator="\n"),
    )


def read_written(path: Path, text: Iterable[str]) -> pd.DataFrame:
    """Read back a table of `write_table`. The columns in `text` are never taken for numbers."""
    kinds = dict.fromkeys(text, object)
    table = pd.read_csv(path, sep="\t", dtype=kinds, keep_default_na=False, na_values="n/a")
    return table.replace(r"^'(?=[-=+@])", "", regex=True)


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line number."""
    text = unicodedata.normalize("NFC", files.read_text(path))
    lines = text.count("\n")
    for count, limit, what in (
        (lines, MAX_ROWS, "rows"),
        (lines + text.count("\t"), MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"{path} is too large: {count:,} {what}, and the limit is {limit:,}. "
                "Keep only the rows and columns that are needed."
            )
    reader = csv.reader(io.StringIO(text), delimiter="\t", skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line and any("\n" in cell and "\t" in cell for cell in row):
                raise csv.Error("a quoted cell runs on into the next rows")
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Close or remove the stray quotation mark."
        ) from error


def _check_header(path: Path, header: list[str]) -> None:
    if len(header) == 1 and (separator := next((s for s in ",; " if s in header[0]), None)):
        raise InputError(
            f"{path} starts with '{header[0][:60]}', which has '{separator}' and no tab. "
            "Save it as tab-separated text, with the column names in the first line."
        )
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(
                f"{path} has {count} columns named '{name}'. Rename or remove all but one."
            )


def _inert(text: str) -> str:
    """Text on one line that a spreadsheet will not run as a formula."""
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
