"""FreeSurfer's fsaverage meshes, from the fsaverage5 that nilearn ships.

Each mesh halves the edges of the one before and numbers its new vertices after the old ones, so a
coarser mesh is the start of a finer one. Both hemispheres have the same triangles, but a vertex's
number says nothing of its mirror image.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.signal.mesh import FLIP, RADIUS_MM

NAMES = {
    642: "fsaverage3",
    2562: "fsaverage4",
    10242: "fsaverage5",
    40962: "fsaverage6",
    163842: "fsaverage",
}
SHIPPED = 10242
ALONG_SPHERE = (
    0.5  # the weight of distance on the sphere, which keeps a match on its bank of a sulcus
)


@cache
def triangles(vertices: int) -> Array:
    """Return the faces (n x 3) of a mesh, in FreeSurfer's order."""
    if vertices == SHIPPED:
        return _shipped("sphere", False)[1]
    if vertices > SHIPPED:
        return _halved(triangles(_coarser(vertices)))[0]
    finer = triangles(4 * vertices - 6)
    quarter = len(finer) // 4
    others = finer[quarter:].reshape(quarter, 3, 3)
    return np.column_stack([finer[:quarter, 0], others[:, 2, 1], others[:, 0, 2]])


@cache
def interpolation(source: int, target: int, nearest: bool = False) -> "scipy.sparse.csr_array":
    """Weigh the vertices of one mesh x those of another. A new vertex is the mean of its edge's ends."""
    if target <= source:
        return scipy.sparse.eye_array(target, source, format="csr")
    coarser = interpolation(source, _coarser(target), nearest)
    first, second = _halved(triangles(_coarser(target)))[1].T
    added = coarser[first] if nearest else (coarser[first] + coarser[second]) / 2
    return scipy.sparse.vstack([coarser, added], format="csr")


def surface(shape: str, right: bool, vertices: int) -> Array:
    """Return a hemisphere's points (vertices x 3, mm) on the `sphere`, `white`, `pial` or `infl` surface."""
    return np.asarray(interpolation(SHIPPED, vertices) @ _shipped(shape, right)[0])


def midthickness(right: bool, vertices: int) -> Array:
    """Return a hemisphere's points (vertices x 3, mm) halfway through the cortex."""
    return np.asarray((surface("white", right, vertices) + surface("pial", right, vertices)) / 2)


def sphere(right: bool, vertices: int) -> Array:
    """Return a hemisphere's points on one sphere, where both sides of a region nearly coincide."""
    points = surface("sphere", right, vertices)
    points *= RADIUS_MM / np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points @ _onto_left() if right else points)


@cache
def mirror_vertices(vertices: int) -> tuple[Array, Array]:
    """Find the right vertex that mirrors each left one, and the left one for each right one."""
    left, right = (
        np.hstack([_folded(side, vertices), ALONG_SPHERE * sphere(side, vertices)])
        for side in (False, True)
    )
    return scipy.spatial.KDTree(right).query(left)[1], scipy.spatial.KDTree(left).query(right)[1]


def _folded(right: bool, vertices: int) -> Array:
    """The midthickness, with the right hemisphere mirrored onto the left."""
    return np.asarray(midthickness(right, vertices) * (FLIP if right else 1))


@cache
def _onto_left() -> Array:
    """The reflection of the right sphere that best brings its anatomy onto the left's."""
    nearest = scipy.spatial.KDTree(_folded(False, SHIPPED)).query(_folded(True, SHIPPED))[1]
    points = _shipped("sphere", False)[0]
    return np.asarray(scipy.linalg.orthogonal_procrustes(points, points[nearest])[0])


def _coarser(vertices: int) -> int:
    return (vertices + 6) // 4


def _halved(faces: Array) -> tuple[Array, Array]:
    """Cut each face in four. Return the new faces, and the two ends of each new vertex's edge.

    Edges are numbered as they are first met, going through each face (a, b, c) as ca, bc, ab.
    """
    count = int(faces.max()) + 1
    edges = np.sort(faces[:, [[2, 0], [1, 2], [0, 1]]].reshape(-1, 2))
    _, first, edge = np.unique(edges @ [count, 1], return_index=True, return_inverse=True)
    (a, b, c), (ca, bc, ab) = (
        faces.T,
        (count + np.argsort(np.argsort(first))[edge]).reshape(-1, 3).T,
    )
    others = np.column_stack([ca, bc, c, ab, bc, ca, ab, b, bc]).reshape(-1, 3)
    return np.vstack([np.column_stack([a, ab, ca]), others]), edges[np.sort(first)]


def nilearn_data() -> Path:
    """Locate the files that nilearn ships, since importing it takes seconds."""
    nilearn = find_spec("nilearn")
    assert nilearn and nilearn.origin
    return Path(nilearn.origin).parent / "datasets" / "data"


@cache
def _shipped(shape: str, right: bool) -> tuple[Array, Array]:
    folder = nilearn_data() / "fsaverage5"
    points, faces = nib.load(folder / f"{shape}_{'right' if right else 'left'}.gii.gz").agg_data()
    return points.astype(float), faces.astype(np.int64)
