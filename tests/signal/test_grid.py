"""Moving values between grids, and writing them, against nibabel and nilearn."""

import itertools

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from nilearn.image import resample_img

from rest2task_app.signal.grid import GridMismatchError, VolumeGrid, cifti_grid, grid_from_arrays
from tests.e2e.inputs.folders import surface

AFFINE = nib.affines.from_matvec(np.diag([2.0, 2, 2]), [-7, -9, -11])
VALUES = np.random.default_rng(0).normal(size=(8, 10, 12)).astype(np.float32)
VOXELS = cifti2.BrainModelAxis.from_mask(np.ones((1, 1, 3)), "ThalamusRight", AFFINE)
DENSE = surface([2, 5, 7, 8]) + VOXELS


def parcels_named(names):
    members = DENSE[:2], DENSE[2:4], VOXELS
    return cifti2.ParcelsAxis.from_brain_models(list(zip(names, members, strict=True)))


PARCELS = parcels_named("abc")


def box(shape=VALUES.shape, affine=AFFINE):
    return VolumeGrid(np.arange(np.prod(shape)), shape, affine)


def row(volume):
    return np.asarray(volume, np.float32).ravel("F")[None]


def test_every_orientation_gives_the_same_values():
    target = box().subset(row(VALUES)[0] > 0)
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            image = nib.Nifti1Image(VALUES, AFFINE).as_reoriented(np.column_stack([axes, signs]))
            source = box(image.shape, image.affine)
            taken, present = target.take(row(image.dataobj), source)
            np.testing.assert_array_equal(taken, row(VALUES)[:, target.index])
            assert present.all() and source.aligns_with(target)


@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_a_finer_and_turned_grid_agrees_with_nilearn(method):
    affine = nib.affines.from_matvec(1.3 * nib.eulerangles.euler2mat(0.2, 0.1), [-2.1, -4.2, -5.3])
    target = box((4, 5, 6), affine)
    expected = resample_img(nib.Nifti1Image(VALUES, AFFINE), affine, target.shape, method)
    taken, _ = target.take(row(VALUES), box(), nearest=method == "nearest")
    np.testing.assert_allclose(taken, row(expected.dataobj), atol=5e-3)
    assert not target.aligns_with(box())


def test_a_coarser_voxel_is_the_mean_of_those_in_it():
    target = box((4, 5, 6), AFFINE @ nib.affines.from_matvec(2 * np.eye(3), [0.5] * 3))
    expected = VALUES.reshape(4, 2, 5, 2, 6, 2).mean((1, 3, 5))
    np.testing.assert_allclose(target.take(row(VALUES), box())[0], row(expected), atol=1e-6)


def test_unknown_values_do_not_dilute_their_neighbours():
    known = row(np.indices(VALUES.shape)[0] < 4)[0] > 0
    shifted = box(affine=AFFINE @ nib.affines.from_matvec(np.eye(3), [0.3, 0, 0]))
    taken, present = shifted.take(7 * row(known), box(), known)
    np.testing.assert_array_equal(present, known)
    np.testing.assert_allclose(taken[0], 7 * known, rtol=1e-6)


def test_grayordinates_are_matched_by_vertex():
    taken, present = cifti_grid(DENSE).take(row(np.arange(1, 9)), cifti_grid(surface(range(8))))
    assert taken.tolist() == [[3, 6, 8, 0, 0, 0, 0]]
    assert present.tolist() == [True] * 3 + [False] * 4


def test_parcels_are_matched_in_any_order():
    reordered = cifti_grid(PARCELS[np.array([1, 2, 0])])
    assert cifti_grid(PARCELS).take(row([2, 3, 1]), reordered)[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (cifti_grid(DENSE), cifti_grid(surface([2, 5, 7, 9]) + VOXELS)),
        (
            cifti_grid(DENSE),
            cifti_grid(cifti2.BrainModelAxis.from_surface([2, 5], 99, "CortexLeft")),
        ),
        (cifti_grid(DENSE), cifti_grid(PARCELS)),
        (cifti_grid(PARCELS), cifti_grid(parcels_named("bac"))),
        (cifti_grid(DENSE), box()),
        (box(), box(affine=nib.affines.from_matvec(np.eye(3), [500, 0, 0]))),
    ],
    ids=["other vertices", "other mesh", "parcels", "other members", "volume", "elsewhere"],
)
def test_what_lies_elsewhere_is_refused(ours, theirs):
    with pytest.raises(GridMismatchError):
        ours.check_accepts(theirs)


def test_nibabel_reads_a_written_volume():
    grid = grid_from_arrays(box().subset(row(VALUES)[0] > 0).to_arrays())
    image = nib.Nifti1Image.from_bytes(grid.encode(row(VALUES)[0, grid.index], "x")[0])
    np.testing.assert_array_equal(image.get_fdata(), VALUES.clip(0))
    np.testing.assert_array_equal(image.affine, AFFINE)


@pytest.mark.parametrize("axis", [DENSE, PARCELS], ids=["dense", "parcels"])
def test_nibabel_reads_a_written_cifti(axis, tmp_path):
    grid = grid_from_arrays(cifti_grid(axis).subset(np.array([0, 2])).to_arrays())
    (path := tmp_path / f"map{grid.extension}").write_bytes(
        grid.encode(np.array([4, 5]), "a<b&c")[0]
    )
    image = nib.load(path)
    assert image.get_fdata()[0, :3].tolist() == [4, 0, 5]
    assert list(image.header.get_axis(0).name) == ["a<b&c"]
    assert image.header.get_axis(1) == axis


def test_left_is_left_in_either_orientation():
    flipped = nib.Nifti1Image(VALUES, AFFINE).as_reoriented([[0, -1], [1, 1], [2, 1]]).affine
    assert box().side[:8].tolist() == [-1] * 4 + [1] * 4
    assert box(affine=flipped).side[:8].tolist() == [1] * 4 + [-1] * 4
    assert cifti_grid(DENSE).side.tolist() == [-1] * 4 + [1] * 3
