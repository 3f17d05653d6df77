"""A shelf saves time, and never changes a result or leaves a file."""

import resource

import numpy as np

from rest2task_app.runtime import spill as spill
from rest2task_app.runtime.spill import SpillFile


def computed_again(kept, count=4):
    """Which of some arrays of 4,000 bytes were not kept. All must come back right."""
    calls = []

    def values(key):
        calls.append(key)
        return np.arange(1000, dtype=np.float32).reshape(20, 50).T + key

    for key in [*range(count), *reversed(range(count))]:
        found = kept.get(key, lambda key=key: values(key))
        np.testing.assert_array_equal(found, np.arange(1000).reshape(20, 50).T + key)
        found[:] = 0
    return sorted(calls[count:])


def test_arrays_are_computed_once_and_no_file_shows(tmp_path):
    kept = SpillFile(tmp_path)
    assert computed_again(kept) == []
    assert not any(tmp_path.iterdir())


def test_it_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "LIMIT", 9000)
    assert computed_again(SpillFile(tmp_path)) == [2, 3]


def test_an_array_that_was_written_in_part_is_computed_again(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, before[1]))
    try:
        again = computed_again(SpillFile(tmp_path))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert again == [1, 2, 3]
