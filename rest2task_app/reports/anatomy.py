"""Anatomy to draw maps on. Only files that are already on this machine are used."""

from functools import cache

import nibabel as nib
import numpy as np
from scipy import spatial

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.templates import fetched_file
from rest2task_app.signal import fsaverage
from rest2task_app.signal.mesh import FACES, RADIUS_MM, sphere

SUBCORTEX = {"fsLR": "MNI152NLin6Asym"}  # the volume space of a surface space's voxels
NILEARN_TEMPLATE = "mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"


def background(space: Space) -> nib.Nifti1Image | None:
    """Load the space's own T1w template, else nilearn's for adult MNI spaces, else none."""
    template = SUBCORTEX.get(str(space.template), str(space.template))
    for desc in ("brain", None):
        query = {"suffix": "T1w", "extension": ".nii.gz", "cohort": space.cohort, "desc": desc}
        if path := fetched_file(template, **query):
            return nib.Nifti1Image.from_filename(path)
    if template.startswith("MNI152"):
        return nib.Nifti1Image.from_filename(fsaverage.nilearn_data() / NILEARN_TEMPLATE)
    return None


def cached_surface(space: Space, hemisphere: str, vertices: int) -> tuple[Array, Array] | None:
    """Read the points and triangles of hemisphere L or R."""
    for shape in ("inflated", "midthickness"):
        mesh = {"density": f"{round(vertices / 1000)}k", "hemi": hemisphere, "desc": None}
        if path := fetched_file(str(space.template), suffix=shape, extension=".surf.gii", **mesh):
            points, faces = nib.GiftiImage.from_filename(path).agg_data(("pointset", "triangle"))
            return (points, faces) if len(points) == vertices else None
    return None


def fsaverage_surface(hemisphere: str, vertices: int) -> tuple[Array, Array]:
    """Make the points and triangles of fsaverage's inflated hemisphere L or R."""
    return fsaverage.surface("infl", hemisphere == "R", vertices), fsaverage.triangles(vertices)


def spherical_surface(hemisphere: str, vertices: int) -> tuple[Array, Array]:
    """Make the points and triangles of a sphere that stands for hemisphere L or R."""
    points, faces = _left_sphere(vertices)
    return points * (1 if hemisphere == "L" else -1, 1, 1), faces


@cache
def _left_sphere(vertices: int) -> tuple[Array, Array]:
    """Widened so that a view from the side is Lambert's projection, which does not crush the rim."""
    points = np.asarray(sphere(vertices))
    widened = points.copy()
    widened[:, 1:] /= np.sqrt(1 + np.abs(points[:, :1]) / RADIUS_MM)
    widened[:, 0] /= 4
    return widened, _triangles(points)


def _triangles(points: Array) -> Array:
    """Cut each face of the icosahedron as the mesh does. A convex hull would take ten times as long."""
    cuts = round(((len(points) - 2) / 10) ** 0.5)
    b, c = np.indices((cuts + 1, cuts + 1))
    weights = np.stack([cuts - b - c, b, c], -1)
    lattice = weights[b + c <= cuts] @ points[np.array(FACES)]
    lattice *= RADIUS_MM / np.linalg.norm(lattice, axis=-1, keepdims=True)
    vertex = np.zeros((len(FACES), cuts + 1, cuts + 1), int)
    vertex[:, b + c <= cuts] = spatial.KDTree(points).query(lattice)[1]
    shared, level = (vertex[:, 1:, :-1], vertex[:, :-1, 1:]), (b + c)[:-1, :-1]
    upward = np.stack([vertex[:, :-1, :-1], *shared], -1)[:, level < cuts]
    downward = np.stack([vertex[:, 1:, 1:], *shared], -1)[:, level < cuts - 1]
    return np.concatenate([upward, downward], 1).reshape(-1, 3)
