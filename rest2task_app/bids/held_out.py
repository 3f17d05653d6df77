"""The out-of-fold maps that `evaluate` left in the output folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.measured import sidecar_of
from rest2task_app.bids.names import BidsFile, find
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import NATIVE
from rest2task_app.bids.statmaps import FILES, STATS, Contrast, MapFile
from rest2task_app.settings import METHOD_NAMES

WANTED = rf"_stat-({'|'.join(STATS)})_desc-({'|'.join(map(re.escape, METHOD_NAMES))}){FILES}"


@dataclass(frozen=True)
class HeldOut:
    found: MapFile
    method: str
    fit: str  # equal for the maps that one fit of the method made
    digest: str  # of the map's values


def find_held_out(root: Path, subject: str) -> list[HeldOut]:
    """A map counts only if its sidecar vouches that the model never saw the person."""
    files = find(root / f"sub-{subject}", WANTED)
    return [own for file in files if file.get("space") not in NATIVE and (own := held_out(file))]


def held_out(file: BidsFile) -> HeldOut | None:
    about = read_json(path) if (path := sidecar_of(file.path)).exists() else {}
    unseen = about.get("OutOfFold") is True and about.get("SeenInTraining") is False
    if not (unseen and about.get("Fold")):
        return None
    contrast = Contrast(*(str(file.get(name)) for name in ("task", "contrast", "stat")))
    fit = repr((about["Fold"], about.get("Model")))
    return HeldOut(MapFile(file, 0, contrast), str(file.get("desc")), fit, str(about.get("Digest")))
