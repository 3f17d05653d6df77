"""Task maps that are given from Python, matched to contrasts by the names of their files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.names import BidsFile, parse
from rest2task_app.bids.spaces import UNSPECIFIED
from rest2task_app.errors import InputError
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.matrices import is_image


def file_of(image: Any) -> BidsFile:
    """Parse the name of the file that a run or map came from, if there is one."""
    name = image.get_filename() if hasattr(image, "get_filename") else image
    return parse(Path(name if is_image(name) else ""))


def contrasts_named(images: Sequence[Any], count: int) -> list[Contrast]:
    """Return the contrast that each image's file names, or nothing if no file names one.

    The images hold `count` maps. A task or statistic that a name leaves out is `UNSPECIFIED`.
    """
    files = list(map(file_of, images))
    unnamed = [file for file in files if not file.get("contrast")]
    if len(unnamed) == len(files) or len(files) == 1 < count:
        return []
    if unnamed:
        raise InputError(
            f"{unnamed[0].path.name or 'an image in memory'} names no contrast, and its other "
            "files do. Put contrast-NAME in the name of each file"
        )
    if len(files) != count:
        raise InputError(
            f"its {len(files)} files each name a contrast, but hold {count} maps. "
            "Give a file for each map"
        )
    parts = ("task", "contrast", "stat")
    return [Contrast(*(file.get(part) or UNSPECIFIED for part in parts)) for file in files]


def agree(first: Contrast, second: Contrast) -> bool:
    """Whether two contrasts are the same in all that both state."""
    pairs = (first.task, second.task), (first.stat, second.stat)
    return first.name == second.name and all(a == b or UNSPECIFIED in (a, b) for a, b in pairs)


def in_order(maps: Array, named: Sequence[Contrast], contrasts: Sequence[Contrast]) -> Array:
    """Sort maps x locations, which are of the `named` contrasts, into runs x contrasts x locations.

    Maps of one contrast are repeated runs. A contrast with fewer runs is NaN in the later ones.
    """
    runs: list[list[Array]] = [[] for _ in contrasts]
    for values, name in zip(maps, named, strict=True):
        matches = [at for at, contrast in enumerate(contrasts) if agree(name, contrast)]
        if len(matches) != 1:
            raise InputError(
                f"it has a file of {_spelled(name)}, which matches {len(matches) or 'none'} of the "
                f"contrasts {', '.join(map(_spelled, contrasts))}. Give files of those alone, or "
                "fit with contrasts and stat as the files name them"
            )
        runs[matches[0]].append(values)
    ordered = np.full((max(map(len, runs)), len(contrasts), maps.shape[1]), np.nan, maps.dtype)
    for at, repeats in enumerate(runs):
        if not repeats:
            raise InputError(
                f"it has no file of {_spelled(contrasts[at])}. Add it, or leave the subject out"
            )
        ordered[: len(repeats), at] = repeats
    return ordered


def _spelled(contrast: Contrast) -> str:
    name = str(contrast).removeprefix(f"{UNSPECIFIED}/")
    return name if contrast.stat == UNSPECIFIED else f"{name} ({contrast.stat})"
