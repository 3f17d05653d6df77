"""The data that `templates/viewer.js` draws: each session's layout, and each prediction's maps."""

import base64
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.reports.layout import SIDES, Layout
from rest2task_app.reports.painting import COLOURS, LESION_TINT, OUTLINE, OUTSIDE, STRIPES, Scale
from rest2task_app.reports.panels import Panel
from rest2task_app.reports.peaks import region_name
from rest2task_app.reports.slices import Box
from rest2task_app.signal.grid import AxisGrid, Grid
from rest2task_app.signal.maps import Atlas

NO_VALUE = -(2**30)
OWN = "prediction"  # the person's map, among those of a contrast
# What the viewer gives up to fit its room, in this order. Each row has the most to which values may be
# rounded, as a share of the colour scale's end, and whether the group's map and the SD are there.
DETAILS = (
    (0, True),
    (1 / 100, True),
    (1 / 40, True),
    (1 / 100, False),
    (1 / 40, False),
    (1 / 15, False),
    (1 / 6, False),
)


@dataclass(frozen=True)
class ViewedMaps:
    """One contrast of one session. The viewer takes the difference of `OWN` and `group` itself."""

    maps: dict[str, Array]
    scales: dict[str, Scale]
    titles: dict[str, str]
    places: int  # the decimals that the tables show
    layout: int  # among the page's
    start: int  # the location to show first
    near: dict[int, int]  # for a peak that no cell shows, the nearest location that one does

    def data(self, rounding: float, is_whole: bool) -> dict[str, Any]:
        """Pack the maps in one of `DETAILS`."""
        names = list(self.titles) if is_whole else [OWN]
        layers = {name: asdict(self.scales[name]) | {"title": self.titles[name]} for name in names}
        for name in self.maps.keys() & names:
            step = self._step(rounding * self.scales[name].high)
            whole = np.rint(self.maps[name].astype(float) / step)
            values = packed(np.where(np.isfinite(whole), whole, NO_VALUE), zlib.Z_RLE)
            layers[name] |= {"step": step, "values": values}
        place = {"layout": self.layout, "start": self.start, "near": self.near}
        return {"layers": layers, "isWhole": len(names) == len(self.titles), **place}

    def _step(self, most: float) -> float:
        """The largest of 1, 2 and 5 times a power of ten that is allowed, or the tables' last digit."""
        if most <= (finest := 10.0**-self.places):
            return finest
        unit = 10.0 ** math.floor(math.log10(most))
        return max((factor * unit for factor in (2, 5) if factor * unit <= most), default=unit)


def viewer_data(
    layouts: Sequence[dict[str, Any]], contrasts: Sequence[ViewedMaps], room: int
) -> dict[str, Any]:
    """Pack all that the viewer shows, in as much detail as fits in `room` bytes of JSON."""
    colours = {
        "palettes": {kind: Scale(kind, 0, 1).palette for kind in COLOURS},
        "outside": OUTSIDE,
        "stripes": STRIPES,
        "outline": OUTLINE,
        "tint": LESION_TINT,
    }
    shared = {"layouts": layouts, "colours": colours, "noValue": NO_VALUE}
    room -= len(json.dumps(shared))
    details, fitted = list(DETAILS), list[dict[str, Any]]()
    for at, contrast in enumerate(contrasts):
        data = contrast.data(*details[0])
        while (size := len(json.dumps(data))) > room / (len(contrasts) - at) and details[1:]:
            del details[0]
            data = contrast.data(*details[0])
        fitted.append(data)
        room -= size
    return shared | {"contrasts": fitted}


def decimals(*maps: Array) -> int:
    """Count how many places show the largest value with three digits."""
    largest = max(float(np.fmax.reduce(np.abs(values), initial=0)) for values in maps)
    return max(2 - int(np.floor(np.log10(largest))), 0) if largest else 2


def packed(integers: Array, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    """Differences between neighbours, byte plane by byte plane, deflated: they compress well.

    A map's values repeat no patterns, so `zlib.Z_RLE` packs them smaller and faster.
    """
    steps = np.diff(integers.ravel().astype("<i4"), prepend=np.int32(0))
    folded = (steps << 1) ^ (steps >> 31)  # small of either sign stays small
    deflate = zlib.compressobj(3, strategy=strategy)
    planes = np.ascontiguousarray(folded.view(np.uint8).reshape(-1, 4).T)
    blocks = [deflate.compress(plane) + deflate.flush(zlib.Z_BLOCK) for plane in planes]
    return base64.b64encode(b"".join([*blocks, deflate.flush()])).decode()


def layout_data(layout: Layout, grid: Grid, atlas: Atlas | None) -> dict[str, Any]:
    """Pack what the viewer needs of a grid: where each location is drawn, and its name."""
    box, (names, named) = layout.box, _names(grid, atlas)
    return {
        "sheets": [
            {"caption": sheet.caption, "ends": sheet.ends} | _cells(sheet)
            for sheet in layout.sheets
        ],
        "box": box and {"origin": box.origin.tolist(), "step": box.step} | _cells(box),
        "names": names,
        "named": packed(named),
        "note": layout.note,
    }


def _cells(drawn: Panel | Box) -> dict[str, Any]:
    layers = {"index": drawn.index, "shade": drawn.shade, "lesion": drawn.lesion}
    present = {name: packed(cells) for name, cells in layers.items() if cells is not None}
    return {"shape": drawn.index.shape} | present


def _names(grid: Grid, atlas: Atlas | None) -> tuple[list[str], Array]:
    """The different names of locations, and which one each location has."""
    structures, structure = np.array([""]), np.zeros(grid.size, int)
    if isinstance(grid, AxisGrid):
        structures, structure = np.unique(grid.axis.name[grid.index], return_inverse=True)
    labels = atlas.labels.astype(int) if atlas else np.zeros(grid.size, int)
    kind = (labels * len(structures) + structure) * 3 + grid.side
    _, examples, named = np.unique(kind, return_index=True, return_inverse=True)
    parts = (
        (
            SIDES[int(grid.side[at])],
            _plain(structures[structure[at]]),
            region_name(atlas, int(labels[at])) if atlas else "",
        )
        for at in examples
    )
    return [", ".join(filter(None, part)) for part in parts], named


def _plain(name: str) -> str:
    if not name.startswith("CIFTI_STRUCTURE_"):
        return name
    name = name.removeprefix("CIFTI_STRUCTURE_").removesuffix("_LEFT").removesuffix("_RIGHT")
    return name.replace("_", " ").lower()
