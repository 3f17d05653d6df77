"""What a planning station needs of one session: clusters, their distances, and what the tasks showed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.settings import MEASURED, SEEDED, TAILORED
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.agreement import LEAST_DICE, Agreement
from rest2task_app.stats.clusters import SIGNIFICANT_Z, Clusters, Distances, default_threshold
from rest2task_app.stats.laterality import LATERAL, mean_index
from rest2task_app.stats.sides import IndexEstimate, Laterality
from rest2task_app.stats.verdict import Level
from rest2task_app.study.head import Head
from rest2task_app.study.own_tasks import STANDARDISED, counterparts

NEARER_MM = 5.0  # by which a measured map must be nearer to a lesion for that to be told


@dataclass(frozen=True)
class SourceMap:
    """A predicted or measured map, on the grid where it was made."""

    contrast: Contrast
    desc: str  # the method, or `MEASURED`
    grid: Grid
    values: Array
    sd: Array | None
    laterality: Laterality | None
    verdict: Level | None = None  # a measured map has none
    session: str | None = None  # where it was measured in another session than the plan's
    was_thresholded: bool = False  # when it was given

    @property
    def name(self) -> str:
        name = self.contrast.name if self.desc == SEEDED else str(self.contrast)
        return f"{name} of ses-{self.session}" if self.session else name

    @property
    def kind(self) -> str:
        """Say how the map was made, to somebody who does not know the methods' names."""
        kinds = {MEASURED: "measured", TAILORED: "tailored", SEEDED: "resting network"}
        return kinds.get(self.desc, "predicted")

    @property
    def default_threshold(self) -> float:
        """A map that came thresholded keeps all that it has."""
        if self.was_thresholded and (self.values > 0).any():
            return float(self.values[self.values > 0].min())
        is_test = self.is_measured and self.contrast.stat in STANDARDISED
        return default_threshold(self.values, SIGNIFICANT_Z if is_test else 0)

    @property
    def leaning(self) -> float:
        """The laterality index of the map as it is drawn; a prediction's own may come from rest."""
        return float(mean_index(self.laterality.curve)) if self.laterality else np.nan

    @property
    def is_measured(self) -> bool:
        return self.desc == MEASURED


@dataclass(frozen=True, eq=False)
class PlacedMap:
    """A map in a head's frame."""

    source: SourceMap
    head: Head
    values: Array
    clusters: Clusters
    distances: list[Distances]  # from each lesion

    @classmethod
    def of(cls, source: SourceMap, head: Head, threshold: float | None) -> "PlacedMap":
        threshold = source.default_threshold if threshold is None else threshold
        values, sd = head.frame.carry(source.values, source.grid), None
        if head.lesions and source.sd is not None:
            sd = head.frame.carry(source.sd, source.grid)
        clusters = Clusters.of(values, threshold, head.frame.grid)
        distances = [Distances.of(values, sd, clusters, lesion) for lesion in head.lesions]
        return cls(source, head, values, clusters, distances)

    @property
    def origins(self) -> Array:
        """The location in the source's grid of each cluster's peak."""
        return np.asarray(self.head.frame.origins(self.source.grid)[self.clusters.peaks])


@dataclass(frozen=True)
class Comparison:
    """A prediction beside a measured map of the same thing."""

    predicted: PlacedMap
    measured: PlacedMap
    agreement: Agreement

    @classmethod
    def of(cls, predicted: PlacedMap, measured: PlacedMap) -> "Comparison":
        maps = predicted.values, predicted.clusters, measured.values, measured.clusters
        return cls(predicted, measured, Agreement.of(*maps, predicted.head.frame))

    @property
    def sides(self) -> list[tuple[IndexEstimate, str]]:
        """The predicted and the measured index with its side, over the same regions where both have them."""
        predicted, measured = self.predicted.source.laterality, self.measured.source.laterality
        assert predicted and measured
        if same := measured.parts.get(predicted.region):
            return [(predicted.estimate, predicted.side), (same, same.side)]
        return [(predicted.estimate, predicted.side), (measured.estimate, measured.side)]

    @property
    def disagreements(self) -> list[str]:
        """Say where the two differ, a sentence for each way."""
        return [*self._of_sides(), *self._of_places(), *self._of_distances()]

    def _of_sides(self) -> Iterator[str]:
        (_, expected), (_, seen) = self.sides
        predicted, measured = (each.source.leaning for each in (self.predicted, self.measured))
        if min(abs(predicted), abs(measured)) > LATERAL and predicted * measured < 0:
            one, other = ("left", "right") if measured > 0 else ("right", "left")
            yield f"The measured map leans to the {one}, and the prediction to the {other}."
        elif expected != seen and {expected, seen} <= {"left", "right", "bilateral"}:
            yield f"The measured side is {seen}, and the predicted one {expected}."

    def _of_places(self) -> Iterator[str]:
        if not len(self.measured.clusters.peaks):
            yield "Nothing in the measured map reaches its threshold, so it neither confirms nor refutes."
            return
        if self.agreement.dice < LEAST_DICE:
            yield f"The two overlap little (Dice {self.agreement.dice:.2f})."
        for clusters, placed, finding in (
            (self.agreement.only_measured, self.measured, "Measured but not predicted"),
            (self.agreement.only_predicted, self.predicted, "Predicted but not measured"),
        ):
            grid, origins = placed.source.grid, placed.origins
            if places := [f"cluster {at + 1} ({grid.describe(origins[at])})" for at in clusters]:
                yield f"{finding}: {'; '.join(places)}."

    def _of_distances(self) -> Iterator[str]:
        for expected, seen in zip(self.predicted.distances, self.measured.distances, strict=True):
            if seen.nearest < expected.nearest - NEARER_MM:
                yield (
                    f"The measured map comes nearer to the {seen.lesion.name} than the prediction: "
                    f"{seen.nearest:.0f} mm against {expected.nearest:.0f} mm."
                )


@dataclass(frozen=True)
class Plan:
    """A session's maps in its head, the predicted ones first."""

    head: Head
    maps: list[PlacedMap]
    comparisons: list[Comparison]
    run: Path  # one of the session's, in the maps' space
    notes: Sequence[str]  # on what is missing, and why

    @property
    def has_clusters(self) -> bool:
        """Whether the locations have places and neighbours, which parcels lack."""
        return bool(self.head.frame.is_placed and self.head.frame.grid.geometry)


def compare(maps: Sequence[PlacedMap]) -> list[Comparison]:
    """Set each prediction beside the measured maps that it stands for."""
    measured = {each.source.contrast: each for each in maps if each.source.is_measured}
    return [
        Comparison.of(each, measured[other])
        for each in maps
        if not each.source.is_measured
        for other in counterparts(each.source.contrast, [*measured], each.source.desc == SEEDED)
    ]
