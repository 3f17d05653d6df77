"""The record of an output folder: what each result was made from, and which files hold it.

It answers whether work is done already, whether a result has been outdated by another, and which
files may be replaced. Each result has a JSON file of its own, so that jobs can share a folder.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rest2task_app.runtime.atomic import write_bytes, write_json
from rest2task_app.runtime.digest import checksum

Checksums = Mapping[str, str | None]  # by path within the output folder


@dataclass(frozen=True)
class Result:
    """One piece of finished work, such as a subject's predictions or an analysis."""

    key: str  # a digest of the inputs and settings that it was made from
    files: Checksums  # that it wrote
    uses: Checksums  # the other results' files that it was made from
    notes: dict[str, Any]  # what messages and reports say of it


@dataclass(frozen=True)
class Record:
    """The results in an output folder, by name."""

    root: Path

    @property
    def folder(self) -> Path:
        return self.root / ".record"

    def add(
        self,
        name: str,
        key: str = "",
        files: Iterable[Path] = (),
        uses: Iterable[Path] = (),
        **notes: Any,
    ) -> None:
        """Enter a result whose files are written, in place of any other of that name."""
        result = Result(key, self._checksums(files), self._checksums(uses), notes)
        if result != self.get(name):
            write_json(self.folder / f"{name}.json", asdict(result))

    def get(self, name: str) -> Result | None:
        """Return a result as it was entered. A damaged entry counts as none."""
        try:
            return Result(**json.loads((self.folder / f"{name}.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def notes(self, name: str) -> dict[str, Any]:
        result = self.get(name)
        return result.notes if result else {}

    def current(self, name: str, key: str = "") -> Result | None:
        """Return a result if it came from the same inputs, and none of its files has changed."""
        result = self.get(name)
        holds = result and result.key == key and self.unchanged({**result.uses, **result.files})
        return result if holds else None

    def unchanged(self, checksums: Checksums) -> bool:
        return all(was and checksum(self.root / file) == was for file, was in checksums.items())

    def files(self, name: str) -> list[Path]:
        """List a result's files that are still there. None lies outside the folder."""
        result = self.get(name)
        names = [Path(file) for file in (result.files if result else ())]
        inside = [self.root / n for n in names if not n.is_absolute() and ".." not in n.parts]
        return [path for path in inside if path.is_file()]

    def set_aside(self, paths: Iterable[Path]) -> None:
        """Move files of the group level to `group/outdated`."""
        group = self.root / "group"
        for path in paths:
            name = path.relative_to(group if path.is_relative_to(group) else self.root)
            write_bytes(group / "outdated" / name, path.read_bytes())
            path.unlink()

    def _checksums(self, paths: Iterable[Path]) -> Checksums:
        return {path.relative_to(self.root).as_posix(): checksum(path) for path in sorted(paths)}
