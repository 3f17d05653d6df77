"""SPM's pairs, formats that are not read, reordered grayordinates, and the other MNI152 template."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.study import SPACE
from testdata.shared import SHARED
from tests.e2e.inputs.folders import load, predict, save, save_cifti, sidecar_of
from tests.e2e.transforms import write_transform
from tests.support import maps_of, needs_shared, rest2task, train


def convert(path, kind, extension):
    image, copy = nib.load(path), path.with_name(path.name.replace(".nii.gz", extension))
    kind(np.asanyarray(image.dataobj), image.affine).to_filename(copy)
    path.unlink()
    return copy


@pytest.mark.parametrize("extension", [".img", ".img.gz"])
def test_a_run_and_its_mask_as_img_and_hdr(extension, run, model, clean, tmp_path):
    for path in (run.bold, run.mask):
        convert(path, nib.Nifti1Pair, extension)
    np.testing.assert_array_equal(predict(run.root, tmp_path / "out", model)[1], clean)


def test_spms_t_map_is_read_from_either_file(run, newcomers, tmp_path):
    source = next(newcomers.glob("statmaps/sub-b/func/*motor*"))
    pair = nib.Nifti1Pair(load(source), run.affine)
    pair.header["descrip"] = b"SPM{T_[40.0]} - contrast 1: hand"
    pair.to_filename(tmp_path / "spmT_0001.img")
    for output, path in (("nii", source), ("hdr", tmp_path / "spmT_0001.hdr")):
        rest2task(run.root, tmp_path / output, "participant", "--group-map", path)
    (expected,) = maps_of(tmp_path / "nii", "a", "tailored").values()
    np.testing.assert_array_equal(
        *maps_of(tmp_path / "hdr", "a", "tailored", "t").values(), expected
    )


@pytest.mark.parametrize(
    ("kind", "extension", "words"),
    [
        (nib.AnalyzeImage, ".img", "in Analyze 7.5 format, which is not read"),
        (nib.MGHImage, ".mgz", "in FreeSurfer's MGH format (.mgz), which is not read"),
    ],
)
def test_a_format_that_is_not_read_is_the_cause(
    kind, extension, words, run, model, newcomers, tmp_path
):
    for path in shutil.copytree(newcomers / "statmaps", tmp_path / "statmaps").rglob("*.nii.gz"):
        copy = convert(path, kind, extension)
    assert (
        words
        in rest2task(run.root, tmp_path / "a", "participant", "--group-map", copy, status=65).err
    )
    assert words in train(tmp_path, tmp_path / "b", "--dry-run", status=65).err
    convert(run.bold, kind, extension)
    assert words in predict(run.root, tmp_path / "c", model, status=65)[0].err


@needs_shared
@pytest.mark.parametrize("flipped", [False, True])
def test_subcortical_voxels_are_matched_in_any_order(flipped, tmp_path):
    """fMRIPrep up to 23.1.3 ran through k fastest, where HCP runs through i; 20.0 wrote RAS."""
    grid = open_image(SHARED / "real/templates/ones_91k.dscalar.nii").grid
    axis = grid.axis
    structure = np.cumsum(np.append(0, axis.name[1:] != axis.name[:-1]))
    order = np.lexsort((*axis.voxel.T[::-1], structure))
    old = axis[order]
    if flipped:
        old.voxel[old.volume_mask, 0] = 90 - old.voxel[old.volume_mask, 0]
        old.affine = old.affine @ nib.affines.from_matvec(np.diag([-1, 1, 1]), [90, 0, 0])
    values = np.arange(1.0, grid.size + 1)
    assert (order != grid.index).sum() > 30_000
    path = save_cifti(tmp_path / "old.dscalar.nii", [values[order]], cifti2.ScalarAxis(["z"]), old)
    np.testing.assert_array_equal(read_map(path, 0, grid), values)


@pytest.mark.parametrize("inverted", [False, True])
def test_a_map_in_the_other_mni152_template(inverted, run, newcomers, tmp_path, monkeypatch):
    """In the planted transform, everything lies 20 mm further forward in MNI152NLin6Asym."""
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(home := tmp_path / "templateflow"))
    source = next(newcomers.glob("statmaps/sub-b/func/*motor*"))
    moved = tmp_path / "tpl-MNI152NLin6Asym_hand.nii.gz"
    save(moved, load(source), nib.affines.from_matvec(np.eye(3), [0, 20, 0]) @ run.affine)
    words = "participant", "--participant-label", "a", "--group-map"
    refusal = rest2task(run.root, tmp_path / "out", *words, moved, status=65).err
    assert "rest2task-templates --transforms" in refusal

    to, start = (SPACE.removeprefix("space-"), "MNI152NLin6Asym")[:: -1 if inverted else 1]
    path = home / f"tpl-{to}/tpl-{to}_from-{start}_mode-image_xfm.h5"
    write_transform(path, np.eye(3), np.array([0, 20 if inverted else -20, 0]), np.zeros((3, 3)))
    rest2task(run.root, tmp_path / "out", *words, moved)
    rest2task(run.root, tmp_path / "own", *words, source)
    ((name, carried),) = maps_of(tmp_path / "out", "a", "tailored").items()
    np.testing.assert_allclose(
        carried, *maps_of(tmp_path / "own", "a", "tailored").values(), atol=0.01
    )
    assert SPACE in name
    assert sidecar_of(tmp_path / "out")["Model"]["TemplateTransforms"] == [path.name]
