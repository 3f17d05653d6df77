"""Events files as labs have them."""

import numpy as np
import pytest

from tests.e2e.glm.lab import BLOCKS, CONTRASTS, HALVES, MASK, Lab, events_text

TASK = "sub-01_task-objects"
ONE, TWO = f"{TASK}_run-1", f"{TASK}_run-2"
CLEAN = events_text()
HEADER, *ROWS = CLEAN.splitlines()
FACE, HOUSE = BLOCKS.values()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("clean"))
    lab.add(ONE), lab.glm()
    return lab.map(ONE, "face")


HARMLESS = {
    "spreadsheet": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\t\t\r\n\r\n",
    "spaces": CLEAN.replace("\t", " \t "),
    "no onset": CLEAN + "n/a\tn/a\tface\n",
    "no duration": CLEAN.replace("70\t12", "70\tn/a"),
    "rows twice": CLEAN + "\n".join(ROWS[:3]),
    "unsorted": "\n".join([HEADER, *ROWS[::-1]]),
    "more columns": "\n".join([f"rt\t{HEADER}", *(f"n/a\t{row}" for row in ROWS)]),
    "after the end": CLEAN + "400\t12\tface\n420\t12\tgoodbye\n",
    "long before": CLEAN + "-90\t12\tface\n",
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_variation_gives_the_clean_maps(lab, clean, kind):
    lab.events(lab.add(ONE)).write_bytes(HARMLESS[kind].encode())
    lab.glm()
    np.testing.assert_allclose(lab.map(ONE, "face"), clean, atol=1e-4)
    assert lab.contrasts(ONE) == CONTRASTS


def test_events_are_inherited_and_the_nearest_file_wins(lab, clean):
    lab.add(ONE), lab.add(TWO, {"tool": FACE})
    lab.events(ONE).rename(lab.raw / "task-objects_events.tsv")
    lab.glm()
    np.testing.assert_array_equal(lab.map(ONE, "face"), clean)
    assert lab.contrasts(TWO) == {"tool"}


@pytest.mark.parametrize(
    "labels",
    [
        {"0": "0", "2-back": "2back"},
        {"go left": "goleft", "Tap/Left": "TapLeft"},
        {"constant": "constant", "csf": "csf"},
        {"[a]*": "a", "01": "01"},
    ],
)
def test_any_text_names_a_trial_type(lab, clean, labels):
    lab.add(ONE, dict(zip(labels, (FACE, HOUSE), strict=True))), lab.glm()
    assert {name for name in lab.contrasts(ONE) if "Minus" not in name} == set(labels.values())
    np.testing.assert_allclose(lab.map(ONE, next(iter(labels.values()))), clean, atol=1e-4)


def test_a_table_of_only_onsets_and_durations_is_one_condition(lab):
    lab.events(lab.add(ONE, {"face": FACE})).write_text(
        "onset\tduration\n10\t12\n70\t12\n130\t12\n"
    )
    lab.glm()
    assert lab.map(ONE, "task")[MASK & HALVES[0]].mean() > 5


def test_a_condition_missing_from_one_run_comes_from_the_others(lab):
    lab.add(ONE), lab.add(TWO, {"house": FACE}), lab.glm()
    assert lab.contrasts(TWO) == {"house"}
    np.testing.assert_array_equal(lab.map(TASK, "face"), lab.map(ONE, "face"))
    both = (lab.map(ONE, "house", "effect") + lab.map(TWO, "house", "effect")) / 2
    np.testing.assert_allclose(lab.map(TASK, "house", "effect"), both, atol=1e-5)


def test_conditions_with_the_same_timing_get_no_map(lab, clean):
    lab.add(ONE, BLOCKS | {"sound": HOUSE})
    assert "timing of trial_type.sound" in lab.glm().err
    assert lab.contrasts(ONE) == {"face"}
    np.testing.assert_allclose(lab.map(ONE, "face"), clean, atol=1e-4)


def test_conditions_with_nearly_the_same_timing_get_no_map(lab):
    lab.add(ONE, BLOCKS | {"sound": np.add(HOUSE, 0.2)})
    assert "nearly that of other regressors" in lab.glm().err
    assert lab.contrasts(ONE) == {"face"}


def test_a_sentence_is_shortened_in_the_name_and_whole_in_the_sidecar(lab, clean):
    sentence = "a cue on the wrong side with no answer to the picture after it " * 4
    lab.add(ONE, {sentence + "left": FACE, sentence + "right": HOUSE}), lab.glm()
    labels = {lab.sidecar(ONE, label)["Contrast"]: label for label in lab.contrasts(ONE)}
    assert len(labels) == 3 and max(map(len, labels.values())) <= 100
    np.testing.assert_allclose(lab.map(ONE, labels[sentence + "left"]), clean, atol=1e-4)


UNUSABLE = {
    "collision": (events_text({"go left": FACE, "go_left": HOUSE}), "contrast-goleft"),
    "collision by case": (events_text({"Face": FACE, "face": HOUSE}), "Rename one"),
    "no letters": (events_text({"+": FACE}), "Rename it"),
    "derivative": (events_text({"a": FACE, "a_derivative": HOUSE}), "Rename it"),
    "onsets in ms": (events_text({"face": np.multiply(FACE, 1000)}), "probably milliseconds"),
    "durations in ms": (events_text(duration=12000), "probably milliseconds"),
    "brief in ms": (events_text({"face": range(5, 170, 9)}, 50), "probably milliseconds"),
    "minutes": (events_text({"face": np.divide(FACE, 60)}, 0.2), "probably minutes"),
    "onsets in minutes": (events_text({"face": np.divide(FACE, 60)}), "probably minutes"),
    "volumes": (events_text({"face": (5, 35, 65), "house": (20, 50, 78)}, 6), "90 volumes"),
    "clock": (events_text({"face": np.add(FACE, 41200)}), "probably clock times"),
    "end times": (
        HEADER + "".join(f"\n{t}\t{t + 2}\tface" for t in range(5, 170, 9)),
        "probably end times",
    ),
    "comma or thousands": (CLEAN.replace("10\t", "10,500\t"), "decimal point"),
    "negative": (CLEAN.replace("10\t12", "10\t-12"), "line 2"),
    "no onset": (CLEAN.replace("onset", "time"), "no column 'onset'"),
    "no trial type": (CLEAN.replace("trial_type", "condition"), "--stats-model"),
    "no rows": (HEADER + "\n", "Fill it in"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_unusable_events_refuse_that_person_alone(lab, clean, kind):
    text, remedy = UNUSABLE[kind]
    lab.add(ONE), (path := lab.events(lab.add("sub-00_task-objects"))).write_text(text)
    message = lab.glm(status=65).err
    assert all(part in message for part in ("sub-00: ", str(path), remedy)), message
    assert not (lab.out / "sub-00").exists()
    np.testing.assert_array_equal(lab.map(ONE, "face"), clean)


def test_names_that_collide_across_runs_are_refused(lab):
    lab.add(ONE, {"go left": FACE}), lab.add(TWO, {"go-left": FACE})
    assert "'go left' and 'go-left'" in lab.glm(status=65).err
