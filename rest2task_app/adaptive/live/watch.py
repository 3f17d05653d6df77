"""Poll a folder. On a network share, notifications get lost and files appear half written."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

YOUNG = 10.0  # seconds after its last change, during which a file is looked at in every poll
SELDOM = 1.0  # seconds between looks at an older file
NOT_VOLUMES = (".json", ".txt", ".tsv", ".log", ".tmp", ".part", ".db", ".ini")

Stamp = tuple[int, int]  # size, and time of the last change


@dataclass
class _Sighting:
    stamp: Stamp
    changed: float = -float("inf")
    looked: float = -float("inf")
    again: bool = False


class Watcher:
    def __init__(self, folder: Path, pattern: str, known: dict[str, Stamp]) -> None:
        """The `known` files count only once they change."""
        self.folder, self._pattern = folder, pattern
        self._seen = {name: _Sighting(stamp) for name, stamp in known.items()}

    def changes(self, now: float) -> dict[str, Stamp]:
        """The files that are new or have changed, by their path within the folder, oldest first."""
        changed = {}
        for name in self._names():
            last = self._seen.get(name)
            rested = last is None or now - last.looked >= SELDOM
            young = last is not None and now - last.changed < YOUNG
            if not (rested or young) or (stamp := self._stamp(name)) is None:
                continue
            if last is None or stamp != last.stamp:
                self._seen[name], changed[name] = _Sighting(stamp, now, now), stamp
            elif rested:
                if last.again:
                    changed[name] = stamp
                last.looked, last.again = now, False
        return dict(sorted(changed.items(), key=lambda file: (file[1][1], file[0])))

    def retry(self, name: str, now: float) -> None:
        """Offer a young file again, as a share can be slow to show that it has changed."""
        self._seen[name].again = now - self._seen[name].changed < YOUNG

    def _names(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            within = Path(parent).relative_to(self.folder).as_posix()
            for name in names:
                other = name.startswith(".") or name.lower().endswith(NOT_VOLUMES)
                if not other and fnmatch(name, self._pattern):
                    yield name if within == "." else f"{within}/{name}"

    def _stamp(self, name: str) -> Stamp | None:
        try:
            status = (self.folder / name).stat()
        except OSError:  # renamed, or the share is away
            return None
        return status.st_size, status.st_mtime_ns
