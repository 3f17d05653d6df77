"""The accuracy that the docs promise, by a scorer that shares no code with the product."""

import json

import pytest

from testdata.shared import script
from tests.support import needs_shared, rest2task, table

pytestmark = needs_shared


def evaluated(cohort, rest, output, *options):
    rest2task(cohort / rest, output, "group", "-d", f"statmaps={cohort / 'statmaps'}", *options)
    return json.loads(script("cohort/score.py", cohort, output, "ensemble"))


def test_thirty_real_people(tmp_path):
    script("real/hcp30/write_bids.py", tmp_path)
    scores = evaluated(tmp_path, "rest", tmp_path / "out")
    assert scores["ensemble"]["r"] >= scores["group mean"]["r"] + 0.008
    assert scores["ensemble"]["individual_r"] >= 0.24
    own = table(tmp_path / "out", "overall").set_index("method").loc["ensemble"]
    for name in ("r", "individual_r", "identification"):
        assert own[name] == pytest.approx(scores["ensemble"][name], abs=0.001)
    assert 0.85 < own["coverage_90"] < 0.95
    assert not json.loads((tmp_path / "out/models/ensemble/model.json").read_text())["simulated"]


def test_nothing_is_found_in_a_null_cohort(tmp_path):
    script(
        "cohort/make_cohort.py", tmp_path, "--null", "--subjects", 24, "--mm", 10, "--frames", 160
    )
    scores = evaluated(tmp_path, "fmriprep", tmp_path / "out", "--folds", 3)
    assert abs(scores["ensemble"]["individual_r"]) <= 0.03
    assert scores["ensemble"]["r"] >= scores["group mean"]["r"] - 0.005
    card = json.loads((tmp_path / "out/models/ensemble/model.json").read_text())
    assert "does not beat the group mean" in card["cross_validation"]["conclusion"]


def test_grayordinates(tmp_path):
    script(
        "cohort/make_cohort.py", tmp_path / "volume", "--subjects", 12, "--mm", 8, "--frames", 200
    )
    script("cohort/to_cifti.py", tmp_path / "volume", tmp_path / "cifti", "--every", 20)
    scores = evaluated(tmp_path / "cifti", "fmriprep", tmp_path / "out", "--folds", 3)
    assert scores["ensemble"]["individual_r"] > 0.25
    assert scores["ensemble"]["r"] > scores["group mean"]["r"] + 0.01
