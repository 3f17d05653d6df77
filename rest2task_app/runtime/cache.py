"""A bounded store of arrays, each entry named by everything that it was computed from."""

import math
import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32
from safetensors import SafetensorError

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import ResourceError
from rest2task_app.runtime.atomic import sweep, write_bytes
from rest2task_app.runtime.files import check_free, free_bytes
from rest2task_app.runtime.tensors import is_whole, load_arrays, load_row, map_arrays, save_arrays
from rest2task_app.runtime.workspace import Workspace

STALE_AFTER = 24 * 3600  # seconds without use after which a spare entry gives way to a new one
CLAIM_LAPSES_AFTER = 14 * 24 * 3600  # seconds; a killed run's entries wait so long for its resuming
BUSY_FOR = 60  # seconds since its last byte, for which a partial file may be another job's
ROOM_SHARE = 0.01  # so the limit holds for 100 processes that write at once
SPARE, NEEDED, CLAIMS = "spare", "needed", "claims"
CHECKSUM = "crc32"
UNREADABLE = (FileNotFoundError, SafetensorError)


@dataclass(frozen=True)
class Cache:
    """Entries are needed (features and fits, which a run reads again by key) or spare (denoised
    runs and extracts of them, which only save time). Spare entries are dropped first, and only
    stored if they fit.
    Needed entries stay for as long as a run that may have used them holds a claim."""

    root: Path
    limit: float  # bytes

    def has(self, key: str, verify: bool = True) -> bool:
        """Whether a sound entry is there, or without `verify`, one of the right length."""
        return self.find(key) is not None if verify else self._is_whole(NEEDED, key)

    def read(self, key: str) -> Arrays:
        """An entry that this run stored or verified earlier."""
        try:
            arrays = load_arrays(self._path(NEEDED, key))
        except UNREADABLE as error:
            raise self._lost(key) from error
        return {name: values for name, values in arrays.items() if name != CHECKSUM}

    def read_row(self, key: str, name: str, *index: int | slice) -> Array:
        try:
            return load_row(self._path(NEEDED, key), name, *index)
        except UNREADABLE as error:
            raise self._lost(key) from error

    def find(self, key: str) -> Arrays | None:
        return self._find(NEEDED, key)

    def write(self, key: str, arrays: Arrays) -> None:
        """Store a needed entry. On a disk that is nearly full, spare ones give way to it."""
        self._evict(SPARE, 2 * _bytes(arrays) - self._free(), math.inf)
        self._write(NEEDED, key, arrays)

    def get(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if (arrays := self.find(key)) is None:
            arrays = compute()
            self.write(key, arrays)
        return arrays

    def get_resuming(self, key: str, seed: int, compute: Callable[[Workspace], Arrays]) -> Arrays:
        """For long work. Its checkpoints count as needed entries until the result is stored."""
        workspace = Workspace(seed, self.root / NEEDED / key)
        arrays = self.get(key, lambda: compute(workspace))
        workspace.clear()
        return arrays

    def has_spare(self, key: str) -> bool:
        return self._is_whole(SPARE, key)

    def find_spare(self, key: str) -> Arrays | None:
        return self._find(SPARE, key)

    def offer(self, key: str, arrays: Arrays) -> bool:
        """Store a spare entry if the limit and the disk leave room, and say whether they did."""
        size = _bytes(arrays)
        if 2 * size > self._free() or not self._has_room(size):
            return False
        self._write(SPARE, key, arrays)
        return True

    def claim(self) -> None:
        """Keep the needed entries that are used from now on, until this process calls `trim`."""
        if not self._claim.exists():
            self._make_private()
            write_bytes(self._claim, b"")

    def reserve(self, size: float) -> None:
        """Make room for needed entries before the long work starts, or refuse."""
        self._shrink(self.size - max(self.limit - size, 0))
        self._shrink(size - self._free())
        check_free(self.root, size, "--work-dir")

    def trim(self) -> None:
        """End this process's claim, and bring the cache within its limit."""
        with suppress(OSError):
            self._claim.unlink()
        self._shrink(self.size - self.limit)

    def discard(self, spare: Callable[[str], bool], needed: Callable[[str], bool]) -> None:
        """Remove the entries of either kind whose keys meet a condition, and any half written."""
        for kind, unwanted in ((SPARE, spare), (NEEDED, needed)):
            for *_, path in self._entries(kind):
                if unwanted(path.stem):
                    path.unlink(missing_ok=True)
            sweep(self.root / kind, BUSY_FOR)

    @property
    def size(self) -> int:
        return self._size(SPARE) + self._size(NEEDED)

    @property
    def _claim(self) -> Path:
        return self.root / CLAIMS / f"{platform.node()}-{os.getpid()}"

    def _is_whole(self, kind: str, key: str) -> bool:
        path = self._path(kind, key)
        if whole := is_whole(path):
            _mark_used(path)
        return whole

    def _has_room(self, size: int) -> bool:
        """Listing thousands of entries is slow, so each listing is good for a share of the room."""
        if size >= _allowances.get(self, 0):
            room = self.limit - self._size(SPARE)
            room += self._evict(SPARE, size - room, time.time() - STALE_AFTER)
            if size > room:
                return False
            _allowances[self] = size + ROOM_SHARE * (room - size)
        _allowances[self] -= size
        return True

    def _shrink(self, excess: float) -> None:
        self._evict(CLAIMS, math.inf, time.time() - CLAIM_LAPSES_AFTER)
        claimed_since = min((since for since, *_ in self._entries(CLAIMS)), default=math.inf)
        for kind, before in ((SPARE, math.inf), (NEEDED, claimed_since)):
            sweep(self.root / kind)
            excess -= self._evict(kind, excess, before)

    def _evict(self, kind: str, excess: float, before: float) -> int:
        """Remove files last used `before` a time, oldest first, and return the bytes freed."""
        freed = 0
        for used, size, path in sorted(self._entries(kind)) if excess > 0 else ():
            if freed >= excess or used >= before:
                break
            with suppress(OSError):  # gone already, or another user's
                path.unlink()
                freed += size
        return freed

    def _lost(self, key: str) -> ResourceError:
        return ResourceError(
            f"{self._path(NEEDED, key)} was removed or damaged during the run. Run the same "
            "command again; on a cluster, give --work-dir a folder that all workers share."
        )

    def _path(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.safetensors"

    def _write(self, kind: str, key: str, arrays: Arrays) -> None:
        arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
        self._make_private()
        save_arrays(
            path := self._path(kind, key), arrays | {CHECKSUM: np.array([_checksum(arrays)])}
        )
        with suppress(OSError):  # evicted already
            path.chmod(0o600)

    def _make_private(self) -> None:
        """The entries are people's data, so only the owner may enter the folder."""
        with suppress(OSError):  # the write that follows says what is wrong
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            self.root.chmod(0o700)

    def _find(self, kind: str, key: str) -> Arrays | None:
        path = self._path(kind, key)
        try:
            arrays = map_arrays(path) if kind == SPARE else load_arrays(path)
        except UNREADABLE:
            return None
        if not np.array_equal(arrays.pop(CHECKSUM, ()), [_checksum(arrays)]):
            return None
        _mark_used(path)
        return arrays

    def _entries(self, kind: str) -> list[tuple[float, int, Path]]:
        entries = []
        for path in (self.root / kind).glob("[!.]*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        return entries

    def _size(self, kind: str) -> int:
        return sum(size for _, size, _ in self._entries(kind))

    def _free(self) -> int:
        return free_bytes(self.root)


_allowances: dict[Cache, float] = {}  # bytes that this process may add before it lists again


def _bytes(arrays: Arrays) -> int:
    return sum(values.nbytes for values in arrays.values())


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name, values in sorted(arrays.items()):
        total = crc32(f"{name}{values.shape}{values.dtype}".encode(), total)
        total = crc32(values.reshape(-1).view(np.uint8).data, total)
    return total


def _mark_used(path: Path) -> None:
    with suppress(OSError):  # another user's entry can be read but not marked
        os.utime(path)
