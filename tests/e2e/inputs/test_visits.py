"""Runs are pooled, sessions kept apart, and locations without signal left out."""

import shutil

import numpy as np
import pytest

from rest2task_app.simulate.study import TR
from tests.e2e.inputs import folders
from tests.e2e.inputs.folders import OTHER_SPACE, RestRun, edit_image, predict, sidecar_of
from tests.support import maps_of

ONLY_A = ("--participant-label", "a")


@pytest.fixture
def two_sessions(run):
    """sub-a's own rest is ses-1, and sub-b's rest is their ses-2."""
    run.into_session("1")
    for source, target in zip(RestRun(run.root, "b").files, run.into_session("2"), strict=True):
        shutil.copy(source, target)
    shutil.rmtree(run.folder)
    return run.root


def test_sessions_are_kept_apart(two_sessions, model, clean, tmp_path):
    _, maps = predict(two_sessions, output := tmp_path / "out", model)
    np.testing.assert_allclose(maps[:3], clean, atol=1e-3)
    np.testing.assert_allclose(maps[3:], list(maps_of(output, "b").values()), atol=1e-3)


def test_a_session_can_be_chosen(two_sessions, model, clean, tmp_path):
    _, maps = predict(two_sessions, tmp_path / "out", model, *ONLY_A, "--session-label", "ses-1")
    np.testing.assert_allclose(maps, clean, atol=1e-3)


def test_a_session_in_another_space_is_refused_alone(two_sessions, model, clean, tmp_path):
    for path in list(two_sessions.glob("sub-a/ses-2/func/*")):
        path.rename(folders.respelled(path, *OTHER_SPACE))
    result, maps = predict(two_sessions, tmp_path / "out", model, *ONLY_A, status=65)
    assert "sub-a ses-2: " in result.err and "only in MNI152NLin6Asym" in result.err
    np.testing.assert_allclose(maps, clean, atol=1e-3)


def cut(run, name, frames):
    bold, _, _, confounds = run.copy("rest", f"rest_run-{name}")
    edit_image(bold, lambda values: values[..., frames])
    header, *rows = confounds.read_text().splitlines(keepends=True)
    confounds.write_text("".join([header, *rows[frames]]))


def test_runs_are_pooled(run, model, clean, tmp_path):
    """Each third is too short alone, and their regressors take more of the signal than one run's."""
    for name, frames in (("1", slice(73)), ("02", slice(73, 146)), ("10", slice(146, None))):
        cut(run, name, frames)
    run.bold.unlink()
    _, maps = predict(run.root, output := tmp_path / "out", model, *ONLY_A)
    sources = [name for name in sidecar_of(output)["Sources"] if name.endswith("bold.nii.gz")]
    assert [name.split("_")[2] for name in sources] == ["run-1", "run-02", "run-10"]
    assert sidecar_of(output)["UsableMinutes"] > 200 * TR / 60
    assert np.corrcoef(maps[clean != 0], clean[clean != 0])[0, 1] > 0.95


def test_unusable_runs_are_left_out_with_their_reasons(run, model, clean, tmp_path):
    cut(run, 2, slice(12))
    run.copy("rest", "rest_run-1")
    run.rename(*OTHER_SPACE, run.copy("rest", "rest_run-4"))
    run.edit_table(lambda table: table.assign(framewise_displacement=table.index % 3))
    run.rename("rest", "rest_run-3")
    result, maps = predict(run.root, output := tmp_path / "out", model, *ONLY_A)
    short, moved, elsewhere = sidecar_of(output)["RunsLeftOut"].values()
    assert "another space" in elsewhere
    assert "regressors" in short and "censored" in moved
    assert all(f"run-{number}" in result.err for number in (2, 3, 4))
    np.testing.assert_allclose(maps, clean, atol=1e-3)


@pytest.mark.parametrize("level", [0, 1e-3, np.nan], ids=["zero", "nearly constant", "NaN"])
def test_dropout_is_nan_and_counted(level, run, model, clean, tmp_path):
    lost = np.zeros(clean.shape[1:], bool)
    lost[:, :, :5] = True
    edit_image(run.bold, lambda values: np.where(lost[..., None], level * values, values))
    _, maps = predict(run.root, output := tmp_path / "out", model, *ONLY_A)
    brain = clean[0] != 0
    np.testing.assert_array_equal(np.isnan(maps[0]), lost & brain)
    assert sidecar_of(output)["Coverage"] == pytest.approx(1 - lost[brain].mean(), abs=1e-3)
    assert np.corrcoef(maps[:, brain & ~lost].ravel(), clean[:, brain & ~lost].ravel())[0, 1] > 0.95
