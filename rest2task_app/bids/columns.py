"""What a column of a participants' table holds: labels, classes or numbers."""

import json
import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from itertools import permutations

from rest2task_app.bids.data_dictionary import Entry, plain_value
from rest2task_app.bids.missing_codes import likely_codes
from rest2task_app.bids.numerals import UNITS, plain_digits, split_unit
from rest2task_app.bids.tables import NO_NUMBER, Table
from rest2task_app.errors import InputError

LIKE_MISSING = re.compile(r"null|n[./]?a\.?|nan|<na>|missing|#[\w/]+[!?]|[-.?]+", re.IGNORECASE)
LIKE_A_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[%)]?")
UNKNOWN = "unknown"
SYNONYMS = (
    {"f", "w", "female", "woman"},
    {"m", "male", "man"},
    {"y", "yes", "true"},
    {"n", "no", "false"},
    {"hc", "ctl", "ctrl", "control", "controls", "healthy control"},
)
MOST_COMPARED = 100  # classes, each with each


def labels_of(table: Table, name: str) -> list[str | None]:
    """Read a column of labels, with None where one is missing."""
    labels = _declared(table, name, Entry.read(table.path, name))
    check_spellings(table, name, set(filter(None, labels)))
    return labels


def measures_of(table: Table, name: str) -> tuple[list[str | None], bool]:
    """Read a column of numbers or classes, and say whether they are numbers.

    Equal numbers get equal text. One number among the cells makes any other text a mistake, unless
    the table's JSON file lists the levels.
    """
    entry = Entry.read(table.path, name)
    cells = _declared(table, name, entry)
    present = list(filter(None, cells))
    listed = all(plain_value(cell) in entry.levels for cell in present)
    worded = not all(LIKE_A_NUMBER.fullmatch(plain_digits(cell)) for cell in present)
    if (listed and worded) or not _are_numbers(present):
        _check_classes(table, name, set(present), entry)
        return cells, False
    numbers = _numbers(table, name, cells)
    if not _are_levels(numbers, entry):
        numbers = _without_codes(table, name, numbers, entry)
    if _are_levels(numbers, entry):
        return numbers, len(set(filter(None, numbers))) <= 2  # two numbers are classes anyway
    _check_not_levels(table, name, set(filter(None, numbers)), entry)
    return numbers, True


def check_spellings(table: Table, name: str, values: set[str]) -> None:
    """Refuse labels that differ only in spelling, which would split one family across folds."""
    spellings: dict[str, str] = {}
    for value in sorted(values):
        plain = unicodedata.normalize("NFKC", value).casefold()
        plain = re.sub(r"\s+|(?<=\d)[.,]0+$|\.$", "", plain)
        if (other := spellings.setdefault(plain, value)) != value:
            raise InputError(
                f"{table.path}: column '{name}' has both '{other}' and '{value}'. "
                "Spell them alike if they are the same, and apart if they are not."
            )


def _declared(table: Table, name: str, entry: Entry) -> list[str | None]:
    """Return a column without the values that are known to mean missing."""
    missing = {UNKNOWN, *entry.missing}
    return [None if not cell or plain_value(cell) in missing else cell for cell in table.text(name)]


def _are_numbers(cells: Collection[str]) -> bool:
    """`12 y` and `12 Jahre` are numbers. `3T`, `2b` and `1 low` are classes."""
    if any(LIKE_A_NUMBER.fullmatch(plain_digits(cell)) for cell in cells):
        return True
    cells = [cell for cell in cells if not NO_NUMBER.fullmatch(cell)]
    units = [split_unit(cell)[1] for cell in cells]
    one_word = len(set(units)) == 1 and all(units) and all(len(c.split()) > 1 for c in cells)
    return one_word or sum(unit in UNITS for unit in units) > len(units) / 2


def _numbers(table: Table, name: str, cells: list[str | None]) -> list[str | None]:
    """Read numbers that all have the same unit, or none."""
    parts = [split_unit(cell or "") for cell in cells]
    bare = replace(table, columns=table.columns | {table.spelled(name): [n for n, _ in parts]})
    values = bare.numbers(name)
    rows = [row for row, value in enumerate(values) if not math.isnan(value)]
    for row in rows:
        if parts[row][1] != parts[rows[0]][1]:
            raise InputError(
                f"{table.path}, line {table.lines[row]}: '{cells[row]}' in column '{name}' has "
                f"another unit than '{cells[rows[0]]}' in line {table.lines[rows[0]]}. Write all "
                "numbers in one unit, or list classes under Levels in the table's JSON file."
            )
    return [None if math.isnan(value) else plain_value(value) for value in values]


def _are_levels(numbers: list[str | None], entry: Entry) -> bool:
    return not entry.has_units and all(n in entry.levels for n in numbers if n)


def _without_codes(
    table: Table, name: str, numbers: list[str | None], entry: Entry
) -> list[str | None]:
    """Take declared codes for missing values, and refuse those that are not declared."""
    numbers = [None if number in entry.missing else number for number in numbers]
    for value in likely_codes([float(number) for number in numbers if number]):
        code, limit = plain_value(value), "Minimum" if value < 0 else "Maximum"
        if entry.minimum <= value < 0 or 0 < value <= entry.maximum:
            continue
        if not entry.explains(code):
            declaration = json.dumps({name: {"Levels": {code: "missing"}}}, ensure_ascii=False)
            raise InputError(
                f"{table.path}, line {table.lines[numbers.index(code)]}: column '{name}' has "
                f"{code} in {numbers.count(code)} of {len(numbers)} rows, which looks like a code "
                f"for a missing value. If it is one, write n/a, or put {declaration} in "
                f"{entry.path.name}. If it is a real value, state the column's {limit} there."
            )
        numbers = [None if number == code else number for number in numbers]
    return numbers


def _check_not_levels(table: Table, name: str, numbers: set[str], entry: Entry) -> None:
    """Refuse numbers that are partly levels, unless those only name the ends of a scale."""
    levels, others = numbers & set(entry.levels), numbers - set(entry.levels)
    if entry.has_units or len(levels) < 2:
        return
    low, high = min(map(float, levels)), max(map(float, levels))
    outside = [number for number in others if not low < float(number) < high]
    if outside or len(others) < len(levels):
        raise InputError(
            f"{table.path}: column '{name}' has the value {min(outside or others, key=float)}, which "
            f"is not among its Levels in {entry.path.name}. Add the level if the numbers are "
            "classes, or state the column's Units if they are a measurement."
        )


def _check_classes(table: Table, name: str, classes: set[str], entry: Entry) -> None:
    """Refuse two words for one class, and another program's word for a missing value."""
    check_spellings(table, name, classes)
    meanings = {value: entry.levels.get(plain_value(value), "").casefold() for value in classes}
    for value in sorted(classes):
        if LIKE_MISSING.fullmatch(value) and "+" not in classes and not meanings[value]:
            raise InputError(
                f"{table.path}: column '{name}' has the value '{value}'. If that means missing, "
                f"write n/a; if not, list it under Levels in {entry.path.name}."
            )
    for short, long in permutations(sorted(classes) if len(classes) <= MOST_COMPARED else [], 2):
        declared_apart = meanings[short] and meanings[long] and meanings[short] != meanings[long]
        explained = meanings[short] == long.casefold()
        if not declared_apart and (explained or _may_be_one(short, long)):
            raise InputError(
                f"{table.path}: column '{name}' has both '{short}' and '{long}', which is "
                "ambiguous. Spell them alike if they are one class, or list both under Levels in "
                f"{entry.path.name} if they are two."
            )


def _may_be_one(short: str, long: str) -> bool:
    """`F` may be `female`, and `pat.` `patient`. `A` is not `AB`, `i` not `iii`, `AD` not `ADHD`."""
    start, word = short.casefold().removesuffix("."), long.casefold()
    if any({start, word} <= synonyms for synonyms in SYNONYMS):
        return True
    abbreviated = start.isalpha() and (len(start) <= 3 or short.endswith("."))
    first_word = re.split(r"[\W\d_]", word)[0]
    if not abbreviated or not first_word.startswith(start):
        return False
    if long.isupper():
        return len(start) == 1 and len(first_word) >= 4
    return len(first_word) >= len(start) + 2 and len(set(first_word)) > 2
