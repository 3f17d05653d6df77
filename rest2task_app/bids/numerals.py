"""Numbers as people write them: with either decimal mark, with thousands set off, or with a unit."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)  # 1,234 may be 1.234 or 1234
GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<gap>[., '])\d{3}((?P=gap)\d{3})*)"
    r"((?!(?P=gap))[.,](?P<fraction>\d+))?",
    re.ASCII,
)
WITH_UNIT = re.compile(
    r"(?P<currency>[$€£]?) ?(?P<number>[+-]?[.,]?\d([\d.,' ]*\d)?([eE][+-]?\d+)?)"
    r" ?(?P<unit>[%°$€£]?([^\W\d_][\w/]*\.?)?)"
)
YEARS = ("y", "yr", "yo", "y/o", "year")
UNITS = frozenset(
    {"y", "mo", "month", "w", "wk", "week", "d", "day", "h", "hour", "min", "s", "sec", "ms"}
    | {"m", "cm", "mm", "mm3", "ml", "kg", "g", "mg", "lb", "hz", "bpm", "pt", "point"}
    | set("%°$€£")
)
SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\u2019": "'"})


@dataclass(frozen=True)
class Marks:
    """What some numbers show of the point and the comma."""

    decimal: frozenset[str]
    grouping: frozenset[str]

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Marks":
        decimal, grouping = set[str](), set[str]()
        for cell in set(cells):
            if EITHER_WAY.fullmatch(cell) or math.isnan(value_of(cell)):
                continue
            marks = {".", ","} & set(cell)
            gaps = {grouped["gap"]} if (grouped := GROUPED.fullmatch(cell)) else set()
            decimal |= marks - gaps
            grouping |= marks & gaps
        return cls(frozenset(decimal), frozenset(grouping))


def plain_digits(cell: str) -> str:
    """Spell full-width digits, typographic signs and no-break spaces in ASCII."""
    if cell.isascii():
        return cell
    # A power would become one more digit.
    cell = re.sub(r"(?<=\d)(?=[²³¹\u2070-\u209f])", "^", cell)
    return unicodedata.normalize("NFKC", cell).translate(SIGNS)


def value_of(cell: str, grouping: str | None = None) -> float:
    """Read a number, or give NaN. The mark in 1,234 is decimal, unless it is the `grouping` one."""
    pointed = cell.replace(",", ".")
    if NUMBER.fullmatch(pointed) and not (
        grouping and grouping in cell and EITHER_WAY.fullmatch(cell)
    ):
        return float(pointed)
    if grouped := GROUPED.fullmatch(cell):
        return float(f"{grouped['whole'].replace(grouped['gap'], '')}.{grouped['fraction'] or 0}")
    return math.nan


def split_unit(cell: str) -> tuple[str, str]:
    """Split `12 years` into `12` and `y`. Any other text comes back whole, with no unit."""
    match = WITH_UNIT.fullmatch(plain_digits(cell))
    if not match:
        return cell, ""
    unit = (match["currency"] + match["unit"]).casefold().removesuffix(".")
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    return match["number"], "y" if singular in YEARS else singular
