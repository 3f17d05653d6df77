"""Anatomical names for the locations of any grid, from TemplateFlow's Harvard-Oxford atlases."""

import re
from pathlib import Path

import nibabel as nib
import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.tables import read_table
from rest2task_app.bids.templates import (
    ATLAS_IMAGE,
    ATLASES,
    fetched_file,
    is_fetched,
    template_home,
)
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import Atlas
from rest2task_app.signal.places import places_of

OWN_SPACE = "MNI152NLin6Asym"  # of the atlases; only its folder has their tables
REACH_MM = 6.0  # to the nearest voxel that has a name
TISSUES = re.compile("Cerebral|Ventric")  # classes of the subcortical atlas that name no place


def anatomical_atlas(space: Space, grid: Grid) -> Atlas | None:
    """Name each location after the nearest structure, if the atlases have been fetched.

    A parcel gets the name that most of its members have.
    """
    templates = dict.fromkeys([str(space.template), OWN_SPACE]) if space.is_adult_mni else {}
    found = [voxels for atlas in ATLASES if (voxels := _named_voxels(atlas, list(templates)))]
    if not (found and (places := places_of(grid))):
        return None
    points, of_voxels = (np.concatenate(part) for part in zip(*found, strict=True))
    names, labels = np.unique(of_voxels, return_inverse=True)
    nearest = scipy.spatial.KDTree(points).query(places.points, distance_upper_bound=REACH_MM)[1]
    of_members = np.append(labels + 1, 0)[nearest]
    votes = scipy.sparse.coo_array(
        (np.ones(len(nearest)), (places.columns, of_members)), (grid.size, len(names) + 1)
    )
    return Atlas(votes.tocsr().argmax(1), dict(enumerate(names.tolist(), 1)))


def _named_voxels(atlas: str, templates: list[str]) -> tuple[Array, Array] | None:
    """Read the points (voxels x 3, mm) and the name of the voxels that an atlas labels."""
    table = template_home() / f"tpl-{OWN_SPACE}" / f"tpl-{OWN_SPACE}_atlas-{atlas}_dseg.tsv"
    paths = (fetched_file(template, atlas=atlas, **ATLAS_IMAGE) for template in templates)
    if not (is_fetched(table) and (path := next(filter(None, paths), None))):
        return None
    image, names = nib.Nifti1Image.from_filename(path), _names(table)
    labels = np.rint(image.get_fdata()).astype(int)
    voxels = np.argwhere(names[labels] != "")
    return nib.affines.apply_affine(image.affine, voxels), names[labels[tuple(voxels.T)]]


def _names(table: Path) -> Array:
    """List the names by label. The tables count from 0, as FSL's do, and the images from 1."""
    names = (
        re.sub("^(Left|Right) ", "", str(name)) for name in read_table(table, "index").text("name")
    )
    return np.array(["", *("" if TISSUES.search(name) else name for name in names)])
