"""JSON files, and the metadata that a run inherits from them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.names import BidsFile, children, parse
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_text

MAX_JSON_BYTES = 2**24


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        content = json.loads(read_text(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({error}). Correct it, or copy it again."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no JSON object. Put its keys between {{ and }}.")
    return content


def inherited(run: BidsFile, roots: Iterable[Path], suffix: str, extension: str) -> list[Path]:
    """List the files that apply to a run by BIDS inheritance; the one that wins comes last."""
    entities = {
        name: value for name, value in run.entities.items() if name not in ("suffix", "extension")
    }
    levels = [
        f"{key}-{entities[name]}"
        for name, key in (("subject", "sub"), ("session", "ses"))
        if name in entities
    ]
    applying = []
    for root in roots:
        for depth in range(len(levels) + 2):
            folder = root.joinpath(*[*levels, "func"][:depth])
            files = map(parse, children(folder, end=suffix + extension))
            for file in sorted(files, key=lambda f: (len(f.entities), f.path)):
                theirs = dict(file.entities)
                theirs.pop("extension")
                if theirs.pop("suffix", None) == suffix and theirs.items() <= entities.items():
                    applying.append(file.path)
    return applying


def sidecars_of_source(table: BidsFile, roots: Iterable[Path]) -> list[Path]:
    """List the sidecars of the run that parcel time series were taken from, which state its timing."""
    beside = map(parse, children(table.path.parent, end="_bold.json"))
    dense = [f.path for f in beside if f.acquisition == table.acquisition and not f.get("seg")]
    return [*inherited(table, roots, "bold", ".json"), *dense]


def stated(sidecars: Iterable[Path], key: str) -> tuple[Any, Path] | None:
    """Read a value from the last sidecar that states it, and that sidecar."""
    for path in reversed(list(sidecars)):
        if (value := read_json(path).get(key)) is not None:
            return value, path
    return None


def seconds(sidecars: Iterable[Path], key: str) -> tuple[float, Path] | None:
    """Read a time from the last sidecar that states it, and that sidecar."""
    if not (entry := stated(sidecars, key)):
        return None
    value, path = entry
    if not _is_time(value):
        raise InputError(f"{path}: {key} is {value!r}. Give it as a number of seconds.")
    return float(value), path


def times(sidecars: Iterable[Path], key: str) -> tuple[Array, Path] | None:
    """Read a list of times from the last sidecar that states it, and that sidecar."""
    if not (entry := stated(sidecars, key)):
        return None
    values, path = entry
    if not (isinstance(values, list) and all(map(_is_time, values))):
        raise InputError(f"{path}: {key} is not a list of numbers. Give its times in seconds.")
    return np.array(values, float), path


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9
