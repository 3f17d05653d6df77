import shutil

import numpy as np
import pandas as pd
import pytest

from rest2task_app.models.bundle import load_bundle
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import SPACE, save, write_study
from rest2task_app.study.store import FeatureStore
from tests.e2e.patients import change_run, file_of, levels, near, predict, sidecar, states, volume
from tests.support import maps_of, rest2task


@pytest.fixture(scope="module")
def intact(newcomers, model, tmp_path_factory):
    output = tmp_path_factory.mktemp("intact")
    rest2task(newcomers / "fmriprep", output, "participant", "--model", model)
    return output


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def computed(monkeypatch):
    """The visits whose rest has been read."""
    visits, load = [], FeatureStore.rest

    def counted(store, visit, grid, **options):
        visits.append(str(visit))
        return load(store, visit, grid, **options)

    monkeypatch.setattr(FeatureStore, "rest", counted)
    return visits


@pytest.mark.parametrize("kind", ["zero", "nearly constant", "option", "dataset"])
def test_a_lesion_is_nan_and_the_rest_hardly_changes(
    patients, model, population, intact, out, kind
):
    lesion = near(population, (35, -20, 30), 25)
    gap, options = volume(population, lesion) > 0, []
    if kind in ("zero", "nearly constant"):
        flicker = (kind != "zero") * np.random.default_rng(0).normal(500, 0.1, (gap.sum(), 220))

        def damage(run):
            run[gap] = flicker
            return run

        change_run(patients, damage)
    else:
        mask = patients / "sub-a" / "anat" / f"sub-a_{SPACE}_label-lesion_roi.nii.gz"
        mask = mask if kind == "dataset" else out.parent / "lesion.nii.gz"
        save(mask, population.grid, lesion.astype(np.uint8))
        options = ["--lesion-mask", mask] if kind == "option" else []
    predict(patients, out, "--model", model, *options)

    bundle, kept = load_bundle(model), volume(population, ~lesion) > 0
    pairs = zip(maps_of(out).values(), maps_of(intact, "a").values(), bundle.fit.mean, strict=True)
    for after, before, mean in pairs:
        group = np.asarray(bundle.grid.image(mean).dataobj)
        assert np.array_equal(np.isnan(after), gap)
        assert np.corrcoef(after[kept], before[kept])[0, 1] > 0.995
        assert np.corrcoef((after - group)[kept], (before - group)[kept])[0, 1] > 0.95
    assert all(np.array_equal(np.isnan(sd), gap) for sd in maps_of(out, stat="sd").values())
    assert levels(out)["coverage"] == "caution"


def test_ordinary_unseen_people_pass(intact):
    for label in "ab":
        assert sidecar(intact, label=label)["Verdict"]["Level"] == "good"
        assert sidecar(intact, label=label)["SeenInTraining"] is False


@pytest.mark.parametrize(("frames", "level"), [(170, "caution"), (110, "poor")])
def test_short_rest_is_flagged(population, model, tmp_path, out, frames, level):
    write_study(tmp_path, population, ["a"], frames, repeats=0)
    predict(tmp_path / "fmriprep", out, "--model", model)
    assert levels(out)["usable rest"] == level


def test_too_little_rest_is_refused(population, model, tmp_path, out):
    write_study(tmp_path, population, ["a"], 60, repeats=0)
    assert "usable minutes" in predict(tmp_path / "fmriprep", out, "--model", model, status=65).err
    assert not maps_of(out)


def test_motion_is_flagged(patients, model, out):
    table = pd.read_csv(path := file_of(patients, "timeseries.tsv"), sep="\t")
    table.assign(framewise_displacement=0.4).to_csv(path, sep="\t", index=False)
    predict(patients, out, "--model", model)
    assert levels(out)["head motion"] == "caution"


def test_a_short_field_of_view_is_flagged(patients, model, out):
    change_run(patients, lambda run: run * (np.arange(run.shape[2]) > 6)[:, None])
    predict(patients, out, "--model", model)
    assert levels(out)["coverage"] == "poor"


def test_a_person_from_another_population_is_flagged(model, tmp_path, out):
    write_study(tmp_path, Population(mm=10, networks=12, seed=1), ["a"], 220, repeats=0)
    predict(tmp_path / "fmriprep", out, "--model", model)
    assert levels(out)["distance from training data"] == "poor"
    assert levels(out)["resting networks"] == "good"


def test_out_of_fold_maps_are_never_replaced(study, trained, patients, out):
    shutil.copytree(trained, out, ignore=shutil.ignore_patterns(".cache"))
    before = states(out / "sub-01")
    assert "were kept" in predict(study / "fmriprep", out, label="01").out
    predict(study / "fmriprep", out, "--model", trained / "models" / "ensemble", label="01")
    assert states(out / "sub-01") == before


def test_a_person_that_the_model_saw_is_flagged(study, model, out):
    predict(study / "fmriprep", out, "--model", model, label="01")
    assert sidecar(out, label="01")["SeenInTraining"] is True
    assert levels(out, label="01")["model"] == "caution"


def test_a_model_for_another_space_is_refused(patients, model, out):
    for path in list(patients.glob(f"sub-a/func/*{SPACE}*")):
        path.rename(path.with_name(path.name.replace(SPACE, "space-MNI152NLin6Asym")))
    message = predict(patients, out, "--model", model, status=65).err
    assert "MNI152NLin6Asym" in message
    assert "MNI152NLin2009cAsym" in message
    assert not maps_of(out)


def test_sessions_are_predicted_apart_and_a_bad_one_stops_no_other(patients, model, intact, out):
    for session, label in (("1", "a"), ("2", "b"), ("3", "b")):
        (folder := patients / "sub-c" / f"ses-{session}" / "func").mkdir(parents=True)
        for path in patients.glob(f"sub-{label}/func/*"):
            shutil.copy(path, folder / path.name.replace(f"sub-{label}", f"sub-c_ses-{session}"))
    file_of(patients, "ses-3*timeseries.tsv", "c").unlink()
    result = predict(patients, out, "--model", model, label="c", status=65)
    assert "ses-3" in result.err
    assert np.allclose(list(maps_of(out).values()), list(maps_of(intact).values()), atol=1e-4)


def test_the_task_of_an_input_run_is_not_predicted(patients, model, out):
    for path in list(patients.glob("sub-a/func/*")):
        path.rename(path.with_name(path.name.replace("task-rest", "task-motor")))
    predict(patients, out, "--model", model, "--task-id", "motor")
    assert [name.split("_")[1] for name in maps_of(out)] == ["task-emotion", "task-language"]


def test_a_rerun_computes_only_what_is_missing_or_changed(patients, model, out, computed):
    def rerun(*options):
        computed.clear()
        result = rest2task(patients, out, "participant", "--model", model, *options)
        assert result.out.count("sub-") == 2
        return list(computed)

    predict(patients, out, "--model", model)
    assert rerun() == ["sub-b"]
    before, maps = states(out), maps_of(out)
    assert rerun("--mem-mb", 4000) == []
    assert states(out) == before

    file_of(out, "hand_stat-z*.nii.gz").unlink()
    file_of(out, "hand_stat-z*.nii.gz", "b").write_bytes(b"cut short")
    assert rerun() == ["sub-a", "sub-b"]
    assert np.array_equal(list(maps_of(out).values()), list(maps.values()))

    change_run(patients, lambda run: run * (np.arange(run.shape[2]) < 13)[:, None])
    assert rerun() == ["sub-a"]
    assert all(np.isnan(values).any() for values in maps_of(out, "a").values())


def test_a_rerun_makes_a_missing_report(patients, model, out, computed):
    predict(patients, out, "--model", model)
    predict(patients, out, "--model", model, reports=True)
    predict(patients, out, "--model", model, reports=True)
    assert len(computed) == 2
    assert sidecar(out)["Laterality"]["Reason"].split("'")[-1] in (out / "sub-a.html").read_text()
