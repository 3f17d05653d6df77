"""Maps as pictures: colour scales, a lesion's outline, and stripes where a map has no value."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from rest2task_app.arrays import Array
from rest2task_app.reports.panels import LESION, Panel

Colour = tuple[int, int, int]
# ColorBrewer's RdBu, PuOr, BuPu and Greys, from low to high. Matplotlib has them, but is slow to import.
COLOURS = {
    "signed": "053061 2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b 67001f",
    "difference": "2d004b 542788 8073ac b2abd2 d8daeb f7f7f7 fee0b6 fdb863 e08214 b35806 7f3b08",
    "spread": "f7fcfd e0ecf4 bfd3e6 9ebcda 8c96c6 8c6bb1 88419d 810f7c 4d004b",
    "plain": "ffffff f0f0f0 d9d9d9 bdbdbd 969696 737373 525252 252525 000000",
}
LEVELS = 63  # odd, so that 0 has the middle colour
OUTSIDE = (215, 215, 215)  # anatomy that the grid does not cover
STRIPES = ((20, 20, 20), (60, 230, 90))
OUTLINE, LESION_TINT = (255, 0, 220), (255, 222, 250)
SAMPLED = 20_000  # of a map's values, from which the ends of its scale are taken


@dataclass(frozen=True)
class Scale:
    kind: str  # one of `COLOURS`
    low: float
    high: float

    @classmethod
    def of(cls, kind: str, *maps: Array) -> "Scale":
        """Wide enough for all but the most extreme values, and ending on a round number."""
        sizes = np.abs(np.concatenate(maps))
        sizes = sizes[sizes > 0]
        sizes = sizes[:: len(sizes) // SAMPLED + 1]
        ends = np.percentile(sizes, [0.5, 99.5]) if sizes.size else (0, 1)
        low, high = (float(f"{end:.2g}") for end in ends)
        return cls(kind, -high if kind != "spread" else low if low < high else 0, high)

    @property
    def palette(self) -> tuple[Colour, ...]:
        return _palette(self.kind)

    @property
    def bar(self) -> str:
        return _bar(self.kind)

    def levels(self, values: Array) -> Array:
        """Give each value its place in the palette. NaN gets the first."""
        levels = (values - self.low) * ((LEVELS - 1) / (self.high - self.low))
        return np.asarray(np.rint(np.fmin(np.fmax(levels, 0), LEVELS - 1)), np.uint8)


@dataclass(frozen=True)
class Legend:
    """In place of a scale: 0 is not coloured, and 1, 2, ... each have a name and a colour."""

    entries: Mapping[str, Colour]

    @property
    def palette(self) -> tuple[Colour, ...]:
        return (255, 255, 255), *self.entries.values()

    def levels(self, values: Array) -> Array:
        return np.asarray(np.nan_to_num(values), np.uint8)


@dataclass(frozen=True)
class Picture:
    title: str
    scale: Scale | Legend
    panels: list[tuple[Panel, str]]  # each with its image as a data URI
    gaps: bool  # outside any lesion
    has_lesion: bool


def picture(
    title: str, values: Array, scale: Scale | Legend, panels: Sequence[Panel], lossy: bool = False
) -> Picture:
    """Paint a map, one value for each location, on some panels.

    `lossy` is for pages with many pictures: it takes a fraction of the time and of the space.
    """
    gaps = np.append(np.isnan(values), False)  # `NONE` picks the last
    levels = np.append(scale.levels(values), len(scale.palette))
    table = _shaded((*scale.palette, OUTSIDE, LESION_TINT))
    images = [(panel, encoded(_paint(panel, table, levels, gaps), lossy)) for panel in panels]
    has_lesion = any(panel.lesion is not None for panel in panels)
    has_gaps = any(_striped(panel, gaps).any() for panel in panels) if has_lesion else gaps.any()
    return Picture(title, scale, images, bool(has_gaps), has_lesion)


@cache
def _shaded(colours: tuple[Colour, ...]) -> Array:
    """Colours x 256 shades x RGB. Shade 0, where nothing is drawn, is white."""
    table = np.array(colours)[:, None] * np.arange(256)[:, None] // 255
    table[:, 0] = 255
    return np.asarray(table, np.uint8)


def _paint(panel: Panel, table: Array, levels: Array, gaps: Array) -> Array:
    """Rows x columns x RGB: the locations' colours, darkened by the anatomy."""
    shown = levels.take(panel.index)
    if panel.lesion is not None:
        shown[(panel.lesion > 0) & (gaps[panel.index] | (panel.index < 0))] = len(table) - 1
    pixels = table.reshape(-1, 3).take(256 * shown + panel.shade, 0)
    if gaps.any():
        rows, columns = np.nonzero(_striped(panel, gaps) & (panel.shade > 0))
        pixels[rows, columns] = np.array(STRIPES)[((rows + columns) % 4 > 0).astype(int)]
    if panel.lesion is not None and (inside := panel.lesion == LESION).any():
        pixels[inside & ~ndimage.binary_erosion(inside)] = OUTLINE
    return np.asarray(pixels)


def _striped(panel: Panel, gaps: Array) -> Array:
    """Mark the pixels whose location has no value, for another reason than a lesion mask."""
    striped = gaps.take(panel.index)
    return np.asarray(striped if panel.lesion is None else striped & (panel.lesion == 0))


def data_uri(content: bytes, kind: str) -> str:
    """Embed an image of a kind such as png in a page."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def encoded(pixels: Array, lossy: bool = False) -> str:
    """Turn uint8 pixels into a data URI. Lossless WebP at its least effort is smaller and faster than PNG."""
    file, image = io.BytesIO(), Image.fromarray(pixels)
    if lossy:
        image.save(file, "jpeg", quality=76, subsampling=0, optimize=True)
    else:
        image.save(file, "webp", lossless=True, method=0, quality=0)
    return data_uri(file.getvalue(), "jpeg" if lossy else "webp")


@cache
def _palette(kind: str) -> tuple[Colour, ...]:
    anchors = np.frombuffer(bytes.fromhex(COLOURS[kind]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(anchors) - 1, LEVELS)
    channels = [np.interp(places, range(len(anchors)), channel) for channel in anchors.T]
    return tuple((int(red), int(green), int(blue)) for red, green, blue in np.transpose(channels))


@cache
def _bar(kind: str) -> str:
    return encoded(np.array([_palette(kind)], np.uint8))
