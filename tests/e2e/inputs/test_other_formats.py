"""SPM's pairs, formats that are not read, reordered grayordinates, and the other MNI152 template."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import scipy
from nibabel import cifti2

from rest2task_app.bids.atlases import load_atlas
from rest2task_app.bids.references import read_references
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import digest
from rest2task_app.settings import ReferenceFiles
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.study import SPACE, TR
from testdata.shared import SHARED
from tests.e2e.inputs.folders import load, predict, save, save_cifti, sidecar_of, surface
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


@pytest.mark.parametrize("endianness", "<>")
def test_analyze_is_placed_by_spms_mat_file(endianness, tmp_path):
    values = np.random.default_rng(0).normal(size=(4, 5, 6, 2))
    affine = nib.affines.from_matvec(np.diag([-2.0, 3, 4]), [7, -9, -11])
    image = nib.Spm2AnalyzeImage(values, affine, nib.Spm2AnalyzeHeader(endianness=endianness))
    image.set_data_dtype(np.int16)
    image.to_filename(path := tmp_path / "con_0001.img")
    read, before = open_image(path), digest(path)
    np.testing.assert_array_equal(read.grid.affine, affine)
    np.testing.assert_allclose(read.read(), values.reshape(-1, 2, order="F").T, atol=1e-3)

    scipy.io.savemat(mat := path.with_suffix(".mat"), {"M": affine})
    assert digest(path) != before
    with pytest.raises(InputError, match="which side is left"):
        open_image(path)
    mat.write_text("no array")
    with pytest.raises(InputError, match=r"con_0001\.mat is damaged"):
        open_image(path)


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


def test_a_study_of_old_and_new_cifti_is_that_of_new_cifti(tmp_path):
    """Two people's runs and the atlas list the voxels as old fMRIPreps do, and all maps as HCP does."""
    rng, box = np.random.default_rng(0), np.ones((3, 4, 5))
    old = surface(range(20)) + cifti2.BrainModelAxis.from_mask(
        box, "ThalamusLeft", np.diag([2, 2, 2, 1])
    )
    new = old[(order := np.lexsort(old.voxel.T))]
    series = rng.normal(size=(4, 150, 3)) @ rng.normal(size=(4, 3, 80))
    series, maps = series + rng.normal(size=series.shape), rng.normal(size=(4, 1, 80))
    keys = {key: (f"parcel {key}", (0, 0, 0, 0)) for key in range(1, 5)}
    for name, axis, columns in (("new", new, order), ("mixed", old, slice(None))):
        for label in range(4):
            stem = f"sub-{label}/func/sub-{label}_task-rest_space-fsLR_den-91k"
            own, kept = (axis, columns) if label < 2 else (new, order)
            path = tmp_path / name / f"fmriprep/{stem}_desc-denoised_bold.dtseries.nii"
            save_cifti(path, series[label][:, kept], cifti2.SeriesAxis(0, TR, 150), own)
            ending = f"{stem.replace('rest', 'motor')}_contrast-hand_stat-z_statmap.dscalar.nii"
            path = tmp_path / name / "statmaps" / ending
            save_cifti(path, maps[label][:, order], cifti2.ScalarAxis(["hand"]), new)
        labels = [(np.arange(80) // 20 + 1)[columns]], cifti2.LabelAxis(["atlas"], keys), axis
        options = "--atlas", save_cifti(tmp_path / name / "four.dlabel.nii", *labels), "--folds", 4
        train(tmp_path / name, tmp_path / name / "out", "--method", "conntask", *options)
    mixed, plain = (
        list(maps_of(tmp_path / n / "out", desc="conntask").values()) for n in ("mixed", "new")
    )
    assert np.shape(mixed) == (4, 1, 80)
    np.testing.assert_allclose(mixed, plain, atol=1e-3)


def test_an_atlas_and_references_in_the_other_mni152_template(population, tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path))
    grid, space = population.grid, Space("MNI152NLin2009cAsym", "volume")
    path = tmp_path / f"tpl-{space}/tpl-{space}_from-MNI152NLin6Asym_mode-image_xfm.h5"
    write_transform(path, np.eye(3), np.array([0, -20, 0]), np.zeros((3, 3)))
    labels = np.random.default_rng(0).integers(1, 9, grid.size)
    forward = nib.affines.from_matvec(np.eye(3), [0, 20, 0]) @ grid.affine
    atlas, maps = (tmp_path / f"tpl-MNI152NLin6Asym_{end}.nii" for end in ("dseg", "probseg"))
    save(atlas, grid.image(labels).get_fdata(), forward)
    save(maps, grid.image(labels / 10).get_fdata(), forward)

    np.testing.assert_array_equal(load_atlas(atlas, space, grid).labels, labels)
    (references,) = read_references([ReferenceFiles(maps, None)], grid, space)
    np.testing.assert_allclose(references.maps, [labels / 10], atol=1e-3)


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
