import re
import subprocess
import sys
from pathlib import Path

import pytest

from rest2task_app.arguments import to_settings
from rest2task_app.cli.parser import build_parser, parse_arguments
from tests.support import rest2task


def settings(line):
    return to_settings(**parse_arguments(["in", "out", *line.split()]))


def test_options_are_spelled_as_in_fmriprep():
    plain = settings("participant --participant-label 01 02 --session-label a --task-id movie")
    assert plain == settings(
        "participant --participant_label sub-01 --participant_label=02 --session_label ses-a --task_id task-movie"
    )
    read = plain.inputs
    assert (read.participants, read.sessions, read.tasks) == (("01", "02"), ("a",), ("movie",))


def test_default_steps():
    assert settings("participant").steps == ("predict",)
    assert settings("group").steps == ("train", "evaluate")
    assert settings("group --model m").steps == ("evaluate",)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("group --steps predict", "no step of the group level"),
        ("group --group-map a.nii", "belongs to the participant level"),
        ("participant --model m --group-map a.nii", "give one"),
        ("group --model m --steps train", "not trained again"),
        ("group --steps adapt", "needs the --model"),
        ("group --folds 1", "at least 2"),
        ("group --fd-threshold nan", "at least 0"),
        ("group -d maps=x", "NAME=DIR"),
        ("participant --participant-label ../x", "no BIDS label"),
        ("participant", "is not a folder"),
    ],
)
def test_a_wrong_call_exits_with_2(line, message, tmp_path):
    assert message in rest2task(tmp_path / "in", tmp_path / "out", *line.split(), status=2).err
    assert not any(tmp_path.iterdir())


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "rest2task_app", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--participant-label" in run.stdout
    assert "numpy" not in run.stderr


def test_the_manual_lists_exactly_the_options():
    page = (Path(__file__).parents[2] / "docs/reference/options.md").read_text()
    cells = " ".join(line.split("|")[1] for line in page.splitlines() if line.startswith("| `-"))
    options = {flag for action in build_parser()._actions for flag in action.option_strings}
    assert set(re.findall(r"`(--?[a-z0-9-]+)", cells)) == options - {"-h", "--help"}
