"""Atlases on the data's grid, with the names of their parcels."""

import logging

import nibabel as nib
import numpy as np
import pytest
from nilearn.image import resample_to_img

from rest2task_app.bids.atlases import load_atlas
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError
from rest2task_app.signal.images import open_image
from tests.e2e.inputs.folders import reorient, save
from tests.support import SHARED, needs_shared

MNI = Space("MNI152NLin2009cAsym", "volume")
LABELS = np.arange(60, dtype=np.int16).reshape(3, 4, 5) % 4
REAL = SHARED / "real"


@pytest.fixture
def atlas(tmp_path):
    save(path := tmp_path / "atlas-Few_res-2_dseg.nii.gz", LABELS, np.eye(4))
    return path


def test_a_reoriented_atlas_gives_the_same_labels_and_is_logged(atlas, caplog):
    grid = open_image(atlas).grid
    reorient(atlas)
    with caplog.at_level(logging.INFO, "rest2task_app"):
        loaded = load_atlas(atlas, MNI, grid)
    assert (loaded.labels.tolist(), loaded.names) == (LABELS.ravel("F").tolist(), {})
    assert f"{atlas} is resampled" in caplog.text


@pytest.mark.parametrize(("name", "column"), [("atlas-Few_res-2", "name"), ("atlas-Few", "label")])
def test_names_come_from_the_atlass_own_table(name, column, atlas):
    atlas.with_name(f"{name}_dseg.tsv").write_text(f"index\t{column}\n3\t<c>\n1\t007\n0\tair\n")
    atlas.with_name("atlas-Other_res-2_dseg.tsv").write_text("index\tname\n1\twrong\n")
    assert load_atlas(atlas, MNI, open_image(atlas).grid).names == {1: "007", 3: "<c>"}


def test_an_index_twice_is_refused(atlas):
    atlas.with_name("atlas-Few_dseg.tsv").write_text("index\tname\n1\ta\n1\tb\n")
    with pytest.raises(InputError, match="whole number of its own"):
        load_atlas(atlas, MNI, open_image(atlas).grid)


@pytest.mark.parametrize(
    ("values", "cause"),
    [(LABELS / 3, "fractions"), (0 * LABELS, "no location"), (np.stack([LABELS] * 2, 3), "2 maps")],
)
def test_what_is_no_atlas_is_refused(values, cause, atlas):
    save(atlas, values, np.eye(4))
    with pytest.raises(InputError, match=cause):
        load_atlas(atlas, MNI, open_image(atlas).grid)


@needs_shared
def test_schaefers_volume_is_resampled_as_by_nilearn():
    path = REAL / "atlases" / "Schaefer2018_100Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"
    mask = nib.load(REAL / "templates" / "tpl-MNI152NLin2009cAsym_res-02_desc-brain_mask.nii.gz")
    inside = mask.get_fdata().ravel("F") > 0
    loaded = load_atlas(path, MNI, open_image(REAL / mask.get_filename()).grid.subset(inside))
    expected = resample_to_img(path, mask, "nearest").get_fdata().ravel("F")[inside]
    np.testing.assert_array_equal(loaded.labels, expected)
    assert (len(loaded.names), loaded.names[1]) == (100, "7Networks_LH_Vis_1")


@needs_shared
def test_schaefers_dlabel_is_matched_by_vertex():
    """It has zero pixdim, and lists the medial wall, which the 91k axis lacks."""
    path = REAL / "atlases" / "Schaefer2018_100Parcels_7Networks_order.dlabel.nii"
    grid = open_image(REAL / "templates" / "ones_91k.dscalar.nii").grid
    loaded = load_atlas(path, Space("fsLR", "grayordinates"), grid)
    stored = np.frombuffer(path.read_bytes()[-4 * 64984 :], "<f4")
    axis = grid.axis
    vertices = axis.vertex + 32492 * np.char.endswith(axis.name, "RIGHT")
    np.testing.assert_array_equal(loaded.labels, np.where(axis.surface_mask, stored[vertices], 0))
    assert loaded.names[51] == "7Networks_RH_Vis_1"
