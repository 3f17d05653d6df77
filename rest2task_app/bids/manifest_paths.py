"""Whose rows a manifest has, and which files their cells name."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rest2task_app.bids.datasets import Manifest
from rest2task_app.bids.manifest_rows import Row, read_rows
from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.parts import is_second_part, parts_of


@dataclass(frozen=True)
class _Index:
    rows: dict[str, list[Row]]  # by subject
    users: dict[str, list[Row]]  # by file


def listed_subjects(manifest: Manifest) -> list[str]:
    """List the labels of the people who have a row."""
    return sorted(_index(manifest).rows)


def rows_of(manifest: Manifest, subject: str) -> list[Row]:
    """List a person's rows."""
    return _index(manifest).rows.get(subject, [])


def path_in(manifest: Manifest, cell: str) -> Path:
    """Return the path that a cell names, unchecked."""
    return _present(manifest, cell)[0]


def checked_path(manifest: Manifest, row: Row, cell: str, personal: bool = True) -> Path:
    """Find the file that a cell names, and refuse one that may be another file or another person's."""
    path, *others = _present(manifest, cell)
    if others and os.path.realpath(path) != os.path.realpath(others[0]):
        raise InputError(f"'{cell}' may be {path} or {others[0]}. Give the whole path.")
    if not os.path.lexists(path):
        tried = " nor ".join(map(str, _candidates(manifest, cell)))
        raise InputError(f"there is no file {tried}. Correct the path, or remove it from the row.")
    names = str(_candidates(manifest, cell)[0]), os.path.realpath(path)
    for other in (user for name in names for user in _index(manifest).users.get(name, [])):
        if personal and other.subject != row.subject:
            raise InputError(
                f"{path} is also given for sub-{other.subject}, in line {other.line}. "
                "Give each person their own files."
            )
    for label in re.findall(r"(?:^|[/\\_])sub-(\d+)(?=[/\\_.])", cell):
        if label != row.subject and label.lstrip("0") == row.subject.lstrip("0"):
            raise InputError(
                f"the participant is {row.subject}, but the file is sub-{label}'s. Leading zeros "
                "count: restore them, and in a spreadsheet format the column as text."
            )
    return path


def _index(manifest: Manifest) -> _Index:
    return _read_index(manifest, digest(manifest.path) if manifest.path.exists() else "")


@lru_cache(maxsize=1)
def _read_index(manifest: Manifest, state: str) -> _Index:
    """Links are followed only for the chosen people, so that no other person's folder is entered."""
    rows, users, chosen = defaultdict(list), defaultdict(list), set(manifest.participants)
    for row in read_rows(manifest.path):
        rows[row.subject].append(row)
        for cell in row.own_files:
            names = {str(_candidates(manifest, cell)[0])}
            if row.subject in chosen or not chosen:
                names.add(os.path.realpath(_present(manifest, cell)[0]))
            for name in names:
                users[name].append(row)
    return _Index(dict(rows), dict(users))


def _candidates(manifest: Manifest, cell: str) -> list[Path]:
    """A relative path starts at the manifest's folder, or else at BIDS_DIR."""
    path = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 - Path's raises for ~nobody
    return list(dict.fromkeys(folder / path for folder in (manifest.path.parent, manifest.root)))


def _present(manifest: Manifest, cell: str) -> list[Path]:
    """Either file of a pair, such as GIFTI's hemispheres, stands for the first."""
    candidates = _candidates(manifest, cell)
    present = [path for path in candidates if os.path.lexists(path)]
    return [parts_of(p)[0] if is_second_part(p) else p for p in present] or candidates[:1]
