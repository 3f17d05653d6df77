"""The two ways to predict one person: a trained bundle, or group maps that are tailored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.tailoring import tailor
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import PROBABILITY, Contrast
from rest2task_app.signal.rest import Rest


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

    @property
    def landmarks(self) -> Array:
        """The maps against which the place of a person's networks is checked."""
        networks = self.bundle.method.networks if self.bundle else None
        maps = self.group if networks is None else np.vstack([networks, self.group])
        return np.asarray(maps[np.isfinite(maps).any(1)])


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    """A trained model."""

    bundle: Bundle

    @classmethod
    def of(cls, bundle: Bundle) -> "ModelPredictor":
        card = bundle.card
        about = model_sidecar(card.method, card.id, card.sample.people, card.simulated)
        return cls(card.method, bundle.grid, bundle.contrasts, bundle.fit.mean, bundle, about)

    def predict(self, rest: Rest, explain: bool = False) -> tuple[Array, Array | None]:
        method, fit = self.bundle.method, self.bundle.fit
        features = method.features(rest)
        contributions = method.network_contributions(fit, features) if explain else None
        return method.predict(fit, features), contributions


class TailoredPredictor(Predictor):
    """Group maps, which are moved towards the subject without any training."""

    def predict(self, rest: Rest, explain: bool = False) -> tuple[Array, Array | None]:
        maps = tailor(self.group, rest, self.grid.geometry)
        for values, contrast in zip(maps, self.contrasts, strict=True):
            if contrast.stat == PROBABILITY:
                values.clip(0, 1, out=values)
        return maps, None


def model_sidecar(
    method: str, model_id: str | None, people: int, simulated: bool
) -> dict[str, Any]:
    """Describe a trained model as a map's sidecar does. A fold's fit has no id."""
    about = {"Method": method, "Id": model_id, "TrainingPeople": people, "Simulated": simulated}
    return {"Model": about}
