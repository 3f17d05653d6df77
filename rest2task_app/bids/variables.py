"""The variables of one run, which a first-level model chooses from and may transform."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.events import TIMING, Events
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.errors import InputError
from rest2task_app.signal.design import frame_step
from rest2task_app.signal.responses import Condition, regressors

MAX_LEVELS = 500  # of one column; each becomes a regressor
SAMPLING_RATE = 10.0  # Hz, at which pybids holds what it has convolved or made dense


@dataclass(frozen=True, eq=False)
class Variable:
    """A value for each row of the events or, if dense, for each sample of a time course."""

    values: pd.Series  # text as it was read, or numbers; NaN is none
    onsets: Array
    durations: Array
    dense: bool = False
    response: str | None = None  # that it is convolved with
    origin: Condition | None = None  # the events behind a dense variable; a confound has none

    @property
    def is_confound(self) -> bool:
        return self.dense and self.origin is None and self.response is None


class Variables:
    """The columns of a run's events and of its confounds, by name.

    `times` are those of the frames. `read_confounds` reads columns once they are used.
    """

    def __init__(
        self,
        events: Events,
        times: Array,
        confounds: Sequence[str],
        read_confounds: Callable[[Sequence[str]], Arrays],
    ) -> None:
        self.events, self.times, self.read_confounds = events, times, read_confounds
        self.held = {name: self.of_rows(values) for name, values in events.columns.items()}
        self.unread = [name for name in confounds if name not in self.held]
        self.level_prefixes: set[str] = set()  # of the columns that were factored
        self.convolved = False

    def __getitem__(self, name: str) -> Variable:
        if plain_name(name) in map(plain_name, self.events.ambiguous):
            raise InputError(
                f"{self.events.path} has several columns named '{name}', which the stats model "
                "uses. Rename or remove all but one."
            )
        if name in self.unread:
            values = pd.Series(self.read_confounds([name])[name])
            steps = np.full(len(self.times), frame_step(self.times))
            self[name] = Variable(values, self.times, steps, dense=True)
        return self.held[name]

    def __setitem__(self, name: str, variable: Variable) -> None:
        self.held[name] = variable
        self.unread = [other for other in self.unread if other != name]

    def __delitem__(self, name: str) -> None:
        self.held.pop(name, None)
        self.unread = [other for other in self.unread if other != name]

    @property
    def names(self) -> list[str]:
        return [*self.held, *self.unread]

    def of_rows(self, values: Any) -> Variable:
        """Make a variable of one value, or of one for each row of the events."""
        rows = pd.Series(values, range(len(self.events.lines)))
        return Variable(rows, self.events.onsets, self.events.durations)

    def refusal(self, finding: str) -> InputError:
        """Say what is wrong with a stats model, given these events."""
        return InputError(f"{self.events.path}: the stats model's {finding}")

    def factor(self, name: str, separator: str = ".") -> list[str]:
        """Add a variable `name.level`, 1 or 0, for each level of a column."""
        variable = self[name]
        levels = variable.values.dropna().map(as_text)
        self.level_prefixes.add(name + separator)
        if levels.nunique() > MAX_LEVELS:
            raise InputError(
                f"{self.events.path}: column '{name}' has {levels.nunique()} different values, and "
                f"the limit is {MAX_LEVELS}. Name the conditions in it, and not the single trials."
            )
        added = {}
        for level in sorted(set(levels)):
            rows = (levels == level).astype(float).reindex(variable.values.index, fill_value=0)
            added[name + separator + level] = replace(variable, values=rows)
        self.held |= added
        return list(added)

    def find(self, pattern: str) -> list[str]:
        """The variables that a name or a wildcard stands for.

        `column.level` needs no `Factor`, and is all 0 in a run that lacks the level.
        """
        self._respell(pattern)
        if pattern in self.names:
            return [pattern]
        for name, variable in list(self.held.items()):
            unfactored = f"{name}." not in self.level_prefixes and variable.values.dtype == object
            if unfactored and pattern.startswith(f"{name}."):
                self.factor(name)
        if pattern in self.held:
            return [pattern]
        if has_wildcard(pattern):
            return [n for n in self.names if fnmatchcase(n, pattern) and n not in TIMING]
        if self.names_level(pattern):  # pybids writes the level 1 as 1.0 in a column that has n/a
            self[pattern] = self.held.get(pattern.removesuffix(".0"), self.of_rows(0.0))
            return [pattern]
        return []

    def _respell(self, pattern: str) -> None:
        """Rename the column that a name, or `name.level`, asks for in another case or spacing."""
        for asked in (pattern.partition(".")[0], pattern):
            if asked in self.names or has_wildcard(asked):
                return
            alike = [name for name in self.held if plain_name(name) == plain_name(asked)]
            if len(alike) == 1 and self.held[alike[0]].values.dtype == object:
                self.held[asked] = self.held.pop(alike[0])
                return

    def names_level(self, pattern: str) -> bool:
        """Whether a name is that of a level of a factored column, which this run may lack."""
        return pattern.startswith(tuple(self.level_prefixes))

    def require(self, pattern: str) -> list[str]:
        if not (names := self.find(pattern)) and not has_wildcard(pattern):
            raise InputError(
                f"{self.events.path} has no column '{pattern}', which the stats model uses; it has: "
                f"{', '.join(list(self.held)[:20])}. Correct the name, or the model's Input."
            )
        return names

    def numeric(self, name: str) -> Variable:
        """A variable whose values are numbers."""
        variable = self[name]
        cells = variable.values
        truths = cells.replace(
            {"True": 1, "False": 0, "true": 1, "false": 0, "TRUE": 1, "FALSE": 0}
        )
        values = pd.to_numeric(truths, errors="coerce").astype(float)
        if not variable.dense and (unreadable := cells.notna() & ~np.isfinite(values)).any():
            row = unreadable.idxmax()
            raise InputError(
                f"{self.events.path}, line {self.events.lines[row]}: '{cells[row]}' in column "
                f"'{name}' is not a number. Correct it, or model each level of the column, as "
                f"{name}.LEVEL."
            )
        return replace(variable, values=values)

    def grid(self, rate: float = SAMPLING_RATE) -> Array:
        """The times of a dense variable of so many samples a second."""
        return np.arange(min(0, self.times[0]), self.times[-1] + 2 / rate, 1 / rate)

    def sampled(self, name: str, times: Array) -> Variable:
        """A variable as a time course, convolved if it is to be."""
        variable = self.numeric(name)
        steps = np.full(len(times), frame_step(times))
        if variable.dense and not variable.response:
            values = np.interp(times, variable.onsets, variable.values.fillna(0))
            return replace(variable, values=pd.Series(values), onsets=times, durations=steps)
        origin = _events_of(variable)
        values = regressors(origin, times, frame_step(self.times))[""]
        return Variable(pd.Series(values), times, steps, dense=True, origin=origin)

    def aligned(self, names: Sequence[str], dense: bool = False) -> list[Variable]:
        """Variables as numbers at the same times: as rows if all are, and else as time courses."""
        variables = [self.numeric(name) for name in names]
        if not (dense or any(variable.dense or variable.response for variable in variables)):
            return variables
        grids = (v.onsets if v.dense and not v.response else self.grid() for v in variables)
        finest = max(grids, key=len)
        return [self.sampled(name, finest) for name in names]

    def with_response(self, name: str, response: str) -> Variable:
        """A variable that is to be convolved."""
        self.convolved = True
        return replace(self.numeric(name), response=response)

    def condition(self, name: str) -> Condition | None:
        """A variable's events, or None if this run has none."""
        variable = self.numeric(name)
        if variable.origin and not variable.response:
            condition = replace(variable.origin, course=self.at_frames(name))
        else:
            condition = _events_of(variable)
        return condition if len(condition.onsets) else None

    def at_frames(self, name: str) -> Array:
        """A variable's value at each frame."""
        return np.asarray(self.sampled(name, self.times).values.to_numpy())


def transform(
    name: str, columns: Mapping[str, pd.Series], inputs: list[str], **arguments: Any
) -> pd.Series:
    """Run a transformation of pybids on the rows where all columns have a value.

    The result is NaN in the other rows. pybids takes names for wildcards, so `columns` gives them
    plain ones.
    """
    from bids.modeling import transformations
    from bids.variables import BIDSVariableCollection, SimpleVariable

    table = pd.DataFrame(columns)
    if (rows := table.dropna()).empty:
        return pd.Series(np.nan, table.index)
    tables = {key: rows[key].rename_axis("row").reset_index(name="amplitude") for key in rows}
    collection = BIDSVariableCollection([SimpleVariable(*t, "events") for t in tables.items()])
    getattr(transformations, name)(collection, inputs, output="result", **arguments)
    return pd.Series(np.ravel(collection["result"].values), rows.index).reindex(table.index)


def _events_of(variable: Variable) -> Condition:
    amplitudes = variable.values.fillna(0).to_numpy(float)
    present = (amplitudes != 0) & np.isfinite(variable.onsets + variable.durations)
    return Condition(
        variable.onsets[present],
        variable.durations[present],
        amplitudes[present],
        variable.response,
    )


def as_text(value: object) -> str:
    """Spell a cell as a level's name does."""
    return value if isinstance(value, str) else format(value, "g")


def has_wildcard(name: str) -> bool:
    """Whether a name is a pattern."""
    return any(sign in name for sign in "*?[")
