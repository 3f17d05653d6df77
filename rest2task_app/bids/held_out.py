"""The out-of-fold maps that `evaluate` left in the output folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.names import find, sidecar_of
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import NATIVE
from rest2task_app.bids.statmaps import FILES, STATS, MapFile
from rest2task_app.settings import METHOD_NAMES
from rest2task_app.signal.maps import Contrast

WANTED = rf"_stat-({'|'.join(STATS)})_desc-({'|'.join(map(re.escape, METHOD_NAMES))}){FILES}"


@dataclass(frozen=True)
class HeldOut:
    """A subject's map from a fit that never saw them."""

    map_file: MapFile
    subject: str
    method: str
    fit: str  # equal for the maps that one fit of the method made


def find_held_out(root: Path, subject: str) -> Iterator[HeldOut]:
    """Find a subject's maps whose sidecar vouches that the model never saw them."""
    for file in find(root / f"sub-{subject}", WANTED):
        sidecar = sidecar_of(file.path)
        about = read_json(sidecar) if file.get("space") not in NATIVE and sidecar.exists() else {}
        unseen = about.get("OutOfFold") is True and about.get("SeenInTraining") is False
        if unseen and about.get("Fold"):
            contrast = Contrast(*(str(file.get(name)) for name in ("task", "contrast", "stat")))
            fit = repr((about["Fold"], about.get("Model")))
            yield HeldOut(MapFile(file, 0, contrast), subject, str(file.get("desc")), fit)
