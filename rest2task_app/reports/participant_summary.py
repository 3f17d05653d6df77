"""The first screen of a person's report: each map's side, certainty and distance to the lesion."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rest2task_app.models.sidedness import LANGUAGE_NAMES
from rest2task_app.reports.content import ParticipantContent, SessionContent
from rest2task_app.reports.page import chance
from rest2task_app.signal.regions import LANGUAGE
from rest2task_app.stats.clusters import Distances
from rest2task_app.stats.laterality import LATERAL, mean_index
from rest2task_app.stats.sides import UNDETERMINED, Laterality
from rest2task_app.stats.verdict import Level
from rest2task_app.study.plan import PlacedMap, Plan

Sidecar = Mapping[str, Any]  # a map's `Laterality`, as its sidecar has it


@dataclass(frozen=True)
class Side:
    """The side of a map for which a side means something."""

    name: str  # left, right, bilateral or undetermined
    certainty: str

    @classmethod
    def of(cls, map_name: str, laterality: Laterality | Sidecar | None) -> "Side | None":
        """Language always has a side, if only an undetermined one.

        Another map has one only where it was called, and where the group's map, if there is one,
        is one-sided too: for a task that takes both hemispheres, a side is no finding.
        """
        if not laterality:
            return None
        if isinstance(laterality, Laterality):
            laterality = laterality.to_json()
        certainty = _certainty(laterality)
        if LANGUAGE_NAMES.search(map_name):
            return cls(laterality["Side"], certainty)
        if laterality["Region"] == LANGUAGE:  # the side is that of language, whatever the name says
            return cls(laterality["Side"], f"{certainty} (taken for a language map)")
        group = laterality.get("GroupMapIndex")
        is_even = group and abs(mean_index(np.array(group, float))) <= LATERAL
        if laterality["Side"] == UNDETERMINED or is_even:
            return None
        return cls(laterality["Side"], certainty)


def _certainty(laterality: Sidecar) -> str:
    """Give the chance of the side that was called, or of each, or else the reason why there is none."""
    chances = {side.lower(): value for side, value in laterality["Probability"].items()}
    if None in chances.values():
        return str(laterality["Reason"])
    if laterality["Side"] in chances:
        return f"{chance(chances[laterality['Side']])} likely"
    return ", ".join(f"{chance(value)} {side}" for side, value in chances.items())


@dataclass(frozen=True)
class Row:
    name: str
    kind: str  # predicted, tailored, resting network or measured
    anchor: str  # the id of the part of the page that shows the map
    verdict: Level | None  # a measured map has none
    side: Side | None
    distances: Sequence[Distances]  # from each lesion


@dataclass(frozen=True)
class SessionSummary:
    label: str
    rows: list[Row]  # maps with a side first, and then the nearest to a lesion

    @classmethod
    def of(cls, label: str, rows: Sequence[Row]) -> "SessionSummary":
        return cls(label, sorted(rows, key=_urgency))

    @property
    def lines(self) -> list[list[Row]]:
        """Maps with neither a side nor a distance share a line, if they share a kind and a verdict."""
        lines: dict[object, list[Row]] = defaultdict(list)
        for at, row in enumerate(self.rows):
            lines[at if row.side or row.distances else (row.kind, row.verdict)].append(row)
        return list(lines.values())


def _urgency(row: Row) -> tuple[bool, float]:
    if row.side:
        return False, 0
    return True, float(np.nanmin([np.inf, *(each.nearest for each in row.distances)]))


def summarise(content: ParticipantContent) -> list[SessionSummary]:
    """Summarise each session. Measured maps that no plan shows come last, from their sidecars."""
    summaries = [
        SessionSummary.of(session.label, _session_rows(content, session, number))
        for number, session in enumerate(content.sessions, 1)
    ]
    for number, (label, plan) in enumerate(content.measured_plans.items(), 1):
        summaries.append(SessionSummary.of(label, _measured_rows(plan, number)))
    plans = filter(None, [*(s.plan for s in content.sessions), *content.measured_plans.values()])
    shown = [placed.source for plan in plans for placed in plan.maps if placed.source.is_measured]
    if content.measured and not shown:
        sides = measured_sides(content)
        rows = [Row(n, "measured", "measured", None, Side.of(n, s), ()) for n, s in sides.items()]
        summaries.append(SessionSummary.of("Measured maps", rows))
    return summaries


def measured_sides(content: ParticipantContent) -> dict[str, Sidecar]:
    """Name the measured maps as the others are, `task/contrast`, with what else tells them apart."""
    names = [dict(part.partition("-")[::2] for part in key.split("_")) for key in content.measured]
    sides = {}
    for entities, sidecar in zip(names, content.measured.values(), strict=True):
        distinct = [
            f"{key}-{value}"
            for key, value in entities.items()
            if key not in ("task", "contrast") and any(other.get(key) != value for other in names)
        ]
        sides[", ".join([f"{entities['task']}/{entities['contrast']}", *distinct])] = sidecar
    return sides


def _session_rows(content: ParticipantContent, session: SessionContent, number: int) -> list[Row]:
    placed = session.plan.maps if session.plan else []
    distances = {m.source.contrast: m.distances for m in placed if not m.source.is_measured}
    rows = [
        Row(
            prediction.name,
            content.kind,
            f"map-{number}-{at}",
            session.verdict_on(prediction).level,
            Side.of(prediction.name, prediction.laterality),
            distances.get(prediction.contrast, ()),
        )
        for at, prediction in enumerate(session.predictions, 1)
    ]
    return rows + (_measured_rows(session.plan, number) if session.plan else [])


def _measured_rows(plan: Plan, number: int) -> list[Row]:
    def row(at: int, placed: PlacedMap) -> Row:
        source = placed.source
        side = Side.of(source.name, source.laterality)
        anchor = f"{'placed' if placed.distances else 'measured'}-{number}-{at}"
        return Row(source.name, source.kind, anchor, None, side, placed.distances)

    return [row(at, placed) for at, placed in enumerate(plan.maps, 1) if placed.source.is_measured]
