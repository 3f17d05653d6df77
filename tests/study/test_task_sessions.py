"""Rest in one session, and the tasks in another."""

import shutil

import pytest

from rest2task_app.simulate.study import write_study
from tests.e2e.glm.tasks import write_tasks
from tests.support import rest2task, table, train

PEOPLE = ("01", "02", "03", "04")


def into_sessions(root, pattern, *sessions):
    """Move the matching files of every person to some sessions."""
    for path in list(root.glob(f"*/sub-*/func/*{pattern}*")):
        subject = path.parents[1]
        for session in sessions:
            name = path.name.replace(subject.name, f"{subject.name}_ses-{session}")
            (folder := subject / f"ses-{session}" / "func").mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name)
        path.unlink()


@pytest.fixture
def root(study, tmp_path):
    for name in ("fmriprep", "statmaps"):
        for label in PEOPLE:
            shutil.copytree(study / name / f"sub-{label}", tmp_path / name / f"sub-{label}")
    return tmp_path


@pytest.fixture
def paired(root, monkeypatch):
    """For each session of sub-01's rest, the sessions of its maps of each task."""
    studies = []
    monkeypatch.setattr("rest2task_app.workflows.run.describe_study", studies.append)

    def pair(*options):
        train(root, root / "out", "--dry-run", "--folds", 2, "--method", "groupmean", *options)
        return {
            s.label: {(m.contrast.task, m.file.get("session")) for runs in s.maps for m in runs}
            for s in studies[-1].sessions
            if s.subject == "01"
        }

    return pair


def test_the_only_sessions_are_paired(root, paired, caplog):
    into_sessions(root, "task-rest", 1)
    into_sessions(root, "task-motor", 1, 2)
    into_sessions(root, "task-language", 2)
    into_sessions(root, "task-emotion", 3)
    assert paired() == {"1": {("motor", "1"), ("language", "2"), ("emotion", "3")}}
    assert "4 sessions' rest is paired with task maps of another session" in caplog.text


def test_a_contrast_of_two_other_sessions_is_left_out_by_name(root, paired, caplog):
    into_sessions(root, "task-rest", 1)
    into_sessions(root, "task-motor", 2, 3)
    into_sessions(root, "task-", 1)
    assert paired() == {"1": {("language", "1"), ("emotion", "1")}}
    assert "motor/hand are in ses-2 and ses-3" in caplog.text
    assert "--pair-sessions 1=1 1=2." in caplog.text  # 1=2 alone would drop its own maps
    chosen = paired("--pair-sessions", "1=1", "ses-1=ses-3")
    assert chosen == {"1": {("language", "1"), ("emotion", "1"), ("motor", "3")}}


def test_an_option_chooses_among_several_ways(root, paired):
    into_sessions(root, "task-rest", 1, 3)
    into_sessions(root, "task-", 2, 4)
    refusal = train(root, root / "out", "--dry-run", status=65)
    assert "--pair-sessions 1=2" in refusal.err
    sessions = {
        rest: {session for _, session in maps}
        for rest, maps in paired("--pair-sessions", "1=2", "3=4").items()
    }
    assert sessions == {"1": {"2"}, "3": {"4"}}
    assert list(paired("--pair-sessions", "1=2", "--session-label", 1)) == ["1"]
    misspelt = train(root, root / "out", "--dry-run", "--pair-sessions", "01=2", status=2)
    assert "ses-1, ses-3" in misspelt.err


def test_task_runs_of_another_session_are_modelled(population, tmp_path):
    people = write_study(tmp_path, population, PEOPLE, frames=120, repeats=0)
    write_tasks(tmp_path, population, people, tasks=("motor",), frames=100)
    into_sessions(tmp_path, "task-rest", 1)
    into_sessions(tmp_path, "task-motor", 2)
    options = ("-d", f"raw={tmp_path / 'raw'}", "--folds", 2, "--method", "groupmean")
    call = (tmp_path / "fmriprep", output := tmp_path / "out", "group", *options)
    result = rest2task(*call, "--dry-run")
    assert "Usable: 4 participant" in result.out and "motor/hand" in result.out
    rest2task(*call)
    assert len(table(output, "folds")) == 4
    assert list(output.glob("sub-01/ses-2/func/*contrast-hand_stat-z_desc-measured_statmap.nii.gz"))
    assert list(
        output.glob("sub-01/ses-1/func/*contrast-hand_stat-z_desc-groupmean_statmap.nii.gz")
    )
