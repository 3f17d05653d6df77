"""Where a table lies in a text: its separator, its header and its rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high

from rest2task_app.bids.numerals import NUMBER
from rest2task_app.errors import InputError

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
STATED_SEPARATOR = re.compile(r'"?sep=([\t;,|])"?[\t;,\s]*', re.IGNORECASE)  # Excel's first line
TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
R_ROW_NUMBER = re.compile(r'"[1-9]\d*"')
SEARCHED_LINES = 100

Row = tuple[int, list[str]]  # the number of its line, from 1, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    line: int  # of the header, from 1
    header: list[str]


def plain_name(name: str) -> str:
    """Spell a column's name without case or spacing. A gap between two digits still counts."""
    name = name.removeprefix("#")  # which numpy puts before a header
    words = re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", words)


def find_layout(path: Path, lines: Sequence[str], key: str | None) -> Layout:
    """Find the separator and the header, by the column `key` or else by the shape of the rows."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    top = list(islice(filled, SEARCHED_LINES))
    separators = list(SEPARATORS)
    if top and (stated := STATED_SEPARATOR.fullmatch(top[0][1])):
        separators, top = [stated[1]], top[1:]
    readings = {
        separator: _split(top, separator)
        for separator in separators
        if separator == separators[0] or any(separator in line for _, line in top)
    }
    if not readings[separators[0]]:
        raise InputError(f"{path} has no rows. Save the table again.")
    by_key = _by_key(readings, key) if key else None
    return by_key or _by_shape(readings) or Layout(separators[0], *readings[separators[0]][0])


def read_rows(path: Path, lines: Sequence[str], layout: Layout) -> tuple[list[str], list[Row]]:
    """Return the header and the rows below it, and refuse a row that does not fit."""
    (start, header), *rows = _parse(path, lines, layout)
    header = _aligned(header, rows, lines)
    width = max(at for at, name in enumerate(header) if name) + 1
    rows = _without_footer(rows, width)
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            remedy = (
                "Write n/a in empty cells."
                if len(cells) < width
                else "Name every column, and put a cell that holds the separator in quotation marks."
            )
            raise InputError(
                f"{path}, line {line} has {len(cells)} {SEPARATORS[layout.separator]}-separated "
                f"cells, but the header in line {start} names {width} columns. {remedy}"
            )
    return header, rows


def _aligned(header: list[str], rows: Sequence[Row], lines: Sequence[str]) -> list[str]:
    """numpy's `#` names no column, and R gives its quoted row numbers no name."""
    widths = {len(cells) for _, cells in rows}
    if header[0] == "#" and widths == {len(header) - 1}:
        return header[1:]
    numbered = all(R_ROW_NUMBER.match(lines[line - 1]) for line, _ in rows)
    if numbered and widths == {len(header) + 1} and any(cells[-1] for _, cells in rows):
        return ["", *header]
    return header


def _split(lines: Sequence[tuple[int, str]], separator: str) -> list[Row]:
    """Split each line by itself, so that a quotation mark in a title does not reach the next."""
    rows = []
    for number, line in lines:
        with suppress(csv.Error):  # a long line that another separator divides
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            rows.append((number, [cell.strip() for cell in cells]))
    return [row for row in rows if any(row[1])]


def _by_key(readings: dict[str, list[Row]], key: str) -> Layout | None:
    """The header is the fullest row that names the key beside other columns, comments last."""
    key = plain_name(key)
    for separator, rows in readings.items():
        naming = [row for row in rows if _filled(row[1]) > 1 and key in map(plain_name, row[1])]
        naming = [row for row in naming if not row[1][0].startswith("#")] or naming
        if naming:
            return Layout(separator, *max(naming, key=lambda row: _filled(row[1])))
    return None


def _by_shape(readings: dict[str, list[Row]]) -> Layout | None:
    """The separator gives most rows one width. Lines above the header fill half of it at most.

    The first column does not count there: it holds the titles, and pandas leaves it unnamed.
    """
    best, most = None, 0
    for separator, rows in readings.items():
        widths = Counter(len(cells) for _, cells in rows)
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        if separator == " " or width < 2 or count <= most:
            continue
        usual = median_high(_filled(cells[1:]) for _, cells in rows)
        line, header = next((row for row in rows if _filled(row[1][1:]) > usual / 2), rows[0])
        if not all(map(NUMBER.fullmatch, header)):  # as in one column with decimal commas
            best, most = Layout(separator, line, header), count
    return best


def _parse(path: Path, lines: Sequence[str], layout: Layout) -> Iterator[Row]:
    """Yield each row that is not empty, from the header on."""
    separator, line = layout.separator, layout.line
    text = (f"{line}\n" for line in lines[layout.line - 1 :])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    gaps = _filled(layout.header) - 1
    try:
        for row in reader:
            following = layout.line + reader.line_num
            if following > line + 1 and any("\n" in c and c.count(separator) >= gaps for c in row):
                raise csv.Error("a quoted cell runs on into the next rows")
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = following
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Close or remove the stray quotation mark."
        ) from error


def _without_footer(rows: list[Row], width: int) -> list[Row]:
    """Leave out a closing code fence, notes below an empty line, and a last row of totals."""
    if rows and rows[-1][1] == ["```"]:
        rows = rows[:-1]
    for at in range(len(rows) - 1, 0, -1):
        line, cells = rows[at]
        if width == 1 or any(cells[1:]) or NUMBER.fullmatch(cells[0]):
            break
        if line > rows[at - 1][0] + 1:
            rows = rows[:at]
    if rows:
        label = next(filter(None, rows[-1][1]))
        if TOTAL.fullmatch(label) and not any(label in cells for _, cells in rows[:-1]):
            return rows[:-1]
    return rows


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))
