"""Events tables as spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.events import read_events
from rest2task_app.bids.names import parse
from rest2task_app.bids.task_runs import events_of
from rest2task_app.bids.variables import Variables
from rest2task_app.errors import InputError

EVENTS = pd.DataFrame(
    {
        "onset": [10.125, 22.5, 1040.0],
        "duration": [2, 2.5, 2],
        "trial_type": ["face", "café", "face"],
        "response_time": [0.5, 1.204, 0.9],
        "response_hand": ["left", "left", "right"],
    }
)


@pytest.mark.parametrize(
    ("separator", "decimal", "encoding"),
    [(",", ".", "utf-8"), (";", ",", "cp1252"), ("\t", ",", "utf-16")],
)
def test_a_saved_table_gives_the_clean_events(tmp_path, separator, decimal, encoding):
    worded = EVENTS.rename(columns=lambda name: name.replace("_", " ").title())
    text = worded.to_csv(index=False, sep=separator, decimal=decimal)
    (path := tmp_path / "events.tsv").write_text(f"Run{separator}1\n{text}", encoding)
    events = read_events(path)
    assert events.kinds.tolist() == EVENTS["trial_type"].tolist()
    assert events.onsets.tolist() == EVENTS["onset"].tolist()
    assert events.durations.tolist() == EVENTS["duration"].tolist()
    variables = Variables(events, np.arange(600) * 2.0, [], lambda names: {})
    for name, expected in (("response_time", [0.5, 1.204, 0.9]), ("response_hand.left", [1, 1, 0])):
        assert variables.require(name) == [name]
        assert variables.numeric(name).values.tolist() == expected


def saved(tmp_path, text):
    (path := tmp_path / "events.tsv").write_text(text)
    return read_events(path)


def test_a_cell_may_start_with_a_quotation(tmp_path):
    text = 'onset\tduration\tsentence\ttrial_type\n1\t2\t"Hello," she said\ta\n5\t2\tok\tb\n'
    assert saved(tmp_path, text).kinds.tolist() == ["a", "b"]


def test_two_columns_of_one_name_are_refused_only_if_they_are_used(tmp_path):
    events = saved(tmp_path, "onset,duration,trial_type,rt,rt\n1,2,a,3,4\n")
    variables = Variables(events, np.arange(9.0), [], lambda names: {})
    assert variables.require("trial_type.*") == ["trial_type.a"]
    with pytest.raises(InputError, match="several columns named 'RT'"):
        variables.numeric(*variables.require("RT"))
    with pytest.raises(InputError, match="2 columns named 'trial_type'"):
        saved(tmp_path, "onset,duration,trial_type,trial_type\n1,2,a,b\n")


def test_a_csv_file_serves_a_run_without_a_tsv_file(tmp_path):
    (folder := tmp_path / "sub-01" / "func").mkdir(parents=True)
    run = parse(folder / "sub-01_task-faces_desc-preproc_bold.nii.gz")
    for name in ("sub-01_task-faces_events.csv", "sub-01_task-faces_events.tsv"):
        (folder / name).touch()
        assert events_of(run, Datasets(tmp_path, tmp_path)) == folder / name
