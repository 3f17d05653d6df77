"""The units of events, and the roles of their trial types."""

import pytest

from rest2task_app.bids.event_units import check_units
from rest2task_app.bids.events import read_events
from rest2task_app.bids.trial_types import mapped_types
from rest2task_app.errors import InputError


def events(tmp_path, rows):
    lines = ["\t".join(map(str, row)) for row in [("onset", "duration", "trial_type"), *rows]]
    (path := tmp_path / "events.tsv").write_text("\n".join(lines))
    return read_events(path)


@pytest.mark.parametrize("duration", [150, 500])
def test_milliseconds_are_found_where_each_trial_type_has_one_row(tmp_path, duration):
    pictures = events(tmp_path, [(10 + 20 * k, duration, f"picture{k}") for k in range(8)])
    with pytest.raises(InputError, match="durations are probably milliseconds"):
        check_units(pictures, 90, 180)


@pytest.mark.parametrize("onsets", [[90], [0, 100], [0, 100, 200, 300]])
def test_a_last_block_may_outlast_the_run(tmp_path, onsets):
    check_units(events(tmp_path, [(t, 100, f"block{t}") for t in onsets]), 90, 180)


def test_one_junk_word_does_not_take_a_conditions_map(tmp_path):
    kinds = ["dummy_hand", "junk_food", "junk", "Dummy scans", "excluded_trial"]
    assert mapped_types(events(tmp_path, [(0, 1, kind) for kind in kinds])) == kinds[:2]


def test_the_baseline_is_known_by_its_longer_names(tmp_path):
    kinds = ["dot", "inter", "interval", "point", "fixation_dot", "fixation point", "restblock"]
    kinds += ["inter_trial_interval", "InterStimulusInterval", "intertrial_interval", "fixcross"]
    assert mapped_types(events(tmp_path, [(0, 1, kind) for kind in kinds])) == kinds[:4]
