"""The glm step at the participant level: what it models, names, keeps and refuses."""

import numpy as np
import pytest

from tests.e2e.glm.lab import BLOCKS, CONTRASTS, SPACE, events_text, stats_model
from tests.support import set_aside

TASK = "sub-01_task-objects"
ONE, TWO = f"{TASK}_run-1", f"{TASK}_run-2"


def written(lab, pattern="*.nii.gz"):
    return {path: path.stat().st_ino for path in lab.out.glob(f"sub-*/**/{pattern}")}


def test_a_single_run_without_a_run_entity_gets_one_set_of_maps(lab):
    lab.add(TASK), lab.glm()
    stats = ("z", "effect", "variance")
    assert set(written(lab)) == {
        lab.output(TASK, name, stat) for name in CONTRASTS for stat in stats
    }


def test_sessions_are_kept_apart_and_directions_combined(lab):
    runs = [lab.add(f"sub-01_ses-{s}_task-a_dir-{d}") for s, d in ((1, "AP"), (1, "PA"), (2, "AP"))]
    lab.glm()
    first, second, third = (lab.map(run, "face", "effect") for run in runs)
    np.testing.assert_allclose(
        lab.map("sub-01_ses-1_task-a", "face", "effect"), (first + second) / 2, atol=1e-5
    )
    np.testing.assert_array_equal(lab.map("sub-01_ses-2_task-a", "face", "effect"), third)


def test_every_task_with_events_is_modelled_but_not_rest_or_denoised_runs(lab):
    for task in ("a", "b", "movie", "rest", "clean"):
        lab.add(f"sub-01_task-{task}")
    lab.events("sub-01_task-movie").unlink()
    (bold := lab.bold("sub-01_task-clean")).rename(str(bold).replace("preproc_", "denoised_"))
    lab.glm()
    assert {path.name.split("_")[1] for path in written(lab)} == {"task-a", "task-b"}


def test_a_standard_space_is_preferred_and_a_native_one_can_be_chosen(lab):
    lab.add(ONE), lab.add(ONE, space="space-T1w"), lab.glm()
    assert all(SPACE in path.name for path in written(lab))
    lab.glm("--space", "T1w")
    np.testing.assert_array_equal(lab.map(ONE, "face", space="space-T1w"), lab.map(ONE, "face"))


@pytest.mark.parametrize("space", ["", "space-boldref"])
def test_runs_in_their_own_spaces_are_not_combined(lab, space):
    lab.add(ONE), lab.add(TWO), lab.add(ONE, space=space), lab.add(TWO, space=space), lab.glm()
    aligned = lab.map(TWO, "face")
    for path in lab.fmriprep.rglob(f"*{SPACE}*"):
        path.unlink()
    assert "are not combined" in lab.glm().err
    np.testing.assert_array_equal(lab.map(TWO, "face", space=space), aligned)
    assert not lab.output(TASK, "face", space=space).exists()


def test_a_run_under_two_names_counts_once(lab):
    lab.add(ONE), lab.add(TWO, seed=ONE), lab.change_bold(TWO, lambda v: np.multiply(v, 2, v))
    assert f"the same run as {ONE}" in lab.glm().err
    np.testing.assert_array_equal(lab.map(TASK, "face"), lab.map(ONE, "face"))
    assert not lab.contrasts(TWO)
    lab.events(TWO).write_text(events_text({"face": BLOCKS["house"], "house": BLOCKS["face"]}))
    assert "their events differ" in lab.glm(status=65).err


def test_only_what_changed_is_computed_again(lab):
    lab.add(ONE), lab.add(other := "sub-02_task-objects"), lab.glm()
    before = written(lab)
    lab.glm()
    assert written(lab) == before
    lab.events(other).write_text(events_text({"house": BLOCKS["face"], "tool": BLOCKS["house"]}))
    face = lab.map(other, "face")
    lab.glm()
    assert lab.contrasts(other) == {"house", "tool", "houseMinusTool"}
    np.testing.assert_allclose(lab.map(other, "house"), face, atol=1e-4)
    assert written(lab, "sub-01*.nii.gz").items() <= before.items()
    lab.output(ONE, "face").unlink(), lab.glm()
    smoothed = lab.map(ONE, "face")
    lab.glm("--smoothing", 0)
    assert lab.map(ONE, "face").max() < smoothed.max()


def test_another_model_replaces_the_maps_of_its_task_alone(lab):
    lab.add(ONE), lab.add(other := "sub-01_task-other"), lab.glm()
    lab.glm(*lab.model(stats_model() | {"Input": {"task": ["objects"]}}))
    assert lab.contrasts(ONE) == lab.contrasts(TASK) == {"difference"}
    assert not written(lab, f"{TASK}*contrast-face*")
    assert lab.contrasts(other) == CONTRASTS


def test_a_filtered_run_keeps_its_maps_and_a_deleted_one_loses_them(lab):
    lab.add(ONE), lab.add(TWO), lab.glm()
    (path := lab.root / "filter.json").write_text('{"task": {"run": 1}}')
    lab.glm("--bids-filter-file", path)
    np.testing.assert_array_equal(lab.map(TASK, "face"), lab.map(ONE, "face"))
    assert lab.contrasts(TWO) == CONTRASTS
    lab.bold(TWO).unlink(), lab.glm()
    assert not written(lab, f"{TWO}*")


BAD = "sub-00_task-objects_run-2"
FAULTS = {
    "no events": (lambda lab: lab.events(BAD).unlink(), "_events.tsv"),
    "no confounds": (lambda lab: lab.confounds(BAD).unlink(), "no confounds table"),
    "short confounds": (lambda lab: lab.change_confounds(BAD, lambda t: t[:-1]), "89 rows"),
    "no motion": (lambda lab: lab.change_confounds(BAD, lambda t: t.iloc[:, 1:]), "trans_x"),
    "start in ms": (lambda lab: lab.set_sidecar(BAD, StartTime=950), "not milliseconds"),
    "constant": (lambda lab: lab.change_bold(BAD, lambda v: v.fill(7)), "constant or NaN"),
    "demeaned": (lambda lab: lab.change_bold(BAD, lambda v: np.subtract(v, 1000, v)), "demeaned"),
    "truncated": (lambda lab: (p := lab.bold(BAD)).write_bytes(p.read_bytes()[:9000]), "truncated"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_faulty_run_refuses_its_person_and_the_others_finish(lab, kind):
    spoil, remedy = FAULTS[kind]
    lab.add("sub-00_task-earlier"), lab.add(BAD), lab.add(ONE), spoil(lab)
    message = lab.glm(status=65).err
    assert all(part in message for part in ("sub-00: ", BAD, remedy)), message
    assert not (lab.out / "sub-00").exists()
    assert lab.contrasts(ONE) == CONTRASTS


def test_a_run_whose_name_is_the_combinations_is_refused(lab):
    lab.add(TASK), lab.add(TWO)
    assert "Add run-N" in lab.glm(status=65).err


def test_without_events_the_raw_dataset_is_asked_for(lab):
    lab.events(lab.add(ONE)).unlink()
    assert "-d raw=DIR" in lab.glm(status=65).err


def test_a_dry_run_lists_runs_contrasts_and_refusals_and_writes_nothing(lab):
    lab.add(ONE), lab.add(TWO), lab.confounds(lab.add(BAD)).unlink()
    listing = lab.glm("--dry-run").out
    row = next(line for line in listing.splitlines() if "sub-01" in line).split()
    assert row == ["sub-01", "6.0", ONE[7:], TWO[7:], *(f"objects/{c}" for c in sorted(CONTRASTS))]
    assert "Participants left out: 1\nsub-00: " in listing
    assert not lab.out.exists()


def test_the_report_shows_the_design_and_one_that_it_replaces_is_kept(lab):
    lab.add(ONE, {"<b>face": BLOCKS["face"]}), lab.glm(reports=True)
    page = (report := lab.out / "sub-01.html").read_text()
    assert ONE in page and "general linear model" in page and "<b>face" not in page
    assert "z map, measured in a task" in page
    lab.glm("--smoothing", 7, reports=True)
    assert "7 mm smoothing" in report.read_text()
    assert set_aside(lab.out, report.name).read_text() == page


def test_workers_give_the_same_maps(lab):
    lab.add(ONE), lab.add(twin := "sub-02_task-objects_run-1", seed=ONE)
    lab.glm(*lab.model(stats_model()), "--participant-label", "01")
    lab.glm(*lab.model(stats_model()), "--nprocs", 2)
    np.testing.assert_allclose(lab.map(twin, "difference"), lab.map(ONE, "difference"), atol=1e-5)
