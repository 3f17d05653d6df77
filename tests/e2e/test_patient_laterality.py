import json
import shutil

import numpy as np
import pytest

from rest2task_app.models.bundle import load_bundle
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.population import LANGUAGE_MM
from rest2task_app.simulate.study import save, write_study
from tests.e2e.patients import change_run, file_of, levels, near, predict, sidecar
from tests.support import train


@pytest.fixture(scope="module")
def mirrored(population, tmp_path_factory):
    root = tmp_path_factory.mktemp("mirrored")
    write_study(root, population, ["a"], frames=220, repeats=1, mirrored=["a"])
    return root / "fmriprep"


def story(output, population, stat="z"):
    return read_map(file_of(output, f"contrast-story_stat-{stat}_*.nii.gz"), 0, population.grid)


def shown(output, population):
    """The left less the right hemisphere's mean of the language map, around the network's nodes."""
    values = story(output, population)
    left, right = (
        np.any([near(population, node * (flip, 1, 1), 14) for node in LANGUAGE_MM], 0)
        for flip in (1, -1)
    )
    return values[left].mean() - values[right].mean()


def test_a_typical_person_is_called_left(patients, model, tmp_path):
    predict(patients, tmp_path / "out", "--model", model)
    found = sidecar(tmp_path / "out")["Laterality"]
    assert (found["Side"], found["Region"]) == ("left", "language")
    assert 0 < found["Interval90"][0] <= found["Index"] <= found["Interval90"][1] <= 1
    assert len(found["MapIndex"]) == len(found["ActiveFractions"])
    assert found["CrossValidatedSameSide"] == 1
    assert found["TrainingPeople"] == {"Left": 15, "Bilateral": 0, "Right": 0}
    assert sum(found["Probability"].values()) == pytest.approx(1, abs=0.002)
    assert min(found["Regions"][lobe]["Index"] for lobe in ("frontal", "temporal")) > 0.5
    assert sidecar(tmp_path / "out", "hand")["Laterality"]["Region"] == "cerebrum"


def test_a_mirrored_person_is_drawn_on_the_right_by_a_model_that_saw_only_left(
    mirrored, model, population, tmp_path
):
    predict(mirrored, tmp_path, "--model", model)
    found = sidecar(tmp_path)["Laterality"]
    assert shown(tmp_path, population) < -2
    assert found["Side"] == "right"
    assert found["Interval90"][1] < 0
    assert "laterality" not in levels(tmp_path)
    values, sd = (story(tmp_path, population, stat) for stat in ("z", "sd"))
    assert (population.grid.side[np.argsort(values)[-10:]] > 0).all()
    truth = read_map(file_of(mirrored.with_name("statmaps"), "story*.nii.gz"), 0, population.grid)
    active = np.any([near(population, node * (-1, 1, 1), 16) for node in LANGUAGE_MM], 0)
    # One person's errors go together, so their share inside the interval scatters widely.
    assert np.mean(np.abs(values - truth)[active] < 1.645 * sd[active]) > 0.5


def test_a_lesion_that_hides_the_side_paints_nothing_onto_the_other(
    patients, model, population, tmp_path
):
    lesion = near(population, (-55, -5, 5), 45)
    save(mask := tmp_path / "lesion.nii.gz", population.grid, lesion.astype(np.uint8))
    predict(patients, tmp_path / "intact", "--model", model)
    predict(patients, output := tmp_path / "out", "--model", model, "--lesion-mask", mask)
    right = population.grid.side > 0
    before, after = (story(each, population)[right] for each in (tmp_path / "intact", output))
    assert after.max() < before.max() + 1
    found = sidecar(output)
    assert (found["Laterality"]["Side"], found["Laterality"]["Index"]) == ("undetermined", None)
    assert "assumed" in found["Verdict"]["Checks"]["laterality"]["Finding"]


def test_held_out_maps_have_their_laterality(trained):
    paths = trained.glob("sub-*/func/*story_stat-z_desc-ensemble*.json")
    sides = [json.loads(path.read_text())["Laterality"] for path in paths]
    assert {side["Side"] for side in sides} <= {"left", "undetermined"}
    assert np.median([side["Index"] for side in sides]) > 0.8


def test_the_users_regions_get_an_index_with_their_mirror_images(
    mirrored, model, population, tmp_path
):
    labels = near(population, LANGUAGE_MM[0], 20).astype(np.uint8)  # drawn on the left alone
    save(mask := tmp_path / "broca.nii.gz", population.grid, labels)
    predict(mirrored, tmp_path / "out", "--model", model, "--laterality-regions", mask)
    assert sidecar(tmp_path / "out")["Laterality"]["Regions"]["broca: mask"]["Index"] < -0.5


def test_a_run_that_is_flipped_whole_is_not_called_left(patients, model, tmp_path):
    change_run(patients, lambda run: run[::-1])
    predict(patients, tmp_path / "out", "--model", model)
    found = sidecar(tmp_path / "out")["Laterality"]
    assert found["Side"] in ("right", "undetermined")
    assert max(found["Index"], found["Interval90"][0]) < 0


def test_the_group_mean_gives_no_side(mirrored, trained, tmp_path):
    predict(mirrored, tmp_path, "--model", trained / "models" / "groupmean")
    found = sidecar(tmp_path)["Laterality"]
    assert (found["Side"], found["Interval90"]) == ("undetermined", [-1, 1])
    assert found["Index"] < -0.2
    assert levels(tmp_path)["laterality"] == "caution"


def test_a_tailored_map_follows_the_person(mirrored, model, population, tmp_path):
    bundle = load_bundle(model)
    save(tmp_path / "story.nii.gz", bundle.grid, bundle.fit.mean[1])
    predict(mirrored, tmp_path / "out", "--group-map", tmp_path / "story.nii.gz")
    assert sidecar(tmp_path / "out")["Laterality"]["Side"] == "right"
    assert shown(tmp_path / "out", population) < -2


@pytest.mark.parametrize(("nodes", "side"), [([3], "left"), ([0, 1, 2], "undetermined")])
def test_a_lesion_in_the_network_does_not_move_it_across(
    patients, model, population, tmp_path, nodes, side
):
    lesion = np.any([near(population, node, 16) for node in LANGUAGE_MM[nodes]], 0)
    save(mask := tmp_path / "lesion.nii.gz", population.grid, lesion.astype(np.uint8))
    predict(patients, tmp_path / "out", "--model", model, "--lesion-mask", mask)
    found = sidecar(tmp_path / "out")["Laterality"]
    assert found["Side"] == side
    assert min(found["Index"], found["Interval90"][1]) > 0


def test_task_maps_of_other_people_give_no_side(study, patients, population, tmp_path):
    root = tmp_path / "null"
    shutil.copytree(study / "fmriprep", root / "fmriprep")
    rng = np.random.default_rng(0)
    shutil.copytree(study / "statmaps", root / "statmaps", ignore=shutil.ignore_patterns("*run-2*"))
    for path in sorted(root.glob("statmaps/**/*story*.nii.gz")):
        save(path, population.grid, population.measure(population.person(rng), rng)[1].astype("f4"))
    train(root, root / "out", "--folds", 3, "--contrast", "story")
    predict(patients, tmp_path / "out", "--model", root / "out" / "models" / "ensemble")
    found = sidecar(tmp_path / "out")["Laterality"]
    assert (found["Side"], found["Interval90"]) == ("undetermined", [-1, 1])


def test_a_bundle_holds_no_index_of_any_person(model):
    shapes = {name: values.shape for name, values in load_bundle(model).laterality.items()}
    assert set(shapes.values()) == {(3,), (3, 3), (3, 3, 3)}
