"""Breathing in the motion parameters, and a tissue signal that is empty."""

import json
import shutil

import numpy as np
import pytest

from rest2task_app.signal.motion import MOTION
from tests.e2e.inputs.folders import predict, sidecar_of, write_json

ONLY_A = ("--participant-label", "a")


def breathe(run, mm):
    """At 0.3 Hz, on a scan with a TR of 0.8 s."""

    def change(table):
        table["trans_y"] += mm * np.sin(2 * np.pi * 0.3 * 0.8 * table.index)
        steps = table[list(MOTION)].diff().abs() * [1, 1, 1, 50, 50, 50]
        return table.assign(framewise_displacement=steps.sum(axis=1, min_count=1))

    run.edit_table(change)
    write_json(run.sidecar, {"RepetitionTime": 0.8})


def with_denoising(model, folder, change):
    shutil.copytree(model, folder)
    card = json.loads((folder / "model.json").read_text())
    write_json(folder / "model.json", card | {"denoising": change(card["denoising"])})
    return folder


@pytest.fixture
def unfiltered(model, tmp_path):
    return with_denoising(model, tmp_path / "none", lambda it: it | {"motion_filter": "none"})


@pytest.fixture
def earlier(model, tmp_path):
    """A model whose card is from before there was a filter."""
    kept = ("strategy", "fd_threshold", "high_pass", "dummy_scans")
    return with_denoising(model, tmp_path / "earlier", lambda it: {key: it[key] for key in kept})


def test_a_still_patient_who_breathes_is_accepted(run, model, earlier, unfiltered, clean, tmp_path):
    breathe(run, 0.6)
    for name, folder in (("new", model), ("old", earlier)):
        _, maps = predict(run.root, tmp_path / name, folder, *ONLY_A)
        sidecar = sidecar_of(tmp_path / name)
        assert sidecar["UsableMinutes"] > 0.95 * 220 * 0.8 / 60
        assert sidecar["Verdict"]["Checks"]["head motion"]["Level"] == "good"
        assert sidecar["Denoising"]["motion_filter"] == "notch"
        assert np.corrcoef(maps[clean != 0], clean[clean != 0])[0, 1] > 0.95
    result, _ = predict(run.root, tmp_path / "refused", unfiltered, *ONLY_A, status=65)
    assert "censored for motion" in result.err


def test_an_earlier_model_censors_as_it_did(run, model, earlier, unfiltered, tmp_path):
    breathe(run, 0.33)
    _, before = predict(run.root, tmp_path / "before", unfiltered, *ONLY_A)
    _, now = predict(run.root, tmp_path / "now", earlier, *ONLY_A, "--denoise", "default")
    np.testing.assert_array_equal(now, before)
    predict(run.root, tmp_path / "new", model, *ONLY_A)
    minutes = [sidecar_of(tmp_path / name)["UsableMinutes"] for name in ("now", "new")]
    assert minutes[0] < 0.95 * minutes[1]


@pytest.mark.parametrize("value", [np.nan, 0])
def test_an_empty_tissue_signal_is_left_out_and_named(value, run, model, tmp_path):
    run.edit_table(lambda table: table.assign(csf=table.white_matter))
    _, without = predict(run.root, tmp_path / "without", model, *ONLY_A)
    run.edit_table(lambda table: table.assign(csf=value))
    _, maps = predict(run.root, output := tmp_path / "out", model, *ONLY_A)
    check = sidecar_of(output)["Verdict"]["Checks"]["confounds"]
    assert check["Level"] == "caution" and "csf" in check["Finding"]
    np.testing.assert_allclose(maps, without, atol=1e-2)
