import pytest

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.grouping import Grouping
from rest2task_app.errors import InputError


def grouping(root, header, *cells, name="participants.tsv", options=(None, None)):
    rows = "".join(f"sub-{at}\t{cell}\n" for at, cell in enumerate(cells))
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(f"participant_id\t{header}\n{rows}")
    return Grouping.read(Datasets(root), list(map(str, range(len(cells)))), (), *options)


@pytest.mark.parametrize(
    "name",
    ["family_id", "Family_ID", "rel_family_id", "famID", "Mother_ID", "ab_g_stc__design_id__fam"],
)
def test_a_family_column_is_recognised_and_a_person_without_a_value_stands_alone(tmp_path, name):
    families = grouping(tmp_path, name, "7", "7", "n/a", "n/a").families.values
    assert families["0"] == families["1"] and len(set(families.values())) == 3


@pytest.mark.parametrize("name", ["site", "SITE_ID", "site_id_l", "Centre", "scanner", "54-2.0"])
def test_a_site_column_is_recognised_in_a_phenotype_table_too(tmp_path, name):
    found = grouping(tmp_path, name, "1", "2", "n/a", name="phenotype/scans.tsv")
    assert [found.site(subject) for subject in "012"] == ["1", "2", "unknown"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("family_income", "123"),
        ("family", ["yes", "no", "no"]),
        ("lesion_site", "abc"),
        ("site", "aaa"),
    ],
)
def test_other_columns_are_not(tmp_path, name, cells):
    assert grouping(tmp_path, name, *cells).names == (None, None)


def test_a_column_that_tells_nothing_does_not_hide_the_next(tmp_path):
    header = "family_id\ttwin_pair\tsite\tscanner"
    found = grouping(tmp_path, header, "n/a\t7\tx\tTrio", "n/a\t7\tx\tPrisma")
    assert found.names == ("twin_pair", "scanner")


def test_none_turns_either_off(tmp_path):
    found = grouping(tmp_path, "family\tsite", "a\tx", "b\ty", options=("none", None))
    assert found.names == (None, "site")


def test_a_broken_table_stops_a_study_only_if_it_has_families(tmp_path):
    assert grouping(tmp_path, "age", "20", "30\t1\t2").names == (None, None)
    with pytest.raises(InputError, match="--fold-groups none"):
        grouping(tmp_path, "family_id", "a", "b\t1\t2")
