"""Without a stats model: which trial types are the baseline, and which contrasts there are."""

import numpy as np
import pytest

from tests.e2e.glm.lab import BLOCKS, FRAMES, PERCENT, TR, stats_model, weighted
from tests.e2e.glm.tasks import response

TASK = "sub-01_task-objects"
ONE, TWO = f"{TASK}_run-1", f"{TASK}_run-2"
TIMES = TR * np.arange(FRAMES)
UNSMOOTHED = ("--smoothing", 0)


def filled(lab, kinds, seconds=12):
    """A run without a gap, in whose first half the image responds to faces."""
    onsets = np.arange(0, TR * FRAMES, seconds)
    kinds = np.resize(kinds, len(onsets))
    lab.add(ONE), lab.write_events(ONE, onset=onsets, duration=seconds, trial_type=kinds)
    lab.plant(ONE, PERCENT * response(TIMES, onsets[kinds == "face"], seconds))


@pytest.mark.parametrize(
    "name", ["fix", "Fixation", "rest_block", "ITI", "fixCross2", "+", "NULL", "n/a", "", "off"]
)
def test_rows_that_list_the_baseline_change_nothing(lab, name):
    filled(lab, [name, "face", "house"]), lab.glm(*UNSMOOTHED)
    assert lab.contrasts(ONE) == {"face", "house", "faceMinusHouse"}
    assert lab.halves(ONE, "face") == pytest.approx([PERCENT, 0], abs=0.04)
    assert len(lab.design(ONE).filter(like="trial_type").columns) == 4
    assert "taken as the baseline" in " ".join(lab.design_sidecar(ONE)["Notes"])


def test_a_run_without_a_baseline_gives_only_the_difference(lab):
    filled(lab, ["face", "control"], 30)
    assert "no baseline" in lab.glm(*UNSMOOTHED).err
    assert lab.contrasts(ONE) == {"faceMinusControl"}
    assert lab.halves(ONE, "faceMinusControl") == pytest.approx([PERCENT, 0], abs=0.04)


def test_a_stats_model_gets_the_weak_contrast_that_it_asks_for(lab):
    filled(lab, ["face", "control"], 30)
    assert "little power" in lab.glm(*lab.model(stats_model(Contrasts=[weighted("a", face=1)]))).err
    assert lab.contrasts(ONE) == {"a"}


def test_many_conditions_without_a_baseline_are_each_compared_with_the_others(lab):
    kinds = ["face", "b", "c", "d", "e"]
    filled(lab, kinds), lab.glm(*UNSMOOTHED)
    assert lab.contrasts(ONE) == {f"{kind}MinusOthers" for kind in kinds}
    assert lab.halves(ONE, "faceMinusOthers")[0] == pytest.approx(PERCENT, abs=0.04)
    assert lab.halves(ONE, "bMinusOthers")[0] == pytest.approx(-PERCENT / 4, abs=0.04)


@pytest.mark.parametrize("name", ["junk", "NULL", "junk_trial", "", "n/a"])
def test_rows_of_no_interest_are_modelled_and_get_no_map(lab, name):
    face, other = BLOCKS.values()
    lab.add(ONE, {"face": face, name: other})
    lab.plant(ONE, PERCENT * response(TIMES, face, 12) + 3 * response(TIMES, other, 12))
    lab.glm(*UNSMOOTHED)
    assert lab.contrasts(ONE) == {"face"}
    assert lab.halves(ONE, "face") == pytest.approx([PERCENT, 0], abs=0.04)


def test_a_difference_is_the_first_condition_minus_the_second(lab):
    lab.add(ONE, noise=0.05), lab.add(TWO, noise=0.05), lab.glm(*UNSMOOTHED)
    assert lab.halves(TASK, "faceMinusHouse") == pytest.approx([PERCENT, -PERCENT], rel=0.02)


def test_differences_are_bounded_by_the_conditions_of_all_runs(lab):
    blocks = {name: (10 + 20 * k, 95 + 20 * k) for k, name in enumerate("abcd")}
    lab.add(ONE, blocks | {"junk": (3,), "fix": (170,)}, duration=6), lab.glm()
    pairs = {"aMinusB", "aMinusC", "aMinusD", "bMinusC", "bMinusD", "cMinusD"}
    assert lab.contrasts(ONE) == {*"abcd", *pairs}
    lab.add(TWO, {"e": BLOCKS["face"]}), lab.glm()
    assert lab.contrasts(TASK) == {*"abcde"}


def test_a_trial_type_keeps_a_name_that_a_difference_would_have(lab):
    lab.add(ONE, {"a": (10, 90), "b": (40, 120), "a minus b": (65, 150)}), lab.glm()
    assert lab.sidecar(ONE, "aminusb")["Contrast"] == "a minus b"
    assert "aMinusB" not in lab.contrasts(ONE)
