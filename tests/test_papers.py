"""The commands of docs/guide/papers.md parse, and its tables and files agree with them."""

import re
import shlex
from pathlib import Path

import pytest

from rest2task_app.arguments import to_settings
from rest2task_app.cli import adaptive
from rest2task_app.cli.parser import parse_arguments
from rest2task_app.models.config import chosen_options
from rest2task_app.stats.labels import is_variant

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/guide/papers.md").read_text()
COMMANDS = [
    shlex.split(c) for c in re.findall(r"^    (rest2task.*)", PAGE.replace("\\\n", ""), re.M)
]
ITEMS = {
    "SwiFUN": {"Figure": 5},
    "TADM-CGAN": {"Figure": 17, "Table": 8},
    "Guided IVA": {"Figure": 5, "Table": 2},
    "Neuroadaptive optimisation": {"Figure": 6},
}


@pytest.fixture
def variants(monkeypatch):
    """Check a command of `rest2task` and its TOML files, and return the labels of its variants."""
    monkeypatch.chdir(ROOT)
    return lambda words: {
        *filter(is_variant, chosen_options(to_settings(**parse_arguments(words)).train))
    }


def test_the_commands_parse_and_give_the_variants_that_are_named(variants):
    labels = set().union(*(variants(words) for name, *words in COMMANDS if name == "rest2task"))
    assert set(re.findall(r"`([a-z]+:[\w-]+)`", PAGE)) < labels
    assert {label.partition(":")[2] for label in labels} == {
        path.stem for path in ROOT.glob("data/compare/*.toml")
    }


def test_the_adaptive_commands_parse(monkeypatch):
    requests = []
    monkeypatch.setattr("rest2task_app.adaptive.analysis.analyze.analyze", requests.append)
    statuses = [adaptive.main(words) for name, *words in COMMANDS if name == "rest2task-adaptive"]
    assert statuses == [0] * len(requests) and requests[-1].pool == ("dorsal", "ventral")


@pytest.mark.parametrize("paper", ITEMS)
def test_every_figure_and_table_has_a_command_of_its_section_or_says_none(paper):
    section = PAGE.partition(f"\n## {paper}\n")[2].partition("\n## ")[0]
    letters, listed = set(re.findall(r"^    # (\w)$", section, re.M)), []
    for items, command in re.findall(
        r"^\| ((?:Figure|Table)[^|]*)\|[^|]*\| ([^|]*)", section, re.M
    ):
        named = set(re.findall(r"\b[A-Z]\b", command))
        assert command.startswith("None") or (named and named <= letters)
        for kind, first, last in re.findall(r"(Figure|Table)s? (\d+)(?: (?:to|and) (\d+))?", items):
            listed += [(kind, number) for number in range(int(first), int(last or first) + 1)]
    assert sorted(listed) == [(k, n + 1) for k, count in ITEMS[paper].items() for n in range(count)]
