"""An atlas with the names of its parcels, and the parcels that a table of time series names."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.names import BidsFile, children, find, parse
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.bids.tables import read_table
from rest2task_app.bids.templates import find_template_transform
from rest2task_app.errors import InputError
from rest2task_app.signal.grid import Grid, ParcelGrid, parcels_of_atlas
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import Atlas, read_atlas
from rest2task_app.signal.regions import with_mirror_image

XCP_D_ATLASES = r"_dseg\.(nii|nii\.gz|dlabel\.nii)$"


def load_atlas(path: Path, space: Space, grid: Grid) -> Atlas:
    """Read an atlas onto a grid, with its parcels' names.

    A CIFTI atlas names its own parcels; a volume's names are in a table beside it, if any.
    """
    atlas = read_atlas(path, grid, find_template_transform(path, space))
    table = None if atlas.names else _table_beside(path)
    return replace(atlas, names=_names(table)) if table else atlas


def load_regions(path: Path | None, space: Space, grid: Grid) -> dict[str, Array]:
    """Mark each region of a mask or atlas together with its mirror image, by name."""
    if path is None:
        return {}
    atlas = load_atlas(path, space, grid)
    labels, stem = np.unique(atlas.labels[atlas.labels != 0]).tolist(), path.name.partition(".")[0]
    names = (atlas.names.get(label, label if labels[1:] else "mask") for label in labels)
    return {
        f"{stem}: {name}": with_mirror_image(atlas.labels == label, grid)
        for name, label in zip(names, labels, strict=True)
    }


def place_parcels(run: BidsFile, maps: Sequence[Grid], atlas: Path | None) -> Grid:
    """Return a run's grid. Parcels that a table only names get their vertices and voxels.

    Those come from parcellated `maps`, else from `--atlas`, else from XCP-D's copy of the atlas.
    """
    grid = open_image(run.path).grid
    if not isinstance(grid, ParcelGrid) or grid.has_members:
        return grid
    if parcellated := [of_map for of_map in maps if isinstance(of_map, ParcelGrid)]:
        return parcellated[0]
    if not (path := atlas or _xcp_d_atlas(run)):
        raise InputError(
            f"{run.path} only names its parcels, so maps and seeds cannot be put on them. "
            "Give the atlas that it was made with as --atlas."
        )
    check_named_space(path, Space.of(run))
    dense = open_image(path).grid
    names, labelled = grid.axis.name.tolist(), read_atlas(path, dense)
    labels = _labels_of(names, labelled, _table_beside(path))
    if labels is None:
        raise InputError(
            f"{path} does not have the {grid} that {run.path} names, such as '{names[0]}'. Give "
            "the atlas that the table was made with as --atlas, with its _dseg.tsv beside it."
        )
    return parcels_of_atlas(dense, labelled.labels, dict(zip(names, labels, strict=True)))


def _labels_of(columns: Sequence[str], atlas: Atlas, table: Path | None) -> list[int] | None:
    """Find the label of each column by its name. An atlas without names is taken in its order."""
    present = np.unique(atlas.labels[atlas.labels > 0]).tolist()
    own = {name: label for label, name in atlas.names.items()}
    listed = {name: label for label, name in _names(table).items()} if table else {}
    if table and own and (rows := read_table(table, "index")).has("cifti_label"):
        # XCP-D's columns have the table's labels, and its CIFTI atlases other names and keys.
        pairs = zip(rows.text("label"), rows.text("cifti_label"), strict=True)
        listed = {str(name): own[inside] for name, inside in pairs if inside in own}
    for known in (own, listed, {str(label): label for label in present}):
        if set(columns) <= set(known):
            return [known[column] for column in columns]
    names = {label: name for name, label in (own or listed).items()}
    in_order = len(present) == len(columns) and all(
        names.get(label, column).endswith(column)
        for label, column in zip(present, columns, strict=True)
    )
    return present if in_order else None


def _xcp_d_atlas(run: BidsFile) -> Path | None:
    """XCP-D has kept its atlases in its root, in `atlases` and in `sourcedata/atlases`."""
    subject, space = f"sub-{run.get('subject')}", Space.of(run)
    for root in (folder.parent for folder in run.path.parents if folder.name == subject):
        files = [
            f for at in ("sourcedata/atlases", "atlases") for f in find(root / at, XCP_D_ATLASES)
        ]
        files += [parse(path) for path in children(root) if re.search(XCP_D_ATLASES, path.name)]
        for file in files:
            theirs = Space.of_published(file)
            if theirs.seg == space.seg and space.converts(theirs):
                return file.path
    return None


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
