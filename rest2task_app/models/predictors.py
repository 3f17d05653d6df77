"""The three ways to map one person: a trained bundle, tailored group maps, and seeded networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.contract import SIDE
from rest2task_app.models.following import Turn
from rest2task_app.models.seeded import LanguageSide, Network, language_side, networks_of
from rest2task_app.models.tailoring import tailor
from rest2task_app.models.uncertainty import widened
from rest2task_app.settings import SEEDED
from rest2task_app.signal.functions import LANGUAGE, Function
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.inspection import Inspection
from rest2task_app.signal.maps import PROBABILITY, Contrast
from rest2task_app.signal.placement import as_landmarks
from rest2task_app.signal.regions import language_regions
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.laterality import shows_language

WHOLE = 0.8  # of the locations


@dataclass(frozen=True)
class Predicted:
    """One session's maps, as contrasts x locations."""

    maps: Array
    sd: Array | None = None
    language: LanguageSide | None = None  # where any of them is a language map
    contributions: Array | None = None  # contrasts x a model's networks: their shares in the maps
    networks: Sequence[Network] = ()  # of seeded maps


@dataclass(frozen=True)
class Predictor(ABC):
    """Ready for one person."""

    desc: str
    grid: Grid
    contrasts: Sequence[Contrast]
    group: Array | None  # contrasts x locations; seeded maps start from none
    bundle: Bundle | None
    about: dict[str, Any]  # for sidecars

    @abstractmethod
    def predict(self, scan: Inspection, explain: bool = False) -> Predicted:
        """Make the maps. `explain` asks for each network's share in them, where that is known."""

    def is_language(self, contrast: int) -> bool:
        """Whether a map takes its side from the person's language network."""
        return self.group is not None and shows_language(self.group[contrast], self.grid)

    def language_side(self, rest: Rest) -> LanguageSide | None:
        """Find that side, if any map needs it."""
        if not any(map(self.is_language, range(len(self.contrasts)))):
            return None
        return language_side(rest, self.grid)

    @property
    def landmarks(self) -> Array | None:
        """The maps against which the place of a person's networks is checked.

        A map of part of the brain would fit better wherever a shift hides its edge.
        """
        if self.group is None:
            return None
        networks = self.bundle.method.networks if self.bundle else None
        maps = self.group if networks is None else np.vstack([networks, self.group])
        whole = maps[np.isfinite(maps).mean(1) >= WHOLE]
        return as_landmarks(whole, self.grid) if len(whole) else None


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    """A trained model."""

    bundle: Bundle

    @classmethod
    def of(cls, bundle: Bundle) -> "ModelPredictor":
        card = bundle.card
        about = model_sidecar(card.method, card.id, card.sample.people, card.simulated)
        return cls(card.method, bundle.grid, bundle.contrasts, bundle.fit.mean, bundle, about)

    def predict(self, scan: Inspection, explain: bool = False) -> Predicted:
        method, fit = self.bundle.method, self.bundle.fit
        features = method.features(scan.rest, with_side=False)
        language = self.language_side(scan.rest)
        if language and method.follows_side:
            features[SIDE] = language.to_array()
        maps = method.predict(fit, features)
        share = self.bundle.signal_share(scan.rest.minutes, scan.evidence.agreement)
        contributions = method.network_contributions(fit, features) if explain else None
        turned_sd = map(method.turn(features).sd, fit.sd, fit.mean)
        sd = widened(fit.mean, np.stack([*turned_sd]), maps, share)
        return Predicted(maps, sd, language, contributions)


@dataclass(frozen=True)
class TailoredPredictor(Predictor):
    """Group maps, which are moved towards the subject without any training."""

    group: Array

    def predict(self, scan: Inspection, explain: bool = False) -> Predicted:
        maps = tailor(self.group, scan.rest, self.grid.geometry)
        if language := self.language_side(scan.rest):
            maps = Turn.of(language.index, self.grid, scan.rest.valid).maps(maps, self.group)
        for values, contrast in zip(maps, self.contrasts, strict=True):
            if contrast.stat == PROBABILITY:
                values.clip(0, 1, out=values)
        return Predicted(maps, language=language)


@dataclass(frozen=True)
class SeededPredictor(Predictor):
    """Networks that are grown from seeds, with nothing but the subject's rest."""

    functions: Sequence[Function]

    @classmethod
    def of(cls, functions: Sequence[Function], grid: Grid) -> "SeededPredictor":
        contrasts = [Contrast("rest", function.name, "z") for function in functions]
        seeds = {f.name: {"Seeds": f.seeds, "Source": f.source} for f in functions}
        about = {"Model": {"Method": SEEDED, "Functions": seeds}}
        return cls(SEEDED, grid, contrasts, None, None, about, functions)

    def is_language(self, contrast: int) -> bool:
        return self.functions[contrast] == LANGUAGE and bool(language_regions(self.grid))

    def predict(self, scan: Inspection, explain: bool = False) -> Predicted:
        grown = networks_of(scan.rest, self.grid, self.functions)
        networks, language = [grown[function] for function in self.functions], None
        if LANGUAGE in grown and language_regions(self.grid):
            language = LanguageSide.of(grown[LANGUAGE], self.grid)
        maps, sd = np.stack([n.values for n in networks]), np.stack([n.sd for n in networks])
        return Predicted(maps, sd, language, networks=networks)


def model_sidecar(
    method: str, model_id: str | None, people: int, simulated: bool
) -> dict[str, Any]:
    """Describe a trained model as a map's sidecar does. A fold's fit has no id."""
    about = {"Method": method, "Id": model_id, "TrainingPeople": people, "Simulated": simulated}
    return {"Model": about}
