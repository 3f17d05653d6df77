"""What the participant level predicts with, small enough to send to workers."""

from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import MapFile
from rest2task_app.settings import Denoising


@dataclass(frozen=True)
class Source:
    """A model or group maps; neither if the runs are only to be prepared."""

    space: Space
    denoising: Denoising
    model: Path | None = None
    model_id: str = ""
    card_digest: str = ""  # the same weights may come with another evaluation
    neural: bool = False
    maps: tuple[MapFile, ...] = ()
