"""A run's events table."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError

TIMING = ("onset", "duration")
TRIAL_TYPE = "trial_type"
ONLY_TYPE = "task"  # the trial type of a table that has nothing but onsets and durations


@dataclass(frozen=True, eq=False)
class Events:
    """The rows that have an onset. Times are in seconds."""

    path: Path
    lines: Array  # of each row in the file
    onsets: Array
    durations: Array
    columns: dict[str, pd.Series]  # text as it was read, and None where there is none
    notes: list[str]  # what was assumed of the rows
    ambiguous: tuple[str, ...] = ()  # names of several columns, refused once they are used

    @property
    def kinds(self) -> Array:
        """Each row's trial type, or "" where it has none."""
        if TRIAL_TYPE not in self.columns:
            return np.full(len(self.lines), "", object)
        return np.asarray(self.columns[TRIAL_TYPE].fillna(""), object)

    def agrees_with(self, other: "Events") -> bool:
        """Whether all events of one table are in the other, as in a run and a shortened copy."""
        ours, theirs = (set(zip(e.onsets.round(2), e.kinds, strict=True)) for e in (self, other))
        return ours <= theirs or theirs <= ours


def read_events(path: Path) -> Events:
    """Read an events table.

    A row without an onset is dropped, and so is the repeat of a row. A row without a duration
    gets the median of its trial type, or else is an impulse.
    """
    table = read_table(path, "onset")
    onsets, durations = table.numbers("onset"), table.numbers("duration")
    if (durations < 0).any():
        row = np.argmax(durations < 0)
        raise InputError(
            f"{path}, line {table.lines[row]}: the duration is {durations[row]:g}. "
            "Give it in seconds, as 0 or more."
        )
    standard = {table.spelled(name): name for name in (*TIMING, TRIAL_TYPE)}
    ambiguous = tuple(name for name in table.repeated if name not in standard)
    table = replace(table, repeated=tuple(name for name in table.repeated if name in standard))
    texts = {standard.get(name, name): table.normalized(name) for name in table.columns}
    cells = pd.DataFrame(texts, dtype=object)
    if len(cells.columns) == 2:
        cells[TRIAL_TYPE] = pd.Series(ONLY_TYPE, cells.index, object)
    timed, repeated = np.isfinite(onsets), cells.duplicated().to_numpy()
    used = timed & ~repeated
    counts = {
        "have no onset, and are not modelled": (~timed).sum(),
        "repeat other rows, and count once": (timed & repeated).sum(),
        "have no duration, and get their trial type's or else 0": np.isnan(durations[used]).sum(),
    }
    columns = {name: cells[name][used].reset_index(drop=True) for name in cells}
    notes = [f"{count} rows of {path.name} {what}" for what, count in counts.items() if count]
    kinds = columns[TRIAL_TYPE].fillna("") if TRIAL_TYPE in columns else np.zeros(used.sum())
    given = pd.Series(durations[used])
    filled = given.fillna(given.groupby(kinds).transform("median")).fillna(0).to_numpy()
    lines = np.array(table.lines, int)[used]
    return Events(path, lines, onsets[used], filled, columns, notes, ambiguous)
