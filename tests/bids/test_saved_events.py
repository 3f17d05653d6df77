"""Events tables as spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest

from rest2task_app.bids.events import read_events
from rest2task_app.bids.variables import Variables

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
