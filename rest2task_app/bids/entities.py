"""Entities from file names and back, through pybids."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from bids.layout import Config, Entity, parse_file_entities
from bids.layout.writing import build_path

# The entities of fMRIPrep's names come from its own config, but for these. It has no pattern for
# some; its pattern for `den` finds `res`; it drops the zeros of a cohort's label; and it would take
# `desc-preproc-smooth` for `desc-preproc`.
ADDED = ("desc", "res", "den", "seg", "cohort", "stat", "feature", "tpl")
# A contrast that was named in a script may hold underscores; it ends at the next entity.
CONTRAST = r"[_/]contrast-(.+?)(?=_[a-z]+-|_statmap\.|\.)"
UNUSED = ("scans", "fmap", "resolution", "density")


def entities_in(name: str) -> dict[str, str | int]:
    """Parse a file's name. Entities have pybids' long names, and runs compare as integers."""
    return dict(parse_file_entities(f"/{name}", entities=_entities().values()))


def build_name(pattern: str, entities: Mapping[str, object]) -> str:
    """Fill in a path pattern of pybids. Entities that are None are left out."""
    name = build_path(entities, pattern, strict=True)
    assert isinstance(name, str), f"{entities} do not fit {pattern}"
    return name


def known_entities() -> set[str]:
    """Return the names by which a filter may select files."""
    return set(_entities())


@cache
def _entities() -> dict[str, Entity]:
    """Importing niworkflows would switch matplotlib's backend, so its config is only located."""
    niworkflows = find_spec("niworkflows")
    assert niworkflows and niworkflows.origin
    nipreps = Path(niworkflows.origin).parent / "data" / "nipreps.json"
    patterns = {name: rf"[_/]{name}-([^_.]+)" for name in ADDED} | {"contrast": CONTRAST}
    entities = Config.load(nipreps).entities | Config.load("bids").entities
    entities |= {name: Entity(name, pattern) for name, pattern in patterns.items()}
    return {name: entity for name, entity in entities.items() if name not in UNUSED}
