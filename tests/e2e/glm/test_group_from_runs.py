"""The group level on a simulated study that has only BOLD and events."""

import json
import shutil

import numpy as np
import pytest

from rest2task_app.simulate.study import write_study
from tests.e2e.glm.lab import stats_model, weighted
from tests.e2e.glm.tasks import write_tasks
from tests.support import maps_of, rest2task, set_aside, table

LABELS = [f"{number:02d}" for number in range(1, 14)]
FEW = ("--participant-label", *LABELS[:4])
QUICK = (*FEW, "--folds", 2, "--method", "groupmean")


@pytest.fixture(scope="module")
def site(population, tmp_path_factory):
    """sub-13 has faulty events."""
    root = tmp_path_factory.mktemp("site")
    people = write_study(root, population, LABELS, frames=200, repeats=0)
    write_tasks(root, population, people, tasks=("language", "motor"), frames=100)
    next(root.rglob("sub-13*motor_run-2_events.tsv")).write_text("time\tlength\n1\t2\n")
    return root, people


def run(site, output, level, *options, **checks):
    root, _ = site
    return rest2task(
        root / "fmriprep", output, level, "-d", f"raw={root / 'raw'}", *options, **checks
    )


def motor_model(folder, name, weight=1):
    model = stats_model(Contrasts=[weighted(name, hand=weight)]) | {"Input": {"task": "motor"}}
    (path := folder / f"{name}{weight}_smdl.json").write_text(json.dumps(model))
    return "--stats-model", path


def scored(output):
    return {f"{row.task}/{row.contrast}" for row in table(output, "metrics").itertuples()}


def test_one_command_goes_from_runs_to_a_model_that_beats_the_group_mean(
    site, population, tmp_path
):
    run(site, tmp_path, "group", "--folds", 3, reports=True)
    overall = table(tmp_path, "overall").set_index("method")
    print(overall[["r", "individual_r"]])
    assert overall.loc["ensemble", "r"] > overall.loc["groupmean", "r"] + 0.01
    assert overall.loc["ensemble", "individual_r"] > 0.2
    assert (tmp_path / "models" / "ensemble" / "model.json").exists()

    combined = next(
        z for name, z in maps_of(tmp_path, "01", "measured").items() if "motor_space" in name
    )
    truth = site[1]["01"].activation[2]
    assert np.corrcoef(combined.ravel("F")[population.grid.index], truth)[0, 1] > 0.8
    (excluded,) = table(tmp_path, "exclusions").itertuples()
    assert excluded.participant_id == "sub-13" and "run-2_events.tsv" in excluded.reason
    assert "general linear model" in (tmp_path / "logs" / "CITATION.md").read_text()
    page = (tmp_path / "group.html").read_text()
    assert "task-motor_run-1" in page and "task-language_run-1" in page


def test_a_dry_run_lists_each_persons_contrasts_and_writes_nothing(site, tmp_path):
    listing = run(site, tmp_path / "out", "group", "--dry-run").out
    assert listing.count("task-rest language/story motor/hand") == 12
    assert "Participants left out: 1\nsub-13: " in listing
    assert not (tmp_path / "out").exists()


def test_a_contrast_is_never_predicted_from_the_run_that_measured_it(site, tmp_path):
    run(site, tmp_path, "group", *QUICK, "--task-id", "motor")
    assert scored(tmp_path) == {"language/story"}
    assert all("language" in name for name in maps_of(tmp_path, desc="groupmean"))


def test_a_contrast_is_learnt_from_the_other_run_of_the_input_task(site, tmp_path):
    (path := tmp_path / "filter.json").write_text('{"bold": {"run": 1}}')
    options = (*QUICK, "--task-id", "motor", "--bids-filter-file", path, "--contrast", "hand")
    run(site, out := tmp_path / "out", "group", *options)
    folds = table(out, "folds").set_index("participant_id")["fold"]
    others = folds.index[folds != folds["sub-01"]]
    measured = maps_of(out, desc="measured")
    second = [z for name, z in measured.items() if name[:6] in others and "motor_run-2" in name]
    (mean,) = maps_of(out, "01", "groupmean").values()
    np.testing.assert_allclose(mean, np.mean(second, axis=0), atol=0.02)


def test_the_participant_levels_maps_are_used_and_completed_with_their_model(site, tmp_path):
    model = motor_model(tmp_path, "tapping")
    run(site, out := tmp_path / "out", "participant", "--steps", "glm", *FEW[:3], *model)
    before = {path: path.stat().st_ino for path in out.rglob("*measured*.nii.gz")}
    model[1].unlink()
    run(site, out, "group", *QUICK)
    assert scored(out) == {"motor/tapping"}
    assert len(table(out, "folds")) == 4
    assert all(path.stat().st_ino == inode for path, inode in before.items())

    shutil.rmtree(out / "group")
    rest2task(site[0] / "fmriprep", out, "group", *QUICK)  # with no events at hand
    assert scored(out) == {"motor/tapping"}


def test_maps_of_an_earlier_model_are_not_trained_on(site, tmp_path):
    run(site, out := tmp_path / "out", "group", *QUICK)
    run(site, out, "group", *QUICK, *motor_model(tmp_path, "tapping"))
    assert scored(out) == {"motor/tapping"}
    run(site, out, "group", *QUICK)
    assert scored(out) == {"language/story", "motor/hand"}


def test_maps_of_different_models_are_never_mixed(site, tmp_path):
    out, glm = tmp_path / "out", ("participant", "--steps", "glm", "--participant-label")
    run(site, out, *glm, "01", *motor_model(tmp_path, "tapping"))
    run(site, out, *glm, "02", *motor_model(tmp_path, "tapping", -1))
    for output, options in ((out, ()), (tmp_path / "other", ("-d", f"statmaps={out}"))):
        message = run(site, output, "group", *QUICK, *options, status=65).err
        assert "different first-level models (they differ in StatsModel)" in message


def test_glm_and_predict_run_together(site, model, tmp_path):
    options = ("--steps", "glm", "predict", "--model", model, "--participant-label", "12", "13")
    assert "sub-13: " in run(site, tmp_path, "participant", *options, status=65).err
    assert len(maps_of(tmp_path, "12", "measured")) == 6
    assert len(maps_of(tmp_path, "12")) == len(maps_of(tmp_path, "13")) == 3


def test_a_report_of_designs_never_replaces_one_of_predictions(site, model, tmp_path):
    who = "participant", "--participant-label", "12"
    run(site, tmp_path, *who, "--model", model, reports=True)
    run(site, tmp_path, *who, "--steps", "glm", reports=True)
    assert "Task maps from resting-state fMRI" in (tmp_path / "sub-12.html").read_text()


def test_a_person_whom_glm_now_refuses_has_no_current_map(site, tmp_path):
    who = "participant", "--steps", "glm", "--participant-label", "01"
    run(site, tmp_path, *who)
    before = maps_of(tmp_path, "01", "measured")
    run(site, tmp_path, *who, "--task-fd-threshold", 0.001, status=65)
    assert not maps_of(tmp_path, "01", "measured")
    assert all(set_aside(tmp_path, f"sub-01/func/{name}") for name in before)
