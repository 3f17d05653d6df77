"""The options of each method, from `--preset` and `--config`."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rest2task_app.errors import InputError
from rest2task_app.models.options import Options, merged
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.files import read_toml
from rest2task_app.settings import BASELINE, TrainSettings

log = logging.getLogger(__name__)


def chosen_options(settings: TrainSettings) -> dict[str, Options]:
    """Return the options of the methods asked for, and of the baseline.

    The file's tables for other methods are checked too.
    """
    tables = _read(settings.config) if settings.config else {}
    options = {
        name: options_of(name, settings.preset, tables, settings.config)
        for name in (*settings.methods, BASELINE, *tables)
    }
    used = {table for name in settings.methods for table in (name, METHODS[name].extends)}
    if settings.config and not used & set(tables):
        methods = ", ".join(settings.methods)
        log.warning("%s has no table for %s. Is --method missing?", settings.config, methods)
    return {name: options[name] for name in (*settings.methods, BASELINE)}


def options_of(name: str, preset: str, tables: Mapping[str, Any], source: object) -> Options:
    """Lay the tables of a config, by method, over a preset. An error names their `source`."""
    kind = METHODS[name]
    layers = [
        kind.options_type().model_dump(),
        kind.quick if preset == "quick" else {},
        tables.get(kind.extends or name, {}),
        tables.get(name, {}),
    ]
    try:
        return kind.options_type.model_validate(merged(*layers))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (name, *first["loc"])))
        finding = "There is no such option" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(
            f"{source}: {place}: {finding.removeprefix('Value error, ')}. "
            "Correct it; the manual lists each method's options."
        ) from error


def _read(path: Path) -> dict[str, Any]:
    tables = read_toml(path)
    for name, table in tables.items():
        if name not in METHODS or not isinstance(table, dict):
            known = ", ".join(f"[{name}]" for name, kind in METHODS.items() if kind.neural)
            raise InputError(f"{path} has '{name}' at its top. Put options under one of {known}.")
    return tables
