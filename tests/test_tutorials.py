"""The tutorials' commands run, and print what the pages show. `make tutorials` updates the pages."""

import re

import pytest

from testdata.tutorials import STEP, TUTORIALS, run

DECIMAL = re.compile(r"-?\d+\.\d+(?:e-\d+)?")


def in_substance(shown, printed):
    """Words and counts must be equal. Decimals may differ a little, as they do between processors."""
    if DECIMAL.sub("#", shown).split() != DECIMAL.sub("#", printed).split():
        return False
    expected, found = ([*map(float, DECIMAL.findall(text))] for text in (shown, printed))
    return found == pytest.approx(expected, rel=0.1, abs=0.02)


@pytest.mark.parametrize(
    ("printed", "same"),
    [("left,  r = 0.85", True), ("left, r = 0.48", False), ("right, r = 0.84", False), ("", False)],
)
def test_only_small_differences_in_decimals_pass(printed, same):
    assert in_substance("left, r = 0.84", printed) == same


@pytest.mark.slow
@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial_prints_what_it_shows(name, tmp_path):
    page = TUTORIALS[name].read_text()
    steps = STEP.findall(page)
    assert len(steps) >= page.count("```console") > 0
    for command, shown in steps:
        printed = run(command, tmp_path)
        assert in_substance(shown, printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
    for report in re.findall(r"`([\w/-]+\.html)`", page):
        assert (tmp_path / report).is_file()
