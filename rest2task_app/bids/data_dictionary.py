"""What the JSON file beside a table says of one column."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest2task_app.bids.numerals import NUMBER
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.table_layout import plain_name

MEANS_MISSING = re.compile(
    r"\bmissing\b|^(unknown|n/?a|nan|refused?|declined|do(n.?t| not) know|no (answer|data|value))\b"
    r"|\bnot (available|applicable|known|answered|recorded|reported|collected|assessed|measured"
    r"|tested|administered|provided)\b|\bprefer(s|red)? not\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    """A column's entry, which is empty where there is none. Values are spelled by `plain_value`."""

    path: Path
    levels: dict[str, str]  # the meaning of each value, but for those that mean missing
    missing: set[str]
    description: str
    has_units: bool
    minimum: float  # NaN where it is not stated
    maximum: float

    @classmethod
    def read(cls, table: Path, column: str) -> "Entry":
        path = table.with_suffix(".json")
        entries = read_json(path) if os.path.lexists(path) else {}
        entry = _part(entries, column, dict)
        levels = {
            plain_value(value): _part(meaning, "Description", str) or str(meaning)
            for value, meaning in _part(entry, "Levels", dict).items()
        }
        missing = {value for value, meaning in levels.items() if MEANS_MISSING.search(meaning)}
        for holder in (entry, _part(entry, "Annotations", dict)):  # the second is Neurobagel's
            missing |= set(map(plain_value, _part(holder, "MissingValues", list)))
        limits = (entry.get("Minimum"), entry.get("Maximum"))
        return cls(
            path,
            {value: meaning for value, meaning in levels.items() if value not in missing},
            missing,
            _part(entry, "Description", str),
            bool(entry.get("Units")),
            *(limit if isinstance(limit, int | float) else math.nan for limit in limits),
        )

    def explains(self, code: str) -> bool:
        """Whether a number is declared a code: by a level, or by a description that says so."""
        numbers = re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", self.description)
        described = code in map(plain_value, numbers) and MEANS_MISSING.search(self.description)
        return code in self.levels or bool(described)


def plain_value(value: object) -> str:
    """Spell equal numbers alike, and words in one case."""
    text = str(value).strip()
    return f"{float(text):z.15g}" if NUMBER.fullmatch(text) else text.casefold()


def _part(holder: object, key: str, kind: type) -> Any:
    """Return a JSON object's value, under any spelling of its key, or an empty one of its kind."""
    if not isinstance(holder, dict):
        return kind()
    alike = (value for name, value in holder.items() if plain_name(name) == plain_name(key))
    value = holder.get(key, next(alike, None))
    return value if isinstance(value, kind) else kind()
