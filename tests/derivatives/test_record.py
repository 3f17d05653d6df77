import json

import pytest

from rest2task_app.derivatives.record import Record


def make(record, name, key, file, uses=(), text="first"):
    record.begin(name, key, [path := record.root / "group" / file], uses)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    record.finish(name, lines=["done"])


@pytest.fixture
def record(tmp_path):
    """Two results of one file each. `sub-01/step` was made from `sub-01/source`."""
    record = Record(tmp_path / "out", tmp_path / "outdated")
    make(record, "sub-01/source", "key", "used")
    make(record, "sub-01/step", "key", "made", ["sub-01/source"])
    return record


def test_a_result_is_current_for_its_own_inputs_wherever_the_folder_is(record, tmp_path):
    moved = Record(record.root.rename(tmp_path / "moved"), record.outdated)
    assert moved.current("sub-01/step", "key").notes == {"lines": ["done"]}
    assert not moved.current("sub-01/step", "other") and not moved.current("sub-02/step", "key")


@pytest.mark.parametrize(
    "change", [lambda path: path.write_text("else"), lambda path: path.unlink()]
)
def test_a_result_ends_with_any_of_its_files(record, change):
    change(record.root / "group/made")
    assert not record.current("sub-01/step", "key")


def test_a_new_result_sets_aside_the_old_one_and_all_that_was_made_from_it(record):
    make(record, "sub-01/source", "other", "used", text="second")
    assert [path.name for path in record.root.glob("group/*")] == ["used"]
    assert record.get("sub-01/step") is None
    kept = {path.name: path.read_text() for path in record.outdated.glob("group/*")}
    assert kept == {"used": "first", "made": "first"}


def test_the_same_result_again_sets_nothing_aside(record):
    make(record, "sub-01/source", "key", "used")
    assert record.current("sub-01/step", "key") and not record.outdated.exists()


def test_a_result_that_was_begun_and_never_finished_is_not_current(record):
    record.begin("sub-01/step", "other", [record.root / "group/made"])
    assert not record.current("sub-01/step") and not (record.root / "group/made").exists()


@pytest.mark.parametrize("text", ["", "[1]", '{"key": "key"}'])
def test_a_damaged_entry_counts_as_none(record, text):
    (record.folder / "sub-01/step.json").write_text(text)
    assert record.get("sub-01/step") is None


def test_an_entry_cannot_reach_files_outside_the_folder(record, tmp_path):
    (outside := tmp_path / "thesis").touch()
    path = record.folder / "sub-01/step.json"
    entry = json.loads(path.read_text())
    entry["files"] |= {"../thesis": "0", str(outside): "0"}
    path.write_text(json.dumps(entry))
    assert record.files("sub-01/step") == [record.root / "group/made"]
