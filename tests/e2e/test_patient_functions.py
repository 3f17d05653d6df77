"""The participant level with no model and no group map, on planted networks."""

import copy

import numpy as np
import pytest

from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.population import LANGUAGE_MM
from rest2task_app.simulate.study import save
from rest2task_app.stats.scores import correlation
from testdata import faults
from tests.e2e.patients import file_of, levels, near, predict, sidecar, states
from tests.support import maps_of

# Each lies some millimetres beside its seeds, so the map must come from the rest.
PLANTED = {
    "hand": ((-36, -26, 56), (-48, -30, 46)),
    "foot": ((-8, -32, 66), (-8, -8, 52)),
    "tongue": ((-56, -8, 30), (-40, -8, 12)),
    "vision": ((-10, -84, 4), (-26, -88, 10)),
    "hearing": ((-46, -24, 10), (-24, 50, 10)),
}
BUILT_IN = ["language", "hand", "foot", "tongue", "vision"]


@pytest.fixture(scope="module")
def people(population):
    """The usual population, with a network for each function in place of five of its own."""
    changed = copy.copy(population)
    changed.nodes = population.nodes.copy()
    pairs = np.array([*PLANTED.values()])
    changed.nodes[1 : len(pairs) + 1] = np.concatenate([pairs, pairs * (-1, 1, 1)], 1)
    return changed


@pytest.fixture(scope="module")
def clinic(people, tmp_path_factory):
    root = tmp_path_factory.mktemp("clinic")
    faults.write_scan(root, people, "a")
    faults.write_scan(root, people, "right", mirrored=True)
    faults.write_scan(root, people, "noise", faults.smooth_noise)
    return root


@pytest.fixture(scope="module")
def mapped(clinic, tmp_path_factory):
    predict(clinic, output := tmp_path_factory.mktemp("mapped"), reports=True)
    return output


def values_of(output, people, name, stat="z"):
    return read_map(file_of(output, f"contrast-{name}_stat-{stat}_*.nii.gz"), 0, people.grid)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_function_finds_its_own_network(mapped, people, name):
    values = values_of(mapped, people, name)
    fits = [correlation(values, network) for network in people.networks_at(people.grid.points)]
    assert np.argmax(fits) == BUILT_IN.index(name)
    assert max(fits) > 0.5
    assert 0 < np.median(values_of(mapped, people, name, "sd")) < values.max() / 3
    assert sidecar(mapped, name)["Verdict"]["Level"] == "good"


def test_the_report_says_that_these_are_networks_and_where_the_seeds_come_from(mapped):
    page = (mapped / "sub-a.html").read_text()
    assert "resting networks, not task activations" in page
    assert "10.1038/s41597-022-01645-3" in page


def test_the_side_comes_from_the_person_and_only_language_has_one(clinic, mapped, tmp_path):
    predict(clinic, tmp_path, "--function", "language", label="right")
    assert sidecar(mapped, "language")["Laterality"]["Side"] == "left"
    assert sidecar(tmp_path, "language", "right")["Laterality"]["Side"] == "right"
    assert sidecar(mapped, "hand")["Laterality"]["Side"] == "undetermined"


def test_a_map_is_the_same_whichever_functions_are_chosen(clinic, mapped, tmp_path):
    predict(clinic, tmp_path, "--function", "hand")
    ((name, values),) = maps_of(tmp_path, desc="seeded").items()
    np.testing.assert_array_equal(values, maps_of(mapped, desc="seeded")[name])
    before = states(tmp_path)
    predict(clinic, tmp_path, "--function", "hand")
    assert states(tmp_path) == before


def test_noise_is_poor_and_gets_no_side(clinic, tmp_path):
    predict(clinic, tmp_path, "--function", "language", label="noise")
    assert levels(tmp_path, "language", "noise")["resting networks"] == "poor"
    assert sidecar(tmp_path, "language", "noise")["Laterality"]["Side"] == "undetermined"


def test_seeds_in_a_lesion_give_way_and_the_side_does_not_cross(clinic, mapped, people, tmp_path):
    lesion = near(people, LANGUAGE_MM[0], 28)
    save(mask := tmp_path / "lesion.nii.gz", people.grid, lesion.astype(np.uint8))
    predict(clinic, output := tmp_path / "out", "--function", "language", "--lesion-mask", mask)
    values = values_of(output, people, "language")
    np.testing.assert_array_equal(np.isnan(values), lesion)
    assert correlation(values, values_of(mapped, people, "language")) > 0.8
    assert sidecar(output, "language")["Laterality"]["Side"] in ("left", "undetermined")


def test_a_function_of_ones_own(clinic, people, tmp_path):
    (own := tmp_path / "own.toml").write_text('name = "hearing"\nseeds = [[-46, -22, 8]]\n')
    predict(clinic, output := tmp_path / "out", "--function", own)
    values = values_of(output, people, "hearing")
    distant = near(people, PLANTED["hearing"][1], 12)
    assert values[distant].mean() > np.quantile(values, 0.9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name = "x"\nseeds = [[1, 2]]', "seeds"),
        ('name = "a b"\nseeds = [[1, 2, 3]]', "name"),
        ('name = "Hand"\nseeds = [[1, 2, 3]]', "another function"),
        ("name = x", "not TOML"),
    ],
)
def test_a_faulty_definition_is_refused_by_its_cause(clinic, tmp_path, text, cause):
    (own := tmp_path / "own.toml").write_text(text)
    result = predict(clinic, tmp_path / "out", "--function", own, status=65)
    assert cause in result.err and str(own) in result.err


def test_seeds_without_signal_give_no_map_and_say_so(clinic, tmp_path):
    (own := tmp_path / "own.toml").write_text('name = "air"\nseeds = [[110, 110, 110]]\n')
    alone = predict(clinic, output := tmp_path / "out", "--function", own, status=65)
    assert "no signal at any seed of air" in alone.err
    assert "seeds (rest/air)" in predict(clinic, output, "--function", own, "hand").out
    assert len(maps_of(output, desc="seeded")) == 1
