"""Turning a map towards a person's side, and the laterality of measured maps."""

import numpy as np
import pytest

from rest2task_app.models.following import Turn
from rest2task_app.models.sidedness import Sides
from rest2task_app.signal.maps import Contrast
from rest2task_app.simulate.population import LANGUAGE_MM
from tests.e2e.patients import near

STORY = Contrast("language", "story", "z")


@pytest.fixture(scope="module")
def group(population):
    return population.loadings @ population.networks_at(population.grid.points)


def around_nodes(population, values, flip):
    nodes = LANGUAGE_MM * (flip, 1, 1)
    return values[np.any([near(population, node, 14) for node in nodes], 0)].mean()


@pytest.mark.parametrize(
    ("index", "asymmetry"), [(1, 1), (0.5, 1), (0, 0), (-0.25, -0.5), (-1, -1)]
)
def test_a_language_map_takes_the_persons_asymmetry(population, group, index, asymmetry):
    turned = Turn.of(index, population.grid, np.ones(population.grid.size, bool)).maps(group, group)
    before, after = (
        around_nodes(population, maps[1], 1) - around_nodes(population, maps[1], -1)
        for maps in (group, turned)
    )
    assert after / before == pytest.approx(asymmetry, abs=0.15)  # no voxel mirrors another exactly
    np.testing.assert_array_equal(turned[[0, 2]], group[[0, 2]])


def test_a_measured_map_is_judged_by_lobe_and_without_the_cerebellum(population):
    frontal, temporal = near(population, (-50, 22, 10), 20), near(population, (54, -42, 2), 20)
    cerebellum = near(population, (30, -66, -40), 25)
    noise = np.random.default_rng(0).normal(0, 0.1, population.grid.size)
    sides = Sides(population.grid)
    crossed = sides.of_measured(noise + 8 * (frontal | temporal), STORY)
    assert crossed.parts["frontal"].index > 0.9 and crossed.parts["temporal"].index < -0.9
    hand = near(population, (-40, -20, 60), 20)
    moved = sides.of_measured(noise + 8 * (hand | cerebellum), Contrast("motor", "hand", "z"))
    assert (moved.region, moved.side) == ("cerebrum", "left")


def test_a_measured_maps_name_decides_the_region_of_its_side(population, group):
    found = Sides(population.grid).of_measured(group[1], Contrast("wm", "twoBack", "z"))
    assert found.region == "cerebrum" and found.parts["language"].index > 0.5


def test_a_gap_in_the_language_regions_leaves_a_measured_map_without_a_side(population, group):
    holed = np.where(near(population, (-52, 10, 0), 40), np.nan, group[1])
    assert Sides(population.grid).of_measured(group[1], STORY).side == "left"
    assert Sides(population.grid).of_measured(holed, STORY).side == "undetermined"
