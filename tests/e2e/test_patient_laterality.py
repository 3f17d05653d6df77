import shutil

import numpy as np
import pytest

from rest2task_app.models.bundle import load_bundle
from rest2task_app.simulate.population import LANGUAGE_MM
from rest2task_app.simulate.study import save, write_study
from tests.e2e.patients import change_run, levels, near, predict, sidecar
from tests.support import train


@pytest.fixture(scope="module")
def mirrored(population, tmp_path_factory):
    root = tmp_path_factory.mktemp("mirrored")
    write_study(root, population, ["a"], frames=220, repeats=0, mirrored=["a"])
    return root / "fmriprep"


def test_a_typical_person_is_called_left(patients, model, tmp_path):
    predict(patients, tmp_path / "out", "--model", model)
    found = sidecar(tmp_path / "out")["Laterality"]
    assert found["Side"] == "left"
    assert 0 < found["Interval90"][0] <= found["Index"] <= found["Interval90"][1] <= 1
    assert len(found["MapIndex"]) == len(found["ActiveFractions"])
    assert found["CrossValidatedSameSide"] == 1


def test_a_mirrored_person_is_called_right_by_a_model_that_saw_only_left(mirrored, model, tmp_path):
    result = predict(mirrored, tmp_path, "--model", model)
    found = sidecar(tmp_path)["Laterality"]
    assert np.mean(found["MapIndex"]) > 0.2  # the map itself leans on the group
    assert found["Side"] == "right"
    assert found["Interval90"][1] < 0
    assert levels(tmp_path)["laterality"] == "poor"
    assert "laterality" in result.out


def test_a_run_that_is_flipped_whole_is_not_called_left(patients, model, tmp_path):
    change_run(patients, lambda run: run[::-1])
    predict(patients, tmp_path / "out", "--model", model)
    found = sidecar(tmp_path / "out")["Laterality"]
    assert found["Side"] in ("right", "undetermined")
    assert max(found["Index"], found["Interval90"][0]) < 0


def test_the_group_mean_gives_no_side(mirrored, trained, tmp_path):
    predict(mirrored, tmp_path, "--model", trained / "models" / "groupmean")
    found = sidecar(tmp_path)["Laterality"]
    assert (found["Side"], found["Interval90"]) == ("undetermined", [None, None])
    assert found["Index"] < -0.2


def test_a_tailored_map_gives_no_side_and_warns_of_the_other(mirrored, model, population, tmp_path):
    bundle = load_bundle(model)
    save(tmp_path / "story.nii.gz", bundle.grid, bundle.fit.mean[1])
    predict(mirrored, tmp_path / "out", "--group-map", tmp_path / "story.nii.gz")
    found = sidecar(tmp_path / "out")["Laterality"]
    assert found["Side"] == "undetermined"
    assert found["Index"] < -0.2
    assert levels(tmp_path / "out")["laterality"] == "caution"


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
