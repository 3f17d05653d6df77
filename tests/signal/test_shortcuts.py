"""Each fast path gives what the plain way gives."""

import numpy as np
import pytest
from nibabel import cifti2
from scipy import ndimage

from rest2task_app.models.seeded import networks_of
from rest2task_app.signal import geometry as geometries
from rest2task_app.signal.cifti import Cifti2Parser
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.functions import LANGUAGE
from rest2task_app.signal.geometry import Geometry, PatchGeometry, VoxelGeometry
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.networks import OWN_COMPONENTS, own_components
from rest2task_app.signal.rest import Rest
from rest2task_app.signal.silence import silent_tissue
from rest2task_app.signal.spots import Spots


@pytest.mark.parametrize("shape", [(130, 400), (400, 130)])
def test_own_components_are_those_of_the_svd_from_either_side(shape):
    series = np.random.default_rng(0).standard_normal(shape, np.float32) * np.arange(shape[1])
    series = (series - series.mean(0)).astype(np.float32)
    rest = Rest(series, series.any(0), np.arange(shape[0], dtype=float), np.ones(shape[0]))
    scored = series / np.maximum(series.std(0), 1e-9) / shape[0] ** 0.5
    _, strengths, maps = np.linalg.svd(scored, full_matrices=False)
    expected, found = (strengths[:, None] * maps)[:OWN_COMPONENTS], own_components(rest)
    np.testing.assert_allclose(found.T @ found, expected.T @ expected, atol=1e-4)


def test_the_leading_components_of_a_long_rest_are_those_of_the_svd(monkeypatch):
    monkeypatch.setattr("rest2task_app.signal.networks.SAMPLED_LOCATIONS", 1000)
    rng = np.random.default_rng(0)
    series = rng.standard_normal((600, 40)) @ rng.standard_normal((40, 2000)) / 6
    series = (series + rng.standard_normal(series.shape)).astype(np.float32)
    rest = Rest(series, np.ones(2000, bool), np.arange(600.0), np.ones(600))
    _, strengths, maps = np.linalg.svd(series * rest.inverse_sd / 600**0.5, full_matrices=False)
    found = own_components(rest)[:40]
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), strengths[:40], rtol=0.03)
    assert np.linalg.norm(found @ maps[:40].T) > 0.99 * np.linalg.norm(found)


@pytest.mark.parametrize("axes", [np.diag([-2, 2, 3.0]), [[2, 0.5, 0], [0, 2, 0], [0.3, 0, 9]]])
def test_tabulated_slopes_are_those_solved_at_each_voxel(axes):
    voxels = np.argwhere(np.random.default_rng(0).random((7, 8, 9)) < 0.6)
    geometry = VoxelGeometry(voxels, np.block([[np.array(axes), np.ones((3, 1))], [np.eye(4)[3]]]))
    solved = Geometry.derivative.func(geometry)
    np.testing.assert_allclose(geometry.derivative.toarray(), solved.toarray(), atol=1e-6)


def test_blurring_by_matrix_products_is_a_gaussian_filter():
    rng = np.random.default_rng(0)
    inside = rng.random((7, 8, 9)) < 0.6
    volumes = rng.standard_normal((3, *inside.shape)) * inside
    geometry = VoxelGeometry(np.argwhere(inside), np.diag([2, 2, 4, 1.0]))
    expected = ndimage.gaussian_filter(volumes, (0, 2, 2, 1), mode="constant")
    np.testing.assert_allclose(geometry.blur(volumes[:, inside], 4), expected[:, inside], atol=1e-6)


def test_heat_series_that_share_their_polynomials_are_each_the_heat_kernel():
    """On a full box of 2 mm voxels the kernel is known: cosines decay at their own rates."""
    voxels = np.argwhere(np.ones((12, 9, 9)))
    geometry = PatchGeometry(2.0 * voxels, [(np.arange(len(voxels)), 3)])
    angles = np.pi * np.arange(4)[:, None] / 12
    waves, rates = np.cos(angles * (voxels[:, 0] + 0.5)), (1 - np.cos(angles)) / 2
    for sigma, blurred in zip((6, 2, 11), geometry.blurs(waves, (6, 2, 11)), strict=True):
        np.testing.assert_allclose(blurred, waves * np.exp(-(sigma**2) * rates / 2), atol=1e-4)


def test_blocks_of_rows_leave_no_seams(monkeypatch):
    monkeypatch.setattr(geometries, "BLOCK", 52)
    geometry = VoxelGeometry(np.argwhere(np.ones((7, 8, 9))), np.diag([2, 2, 3, 1.0]))
    slopes, shift = np.array([[1, -2, 0.5], [0, 3, 1]]).T, np.array([3.0, -2, 4])
    ramps = (geometry.points @ slopes).astype(np.float32)
    found = np.concatenate([part for _, part in geometry.gradient_in_blocks(ramps)], 1)
    np.testing.assert_allclose(found, np.repeat(slopes[:, None], len(ramps), 1), atol=1e-4)
    moved = geometry.displace(ramps, np.repeat(shift[:, None], len(ramps), 1))
    np.testing.assert_allclose(moved - shift @ slopes, ramps, atol=1e-3)


def test_files_that_share_their_grayordinates_have_them_parsed_once(tmp_path, monkeypatch):
    parsed, parse = [], Cifti2Parser.parse

    def counted(self, string):
        parsed.append(b"BrainModel" in string)
        return parse(self, string=string)

    monkeypatch.setattr(Cifti2Parser, "parse", counted)
    axis = cifti2.BrainModelAxis.from_surface([3, 14, 159], 2653, "CortexLeft")
    for frames in (2, 3, 4):
        rows = cifti2.SeriesAxis(0, frames / 2, frames)
        image = cifti2.Cifti2Image(np.ones((frames, 3), np.float32), (rows, axis))
        image.header.matrix.metadata = cifti2.Cifti2MetaData({"Provenance": f"run {frames}"})
        image.to_filename(path := tmp_path / f"{frames}.dtseries.nii")
        opened = open_image(path)
        assert (opened.frames, opened.step, opened.grid.axis) == (frames, frames / 2, axis)
    assert sum(parsed) == 1


def test_the_search_for_silent_tissue_bears_spots_that_all_share_one_course():
    rng, shape = np.random.default_rng(0), (10, 10, 10)
    affine = np.array([[14, 0, 0, -63], [0, 14, 0, -63], [0, 0, 14, -63], [0, 0, 0, 1.0]])
    grid = VolumeGrid(np.arange(1000), shape, affine)
    series = rng.standard_normal((60, 1)) + 1e-4 * rng.standard_normal((60, 1000))
    series = (series - series.mean(0)).astype(np.float32)
    rest = Rest(series, np.ones(1000, bool), 2.0 * np.arange(60), np.full(60, 2.0))
    assert not silent_tissue(Spots.of(rest, grid, [np.empty((60, 0))])).any()


@pytest.mark.parametrize("order", "CF")
def test_a_network_grows_alike_from_a_sample_of_the_locations(order, newcomers, monkeypatch):
    bold = next(newcomers.glob("fmriprep/sub-a/func/*_bold.nii.gz"))
    image = open_image(bold)
    grid = image.grid.subset(image.read_first()[0] != 0)
    series = np.asarray(image.read(grid.index), order=order)
    valid = denoise(series, np.empty((len(series), 0)))
    rest = Rest(series, valid, 2.0 * np.arange(len(series)), np.full(len(series), 2.0))
    whole = networks_of(rest, grid, [LANGUAGE])[LANGUAGE]
    monkeypatch.setattr("rest2task_app.signal.seeding.JOINING_LOCATIONS", grid.size // 2)
    sampled = networks_of(rest, grid, [LANGUAGE])[LANGUAGE]
    assert 0.98 < np.corrcoef(whole.values, sampled.values)[0, 1] < 1 - 1e-7
    np.testing.assert_allclose(sampled.sd.mean(), whole.sd.mean(), rtol=0.1)
