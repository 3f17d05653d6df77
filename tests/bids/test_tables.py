"""Tables as people save them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest2task_app.bids.confounds import read_confounds
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.participants import read_column
from rest2task_app.bids.sidecars import MAX_JSON_BYTES, read_json
from rest2task_app.bids.tables import MAX_CELLS, MAX_ROWS, read_table, write_table
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import MAX_TEXT_BYTES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
cells = st.text("abÉ名019 ,;.=<-'\"", min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "participants.tsv"


def saved(rows, random):
    """With a random mark, line ends, spaces, quotes, empty rows and trailing tabs."""

    def spelled(cell):
        if '"' in cell or random.random() < 0.2:
            return '"{}"'.format(cell.replace('"', '""'))
        return " " * random.randint(0, 1) + cell + random.choice(["", " ", "\xa0"])

    end, tabs = random.choice(["\n", "\r\n", "\r"]), "\t" * random.randint(0, 2)
    lines = [
        random.choice(["", "", end, f"\t {end}"]) + "\t".join(map(spelled, row)) + tabs
        for row in rows
    ]
    return (random.choice(["", "\ufeff"]) + end.join(lines) + end * random.randint(0, 2)).encode()


@seeded
@given(st.lists(st.tuples(cells, cells), max_size=5), st.randoms(use_true_random=False))
def test_however_a_table_is_saved_its_cells_are_the_same(path, rows, random):
    path.write_bytes(saved([("a", "b"), *rows], random))
    assert read_table(path).columns == {"a": [a for a, _ in rows], "b": [b for _, b in rows]}


@seeded
@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=5), st.sampled_from(["r", "E"]))
def test_numbers_survive(path, numbers, style):
    texts = [repr(n) if style == "r" else f"{n:+.17E}" for n in numbers]
    path.write_text("\n".join(["x", *texts, "n/a"]))
    np.testing.assert_allclose(read_table(path).numbers("x"), [*numbers, np.nan], 1e-11, 1e-300)


@seeded
@given(st.binary(max_size=30) | st.text('ab1,.\t\n\r" \0', max_size=30).map(str.encode))
def test_any_bytes_are_read_or_refused_by_name(path, content):
    path.write_bytes(content)
    try:
        table = read_table(path)
        assert all(len(table.numbers(name)) == len(table) for name in table.columns)
    except InputError as error:
        assert str(path) in str(error)


@seeded
@given(st.lists(st.text('ab01=+-@"\t\r\n <>', min_size=1), min_size=1, max_size=4))
def test_written_text_stays_text_in_its_own_cell(path, texts):
    write_table(path, pd.DataFrame({"text": texts, "n": -1.5}), {"text": "", "n": ""})
    table = pd.read_csv(path, sep="\t", dtype={"text": str}, keep_default_na=False)
    assert table.n.tolist() == [-1.5] * len(texts)
    assert [cell.removeprefix("'").split() for cell in table.text] == [t.split() for t in texts]
    assert not table.text.str.match(r"\s*[=+@-]").any()


@seeded
@given(
    st.dictionaries(
        st.text("01a", min_size=1, max_size=3), st.sampled_from(["1", "01", "x", "n/a"])
    ),
    st.randoms(use_true_random=False),
)
def test_labels_and_values_are_text(path, values, random):
    rows = [(random.choice(["", "sub-"]) + label, value) for label, value in values.items()]
    path.write_bytes(
        saved([(random.choice(["participant_id", "Participant_ID"]), "site"), *rows], random)
    )
    found = read_column(Datasets(path.parent), "site", [*values, "absent"]).values
    assert found == {label: value for label, value in values.items() if value != "n/a"}


@seeded
@given(st.sets(st.integers(0, 5), max_size=4))  # a column with no value but 0 is an empty signal
def test_only_a_gap_in_the_first_row_is_filled(path, gaps):
    path.write_text(
        "CSF\tdvars\n" + "".join(f"{'n/a' if k in gaps else k}\tn/a\n" for k in range(6))
    )
    if later := gaps - {0}:
        with pytest.raises(InputError, match=f"line {min(later) + 2}: column 'CSF'"):
            read_confounds(path, 6, ["csf"])
    else:
        assert read_confounds(path, 6, ["csf"])["csf"].tolist() == [len(gaps), 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"participant_id,site\n01,a,b\n", "line 2 has 3 comma-separated cells"),
        (b"PK\3\4" + bytes(range(256)), "it may be a workbook"),
        (b"participant_id\tsite\tsite\n01\ta\tb\n", "2 columns named 'site'"),
        (b"participant_id\tage\tsite\n01\ta\n", "line 2 has 2 tab-separated cells"),
        (b'participant_id\tsite\n01\t"a\n02\tb\n', "line 2.*quotation mark"),
        (b'participant_id\tsite\n01\t"a\n02\tb"\n', "line 2.*quotation mark"),
        (b"participant_id\tsite\n01\ta\nsub-01\tb\n", "line 3.*one value for each person"),
        (b"participant_id\tsite\n01\tOslo\n02\toslo\n", "both 'Oslo' and 'oslo'"),
        (b"participant_id\tsite\n01\t7\n02\t7.0\n", "both '7' and '7.0'"),
        (b"subject\tsite\n01\ta\n", "no column 'participant_id'"),
        (b"participant_id\tSite\tSITE\n01\ta\tb\n", "both 'Site' and 'SITE'"),
        (b"participant_id\tTown\n01\ta\n", "participant_id, Town"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"participants.tsv.*{cause}"):
        read_column(Datasets(path.parent), "site", ["01", "02"])


@pytest.mark.parametrize("cell", ["1,5,0", "10²", "3 mm", "inf", "1e999", "TRUE"])
def test_what_is_not_a_number_is_named(path, cell):
    path.write_text(f"a\tb\n1\t1\n\n2\t{cell}\n", "utf-8")
    with pytest.raises(InputError, match=f"line 4: '{cell}' in column 'b'"):
        read_table(path).numbers("b")


PEOPLE = pd.DataFrame(
    {
        "participant_id": ["sub-01", "sub-02", "sub-03"],
        "reaction_time": [1.125, -0.5, np.nan],
        "town": ["Zürich", "São Paulo; SP", "Orléans, Loiret"],
    }
)
ABOVE = [
    "",
    "Memory study, wave 2; final\n\n",
    'The "memory study{0}{0}\n{0}{0}\n',
    "# Exported{0}2024-01-31\n# By{0}the lab\n",
    "{0}Scores{0}\n",
    "sep={0}\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(("separator", "decimal"), ["\t.", "\t,", ",.", ",,", ";,", ";.", "|."])
def test_each_saved_form_gives_the_clean_table(path, encoding, separator, decimal):
    for spell in (str, str.upper, lambda name: name.replace("_", " ").title()):
        text = PEOPLE.rename(columns=spell).to_csv(index=False, sep=separator, decimal=decimal)
        for above in ABOVE:
            path.write_bytes((above.format(separator) + text).encode(encoding))
            for table in (read_table(path), read_table(path, "participant_id")):
                assert table.text("participant_id") == PEOPLE.participant_id.tolist()
                assert table.text("town") == PEOPLE.town.tolist()
                np.testing.assert_array_equal(table.numbers("ReactionTime"), PEOPLE.reaction_time)


@pytest.mark.parametrize(
    "text",
    [
        "Study\tMemory\nid\tx\na\t1\nb\t2\n",
        "id   x\na    1\nb    2\n",
        ",id,x\n0,a,1\n1,b,2\n",
        '"id" "x"\n"1" "a" 1\n"2" "b" 2\n',
        '"id"\t"x"\n"1"\t"a"\t1\n"2"\t"b"\t2\n',
        "# id x\na 1\nb 2\n",
        "# id\tx\na\t1\nb\t2\n",
        "#x,id\n1,a\n2,b\n",
        "# id x\n1 a 1\n2 b 2\n",
        "# id, as on the form, of each person\nid,x\na,1\nb,2\n",
        "id\tx\na\t1\nb\t2\nTotal\t3\n",
        "id\tx\na\t1\nb\t2\n\nExported on Monday\nby the lab\n",
        "```\nid\tx\na\t1\nb\t2\n```\n",
        'id,x,note,note\na,1,"late,\ntired",\nb,2,,ill\n',
    ],
)
def test_what_surrounds_a_table_is_not_part_of_it(path, text):
    path.write_text(text)
    table = read_table(path, "id")
    assert (table.text("id"), table.numbers("x").tolist()) == (["a", "b"], [1, 2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25", [1.5, 2.25]),
        ("x\n1.234\n987", [1.234, 987]),
        ("x\n1,234\n0,5", [1.234, 0.5]),
        ("x\n1,234\n2,345.5", [1234, 2345.5]),
        ("x\n1.234\n2.345,5", [1234, 2345.5]),
        ("x\n1\xa0234,5\n2'345.5\n\N{MINUS SIGN}1", [1234.5, 2345.5, -1]),
        ("x;y\n1,234;a", [1.234]),
        ("x\ty\n1,234\t0,5", [1.234]),
        ("x\n1,234\n987", None),
        ("x\n1,234\n2.5", None),
        ("x\n12.345\n10,5", None),
        ("x;y\n1.234;0,5", None),
    ],
)
def test_a_mark_is_read_as_the_table_shows_it_or_not_at_all(path, text, expected):
    path.write_text(text, "utf-8")
    if expected:
        assert read_table(path).numbers("x").tolist() == expected
    else:
        with pytest.raises(InputError, match=r"line 2: .* may be \d+\.\d+ or \d+\."):
            read_table(path).numbers("x")


def test_digits_in_a_name_are_not_joined(path):
    path.write_text("Item 1.1\tother\n1\t2\n")
    assert read_table(path).has("item_1_1") and not read_table(path).has("item11")


def test_an_accent_is_the_same_in_either_composition(path):
    path.write_text("participant_id\tsite\n01\tOrl\u00e9ans\n02\tOrle\u0301ans\n", "utf-8")
    assert read_table(path).text("site") == ["Orléans"] * 2


def test_an_unfetched_participants_table_is_named(tmp_path):
    (tmp_path / "participants.tsv").symlink_to(".git/annex/objects/absent")
    with pytest.raises(InputError, match="datalad get"):
        read_column(Datasets(tmp_path), "site", ["01"])


@pytest.mark.parametrize(
    ("read", "limit"), [(read_table, MAX_TEXT_BYTES), (read_json, MAX_JSON_BYTES)]
)
def test_a_huge_file_is_refused_unread(read, limit, tmp_path):
    with (path := tmp_path / "huge").open("wb") as stream:
        stream.truncate(limit + 1)
    tracemalloc.start()
    with pytest.raises(InputError, match="too large"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    ("end", "limit", "what"), [("\n", MAX_ROWS, "rows"), ("\t", MAX_CELLS, "cells")]
)
def test_too_many_rows_or_cells_are_refused(end, limit, what, tmp_path):
    (path := tmp_path / "table.tsv").write_text("a" + end * (limit + 1))
    with pytest.raises(InputError, match=f"{what}, and the limit"):
        read_table(path)
