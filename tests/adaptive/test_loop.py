"""What the loop does when a scan goes wrong."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from rest2task_app.adaptive.live import loop as loop_module
from rest2task_app.adaptive.live.journal import read_journal
from rest2task_app.adaptive.live.run import opened
from rest2task_app.adaptive.simulation.phantom import simulated_nifti
from rest2task_app.errors import InputError, UsageError
from testdata import siemens
from testdata.haxby import replay
from tests.adaptive.bench import Session, adaptive, experiment, read_tsv
from tests.support import needs_shared

CONTRASTS = [-1, 0, 2, 0.5, -0.5]


@pytest.fixture
def session(tmp_path):
    with Session(experiment(tmp_path), contrasts=CONTRASTS) as session:
        yield session


def run_again(session, *options, status):
    session.close()
    request = session.request
    folders = (request.experiment, request.watch_dir, request.output_dir)
    return adaptive(
        "run", *folders, "--participant-label", "01", "--port", 0, *options, status=status
    )


def test_a_run_ends_as_events_with_the_planted_contrasts(session):
    session.finish()
    events = read_tsv(session.files.events)
    assert events["onset"].tolist() == [8, 56, 104, 152]
    assert set(events["duration"]) == {20} and set(events["source"]) == {"default"}
    assert events["trial_type"].tolist() == [f"level-{task + 1}" for task in session.tasks]
    assert np.abs(events["contrast"] - session.person.contrasts[session.tasks]).max() < 0.6
    assert session.message(5)["stop"] and not session.problems
    bold = nib.load(session.files.bold)
    assert bold.shape[3] == 50 and bold.header.get_zooms()[3] == 4
    member = nib.load(session.request.experiment.parent / "a.nii.gz").get_fdata() > 0
    series = read_tsv(session.files.series)["network_a"]
    assert bold.get_fdata()[member].mean(0) == pytest.approx(series, rel=1e-5)


def test_the_bids_validator_finds_no_error(session):
    session.finish()
    validator = Path(sys.executable).with_name("bids-validator-deno")
    done = subprocess.run([validator, session.files.root, "--json"], capture_output=True, text=True)
    issues = json.loads(done.stdout)["issues"]["issues"]
    assert [issue for issue in issues if issue["severity"] == "error"] == []


def test_a_task_is_published_by_the_lead_time_and_no_sooner(session):
    session.scan(until=11)
    assert list(session.loop.history.published) == [1]
    session.scan(until=12)  # it ends at 48 s, and block 2 starts at 56 s
    message = session.message(2)
    assert (message["start"], message["source"]) == (56, "default")
    assert [entry["block"] for entry in message["fallback"]] == [3, 4]


def test_faulty_files_cost_only_themselves(session):
    session.scan(until=4)
    session.nifti()  # 5 never comes
    late, slow, hollow = (session.nifti() for _ in range(3))
    slow[0].write_bytes(slow[1][:9000])
    hollow[0].write_bytes(hollow[1][:9000].ljust(len(hollow[1]), b"\0"))
    shutil.copy(session.export / "vol_0003.nii", session.export / "again_0004.nii")
    (session.export / "junk_0005.dcm").write_bytes(b"junk" * 99)
    (session.export / "scout_0005.nii").write_bytes(
        simulated_nifti(np.ones((9, 9, 3), "f4"), np.eye(4))
    )
    noise = np.random.default_rng(0).random((22, 26, 16), "f4")
    (session.export / "noise_0005.nii").write_bytes(simulated_nifti(noise, session.affine))
    session.scan(until=10)
    assert sorted(session.loop.history.volumes) == [1, 2, 3, 4, 9, 10]
    for path, content in (late, slow, hollow):
        path.write_bytes(content)
    session.finish()
    assert sorted(session.loop.history.volumes) == [n for n in range(1, 51) if n != 5]
    assert session.loop.history.volumes[4]["file"] == "vol_0004.nii"
    assert read_tsv(session.files.series)["status"][4] == "missing"
    assert read_tsv(session.files.events)["contrast"].notna().all()
    for name in ("again_", "junk_", "scout_", "noise_"):
        assert sum(text.startswith(name) for text in session.problems) == 1


def test_a_file_whose_end_came_later_is_read_again(session):
    session.scan(until=3)
    path, content = session.nifti()
    path.write_bytes(content[:-5000].ljust(len(content), b"\0"))
    session.step()
    first = session.loop.history.volumes[4]
    path.write_bytes(content)
    session.step(later=0.1)
    second = session.loop.history.volumes[4]
    assert second is not first
    assert second["motion"][:3] == pytest.approx(session.person.motion[3, :3], abs=0.2)


def test_a_stray_number_does_not_hurry_the_run(session):
    session.scan(until=5)
    shutil.copy(session.export / "vol_0005.nii", session.export / "stray_0048.nii")
    session.scan(until=12)
    assert [r["source"] for r in session.loop.history.published.values()] == ["default"] * 2


def test_tasks_come_on_time_when_no_volume_does(session):
    session.scan(until=6)
    for seconds in range(200):
        session.step(later=seconds)
        assert all(
            block in session.loop.history.published
            for block in range(1, 6)
            if session.timing.start(block) - 4 <= 24 + seconds
        )
    assert not session.over
    session.step(later=240)
    assert session.over
    session.loop.finish()
    assert len(read_tsv(session.files.events)) == 1  # only the block that was scanned


def test_a_block_lost_to_motion_is_left_out(session):
    session.person.motion[14:24, 0] += [2, -2] * 5
    session.finish()
    events, series = read_tsv(session.files.events), read_tsv(session.files.series)
    assert events["contrast"].isna().tolist() == [False, True, False, False]
    assert set(series["status"][14:25]) == {"motion"}


def test_a_restart_changes_nothing(tmp_path):
    events = []
    for name, restarts in (("whole", ()), ("broken", (7, 12, 30))):
        with Session(experiment(tmp_path / name), contrasts=CONTRASTS) as session:
            for until in restarts:
                session.scan(until - 1)
                session.scan(until, stepping=False)
                with session.files.log.open("ab") as log:
                    log.write(b'{"event": "volu')
                session.restart()
            session.finish()
            events.append(read_tsv(session.files.events))
            numbers = [r["volume"] for r in read_journal(session.files.log) if "volume" in r]
            assert numbers == list(range(1, 51))
    assert events[0]["trial_type"].equals(events[1]["trial_type"])
    assert events[0]["contrast"].tolist() == pytest.approx(events[1]["contrast"], abs=0.01)


def test_blocks_that_began_while_the_loop_was_dead_keep_the_planned_task(session):
    session.scan(until=5)
    session.scan(until=30, stepping=False)
    session.restart()
    session.finish()
    events = read_tsv(session.files.events)
    assert events["source"].tolist() == ["default", "fallback", "fallback", "default"]
    assert events["level"].tolist() == [task + 1 for task in session.tasks]


def test_the_clients_word_counts(session):
    other = next(f"level-{n}" for n in (1, 2) if f"level-{n}" != session.message(1)["task"])
    session.confirm(1, task=other, onset=8.4)
    session.confirm(2, task="no such task")
    session.finish()
    events = read_tsv(session.files.events)
    assert events.loc[0, ["trial_type", "onset", "source"]].tolist() == [other, 8.4, "client"]
    assert events["source"][1] == "default" and len(session.problems) == 1


def test_a_full_disk_and_a_failed_choice_do_not_end_the_run(session, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        for name in ("append", "write_results", "Strategy.plan", "Bold.write"):
            patch.setattr(f"{loop_module.__name__}.{name}", fail)
        session.scan(until=14)
    assert session.message(2)["task"] == session.message(1)["fallback"][0]["task"]
    assert len(session.problems) == 4
    session.finish()
    assert sum(r["event"] == "volume" for r in read_journal(session.files.log)) == 50


@pytest.mark.parametrize("write", [siemens.mosaic, siemens.enhanced])
def test_dicom_of_one_series_is_followed(session, write):
    (session.export / "sbref").write_bytes(
        write(session.prepared.reference.values, session.affine, 1, "1.1")
    )
    session.step()
    for number in range(1, 5):
        values = session.image()
        (session.export / f"x{9 - number}.dcm").write_bytes(write(values, session.affine, number))
        (session.export / f"y{number}.dcm").write_bytes(
            write(values, session.affine, number, "1.4")
        )
        session.step()
    volumes = session.loop.history.volumes
    assert [volumes[n]["file"] for n in range(1, 5)] == ["x8.dcm", "x7.dcm", "x6.dcm", "x5.dcm"]
    assert volumes[4]["motion"][:3] == pytest.approx(session.person.motion[3, :3], abs=0.2)
    assert all("another series" in text for text in session.problems)


@pytest.mark.parametrize("mended", [True, False])
def test_a_hollow_first_dicom_file_costs_at_most_itself(session, mended):
    whole = siemens.mosaic(session.image(), session.affine, 1)
    (session.export / "1.dcm").write_bytes(whole[:6000].ljust(len(whole), b"\0"))
    session.step()
    if mended:
        (session.export / "1.dcm").write_bytes(whole)
    for number in (2, 3):
        content = siemens.mosaic(session.image(), session.affine, number)
        (session.export / f"{number}.dcm").write_bytes(content)
        session.step()
    assert sorted(session.loop.history.volumes) == [1] * mended + [2, 3]


@pytest.mark.parametrize("dicom", [True, False])
def test_the_end_of_the_scan_before_does_not_begin_the_run(session, dicom):
    still, affine = session.prepared.reference.values, session.affine
    for number, series in ((39, "1.1"), (40, "1.1"), (1, "1.2"), (2, "1.2")):
        content = (
            siemens.mosaic(still, affine, number, series)
            if dicom
            else simulated_nifti(still, affine)
        )
        (session.export / f"{number}.{'dcm' if dicom else 'nii'}").write_bytes(content)
        session.step()
    assert sorted(session.loop.history.volumes) == [1, 2]
    assert list(session.loop.history.published) == [1] and len(session.problems) == 2


def test_a_wrong_numbering_can_be_corrected_during_the_scan(tmp_path):
    path = experiment(tmp_path, scan="first_number = 0")
    with Session(path) as session:
        session.scan(until=4)
        path.write_text(path.read_text().replace("first_number = 0", ""))
        for _ in range(2):
            session.restart()
            names = {n: record["file"] for n, record in session.loop.history.volumes.items()}
            assert names == {n: f"vol_000{n}.nii" for n in range(1, 5)}


def test_a_replay_needs_the_tasks_that_were_shown(session):
    session.scan(stepping=False)
    assert "shown/" in run_again(session, "--existing", "--run-index", 2, status=2).err
    shown = session.files.live.with_name("sub-01_task-adaptive_run-2") / "shown"
    for block in (1, 2, 3):
        (shown / f"000{block}.json").write_text(json.dumps({"task": f"level-{block}"}))
    result = run_again(session, "--existing", "--run-index", 2, status=0)
    events = read_tsv(next(session.files.events.parent.glob("*run-2_events.tsv")))
    assert events["level"][:3].tolist() == [1, 2, 3] and "Block 4 is assumed" in result.err


def test_a_wrong_repetition_time_is_pointed_out(session):
    for number in range(1, 13):
        nib.Nifti1Image(session.image(), session.affine).to_filename(
            session.export / f"{number}.nii"
        )
        session.step(later=-2 * number)
    assert len(session.problems) == 1 and "Check tr" in session.problems[0]


def test_earlier_files_count_only_once_they_are_written_again(tmp_path):
    path = experiment(tmp_path)
    (tmp_path / "export/01").mkdir()
    old = simulated_nifti(nib.load(tmp_path / "reference.nii.gz").get_fdata(), np.eye(4))
    for number in (1, 2, 3, 40, 41):
        (tmp_path / f"export/01/vol_{number:04d}.nii").write_bytes(old)
    with Session(path) as session:
        session.scan(until=3)
        assert sorted(session.loop.history.volumes) == [1, 2, 3] and not session.problems


def test_the_stopping_rule_ends_a_clear_run(tmp_path):
    path = experiment(tmp_path, blocks=20, more="[stopping]\nmin_blocks = 6")
    with Session(path, contrasts=CONTRASTS) as session:
        assert session.finish()["task"].iloc[0] == "level-3"
        blocks = len(read_tsv(session.files.events))
        assert 6 <= blocks < 14 and session.message(blocks + 1)["source"] == "stopping"
        assert nib.load(session.files.bold).shape[3] == session.timing.volumes(blocks)


def test_a_run_is_never_overwritten(session):
    with pytest.raises(UsageError, match="running already"), opened(session.request):
        pass
    session.scan(until=5)
    text = session.request.experiment.read_text()
    session.request.experiment.write_text(text.replace("task = 20", "task = 21"))
    assert "other settings" in run_again(session, status=65).err
    session.request.experiment.write_text(text)
    session.restart()
    session.finish()
    events = session.files.events.read_bytes()
    assert "--run-index 2" in run_again(session, status=2).err
    assert session.files.events.read_bytes() == events


def test_volumes_that_came_after_the_end_can_be_added(session):
    session.scan(until=40)
    session.step(later=500)
    session.loop.finish()
    session.over = False
    session.scan(stepping=False)
    assert "Best task" in run_again(session, "--existing", status=0).out
    assert len(read_tsv(session.files.series)) == nib.load(session.files.bold).shape[3] == 50
    assert json.loads(session.files.log.read_text().splitlines()[-1])["event"] == "end"


@needs_shared
def test_a_real_run_ends_at_the_offline_estimate(tmp_path):
    events, offline = replay(1, tmp_path)
    assert events["trial_type"][1] == "face"
    assert events["contrast"].to_numpy() == pytest.approx(offline, abs=0.01 * np.ptp(offline))


def test_the_log_of_a_newer_release_is_refused(tmp_path):
    (path := tmp_path / "log.jsonl").write_text('{"event": "start", "format": 99}\n')
    with pytest.raises(InputError, match="newer rest2task"):
        read_journal(path)
