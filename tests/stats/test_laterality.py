from dataclasses import replace

import numpy as np
import pytest
import scipy
from nibabel import cifti2

from rest2task_app.signal.grid import VolumeGrid, cifti_grid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.dominance import Calibration, calibrate, estimate_from_rest
from rest2task_app.stats.laterality import (
    PairedRest,
    balanced_curves,
    index_curves,
    resting_indices,
)
from rest2task_app.stats.sides import IndexEstimate

HALF = 300


def voxel_grid(origin=-19.0):
    affine = np.diag([2.0, 2, 2, 1])
    affine[0, 3] = origin
    return VolumeGrid(np.arange(2 * HALF), (20, 6, 5), affine)


def dense_grid():
    left, right = (
        cifti2.BrainModelAxis.from_surface(np.arange(HALF) + 100, 32492, f"cortex_{side}")
        for side in ("left", "right")
    )
    return cifti_grid(left + right)


def parcel_grid():
    return cifti_grid(
        cifti2.ParcelsAxis.from_brain_models(
            [
                (f"{side}{n}", cifti2.BrainModelAxis.from_surface([2 * n, 2 * n + 1], 700, side))
                for side in ("cortex_left", "cortex_right")
                for n in range(HALF)
            ]
        )
    )


@pytest.fixture(scope="module", params=[voxel_grid, dense_grid, parcel_grid])
def grid(request):
    return request.param()


def planted(grid, mirrored=False):
    """Rest with six bilateral networks and one on the left, and a group map that has three."""
    rng, other = np.random.default_rng(0), counterparts(grid)
    networks = (rng.random((7, grid.size)) < 0.15) * (grid.side < 0) * rng.uniform(1, 2, grid.size)
    networks[1:] += networks[1:, other]
    group = 2 * networks[0] + networks[1] + networks[2] + rng.normal(0, 0.1, grid.size)
    networks[0] = networks[0, other] if mirrored else networks[0]
    series = rng.normal(size=(200, 7)) @ networks + rng.normal(size=(200, grid.size))
    times, valid = np.arange(200) * 2.0, np.ones(grid.size, bool)
    return Rest(series.astype(np.float32), valid, times, np.full(200, 2.0)), group[None]


def test_the_index_weighs_what_is_above_the_threshold():
    values = np.zeros(1000)
    values[[0, 999]] = 3, 1
    regions = np.array([np.ones(1000, bool), np.arange(1000) > 0, values == 0])
    whole, without_left, inactive = index_curves(values, np.repeat([-1, 1], 500), regions)
    assert whole == pytest.approx([(3 - 1) / (3 + 1)] * 10)
    assert without_left == pytest.approx([-1] * 10)
    assert np.isnan(inactive).all()


@pytest.mark.parametrize(
    ("index", "sd", "side"),
    [
        (0.5, 0.25, "left"),
        (0.5, 0.26, "undetermined"),
        (-0.5, 0.25, "right"),
        (0, 0.1, "bilateral"),
    ],
)
def test_a_side_needs_the_other_to_be_unlikely(index, sd, side):
    estimate, normal = IndexEstimate.normal(index, sd), scipy.stats.norm(index, sd)
    assert estimate.side == side
    assert [estimate.low, estimate.high] == pytest.approx(normal.interval(0.9), abs=1e-3)
    assert [estimate.left, estimate.right] == pytest.approx([normal.sf(0.2), normal.cdf(-0.2)])


def test_counterparts_mirror_each_other(grid):
    other = counterparts(grid)
    if isinstance(grid, VolumeGrid):
        assert np.allclose(grid.geometry.points[other], grid.geometry.points * (-1, 1, 1))
    else:
        assert other.tolist() == np.roll(np.arange(2 * HALF), HALF).tolist()


def test_counterparts_are_mutual_where_two_voxels_are_equally_near():
    other = counterparts(voxel_grid(origin=-18.5))
    paired = np.flatnonzero(other >= 0)
    assert len(paired) > HALF
    assert (other[other[paired]] == paired).all()


def resting(rest, group, grid):
    return resting_indices(PairedRest.of(rest, grid), group, grid)[0]


def test_the_resting_index_follows_the_person(grid):
    assert resting(*planted(grid), grid) > 0.6
    assert resting(*planted(grid, mirrored=True), grid) < -0.6


def test_the_resting_index_knows_no_side(grid):
    (rest, group), other = planted(grid), counterparts(grid)
    index = resting(rest, group, grid)
    flipped = replace(rest, series=rest.series[:, other])
    assert resting(rest, group[:, other], grid) == pytest.approx(index, abs=1e-4)
    assert resting(flipped, group, grid) == pytest.approx(-index, abs=1e-4)


def test_a_gap_does_not_tip_the_index_of_a_symmetric_map(grid):
    values = np.random.default_rng(0).normal(size=grid.size)
    values += values[counterparts(grid)]
    values[(grid.side < 0) & (values > 2)] = np.nan
    everywhere = np.ones((1, grid.size), bool)
    assert index_curves(values, grid.side, everywhere).mean() < -0.5
    assert balanced_curves(values, grid, everywhere)[0] == pytest.approx(np.zeros(10), abs=1e-9)


def people(rng, count, right, shown=0.5):
    """Measured, resting and predicted indices. Every prediction is on the left."""
    sign, own = np.where(rng.random(count) < right, -1, 1), rng.normal(0, 0.1, count)
    noise = rng.normal(0, 0.08, (3, count))
    return np.column_stack([sign * (0.6 + own), sign * (shown + own), 0.7 + own / 2]) + noise.T


def calls(training, unseen):
    calibration = Calibration.from_arrays(calibrate(training[:, None]), 0)
    return [
        estimate_from_rest(resting, predicted, calibration, None)[0]
        for _, resting, predicted in unseen
    ]


@pytest.mark.parametrize("right", [0, 0.1, 0.3])
@pytest.mark.parametrize(("side", "share"), [("left", 0), ("right", 1)])
def test_the_side_follows_the_person_and_the_interval_holds(right, side, share):
    rng, found, held = np.random.default_rng(1), [], []
    for _ in range(10):
        unseen = people(rng, 20, share)
        found += (own := calls(people(rng, 40, right), unseen))
        held += [one.low <= y <= one.high for one, y in zip(own, unseen[:, 0], strict=True)]
    assert {one.side for one in found} <= {side, "undetermined"}
    assert np.mean([one.side == side for one in found]) > 0.8
    assert np.mean(held) > 0.85
    assert np.median([one.high - one.low for one in found]) < 0.7


@pytest.mark.parametrize("right", [0, 0.1, 0.3])
def test_rest_that_does_not_show_the_side_gives_no_call(right):
    rng = np.random.default_rng(2)
    found = calls(people(rng, 60, right, shown=0), people(rng, 100, 1, shown=0))
    assert {one.side for one in found} == {"undetermined"}
    assert max(one.low for one in found) < 0


def test_rest_unlike_either_side_gives_no_call():
    (found,) = calls(people(np.random.default_rng(3), 40, 0, shown=0.9), [(0, 0.2, 0.7)])
    assert (found.side, found.low, found.high) == ("undetermined", -1, 1)


def test_a_bilateral_contrast_is_called_bilateral():
    training = np.random.default_rng(4).normal(0, 0.04, (40, 3))
    assert calls(training, [(0, 0.01, 0.02)])[0].side == "bilateral"


def test_few_people_give_no_calibration_and_leave_no_values():
    training = people(np.random.default_rng(5), 3, 0)
    (found,) = calls(training, training[:1])
    assert found.side == "undetermined"
    assert found.to_json()["Interval90"] == [None, None]
    assert not calibrate(training[:, None])["mean"].any()


def test_agreement_is_that_of_predicted_and_measured_indices():
    training = people(np.random.default_rng(6), 40, 0.2)
    found = Calibration.from_arrays(calibrate(training[:, None]), 0)
    assert found.agreement == pytest.approx(np.corrcoef(training[:, 0], training[:, 2])[0, 1])
    assert found.same_side == np.mean(training[:, 0] > 0)
