"""Kills, jobs that run at once, and full disks."""

import errno
import json
import os
import shutil
import signal

import pytest

from rest2task_app.errors import ResourceError
from rest2task_app.runtime.atomic import PARTIAL, write_with_sidecar
from tests.e2e.runtime.helpers import (
    LABELS,
    OPTIONS,
    assert_same_maps,
    contents,
    entries,
    finish,
    group,
    start,
)
from tests.support import maps_of, rest2task, table, train

# Die with a file written but not yet in place, as soon as a condition on the output folder holds.
KILL_WHEN = """
import os, pathlib, signal, sys
from safetensors.numpy import load_file
output, fsync = pathlib.Path(sys.argv[2]), os.fsync
def people():
    return len(list(output.glob("sub-*/")))
def features():
    return sum("residual" in load_file(path) for path in output.glob(".cache/needed/[!.]*"))
os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if {} else fsync(file)
"""
SMALL_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"


@pytest.fixture(scope="module")
def predicting(small, undisturbed):
    """The arguments that predict everybody into a folder."""
    model = undisturbed / "models" / "ensemble"
    return lambda output: (small / "fmriprep", output, "participant", "--model", model)


@pytest.fixture(scope="module")
def predicted(predicting, tmp_path_factory):
    rest2task(*predicting(output := tmp_path_factory.mktemp("predicted")))
    return output


def test_a_killed_group_run_resumes(small, undisturbed, tmp_path, reads, extractions):
    finish(start(*group(small, tmp_path), before=KILL_WHEN.format("features() == 4")), -9)
    assert list(tmp_path.rglob(f"{PARTIAL}*"))
    train(small, tmp_path, *OPTIONS)
    assert len(extractions) == len(LABELS) - 4
    assert not reads
    assert_same_maps(tmp_path, undisturbed)
    assert table(tmp_path, "metrics")["r"].equals(table(undisturbed, "metrics")["r"])


def test_a_group_run_killed_while_it_writes_maps_resumes(small, undisturbed, tmp_path, extractions):
    finish(start(*group(small, tmp_path), before=KILL_WHEN.format("people() == 3")), -9)
    assert len(maps_of(tmp_path)) == 2 * 3  # all of them load
    written = {path: path.stat().st_ino for path in tmp_path.glob("sub-*/func/sub-*")}
    train(small, tmp_path, *OPTIONS)
    assert not extractions
    assert written == {path: path.stat().st_ino for path in written}
    assert_same_maps(tmp_path, undisturbed)


def test_a_killed_participant_run_resumes(predicting, predicted, tmp_path, reads):
    killed = start(*predicting(tmp_path), before=KILL_WHEN.format("people() == 3"))
    finish(killed, -signal.SIGKILL)
    rest2task(*predicting(tmp_path))
    assert [name.split("_")[0] for name in reads] == [f"sub-{label}" for label in LABELS[2:]]
    assert_same_maps(tmp_path, predicted)


def test_jobs_share_one_output_folder_and_cache(predicting, predicted, tmp_path):
    """Each person is given to two jobs, so that they also meet on the same files."""
    shares = [LABELS[:3], LABELS[3:]] * 2
    options = ("--steps", "prepare", "predict", "--participant-label")
    for job in [start(*predicting(tmp_path), *options, *labels) for labels in shares]:
        finish(job)
    assert_same_maps(tmp_path, predicted)
    assert len(entries(tmp_path, "series")) == len(LABELS)
    assert contents(tmp_path).keys() == contents(predicted).keys()
    assert all(json.loads(path.read_text()) for path in tmp_path.rglob("*.json"))


def test_a_disk_that_fills_leaves_earlier_results_whole(small, undisturbed, tmp_path):
    output = shutil.copytree(undisturbed, tmp_path, dirs_exist_ok=True)
    full = SMALL_FILES.format(2000)
    errors = finish(start(*group(small, output), "--random-seed", 1, before=full), 74)
    assert f"Cannot write {output}" in errors
    assert "Traceback" not in errors
    assert contents(output) == contents(undisturbed)
    assert not list(output.rglob(".partial-*"))


def test_a_disk_that_is_full_at_the_first_map_is_a_clear_error(
    predicting, predicted, tmp_path, monkeypatch
):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rest2task(*predicting(tmp_path), "--participant-label", 1)
    before = contents(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in rest2task(*predicting(tmp_path), status=74).err
    assert contents(tmp_path) == before
    rest2task(*predicting(tmp_path))
    assert_same_maps(tmp_path, predicted)


@pytest.mark.parametrize("failing", [1, 2])
def test_a_map_and_its_sidecar_are_replaced_together(tmp_path, monkeypatch, failing):
    """A network disk may say that it is full only when a file is synchronised."""
    calls = []

    def fsync(file):
        calls.append(file)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, "full")

    write_with_sidecar(tmp_path / "map", b"old", tmp_path / "map.json", "old")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ResourceError):
        write_with_sidecar(tmp_path / "map", b"new", tmp_path / "map.json", "new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("free", "option"), [(1e3, "OUTPUT_DIR"), (4e5, "--work-dir")])
def test_too_little_space_is_refused_before_any_run_is_read(
    small, tmp_path, monkeypatch, reads, free, option
):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert f"give {option} a larger disk" in train(small, tmp_path, *OPTIONS, status=74).err
    assert not reads
