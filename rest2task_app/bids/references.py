"""Spatial references for fusion: an image of several maps, and a table that groups them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids import columns, tables
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.templates import find_template_transform
from rest2task_app.errors import InputError
from rest2task_app.settings import ReferenceFiles
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import Image, open_image
from rest2task_app.signal.maps import read_atlas
from rest2task_app.signal.warp import Transform, Warp

MOST_MAPS = 1000


@dataclass(frozen=True)
class References:
    name: str
    path: Path
    networks: list[str]
    maps: Array  # networks x locations


def check_references(files: ReferenceFiles) -> None:
    """Refuse what is wrong with a set of references, as far as that needs no grid."""
    if (image := open_image(files.image)).frames > MOST_MAPS:
        raise InputError(
            f"{image.path} holds {image.frames} maps, and the limit is {MOST_MAPS}. "
            "Give one map for each network."
        )
    if files.table:
        _networks(files.table)


def read_references(given: Sequence[ReferenceFiles], grid: Grid, space: Space) -> list[References]:
    """Read each set of references onto a grid.

    Each set is named after its image, with a number where that is not enough.
    """
    stems = [files.image.name.partition(".")[0] for files in given]
    names = [f"{s}-{at}" if Counter(stems)[s] > 1 else s for at, s in enumerate(stems, 1)]
    return [_read(name, files, grid, space) for name, files in zip(names, given, strict=True)]


def _read(name: str, files: ReferenceFiles, grid: Grid, space: Space) -> References:
    transform = find_template_transform(files.image, space) if space.template else None
    image = open_image(files.image)
    image.check_fits(grid)
    maps, labels = _maps(image, grid, transform)
    if files.table is None:
        names = [labels.get(index) or str(index) for index in maps]
        return References(name, image.path, names, np.array(list(maps.values())))
    networks = _networks(files.table)
    if absent := {index for members in networks.values() for index in members} - set(maps):
        raise InputError(
            f"{files.table} lists index {min(absent)}, but the maps of {image.path.name} are numbered "
            f"from {min(maps)} to {max(maps)} and none has it. Correct the index."
        )
    means = [np.mean([maps[index] for index in members], 0) for members in networks.values()]
    return References(name, image.path, list(networks), np.array(means))


def _maps(
    image: Image, grid: Grid, transform: Transform | None
) -> tuple[dict[int, Array], dict[int, str]]:
    """Maps and their names by index. One map of whole numbers is an atlas, with a map a label."""
    values = np.nan_to_num(image.read(), copy=False, posinf=0, neginf=0)
    if image.frames == 1 and (values == np.rint(values).clip(0, MOST_MAPS)).all():
        atlas = read_atlas(image.path, grid, transform)
        labels = np.unique(atlas.labels[atlas.labels > 0]).tolist()
        return {label: (atlas.labels == label).astype(np.float32) for label in labels}, atlas.names
    source = image.grid
    if transform:
        warp = Warp.onto(transform, source, grid)
        values, source = np.nan_to_num(np.stack(list(map(warp.carry, values)))), warp.target
    return dict(enumerate(grid.take(values, source)[0], 1)), dict(enumerate(image.names, 1))


def _networks(path: Path) -> dict[str, list[int]]:
    """The maps of each network, in the order of the table. A map with no network is not used."""
    table, networks, seen = tables.read_table(path, "index"), defaultdict(list), set()
    indices, names = table.numbers("index"), table.text("network")
    for line, index, network in zip(table.lines, indices, names, strict=True):
        if not (index >= 1 and index == int(index)) or index in seen:
            raise InputError(
                f"{path}, line {line}: the index is {index:g}. Give each map one row, with its "
                "place in the image, counted from 1."
            )
        seen.add(index)
        if network:
            networks[network].append(int(index))
    if not networks:
        raise InputError(
            f"{path} names no network. Give each map a row with its index and network."
        )
    columns.check_spellings(table, "network", set(networks))
    return networks
