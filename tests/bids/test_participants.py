"""Which table a column comes from, and what its values are taken for."""

import json

import pytest

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.participants import participant_tables, read_column, read_measure
from rest2task_app.errors import InputError

AGES = [23, 31, 45, 52, 38, 27, 64, 70, 19, 58, 41, 35]
TIMES = [412, 530, 688, 745, 810, 930, 1050, 1130, 1290, 1480, 602, 871]
CLEAN = "participant_id\tscore\nsub-01\t1.5\nsub-02\t2\n"


@pytest.fixture
def measure(tmp_path):
    """Read values as the column x. Return them, and whether they are numbers."""

    def read(values, entry=None, reader=read_measure):
        labels = [f"{at:02d}" for at in range(len(values))]
        rows = [f"sub-{label}\t{value}" for label, value in zip(labels, values, strict=True)]
        (tmp_path / "participants.tsv").write_text("\n".join(["participant_id\tx", *rows]), "utf-8")
        if entry:
            (tmp_path / "participants.json").write_text(json.dumps({"X": entry}))
        column = reader(Datasets(tmp_path), "x", labels, ())
        return [column.values.get(label) for label in labels], column.numeric

    return read


def as_text(values):
    return [None if value is None else str(value) for value in values]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize(
    ("real", "code", "count"),
    [
        (AGES, 999, 3),
        (AGES, -99, 1),
        (AGES, -1, 1),
        (AGES, 99, 3),
        (AGES, 777, 1),
        (AGES, -999.9, 1),
        (AGES[:4], 9999, 8),
        (TIMES, 999, 3),
        (TIMES, -9, 1),
        ([-1.2, 0.4, 2.1, 0.3], -9, 3),
        ([1, 2, 3, 4, 5] * 2, 9, 3),
        ([0, 1] * 5, 9, 1),
    ],
)
def test_a_code_for_missing_is_refused_until_it_is_declared(measure, real, code, count):
    values = [*real, *[code] * count]
    with pytest.raises(InputError, match=f"line {len(real) + 2}: column 'x' has {code} in {count}"):
        measure(values)
    expected = (as_text([*real, *[None] * count]), True)
    assert measure(values, {"Levels": {str(code): "Missing"}}) == expected


@pytest.mark.parametrize(
    "entry",
    [
        {"Levels": {"999.0": {"Description": "The test was stopped"}}},
        {"Annotations": {"MissingValues": ["999"]}},
        {"MissingValues": [999]},
        {"Description": "Age in years; 999 = not recorded."},
    ],
)
def test_each_way_to_declare_a_code(measure, entry):
    assert measure([*AGES, 999], entry) == (as_text([*AGES, None]), True)


def test_a_second_code_is_not_hidden_by_the_first(measure):
    with pytest.raises(InputError, match="has 888"):
        measure([*AGES, 888, 999], {"Levels": {"999": "refused"}})


@pytest.mark.parametrize(
    ("values", "entry"),
    [
        ([1] * 9 + [2, 2, 5], None),
        ([*AGES, 88, 99], None),
        ([*TIMES, 999], None),
        ([90, 92, 95, 96, 97, 98, 99, 99, 99], None),
        ([-1, 0, 1] * 4, None),
        ([0, 0, 1, 1, 2, 9], None),
        ([100, 80, 90, 60, -88], None),
        ([*AGES, 999], {"Maximum": 1000}),
        ([1, 2, 3, 4, 5, 6, 7], {"Levels": {"1": "not at all", "7": "very"}}),
    ],
)
def test_real_numbers_pass_without_a_word(measure, values, entry, caplog):
    assert measure(values, entry) == (as_text(values), True)
    assert not caplog.records


@pytest.mark.parametrize(
    "cells",
    [
        ["12 y", "16 y", "9.5 y"],
        ["012Y", "016Y", "9,5y"],
        ["12 years", "16 yrs", "9.5 Year"],
        ["12 Jahre", "16 Jahre", "9,5 Jahre"],
        ["12%", "16 %", "9.5%"],
        ["$12", "$16", "$9.50"],
    ],
)
def test_numbers_with_one_unit_are_numbers(measure, cells):
    assert measure([*cells, "n/a", "NULL"]) == (["12", "16", "9.5", None, None], True)


@pytest.mark.parametrize(
    ("cells", "entry"),
    [
        (["1", "2", "3"], {"Levels": {"1": "Oslo", "2": "Rome", "3": "Bern", "4": "Lima"}}),
        (["1", "2", "99"], {"Levels": {"1": "Oslo", "2": "Rome", "99": "Elsewhere"}}),
        (["1", "2", "2b"], {"Levels": {"1": "Oslo", "2": "Rome", "2b": "Rome, new coil"}}),
        (["C", "Control"], {"Levels": {"C": "Cancer", "Control": "Healthy"}}),
        (["null", "present"], {"Levels": {"null": "Both copies deleted"}}),
        (["1.5T", "3T", "7T"], None),
        (["1 low", "2 middle", "3 high"], None),
        (["22-25", "26-30", "36+"], None),
        (["A", "AB", "B", "i", "ii", "iii"], None),
        (["AD", "ADHD"], None),
        (["none", "SSRI"], None),
    ],
)
def test_classes_stay_classes(measure, cells, entry, caplog):
    assert measure(cells, entry) == (cells, False)
    assert not caplog.records


def test_what_means_missing_is_no_class_and_no_family(measure):
    entry = {"Levels": {"1": "Oslo", "2": "Rome", "3": "Bern", "0": "Not known"}}
    cells, expected = ["1", "2", "3", "0", "Unknown"], ["1", "2", "3", None, None]
    assert measure(cells, entry) == measure(cells, entry, read_column) == (expected, False)


@pytest.mark.parametrize(
    ("cells", "entry", "cause"),
    [
        (["F", "M", "female", "male"], None, "both 'F' and 'female', which is ambiguous"),
        (["L", "RIGHT", "LEFT"], None, "both 'L' and 'LEFT'"),
        (["HC", "patient", "control"], None, "both 'HC' and 'control'"),
        (["pat", "patient", "control"], None, "both 'pat' and 'patient'"),
        (["X", "Oslo", "Y"], {"Levels": {"X": "Oslo"}}, "both 'X' and 'Oslo'"),
        (["12 y", "16 y", "18 months"], None, "line 4: '18 months'.*another unit"),
        (["12", "16", "18 m"], None, "another unit"),
        (["12 y", "16 y", "adult"], None, "'adult'.*not a number"),
        ([1, 2, 3, 4], {"Levels": {"1": "a", "2": "b", "3": "c"}}, "4, which is not among"),
    ],
)
def test_an_ambiguous_column_is_refused(measure, cells, entry, cause):
    with pytest.raises(InputError, match=f"participants.tsv.*{cause}"):
        measure(cells, entry)


def test_tables_come_in_the_order_of_precedence(tmp_path):
    names = ["participants.tsv", "phenotype/b.TSV", "phenotype/a.csv", "phenotype/c.txt"]
    write(tmp_path, dict.fromkeys([*names, "participants.json", "phenotype/a.json"], CLEAN))
    assert participant_tables(Datasets(tmp_path)) == [tmp_path / name for name in names]


@pytest.mark.parametrize(
    "fault",
    [b"", b"PK\3\4" + bytes(range(256)), "participant_id\ta\n01\n", 'a\tb\n"1\t2', "item\tscore\n"],
)
def test_a_faulty_table_that_is_not_needed_has_no_effect(tmp_path, fault, caplog):
    saved = "sep=;\nParticipant Id;SCORE\n\tSUB-01;1,5\n02;2\nMean;about 2\n"
    write(tmp_path, {"phenotype/a.tsv": fault, "phenotype/a.json": "{", "phenotype/b.csv": saved})
    column = read_measure(Datasets(tmp_path), "score", ["01", "02"], ())
    assert column.values == {"01": "1.5", "02": "2"} and not caplog.records


def test_a_faulty_table_that_has_the_column_is_not_passed_over(tmp_path):
    write(tmp_path, {"phenotype/a.tsv": CLEAN + "sub-03\n", "phenotype/b.tsv": CLEAN})
    with pytest.raises(InputError, match=r"a\.tsv, line 4"):
        read_measure(Datasets(tmp_path), "score", ["01"], ())


def test_a_session_is_chosen_under_any_spelling_of_its_column(tmp_path):
    write(tmp_path, {"participants.tsv": "participant_id,Session ID,x\n01,ses-a,1\n01,ses-b,2\n"})
    assert read_measure(Datasets(tmp_path), "x", ["01"], ["b"]).values == {"01": "2"}
