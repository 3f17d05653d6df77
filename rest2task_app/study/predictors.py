"""What the participant level predicts with: a bundle, or group maps brought onto a subject's run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.bids.names import parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.bids.statmaps import MapFile, maps_in
from rest2task_app.errors import InputError
from rest2task_app.models.bundle import Bundle, load_bundle
from rest2task_app.models.predictors import ModelPredictor, Predictor, TailoredPredictor
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.digest import digest
from rest2task_app.settings import TAILORED, Denoising
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import brain_positions, read_map
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import space_of_rest

THRESHOLDED = 0.5  # a map with more of the brain at exactly 0 was thresholded, and 0 is a value


@dataclass(frozen=True)
class PredictorHandle:
    """A model or group maps, small enough to send to workers."""

    space: Space
    denoising: Denoising
    desc: str  # of the maps that it gives
    model: Path | None = None
    card_digest: str = ""  # the same weights may come with another evaluation
    maps: tuple[MapFile, ...] = ()

    @classmethod
    def of_model(cls, folder: Path, bundle: Bundle, space: Space) -> "PredictorHandle":
        card = bundle.card
        known_by = digest(card.model_dump_json())
        return cls(space, card.denoising, card.method, folder, known_by)

    @classmethod
    def of_group_maps(
        cls,
        paths: Sequence[Path],
        inputs: Inputs,
        subjects: Sequence[SubjectFiles],
        denoising: Denoising | None,
    ) -> "PredictorHandle":
        maps = _group_maps(paths)
        space = space_of_rest(inputs, subjects, [Space.of(map_file.file) for map_file in maps])
        for path in paths:
            check_named_space(path, space)
        return cls(space, denoising or Denoising(), TAILORED, maps=maps)

    @property
    def neural(self) -> bool:
        return bool(self.model) and METHODS[self.desc].neural

    @property
    def bundle(self) -> Bundle | None:
        return _bundle(self.model, self.card_digest) if self.model else None

    def open(self, session: Session) -> Predictor:
        """Load the model, or read the group maps on the grid of a session's first run."""
        return ModelPredictor.of(self.bundle) if self.bundle else _tailored(self.maps, session)


def _tailored(maps: Sequence[MapFile], session: Session) -> TailoredPredictor:
    """On the grid of the person's first run. A gap in their brain mask is kept, and becomes NaN."""
    run = session.runs[0].files
    image = open_image(run.bold.path)
    grid = image.grid.subset(brain_positions(image, run.mask, run.denoised))
    if isinstance(grid, VolumeGrid):
        grid = _without_holes(grid)
    group = np.stack([_read_group_map(map_file, grid) for map_file in maps])
    if isinstance(grid, VolumeGrid):
        covered = np.isfinite(group).any(0)
        grid, group = grid.subset(covered), group[:, covered]
    model = {
        "Method": TAILORED,
        "GroupMaps": sorted({map_file.file.path.name for map_file in maps}),
    }
    return TailoredPredictor(
        TAILORED, grid, [map_file.contrast for map_file in maps], group, None, {"Model": model}
    )


def _without_holes(grid: VolumeGrid) -> Grid:
    filled = scipy.ndimage.binary_fill_holes(grid.image(np.ones(grid.size)).dataobj)
    return replace(grid, index=np.flatnonzero(filled.ravel(order="F")))


@lru_cache(maxsize=1)
def _bundle(folder: Path, card_digest: str) -> Bundle:
    """Loaded once in each worker."""
    if digest((bundle := load_bundle(folder)).card.model_dump_json()) != card_digest:
        raise InputError(f"{folder} was replaced during this run. Run the same command again.")
    return bundle


def _group_maps(paths: Sequence[Path]) -> tuple[MapFile, ...]:
    maps: dict[tuple[str, str], MapFile] = {}
    for path in paths:
        open_image(path)
        file = parse(path)
        for map_file in maps_in(file, fallback=path.name.removesuffix(file.get("extension") or "")):
            if (first := maps.setdefault(map_file.contrast.key, map_file)) != map_file:
                raise InputError(
                    f"{first.file.path} and {path} would both be {map_file.contrast}. Rename one."
                )
    return tuple(maps.values())


def _read_group_map(map_file: MapFile, grid: Grid) -> Array:
    """A map that is 0 in part of the brain lacks values there; in most of it, it was thresholded."""
    with_zeros = read_map(map_file.file.path, map_file.row, grid, thresholded=True)
    return (
        with_zeros
        if np.mean(with_zeros == 0) > THRESHOLDED
        else read_map(map_file.file.path, map_file.row, grid)
    )
