"""Cells against planted maps: in a volume, and on a surface beside a second structure."""

import numpy as np
import pytest

from rest2task_app.signal import cells
from rest2task_app.signal.geometry import PatchGeometry, VoxelGeometry
from rest2task_app.signal.rest import Rest


def volume():
    affine = np.array([[0, -2, 0, 30], [2, 0, 0, -31], [0, 0, 2, -33], [0, 0, 0, 1.0]])
    return VoxelGeometry(np.argwhere(np.ones((31, 32, 33))) + 3, affine), 3


def sheets():
    """Two flat triangular meshes, 1 mm apart."""
    rows, columns = np.mgrid[:60, :60].reshape(2, -1)
    flat = 1.7 * np.column_stack([columns + rows % 2 / 2, rows * 0.75**0.5, 0 * rows]) + 0.3
    members = np.arange(2 * len(flat)).reshape(2, -1)
    return PatchGeometry(
        np.vstack([flat, flat + np.array([0, 0, 1])]), [(m, 2) for m in members]
    ), 2


@pytest.fixture(scope="module", params=[volume, sheets])
def grouped(request):
    geometry, dimension = request.param()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "FEWEST_LOCATIONS", 0)
        return geometry, cells.Cells.chosen_for(geometry), dimension


def test_interpolation_keeps_each_cells_average_and_follows_a_slope(grouped):
    geometry, coarse, _ = grouped
    assert geometry.points.shape[0] > 4 * len(coarse.sizes)
    noise = np.random.default_rng(0).standard_normal((2, len(coarse.sizes))).astype(np.float32)
    np.testing.assert_allclose(coarse.average(coarse.interpolate(noise)), noise, atol=1e-4)
    ramp = (geometry.points @ [1, -2, 0]).astype(np.float32)
    assert np.median(np.abs(coarse.interpolate(coarse.average(ramp)) - ramp)) < 1e-3


def test_smoothing_on_cells_has_the_width_that_was_asked_for(grouped):
    geometry, coarse, dimension = grouped
    points = coarse.geometry.points
    centre = np.linalg.norm(points - geometry.points.mean(0), axis=1).argmin()
    spread = coarse.geometry.blur(np.eye(1, len(points), centre, np.float32), 7)[0]
    variance = spread @ np.square(points - points[centre]).sum(1) / spread.sum() / dimension
    assert variance**0.5 == pytest.approx(7, rel=0.1)


def test_no_cell_joins_two_structures():
    labels = sheets()[0].cell_labels().reshape(2, -1)
    assert not set(labels[0]) & set(labels[1])


def test_a_gap_neither_dilutes_a_cell_nor_leaves_it_valid(grouped):
    geometry, coarse, _ = grouped
    valid = geometry.points[:, 0] > np.median(geometry.points[:, 0]) + 1
    series = np.outer([1, -1], valid).astype(np.float32)
    rest = coarse.rest(Rest(series, valid, np.arange(2), np.ones(2)))
    np.testing.assert_array_equal(rest.valid, np.bincount(coarse.labels, valid) >= coarse.sizes / 2)
    np.testing.assert_allclose(rest.series, np.outer([1, -1], rest.valid), atol=1e-5)


def test_small_and_coarse_grids_stay_as_they_are():
    coarse = VoxelGeometry(np.argwhere(np.ones((40, 40, 40))), np.diag([3, 3, 3, 1.0]))
    for geometry in (volume()[0], coarse):
        assert cells.Cells.chosen_for(geometry).geometry is geometry
