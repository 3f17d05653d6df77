"""Arrays that are needed again soon, kept on disk so that memory does not grow with them."""

import math
import tempfile
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from rest2task_app.arrays import Array
from rest2task_app.runtime.files import GB, free_bytes

LIMIT = GB
FREE_SHARE = 0.02  # as other fits spill too, and the results need room


class SpillFile:
    """One file without a name, so even a killed run leaves nothing. It only saves time: an array
    that does not fit is computed again."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._room = folder, min(LIMIT, FREE_SHARE * free_bytes(folder))
        self._kept: dict[Hashable, tuple[int, tuple[int, ...], DTypeLike]] = {}
        self._end = 0

    def get(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        """An array that the caller may change."""
        if key in self._kept:
            start, shape, dtype = self._kept[key]
            self._file.seek(start)
            return np.fromfile(self._file, dtype, math.prod(shape)).reshape(shape)
        values = np.ascontiguousarray(compute())
        if self._end + values.nbytes <= self._room:
            with suppress(OSError):  # the disk has filled meanwhile
                self._file.seek(self._end)
                if self._file.write(values.data) == values.nbytes:
                    self._kept[key] = (self._end, values.shape, values.dtype)
                    self._end += values.nbytes
        return values

    @cached_property
    def _file(self) -> FileIO:
        file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
