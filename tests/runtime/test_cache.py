"""The cache keeps to its bound, and never returns what was damaged."""

import os
import shutil
import time

import numpy as np
import pytest

from rest2task_app.errors import ResourceError
from rest2task_app.runtime import cache as caches
from rest2task_app.runtime.atomic import PARTIAL
from rest2task_app.runtime.cache import Cache
from rest2task_app.runtime.digest import digest

ENTRY = {"values": np.arange(10_000, dtype=np.float32)}  # 40 kB
DAY = 24 * 3600


def names(cache):
    return {path.stem for path in cache.root.glob("*/*.safetensors")}


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_keys_differ_with_values_types_shapes_and_nesting():
    zeros = np.zeros(4, np.float32)
    parts = [1, "1", 1.5, None, [1, 2], [[1], 2], [12], {"a": 1}, {"a": 2}, {"b": 1}]
    parts += [zeros, zeros + 1, zeros.view(np.int32), zeros.reshape(2, 2)]
    assert len(set(map(digest, parts))) == len(parts)
    assert digest({"a": 1, "b": zeros}) == digest({"b": zeros.copy(), "a": 1})


def test_arrays_come_back_as_they_were(tmp_path):
    arrays = {
        "transposed": np.arange(6.0).reshape(2, 3).T,
        "flags": np.array([True, False]),
        "empty": np.empty((0, 3), np.float16),
        "scalar": np.array(3),
    }
    cache = Cache(tmp_path, 0)
    cache.write("a", arrays)
    cache.write("nothing", {})
    np.testing.assert_equal(cache.find("a"), arrays)
    np.testing.assert_equal(cache.read("a"), arrays)
    assert cache.read_row("a", "transposed", 2).tolist() == [2, 5]
    assert cache.find("nothing") == {}
    spacious = Cache(tmp_path, 1e6)
    spacious.offer("b", arrays)
    spacious.find_spare("b")["transposed"][:] = 0  # as a lesion does to a run
    np.testing.assert_equal(spacious.find_spare("b"), arrays)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: b"\xff" * 16 + content[16:],
        lambda content: content[:20_000] + bytes(4096) + content[24_096:],
    ],
    ids=["empty", "short", "header", "values"],
)
def test_a_damaged_entry_is_computed_again(tmp_path, damage):
    cache = Cache(tmp_path, 1e6)
    cache.write("a", ENTRY)
    cache.offer("b", ENTRY)
    for path in tmp_path.glob("*/*.safetensors"):
        path.write_bytes(damage(path.read_bytes()))
    assert not cache.has("a")
    assert cache.find_spare("b") is None
    np.testing.assert_equal(cache.get("a", lambda: ENTRY), ENTRY)
    assert cache.has("a")


def test_an_entry_that_vanishes_in_a_run_is_a_clear_error(tmp_path):
    with pytest.raises(ResourceError, match="all workers share"):
        Cache(tmp_path, 0).read("a")


def test_spare_entries_stop_at_the_limit_unless_stale_ones_can_go(tmp_path):
    cache = Cache(tmp_path, 100_000)
    assert [cache.offer(key, ENTRY) for key in "abc"] == [True, True, False]
    age(tmp_path / "spare" / "b.safetensors", 2 * DAY)
    assert cache.offer("c", ENTRY)
    assert names(cache) == {"a", "c"}


def test_many_small_entries_keep_to_the_limit(tmp_path):
    cache = Cache(tmp_path, 200 * 4000)
    stored = sum(cache.offer(str(key), {"values": np.zeros(500)}) for key in range(220))
    assert 190 <= stored <= 200


def test_spare_entries_go_first_and_then_the_least_recently_used(tmp_path):
    cache = Cache(tmp_path, 100_000)
    for seconds, key in zip((30, 20, 10), "abc", strict=True):
        cache.write(key, ENTRY)
        age(tmp_path / "needed" / f"{key}.safetensors", seconds)
    cache.offer("spare", ENTRY)
    assert cache.has("a")
    cache.trim()
    assert names(cache) == {"a", "c"}


def test_what_another_run_uses_stays_until_its_claim_ends(tmp_path, monkeypatch):
    cache = Cache(tmp_path, 0)
    cache.write("earlier", ENTRY)
    age(tmp_path / "needed" / "earlier.safetensors", 60)
    with monkeypatch.context() as other:
        other.setattr(caches.platform, "node", lambda: "another-node")
        cache.claim()
        cache.write("used", ENTRY)
    cache.trim()
    assert names(cache) == {"used"}
    age(next(tmp_path.glob("claims/*")), 15 * DAY)
    cache.trim()
    assert not names(cache)


def test_only_abandoned_partial_files_are_swept(tmp_path):
    (tmp_path / "needed").mkdir()
    old, young = (tmp_path / "needed" / f"{PARTIAL}{name}" for name in "ab")
    old.touch()
    young.touch()
    age(old, 2 * DAY)
    Cache(tmp_path, 0).trim()
    assert list(young.parent.iterdir()) == [young]


def test_a_reservation_evicts_to_make_room_on_the_disk_or_refuses(tmp_path, monkeypatch):
    cache = Cache(tmp_path, 1e9)
    for key in "abc":
        cache.offer(key, ENTRY)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage._replace(free=150_000 - cache.size))
    cache.reserve(50_000)
    assert len(names(cache)) == 2
    with pytest.raises(ResourceError, match="--work-dir"):
        cache.reserve(200_000)


def test_a_small_array_of_a_spare_entry_does_not_keep_its_file_mapped(tmp_path):
    cache, arrays = Cache(tmp_path, 1e7), {"series": np.arange(1e5), "fingerprint": np.arange(1)}
    assert cache.offer("run", arrays)
    found = cache.find_spare("run")
    np.testing.assert_equal(found, arrays)
    assert found["fingerprint"].flags.owndata and not found["series"].flags.owndata
    found["series"][:] = 0
    np.testing.assert_equal(cache.find_spare("run"), arrays)


def test_spare_entries_give_way_to_a_needed_one_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(Cache, "_free", lambda self: 170_000 - self.size)
    cache = Cache(tmp_path, 1e9)
    assert all(cache.offer(name, ENTRY) for name in "abc")
    age(next(tmp_path.glob("*/a.safetensors")), 60)
    cache.write("needed", ENTRY)
    assert names(cache) == {"b", "c", "needed"}


def test_an_entry_without_values_can_be_offered(tmp_path):
    assert Cache(tmp_path, 1e9).offer("empty", {"values": np.empty(0)})
