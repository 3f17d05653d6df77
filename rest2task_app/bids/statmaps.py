"""Measured task maps, from FitLins, nilearn, HALFpipe or the `glm` step."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from rest2task_app.arrays import Array
from rest2task_app.bids.datasets import subject_folders
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.formats import preference
from rest2task_app.bids.listed import ListedFile
from rest2task_app.bids.names import (
    MAP_ENDING,
    BidsFile,
    as_label,
    best,
    children,
    find,
    is_rest,
    parse,
    sidecar_of,
)
from rest2task_app.bids.spaces import UNSPECIFIED, Space
from rest2task_app.errors import InputError, UsageError
from rest2task_app.runtime.atomic import sweep, write_with_sidecar
from rest2task_app.runtime.parts import is_second_part, parts_of
from rest2task_app.settings import METHOD_NAMES, SEEDED, TAILORED
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import Contrast

FILES = rf"_statmap{MAP_ENDING}$"
STATS = ("z", "t", "effect", "beta")  # in order of preference
# HALFpipe's names leave the space out. Its maps lie on this template's 2 mm voxels, or are native.
HALFPIPE_SPACE, HALFPIPE_SHAPE = "MNI152NLin2009cAsym", (97, 115, 97)
HCP_NAME = re.compile(
    r"^\w+_tfMRI_\w+_level2_(.+)_hp\d+_s\d.*"
)  # of a map; it starts with the person


@dataclass(frozen=True)
class MapFile:
    """One contrast's map within a file."""

    file: BidsFile
    row: int  # among the maps of a CIFTI file
    contrast: Contrast
    stand_in: Path | None = None  # for a map that is only planned, a run with its positions

    @property
    def path(self) -> Path:
        """The file whose header gives the map's positions."""
        return self.stand_in or self.file.path

    def measured_in(self, run: BidsFile) -> bool:
        """Whether the map may have been computed from a run, alone or with others."""
        theirs = dict(run.acquisition)
        agree = all(theirs.get(name, value) == value for name, value in self.file.acquisition)
        if self.contrast.task == UNSPECIFIED and not is_rest(run):
            return agree
        return agree and self.contrast.task == theirs.get("task")


def find_map_files(root: Path, subject: str, filters: Filters) -> list[BidsFile]:
    """Find a subject's activation maps. Predictions are never taken for measurements."""
    paths = (p for p in children(root, f"sub-{subject}_") if re.search(FILES, p.name))
    loose = [parse(path) for path in paths if not is_second_part(path)]
    filed = [file for folder in subject_folders(root, subject) for file in find(folder, FILES)]
    return [
        file
        for file in (*loose, *filed)
        if file.get("subject") in (subject, None)
        and file.get("stat") in STATS
        and file.get("desc") not in (*METHOD_NAMES, TAILORED, SEEDED)
        and (file.get("contrast") or not file.get("feature"))  # HALFpipe's connectivity maps
        and filters.keeps(file, "statmap")
    ]


def may_hold(file: BidsFile, contrast: Contrast) -> bool:
    """Whether a file whose maps are unknown could have a contrast among them."""
    return file.get("stat") == contrast.stat and file.get("task") in (contrast.task, None)


def check_map(map_file: MapFile, other: Grid, space: str | None) -> None:
    """Refuse a map that cannot be read, or of which nothing shows that it is in a space.

    `other` is the grid of a file that is known to be in it.
    """
    file, grid = map_file.file, open_image(map_file.path).grid
    if file.get("space") or not isinstance(grid, VolumeGrid):
        return
    if file.get("feature") and space:
        _check_halfpipe(file, grid, other, space)
    elif not grid.aligns_with(other):
        raise InputError(
            f"{file.path} names no space, and its voxels are not those of the other files. If it "
            f"is in theirs, add space-{space or 'LABEL'} to its name; if not, transform it first."
        )


def _check_halfpipe(file: BidsFile, grid: VolumeGrid, other: Grid, space: str) -> None:
    has_2_mm = np.allclose(np.abs(grid.affine[:3, :3]), 2 * np.eye(3), atol=1e-3)
    is_standard = has_2_mm and tuple(grid.shape) == HALFPIPE_SHAPE
    if is_standard and space != HALFPIPE_SPACE:
        raise InputError(
            f"{file.path} is in {HALFPIPE_SPACE}, as HALFpipe's maps are, but the runs are in "
            f"{space}. Give runs in that space, with --space {HALFPIPE_SPACE}."
        )
    if not (is_standard or grid.aligns_with(other)):
        raise InputError(
            f"{file.path} lies on neither the voxels of HALFpipe's template nor those of the runs, "
            "so it is in native space. Have HALFpipe compute it in standard space."
        )


def maps_in(file: BidsFile, fallback: str | None = None) -> list[MapFile]:
    """List the contrasts that a file holds: the one in its name, or each named map of a CIFTI file."""
    name = file.get("contrast") or fallback
    task, stat = file.get("task") or UNSPECIFIED, file.get("stat") or "z"
    try:
        image = file.open() if isinstance(file, ListedFile) else open_image(file.path)
    except InputError:
        if name is None or isinstance(file, ListedFile):
            raise
        return [MapFile(file, 0, Contrast(task, as_label(name), stat))]  # refused if it is used
    names = [name] if image.frames == 1 and name else image.names
    labels = [as_label(HCP_NAME.sub(r"\1", name)) for name in names]
    if isinstance(file, ListedFile):
        file.check_contrasts(labels, image.frames)
    if len(labels) != image.frames or not all(labels):
        raise InputError(
            f"{file.path} holds {image.frames} maps without a name for each. Save one contrast "
            "in each file, with contrast-NAME in its name, or name the maps of a CIFTI file."
        )
    for label, count in Counter(labels).items():
        if count > 1:
            clashing = " and ".join(repr(name) for name in names if as_label(name) == label)
            raise InputError(
                f"{file.path}: the maps {clashing} would all be contrast-{label}. Rename them."
            )
    maps = [MapFile(file, row, Contrast(task, label, stat)) for row, label in enumerate(labels)]
    is_chosen = isinstance(file, ListedFile) and name
    return [m for m in maps if not is_chosen or m.contrast.name == as_label(str(name))]


def with_tasks(maps: Sequence[MapFile]) -> list[MapFile]:
    """Give FitLins' subject-level maps, which name no task, the task of their runs' maps."""
    tasks: dict[str, set[str]] = defaultdict(set)
    for map_file in maps:
        tasks[map_file.contrast.name] |= {map_file.contrast.task} - {UNSPECIFIED}
    only = {name: min(known) for name, known in tasks.items() if len(known) == 1}
    return [
        replace(m, contrast=replace(m.contrast, task=only.get(m.contrast.name, m.contrast.task)))
        for m in maps
    ]


def choose_contrasts(
    subjects: Iterable[Iterable[Contrast]], wanted: Sequence[str]
) -> list[Contrast]:
    """Choose one kind of statistic for each contrast: the most preferred that most people have."""
    counts = Counter(contrast for offered in subjects for contrast in set(offered))
    chosen = []
    for key in sorted({contrast.key for contrast in counts}):
        kinds = [Contrast(*key, stat) for stat in STATS]
        chosen.append(next(c for c in kinds if 2 * counts[c] > max(counts[k] for k in kinds)))
    for name in wanted:
        if chosen and not any(_is_named(contrast, name) for contrast in chosen):
            raise UsageError(
                f"--contrast {name} is not among the maps: {', '.join(map(str, chosen))}."
            )
    return [c for c in chosen if not wanted or any(_is_named(c, name) for name in wanted)]


def of_session(maps: Sequence[MapFile], session: str | None) -> list[MapFile]:
    """Keep one session's maps.

    A map that names no session serves all, unless it sums up maps that do name one.
    """
    divided = {map_file.contrast.key for map_file in maps if map_file.file.get("session")}
    return [
        map_file
        for map_file in maps
        if map_file.file.get("session") == session
        or (map_file.file.get("session") is None and map_file.contrast.key not in divided)
    ]


def repeats(maps: Sequence[MapFile], contrast: Contrast, space: Space) -> tuple[MapFile, ...]:
    """List a session's independent measurements of a contrast, in the order of their runs.

    A map that combines runs is used only where the runs' own maps are absent, and a copy of a
    file counts once.
    """
    by_file = {map_file.file: map_file for map_file in maps if map_file.contrast == contrast}
    single = [f for f in by_file if not any(o.within(f) and not f.within(o) for o in by_file)]
    single.sort(key=lambda file: file.order)
    runs = [by_file[_only(list(same), space)] for _, same in groupby(single, lambda f: f.order)]
    return tuple(
        m for at, m in enumerate(runs) if not any(_is_copy(m, first) for first in runs[:at])
    )


def _is_copy(map_file: MapFile, first: MapFile) -> bool:
    paths = map_file.file.path, first.file.path
    return (
        map_file.row == first.row and all(map(Path.is_file, paths)) and filecmp.cmp(*paths, False)
    )


def _only(files: Sequence[BidsFile], space: Space) -> BidsFile:
    def merit(file: BidsFile) -> tuple[int, ...]:
        resolution = Space.of(file).resolution_matches(space)
        return file.get("space") is not None, resolution, preference(file)

    first, *others = best(files, merit)
    rivals = others or [f for f in files if f.get("desc") != first.get("desc")]
    if rivals:
        raise InputError(
            f"{first.path} and {rivals[0].path} are the same measurement. "
            "Remove one, or choose with a 'statmap' entry in --bids-filter-file."
        )
    return first


def _is_named(contrast: Contrast, name: str) -> bool:
    return as_label(name.removeprefix("contrast-")) in (
        contrast.name,
        contrast.task + contrast.name,
    )


def write_map(path: Path, grid: Grid, values: Array, name: str, sidecar: dict[str, Any]) -> None:
    """Write one value for each location of a grid, with a sidecar. CIFTI and GIFTI store the `name`."""
    sweep(path.parent)
    for part, content in zip(parts_of(path), grid.encode(values, name), strict=True):
        if part.suffix == ".gz":
            content = igzip.compress(content, compresslevel=1, mtime=0)
        write_with_sidecar(part, content, sidecar_of(part), sidecar)
