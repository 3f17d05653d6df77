"""An atlas that the user names, with the names of its parcels."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from rest2task_app.bids.names import children, parse
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import Atlas, read_atlas


def load_atlas(path: Path, space: Space, grid: Grid) -> Atlas:
    """Read an atlas onto a grid, with its parcels' names.

    A CIFTI atlas names its own parcels; a volume's names are in a table beside it, if any.
    """
    check_named_space(path, space)
    atlas = read_atlas(path, grid)
    table = None if atlas.names else _table_beside(path)
    return replace(atlas, names=_names(table)) if table else atlas


def _table_beside(path: Path) -> Path | None:
    """The table whose name has the most parts of the atlas's name, and no other part."""
    stem = path.name.removesuffix(parse(path).get("extension") or "")
    namesake = path.with_name(f"{stem}.tsv")
    if os.path.lexists(namesake):
        return namesake
    parts = set(stem.split("_"))
    tables = [t for t in children(path.parent, end=".tsv") if set(t.stem.split("_")) <= parts]
    specific = [table for table in tables if "_" in table.stem]
    return max(specific, key=lambda table: len(table.name), default=None)


def _names(path: Path) -> dict[int, str]:
    table = read_table(path, "index")
    column = "label" if table.has("label") and not table.has("name") else "name"
    indices = table.numbers("index")
    if (indices != np.rint(indices)).any() or len(set(indices)) < len(indices):
        raise InputError(f"{path}: column 'index' needs a whole number of its own in each row.")
    rows = zip(indices, table.text(column), strict=True)
    return {int(index): name for index, name in rows if index and name}
