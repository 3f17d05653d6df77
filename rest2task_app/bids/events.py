"""A run's events as named variables, which a stats model may transform."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError
from rest2task_app.signal.design import Condition

TRIAL_TYPE = "trial_type"
ONLY_TYPE = "task"  # the trial type of a table that has nothing but onsets and durations
MAX_LEVELS = 500  # of one column; each becomes a regressor


@dataclass(eq=False)
class Events:
    """Each variable has a value for each row: text as it was read, or numbers; NaN is none."""

    path: Path
    lines: Array  # of each row in the file
    onsets: Array
    durations: Array
    variables: dict[str, pd.Series]  # indexed by line
    untimed: list[int]  # the lines that were dropped, as they lack an onset or a duration
    responses: dict[str, str] = field(default_factory=dict)  # of the convolved variables
    factored: set[str] = field(default_factory=set)

    def factor(self, name: str) -> list[str]:
        """Add a variable `name.level`, 1 or 0, for each level of a column."""
        levels = self.variables[name].dropna().map(as_text)
        self.factored.add(name)
        if levels.nunique() > MAX_LEVELS:
            raise InputError(
                f"{self.path}: column '{name}' has {levels.nunique()} different values, and the "
                f"limit is {MAX_LEVELS}. Name the conditions in it, and not the single trials."
            )
        factors = self.transform("Factor", {"x": levels}, ["x"])
        added = {name + level.removeprefix("x"): rows.fillna(0) for level, rows in factors.items()}
        self.variables |= added
        return list(added)

    def transform(
        self, name: str, columns: Mapping[str, pd.Series], inputs: list[str], **arguments: Any
    ) -> dict[str, pd.Series]:
        """Run a transformation of pybids on the rows where all columns have a value.

        Return the variables that it leaves, which are NaN in the other rows. pybids takes names for
        wildcards and puts them into queries, so `columns` gives them plain ones.
        """
        from bids.modeling import transformations
        from bids.variables import BIDSVariableCollection, SimpleVariable

        if (rows := pd.DataFrame(columns).dropna()).empty:
            return {}
        tables = {key: rows[key].rename_axis("line").reset_index(name="amplitude") for key in rows}
        collection = BIDSVariableCollection(
            [SimpleVariable(*item, "events") for item in tables.items()]
        )
        getattr(transformations, name)(collection, inputs, **arguments)
        return {
            key: pd.Series(np.ravel(variable.values), variable.index["line"]).reindex(self.lines)
            for key, variable in collection.variables.items()
        }

    def find(self, pattern: str) -> list[str]:
        """The variables that a name or a wildcard stands for.

        `column.level` needs no `Factor`, and is all 0 in a run that lacks the level.
        """
        self._respell(pattern)
        if pattern in self.variables:
            return [pattern]
        for name in [n for n in self.variables if pattern.startswith(f"{n}.")]:
            if name not in self.factored and self.variables[name].dtype == object:
                self.factor(name)
        if has_wildcard(pattern) or pattern in self.variables:
            return [n for n in self.variables if n == pattern or fnmatchcase(n, pattern)]
        if any(pattern.startswith(f"{name}.") for name in self.factored):
            self.variables[pattern] = pd.Series(0.0, self.lines)
            return [pattern]
        return []

    def _respell(self, pattern: str) -> None:
        """Rename the column that a name, or `name.level`, asks for in another case or spacing."""
        for asked in (pattern.partition(".")[0], pattern):
            if asked in self.variables:
                return
            alike = [name for name in self.variables if plain_name(name) == plain_name(asked)]
            if len(alike) == 1 and self.variables[alike[0]].dtype == object:
                self.variables[asked] = self.variables.pop(alike[0])
                return

    def require(self, pattern: str) -> list[str]:
        if not (names := self.find(pattern)) and not has_wildcard(pattern):
            raise InputError(
                f"{self.path} has no column '{pattern}', which the stats model uses; it has: "
                f"{', '.join(list(self.variables)[:20])}. Correct the name, or the model's Input."
            )
        return names

    def numbers(self, name: str) -> pd.Series:
        cells = self.variables[name]
        values = pd.to_numeric(cells, errors="coerce").astype(float)
        if (unreadable := cells.notna() & ~np.isfinite(values)).any():
            line = unreadable.idxmax()
            raise InputError(
                f"{self.path}, line {line}: '{cells[line]}' in column '{name}' is not a number. "
                f"Correct it, or model each level of the column, as {name}.LEVEL."
            )
        return values

    def convolve(self, names: list[str], response: str) -> None:
        for name in names:
            self.variables[name], self.responses[name] = self.numbers(name), response

    def condition(self, name: str, response: str | None) -> Condition | None:
        """A variable's events, or None if this run has none."""
        amplitudes = self.numbers(name).fillna(0).to_numpy()
        if not (present := amplitudes != 0).any():
            return None
        return Condition(
            self.onsets[present], self.durations[present], amplitudes[present], response
        )

    def trial_types(self) -> list[str]:
        """The variables of the default model."""
        if TRIAL_TYPE not in self.variables:
            raise InputError(
                f"{self.path} has no column '{TRIAL_TYPE}'; its first line has: "
                f"{', '.join(list(self.variables)[:12])}. Give that name to the column of "
                "conditions, or choose another column with --stats-model."
            )
        return self.factor(TRIAL_TYPE)


def read_events(path: Path) -> Events:
    """Read an events table. Rows without an onset or a duration are dropped."""
    table = read_table(path, "onset")
    onsets, durations = table.numbers("onset"), table.numbers("duration")
    if (durations < 0).any():
        row = np.argmax(durations < 0)
        raise InputError(
            f"{path}, line {table.lines[row]}: the duration is {durations[row]:g}. "
            "Give it in seconds, as 0 or more."
        )
    timed, lines = np.isfinite(onsets + durations), np.array(table.lines, int)
    standard = {table.spelled(name): name for name in ("onset", "duration", TRIAL_TYPE)}
    cells = {standard.get(name, name): table.normalized(name) for name in table.columns}
    if len(cells) == 2:
        cells[TRIAL_TYPE] = [ONLY_TYPE] * len(table)
    variables = {name: pd.Series(column, lines, object)[timed] for name, column in cells.items()}
    return Events(
        path, lines[timed], onsets[timed], durations[timed], variables, lines[~timed].tolist()
    )


def as_text(value: object) -> str:
    """Spell a cell as a level's name does."""
    return value if isinstance(value, str) else format(value, "g")


def has_wildcard(name: str) -> bool:
    """Whether a name is a pattern."""
    return any(sign in name for sign in "*?[")
