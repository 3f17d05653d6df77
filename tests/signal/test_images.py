"""Reading images, against nibabel."""

import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from rest2task_app.errors import InputError
from rest2task_app.signal.images import open_image
from tests.e2e.inputs.folders import edit_header, save, save_cifti, surface
from tests.support import SHARED, needs_shared

AFFINE = nib.affines.from_matvec(np.diag([-2.0, 3, 4]), [10, -20, 5])
VALUES = np.random.default_rng(0).uniform(0, 200, (30, 31, 32, 20))  # more than one block
CIFTI = SHARED / "real" / "cifti"


@pytest.fixture
def small(tmp_path):
    save(path := tmp_path / "run.nii.gz", VALUES[:4, :5, :6].astype(np.float32), AFFINE)
    return path


@pytest.mark.parametrize(
    ("kind", "dtype", "order", "name"),
    [
        (nib.Nifti1Image, "int16", "<", "a.nii.gz"),
        (nib.Nifti1Image, "int16", ">", "a.nii"),
        (nib.Nifti1Image, "uint8", "<", "a.nii"),
        (nib.Nifti1Image, "float64", ">", "a.nii"),
        (nib.Nifti2Image, "float32", "<", "a.nii.gz"),
    ],
)
def test_volumes(kind, dtype, order, name, tmp_path):
    """nibabel scales the integer types."""
    kind(VALUES, AFFINE, kind.header_class(endianness=order), dtype=dtype).to_filename(
        path := tmp_path / name
    )
    expected = nib.load(path).get_fdata().reshape(-1, 20, order="F").T
    image, positions, frames = open_image(path), np.arange(3, 29000, 7), np.array([0, 7, 8, 19])
    np.testing.assert_allclose(image.read(), expected, atol=1e-4)
    np.testing.assert_allclose(
        image.read(positions, frames), expected[frames][:, positions], atol=1e-4
    )
    np.testing.assert_allclose(image.read_first(), expected[:1], atol=1e-4)
    np.testing.assert_array_equal(image.grid.affine, AFFINE)


def test_a_qform_alone_without_handedness(small):
    image = nib.Nifti1Image(np.ones((3, 3, 3)), None)
    image.set_qform(np.abs(AFFINE), 1)
    image.to_filename(small)
    edit_header(small, pixdim=[0, 2, 3, 4, 1, 1, 1, 1])
    np.testing.assert_allclose(open_image(small).grid.affine, np.abs(AFFINE))


def test_a_gzip_of_several_members(small):
    expected, content = open_image(small).read(), gzip.decompress(small.read_bytes())
    small.write_bytes(gzip.compress(content[:1000]) + gzip.compress(content[1000:]))
    np.testing.assert_array_equal(open_image(small).read(), expected)


def test_a_dense_series(tmp_path):
    values = VALUES.ravel()[: 100 * 4000].reshape(100, 4000).astype(np.float32)
    path = save_cifti(
        tmp_path / "a.dtseries.nii", values, cifti2.SeriesAxis(0, 0.8, 100), surface(range(4000))
    )
    image, positions, frames = open_image(path), np.arange(1, 4000, 3), np.array([2, 99])
    np.testing.assert_array_equal(image.read(positions, frames), values[frames][:, positions])
    assert image.step == 0.8


@needs_shared
@pytest.mark.parametrize("kind", ["dtseries", "ptseries"])
def test_the_cifti_standards_examples(kind):
    path = CIFTI / f"Conte69.MyelinAndCorrThickness.32k_fs_LR.{kind}.nii"
    image, expected = open_image(path), nib.load(path)
    np.testing.assert_array_equal(image.read(), expected.get_fdata())
    assert image.grid.axis == expected.header.get_axis(1)


@needs_shared
def test_zero_pixdim_is_read():
    image = open_image(path := CIFTI / "zero_pixdim.dscalar.nii")
    stored = np.frombuffer(path.read_bytes()[-4 * image.frames * image.grid.size :], "<f4")
    np.testing.assert_array_equal(image.read().T.ravel(), stored)


@needs_shared
def test_cifti_1_is_refused_with_the_conversion():
    with pytest.raises(
        InputError, match=r"CIFTI-1.*wb_command -file-convert -cifti-version-convert"
    ):
        open_image(CIFTI / "version1.dscalar.nii")


def assert_refused_unallocated(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
            open_image(path).read()
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dim": [4, 2000, 2000, 2000, 1, 1, 1, 1]}, "locations in a frame"),
        ({"dim": [4, 4, 5, 6, 32000, 1, 1, 1]}, "32,000 frames"),
        ({"dim": [4, 400, 400, 400, 1000, 1, 1, 1]}, "values"),
        ({"dim": [4, 400, 400, 400, 100, 1, 1, 1]}, "truncated"),
        ({"dim": [3, 400, 400, 400, 1, 1, 1, 1]}, "truncated"),
        ({"dim": [4, 4, 5, 6, 0, 1, 1, 1]}, "no frames"),
        ({"vox_offset": 2e9}, "bytes of header"),
        ({"vox_offset": np.inf}, "damaged"),
        ({"datatype": 32, "bitpix": 64}, "real-valued"),
    ],
)
def test_a_header_that_lies(fields, cause, small):
    edit_header(small, **fields)
    assert_refused_unallocated(small, cause)


def test_a_gzip_of_zeros(small):
    """Whole and valid: 1.6 GB of zeros in under 2 MB."""
    edit_header(small, dim=[4, 100, 100, 100, 400, 1, 1, 1])
    start = gzip.decompress(small.read_bytes())[:352]
    small.write_bytes(gzip.compress(start) + gzip.compress(bytes(4 * 100**3)) * 400)
    assert_refused_unallocated(small, "nearly all zeros")


def test_a_cifti_header_that_lies(tmp_path):
    name = cifti2.ScalarAxis(["x" * 20])
    path = save_cifti(tmp_path / "a.dscalar.nii", np.ones((1, 9)), name, surface(range(9)))
    content = path.read_bytes().replace(b"x" * 20, b"x" * 11)
    path.write_bytes(content.replace(b'IndexCount="9"', b'IndexCount="9000000000"'))
    assert_refused_unallocated(path, "declares more grayordinates")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.nii", "a.dtseries.nii"])
def test_a_cut_or_altered_file_is_read_or_refused_by_name(name, tmp_path):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name == "a.nii":
        save(path, np.ones((2, 2, 2, 2), np.int16), AFFINE)
    else:
        voxels = cifti2.BrainModelAxis.from_mask(np.ones((1, 1, 2)), "ThalamusLeft", AFFINE)
        save_cifti(path, np.ones((2, 4)), cifti2.SeriesAxis(0, 1, 2), surface([1, 2]) + voxels)
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at])
        with pytest.raises(InputError, match=r"truncated|empty"):
            open_image(path)
        path.write_bytes(
            content[:at] + bytes([rng.choice([0, 57, 120, 127, 255])]) + content[at + 1 :]
        )
        try:
            image = open_image(path)
            assert image.read().shape == (image.frames, image.grid.size)
        except InputError as error:
            assert str(path) in str(error)


def test_a_frame_beyond_the_last_is_refused(small):
    image = open_image(small)
    with pytest.raises(InputError, match="smaller than"):
        image.read(frames=np.array([image.frames]))
