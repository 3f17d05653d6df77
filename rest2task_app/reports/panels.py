"""Flat pictures that say which location each pixel shows, so that any map can be painted on them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import spatial

from rest2task_app.arrays import Array

NONE = -1  # the index of a pixel that shows no location
MASKED, LESION = (
    1,
    2,
)  # a pixel whose location a lesion mask took out, and one in the lesion as drawn
SURFACE_PIXELS = 220  # along the longer side of a hemisphere
SMALL_PIXELS = 64  # along the longer side of a panel that is its own thumbnail


@dataclass(frozen=True)
class Panel:
    index: Array  # rows x columns, from the top left
    shade: Array  # uint8 brightness of the anatomy; 0 where nothing is drawn
    caption: str
    ends: tuple[str, str] = ("", "")  # the directions of the picture's left and right
    lesion: Array | None = None  # for each pixel: 0, `MASKED` or `LESION`

    @property
    def is_hemisphere(self) -> bool:
        return self.caption.endswith(("lateral", "medial"))

    def thumbnail(self) -> "Panel":
        """Keep every second pixel of a large panel, for a picture that is shown small."""
        kept = (slice(None, None, 2 if max(self.index.shape) > SMALL_PIXELS else 1),) * 2
        lesion = None if self.lesion is None else self.lesion[kept]
        return replace(self, index=self.index[kept], shade=self.shade[kept], lesion=lesion)


def surface_panel(points: Array, faces: Array, index: Array, side: str, lateral: bool) -> Panel:
    """Draw one hemisphere from the outside or the inside. `index` is the location of each vertex."""
    towards = -1 if (side == "Left") == lateral else 1  # the viewer's side of the x axis
    flat = points[:, [2, 1]] * (-1, towards)
    flat = (flat - flat.min(0)) * (SURFACE_PIXELS - 1) / np.ptp(flat, axis=0).max()
    faces = faces[np.argsort(towards * points[faces, 0].sum(1))]  # the nearest are painted last
    corners = flat[faces]
    longest = np.percentile(np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(1), 99)
    steps = int(longest / 0.8) + 1
    weights = np.array(
        [(a, b, steps - a - b) for a in range(steps + 1) for b in range(steps + 1 - a)]
    )
    rows, columns = (np.rint(corners[..., k] @ weights.T / steps).astype(int) for k in (0, 1))

    first, second, third = points[faces.T]
    normals = np.cross(second - first, third - first)
    facing = np.abs(normals[:, 0]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
    shape = rows.max() + 1, columns.max() + 1
    shown, shade = np.full(shape, NONE), np.zeros(shape, np.uint8)
    shown[rows, columns] = index[faces[:, weights.argmax(1)]]
    shade[rows, columns] = (150 + 5 * np.rint(21 * facing))[:, None]
    caption = f"{side}, {'lateral' if lateral else 'medial'}"
    return Panel(shown, shade, caption, ("A", "P") if towards < 0 else ("P", "A"))


def tile_panel(locations: Array, caption: str) -> Panel:
    """Draw locations that have no known place, as tiles in the order of the file."""
    across = int(np.ceil(np.sqrt(len(locations))))
    tiles = np.pad(locations, (0, -len(locations) % across), constant_values=NONE)
    size = max(120 // across, 1)
    index = tiles.reshape(-1, across).repeat(size, 0).repeat(size, 1)
    return Panel(index, np.where(index == NONE, 0, 240).astype(np.uint8), caption)


def spacing(points: Array) -> float:
    """Return the usual distance to the sixth neighbour, which closes the first ring."""
    sample = points[:: len(points) // 500 + 1]
    return float(np.median(spatial.KDTree(points).query(sample, [min(7, len(points))])[0]))


def spread(points: Array, labels: Array, targets: Array, step: float) -> Array:
    """Put the points' labels on targets that lie `step` apart, closing the holes of a subsampled grid."""
    reach = 1.7 * max(spacing(points) - 1.1 * step, 0) + 1e-3
    nearest = spatial.KDTree(points).query(targets, distance_upper_bound=reach)[1]
    return np.asarray(np.append(labels, NONE)[nearest])
