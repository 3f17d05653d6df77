"""Anatomy to draw maps on. Only files that are already on this machine are used.

TemplateFlow's folder is read directly: its client writes there on import, and downloads.
"""

import os
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn.datasets import load_mni152_template
from scipy import spatial

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.signal.mesh import RADIUS_MM, sphere

SUBCORTEX = {"fsLR": "MNI152NLin6Asym"}  # the volume space of a surface space's voxels


def background(space: Space) -> nib.Nifti1Image | None:
    """The space's own T1w template, else nilearn's for adult MNI spaces, else none."""
    template = SUBCORTEX.get(str(space.template), str(space.template))
    cohort = f"cohort-{space.cohort}/" if space.cohort else ""
    for ending in ("desc-brain_T1w", "res-*[0-9]_T1w", "T1w"):
        if path := _cached(template, f"{cohort}tpl-*_{ending}.nii.gz"):
            return nib.Nifti1Image.from_filename(path)
    return load_mni152_template() if template.startswith("MNI152") else None


def cached_surface(space: Space, hemisphere: str, vertices: int) -> tuple[Array, Array] | None:
    """The points and triangles of hemisphere L or R."""
    for shape in ("inflated", "midthickness"):
        entities = f"den-{round(vertices / 1000)}k", f"hemi-{hemisphere}"
        for order in (entities, entities[::-1]):
            name = f"tpl-{space.template}_{'_'.join(order)}_{shape}.surf.gii"
            if path := _cached(str(space.template), name):
                image = nib.GiftiImage.from_filename(path)
                points, faces = image.agg_data(("pointset", "triangle"))
                return (points, faces) if len(points) == vertices else None
    return None


def spherical_surface(hemisphere: str, vertices: int) -> tuple[Array, Array]:
    points, faces = _left_sphere(vertices)
    return points * (1 if hemisphere == "L" else -1, 1, 1), faces


@cache
def _left_sphere(vertices: int) -> tuple[Array, Array]:
    """Widened so that a view from the side is Lambert's projection, which does not crush the rim."""
    points = np.asarray(sphere(vertices))
    widened = points.copy()
    widened[:, 1:] /= np.sqrt(1 + np.abs(points[:, :1]) / RADIUS_MM)
    widened[:, 0] /= 4
    return widened, spatial.ConvexHull(points).simplices


def template_home() -> Path:
    home = os.environ.get("TEMPLATEFLOW_HOME") or os.path.expanduser("~/.cache/templateflow")  # noqa: PTH111
    return Path(home)


def _cached(template: str, pattern: str) -> Path | None:
    """Files that were never fetched are empty, or links to nothing."""
    paths = sorted((template_home() / f"tpl-{template}").glob(pattern))
    return next((p for p in paths if os.access(p, os.R_OK) and p.stat().st_size), None)
