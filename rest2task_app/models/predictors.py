"""The two ways to predict one person: a trained bundle, or group maps that are tailored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.bids.names import parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.bids.statmaps import Contrast, MapFile, maps_in
from rest2task_app.derivatives.models import contrasts_of, model_folder, open_model, space_of
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.bundle import Bundle, load_bundle
from rest2task_app.models.tailoring import tailor
from rest2task_app.models.volume.method import VolumeNetwork
from rest2task_app.runtime.cache import digest
from rest2task_app.settings import TAILORED, Denoising
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import brain_positions, read_map
from rest2task_app.signal.rest import Rest
from rest2task_app.study.dataset import Job
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import find_space
from rest2task_app.workflows.source import Source

THRESHOLDED = 0.5  # a map with more of the brain at exactly 0 was thresholded, and 0 is a value


@dataclass(frozen=True)
class Predictor(ABC):
    """Ready for one person."""

    desc: str
    grid: Grid
    contrasts: Sequence[Contrast]
    group: Array  # contrasts x locations
    bundle: Bundle | None
    about: dict[str, Any]  # for sidecars

    @abstractmethod
    def predict(self, rest: Rest, explain: bool = False) -> tuple[Array, Array | None]:
        """The maps and, if asked and known, each network's share in them."""

    def predict_coarse(self, rest: Rest) -> Array:
        """How a prediction differs from the group's maps, as roughly as a check allows."""
        if self.bundle:
            return self.bundle.method.predict_coarse(self.bundle.fit, rest)
        return np.asarray(self.predict(rest)[0] - self.group)


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    bundle: Bundle

    def predict(self, rest: Rest, explain: bool = False) -> tuple[Array, Array | None]:
        method, fit = self.bundle.method, self.bundle.fit
        features = method.features(rest)
        return method.predict(fit, features), method.network_contributions(
            fit, features
        ) if explain else None


class TailoredPredictor(Predictor):
    def predict(self, rest: Rest, explain: bool = False) -> tuple[Array, Array | None]:
        return tailor(self.group, rest, self.grid.geometry), None


def choose_source(job: Job, people: Sequence[SubjectFiles]) -> Source:
    if not job.settings.group_maps:
        card = (bundle := open_model(folder := model_folder(job), job.settings)).card
        if job.settings.explain and not isinstance(bundle.method, VolumeNetwork):
            raise UsageError(
                f"--explain needs a swifun or brainvolcnn model, and {folder} is {card.method}."
            )
        known_by = card.id, digest(card.model_dump_json())
        return Source(space_of(card), card.denoising, folder, *known_by, bundle.method.neural)
    maps = _group_maps(job.settings.group_maps)
    space = find_space(job, people, [Space.of(found.file) for found in maps])
    for path in job.settings.group_maps:
        check_named_space(path, space)
    return Source(space, job.settings.denoising or Denoising(), maps=maps)


def predictor_for(source: Source, visit: Session) -> Predictor:
    if source.model:
        return _trained(_bundle(source.model, source.card_digest))
    return _tailored(source.maps, visit)


def _trained(bundle: Bundle) -> ModelPredictor:
    card = bundle.card
    model = {
        "Method": card.method,
        "Id": card.id,
        "TrainingPeople": card.sample.people,
        "Simulated": card.simulated,
    }
    about = {"Model": model}
    return ModelPredictor(
        card.method, bundle.grid, contrasts_of(card), bundle.fit.mean, bundle, about
    )


def _tailored(maps: Sequence[MapFile], visit: Session) -> TailoredPredictor:
    """On the grid of the person's first run. A gap in their brain mask is kept, and becomes NaN."""
    run = visit.runs[0].files
    image = open_image(run.bold.path)
    grid = image.grid.subset(brain_positions(image, run.mask, run.denoised))
    if isinstance(grid, VolumeGrid):
        grid = _without_holes(grid)
    group = np.stack([_read_group_map(found, grid) for found in maps])
    if isinstance(grid, VolumeGrid):
        covered = np.isfinite(group).any(0)
        grid, group = grid.subset(covered), group[:, covered]
    model = {"Method": TAILORED, "GroupMaps": sorted({found.file.path.name for found in maps})}
    return TailoredPredictor(
        TAILORED, grid, [found.contrast for found in maps], group, None, {"Model": model}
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
        for found in maps_in(file, fallback=path.name.removesuffix(file.get("extension") or "")):
            if (first := maps.setdefault(found.contrast.key, found)) != found:
                raise InputError(
                    f"{first.file.path} and {path} would both be {found.contrast}. Rename one."
                )
    return tuple(maps.values())


def _read_group_map(found: MapFile, grid: Grid) -> Array:
    """A map that is 0 in part of the brain lacks values there; in most of it, it was thresholded."""
    with_zeros = read_map(found.file.path, found.row, grid, thresholded=True)
    return (
        with_zeros
        if np.mean(with_zeros == 0) > THRESHOLDED
        else read_map(found.file.path, found.row, grid)
    )
