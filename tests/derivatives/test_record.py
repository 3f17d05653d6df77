import json

import pytest

from rest2task_app.derivatives.record import Record


@pytest.fixture
def record(tmp_path):
    """A result of one file, which was made from another."""
    (root := tmp_path / "out" / "group").mkdir(parents=True)
    for name in ("made", "used"):
        (root / name).write_text(name)
    record = Record(root.parent)
    record.add("sub-01/step", "key", [root / "made"], [root / "used"], lines=["done"])
    return record


def test_a_result_is_current_for_its_own_inputs_wherever_the_folder_is(record, tmp_path):
    moved = Record(record.root.rename(tmp_path / "moved"))
    assert moved.current("sub-01/step", "key").notes == {"lines": ["done"]}
    assert not moved.current("sub-01/step", "other") and not moved.current("sub-02/step", "key")


@pytest.mark.parametrize("name", ["made", "used"])
@pytest.mark.parametrize(
    "change", [lambda path: path.write_text("else"), lambda path: path.unlink()]
)
def test_a_result_ends_with_any_of_its_files(record, name, change):
    change(record.root / "group" / name)
    assert not record.current("sub-01/step", "key")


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
