"""Parcel time series as XCP-D writes them: a column for each parcel, under its name."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_text
from rest2task_app.signal.formats.base import Image, check_limits
from rest2task_app.signal.grid import ParcelGrid, named_parcels

FRACTION = re.compile(r"-?\d*\.\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class TableImage(Image):
    """A parcel that XCP-D found too little of is n/a, and is read as NaN."""

    def _read(self, positions: Array, frames: Array) -> Array:
        try:
            text = io.StringIO(read_text(self.path))
            table = pd.read_csv(text, sep="\t", dtype=np.float32, index_col=False)
        except ValueError as error:
            raise InputError(
                f"{self.path} holds more than numbers under its header ({error}). "
                "Restore the table that XCP-D wrote."
            ) from error
        return np.ascontiguousarray(table.to_numpy()[frames][:, positions])


def open_table(path: Path) -> TableImage:
    """Read the parcels' names, and check that every row has a cell for each."""
    header, *lines = read_text(path).strip("\r\n").splitlines() or [""]
    names = [name.strip() for name in next(csv.reader([header], delimiter="\t"), [])]
    if len(names) < 2 or not all(names) or any(map(FRACTION.fullmatch, names)):
        raise InputError(
            f"{path} does not start with a row of parcel names between tabs, and parcel time series "
            "in any other form are not read. Add that row, or rerun a current XCP-D."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two parcels named '{repeated[0]}'. Rename one.")
    check_limits(path, len(lines), len(names))
    for number, line in enumerate(lines, 2):
        if (cells := line.count("\t") + 1) != len(names):
            raise InputError(
                f"{path}, line {number}: {cells} values for {len(names)} parcels, so the table is "
                "truncated or was edited. Copy it again."
            )
    return TableImage(path, _grid_of(tuple(names)), len(lines))


@lru_cache(maxsize=32)
def _grid_of(names: tuple[str, ...]) -> ParcelGrid:
    return named_parcels(names)
