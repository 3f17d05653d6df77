"""Positions of fsLR vertices on the sphere, computed so that no template is needed.

An fsLR mesh is an icosahedron whose edges are each cut into n parts. Its vertices are numbered
corners first, then face by face: the face's edges that are new, and then its interior.
"""

from functools import cache
from typing import Any

import numpy as np
import scipy

from rest2task_app.arrays import Array

PHI = (1 + 5**0.5) / 2
# fmt: off
CORNERS = np.array([
    (PHI, 0, 1), (0, 1, PHI), (-1, PHI, 0), (1, PHI, 0), (0, -1, PHI), (-PHI, 0, 1),
    (0, 1, -PHI), (PHI, 0, -1), (1, -PHI, 0), (-1, -PHI, 0), (-PHI, 0, -1), (0, -1, -PHI),
])
FACES = (
    (0, 7, 8), (0, 3, 7), (0, 1, 3), (1, 2, 3), (1, 5, 2), (5, 9, 10), (10, 11, 6), (4, 1, 0),
    (4, 5, 1), (4, 9, 5), (5, 10, 2), (10, 6, 2), (6, 11, 7), (11, 9, 8), (9, 4, 8), (8, 4, 0),
    (11, 8, 7), (6, 7, 3), (6, 3, 2), (11, 10, 9),
)
# fmt: on
TILT_DEGREES = 48  # about x, which puts the occipital pole at the back and the vertex on top
RADIUS_MM = 70.0  # gives the mean edge length of the group-average midthickness surface
STANDARD_VERTICES = 32492
CORTEX_CENTRE_MM = 1.5 * RADIUS_MM  # of each hemisphere's sphere, from the midline
FLIP = np.array([-1, 1, 1])


@cache
def sphere(vertices: int) -> Array | None:
    """Return the left hemisphere's points (vertices x 3, mm), or None if no such mesh has that many."""
    n = round((max(vertices - 2, 0) / 10) ** 0.5)
    if n < 2 or 10 * n * n + 2 != vertices:
        return None
    along = np.arange(1, n)[:, None] / n
    interior = np.array([(n - b - c, b, c) for c in range(1, n) for b in range(1, n - c)]) / n
    blocks, seen = [CORNERS], set()
    for a, b, c in FACES:
        for low, high in (sorted(edge) for edge in ((a, b), (a, c), (b, c))):
            if (low, high) not in seen:
                seen.add((low, high))
                blocks.append((1 - along) * CORNERS[low] + along * CORNERS[high])
        blocks.append(interior.reshape(-1, 3) @ CORNERS[[a, b, c]])
    tilt = scipy.spatial.transform.Rotation.from_euler("x", TILT_DEGREES, degrees=True)
    points = tilt.apply(np.concatenate(blocks))
    return np.asarray(RADIUS_MM * points / np.linalg.norm(points, axis=1, keepdims=True))


def place_vertices(used: Array, vertices: int) -> Array | None:
    """Return left-hemisphere points of the vertices in use, or None where the mesh is not known.

    Beyond the standard 32k mesh the numbering is trusted only if it makes one compact patch of
    the unused vertices, which are the medial wall.
    """
    points = sphere(vertices)
    if points is None:
        return None
    if vertices != STANDARD_VERTICES:
        wall = np.delete(points, used, axis=0)
        if not len(wall) or np.linalg.norm(wall.mean(0)) < 0.8 * RADIUS_MM:
            return None
    return points[used]


def beside_midline(points: Any, right: bool) -> Array:
    """Move points of the left sphere to their side of the midline, mirrored if that is the right."""
    return np.asarray((points - (CORTEX_CENTRE_MM, 0, 0)) * (FLIP if right else 1))
