"""A manifest's columns, under each of their names, and its rows as text."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rest2task_app.bids.labels import label_in
from rest2task_app.bids.numerals import split_unit
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.bids.tables import Table, read_header, read_table
from rest2task_app.errors import InputError

LABEL = "participant_id"
# Each column's name, and the others that it may have.
COLUMNS = {
    LABEL: ("participant", "subject", "subject_id", "sub", "eid"),
    "session_id": ("session", "ses"),
    "task": (),
    "run": (),
    "bold": ("rest",),
    "confounds": ("motion",),
    "denoised": ("already_denoised",),
    "tr": ("repetition_time",),
    "space": (),
    "mask": ("brain_mask",),
    "lesion_mask": ("lesion",),
    "statmap": ("task_map", "task_maps", "map"),
    "contrast": (),
    "stat": (),
}
IMAGE_COLUMNS = ("bold", "mask", "lesion_mask", "statmap")
CONTRAST_COLUMN = re.compile(r"(?:stat|task[ _]?)?map[ _:]+(.+)", re.IGNORECASE)
TR_WITH_UNIT = re.compile(
    r"(?:tr|repetition[ _]?time)[ _(\[]+(s|secs?|seconds|ms)[)\]]?", re.IGNORECASE
)
IMAGE_FILE = re.compile(r".*\.(nii|gii|img|hdr)(\.gz)?", re.IGNORECASE)
SECONDS = {"": 1.0, "s": 1.0, "sec": 1.0, "second": 1.0, "ms": 0.001}


@dataclass(frozen=True)
class Row:
    """One row of a manifest."""

    line: int
    subject: str
    session: str | None
    tr: float | None  # seconds
    cells: dict[str, str]  # the filled ones, by the names in `COLUMNS`
    maps: tuple[tuple[str, str], ...]  # each task map's file, and its contrast if that is named

    @property
    def own_files(self) -> list[str]:
        """The cells that no two people can share. A brain mask may be a template's."""
        files = (self.cells.get(name, "") for name in ("bold", "confounds", "lesion_mask"))
        return [file for file in (*files, *(file for file, _ in self.maps)) if "." in file]


def read_manifest(path: Path) -> Table:
    """Read a manifest, with its columns under their names in `COLUMNS`."""
    table = read_table(path, _label_column(path))
    names: dict[str, str] = {}
    for name, others in COLUMNS.items():
        present = [table.spelled(it) for it in (name, *others) if table.has(it)]
        if name == "tr":
            present += filter(TR_WITH_UNIT.fullmatch, table.columns)
        if name in IMAGE_COLUMNS and not table.has(name):  # `lesion` may be a trait
            present = [column for column in present if _holds_images(table, column)]
        if len(present) > 1 and not table.has(name):
            raise InputError(
                f"{path} has both '{present[0]}' and '{present[1]}', and either may be the "
                f"column '{name}'. Give the right one that name."
            )
        names |= dict.fromkeys(present[:1], name)
    if "bold" not in names.values() and table.has("run") and _holds_images(table, "run"):
        names[table.spelled("run")] = "bold"
    columns = {names.get(name, name): cells for name, cells in table.columns.items()}
    if any(new == "tr" and "ms" in old.casefold() for old, new in names.items()):
        columns["tr"] = [f"{cell} ms" if cell[-1:].isdigit() else cell for cell in columns["tr"]]
    return replace(
        table,
        columns=columns,
        repeated=tuple(names.get(name, name) for name in table.repeated),
    )


def read_rows(path: Path) -> list[Row]:
    """Read a manifest's rows, and refuse a fault that cannot be put down to one person."""
    table = read_manifest(path)
    wide = _contrast_columns(table)
    _check_columns(table, wide)
    text = {name: table.text(name) for name in table.columns if name in COLUMNS or name in wide}
    subjects, sessions = _labels(table, LABEL, "sub"), _labels(table, "session_id", "ses")
    rows = []
    for at, (line, tr) in enumerate(zip(table.lines, _seconds(table), strict=True)):
        cells = {name: cell for name, column in text.items() if (cell := column[at])}
        if not (subject := subjects[at]):
            raise InputError(f"{path}, line {line} has no {LABEL}. Give it in every row.")
        if any("\0" in cell for cell in cells.values()):
            raise InputError(f"{path}, line {line} has a null character. Save the table again.")
        named = {"statmap": cells.get("contrast", "")} | wide
        maps = tuple((cells[name], contrast) for name, contrast in named.items() if name in cells)
        rows.append(Row(line, subject, sessions[at], tr, cells, maps))
    return rows


def _label_column(path: Path) -> str:
    """A title may have a label's word too. The header is the line with most of the columns."""
    known = {plain_name(it) for name, others in COLUMNS.items() for it in (name, *others)}
    named = {}
    for name in (LABEL, *COLUMNS[LABEL]):
        header = read_header(path, name)
        if plain_name(name) in map(plain_name, header):
            named[name] = len(known.intersection(map(plain_name, header)))
    if named:
        return max(named, key=named.__getitem__)
    raise InputError(
        f"{path} has no column '{LABEL}'; its header has: {', '.join(header[:12])[:300]}. "
        "Give the column of the people's labels that name."
    )


def _holds_images(table: Table, name: str) -> bool:
    return any(map(IMAGE_FILE.fullmatch, table.columns[table.spelled(name)]))


def _contrast_columns(table: Table) -> dict[str, str]:
    """The contrast of each column such as `map:motor/hand`. `MAP_mmHg` is a trait."""
    return {
        name: found[1]
        for name in table.columns
        if (found := CONTRAST_COLUMN.fullmatch(name))
        and (name.startswith("map:") or _holds_images(table, name))
    }


def _check_columns(table: Table, wide: dict[str, str]) -> None:
    """Other columns describe the people. One of images is misnamed, and may hold lesion masks."""
    for name in table.columns:
        if name not in COLUMNS and name not in wide and _holds_images(table, name):
            raise InputError(
                f"{table.path}: the column '{name}' lists images, and its name does not tell of "
                "what. Name it bold, mask, lesion_mask, statmap or map:TASK/CONTRAST, or remove it."
            )
    if not (len(table) and (wide or table.has("bold") or table.has("statmap"))):
        raise InputError(
            f"{table.path} lists no file. Give a row for each run, with its file in a column "
            "'bold', and task maps in a column 'statmap'."
        )


def _labels(table: Table, name: str, key: str) -> list[str | None]:
    """Read participants or sessions, and refuse two spellings that would become one label."""
    labels: list[str | None] = []
    spellings: dict[str, str] = {}
    cells = table.text(name) if name in table.columns else [None] * len(table)
    for line, cell in zip(table.lines, cells, strict=True):
        label = label_in(cell or "", key)
        if cell and not re.fullmatch(r"[A-Za-z0-9]+", label):
            raise InputError(
                f"{table.path}, line {line}: '{cell}' in column '{name}' is no label. Use letters "
                "and digits, and in a spreadsheet format the column as text."
            )
        spelling = label if label in (cell or "") else str(cell)
        if (first := spellings.setdefault(label.casefold(), spelling)) != spelling:
            raise InputError(
                f"{table.path}, line {line}: '{cell}' in column '{name}' differs from '{first}' "
                "only in case or punctuation. Spell them alike, or rename one."
            )
        labels.append(label or None)
    return labels


def _seconds(table: Table) -> Iterator[float | None]:
    """Read the repetition times, which may have a unit."""
    cells = table.text("tr") if "tr" in table.columns else [None] * len(table)
    parts = [split_unit(cell or "") for cell in cells]
    numbers = [n if unit in SECONDS else str(c) for c, (n, unit) in zip(cells, parts, strict=True)]
    values = replace(table, columns=table.columns | {"tr": numbers}).numbers("tr")
    for value, (_, unit) in zip(values.tolist(), parts, strict=True):
        yield None if math.isnan(value) else round(value * SECONDS[unit], 9)
