"""The report's sections on a plan: clusters and their distances, the person's own tasks, the registration."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.reports.content import ParticipantContent
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.painting import Legend, Picture, Scale, picture
from rest2task_app.reports.panels import Panel
from rest2task_app.reports.participant_charts import distance_curve
from rest2task_app.reports.participant_summary import Side
from rest2task_app.reports.peaks import region_name
from rest2task_app.reports.registration import registration_figure
from rest2task_app.signal.maps import Atlas
from rest2task_app.stats.agreement import main_clusters
from rest2task_app.stats.clusters import CHOSEN, FACTORS, LOOSER, STRICTER
from rest2task_app.study.plan import Comparison, PlacedMap, Plan

LISTED = 5  # of the largest clusters, and as many of the nearest
SAMPLED = 2000  # of a cluster's locations, among which the one to cut slices through is chosen
ACTIVE_COLOUR = (255, 120, 0)
OVERLAP = Legend(
    {"predicted only": ACTIVE_COLOUR, "measured only": (40, 140, 255), "both": (255, 235, 0)}
)


@dataclass(frozen=True)
class PlanDrawing:
    """Draws one session's plan. The atlas labels the grid of the predictions, if there are any."""

    plan: Plan
    space: Space  # of the maps
    layout: Layout  # of the head's frame
    regions: Array | None  # the atlas's label of each of the frame's locations
    atlas: Atlas | None
    lossy: bool  # as `picture` takes it

    @classmethod
    def of(
        cls,
        plan: Plan,
        content: ParticipantContent,
        masked: Array | None = None,
    ) -> "PlanDrawing":
        """`masked` marks the locations of the content's grid that lesion masks took out."""
        space, grid, atlas = content.space, content.grid, content.atlas
        assert space
        layout, regions = Layout.of_head(plan.head, space), None
        origins = plan.head.frame.origins(grid) if grid else None
        if origins is not None and masked is not None and masked.any():
            layout = layout.marking(np.append(masked, False)[origins])
        elif lesions := plan.head.lesions:
            layout = layout.marking(np.any([lesion.inside for lesion in lesions], 0))
        if atlas:
            regions = np.append(atlas.labels, 0)[origins]
        return cls(plan, space, layout, regions, atlas, content.has_many_maps)

    def view(self, label: str, number: int) -> dict[str, Any]:
        """`number` is the session's, from 1."""
        plan = self.plan
        return {
            "number": number,
            "label": label,
            "content": plan,
            "measured": {
                at: (placed.source, self._whole(placed))
                for at, placed in enumerate(plan.maps, 1)
                if placed.source.is_measured
            },
            "note": self.layout.note,
            "maps": [self._map(placed) for placed in plan.maps] if plan.has_clusters else [],
            "comparisons": [self._comparison(comparison) for comparison in plan.comparisons],
            "registration": registration_figure(plan, self.space),
            "looser": FACTORS[LOOSER],
            "stricter": FACTORS[STRICTER],
        }

    @cached_property
    def _overview(self) -> list[Panel]:
        return self.layout.overview()

    def _whole(self, placed: PlacedMap) -> Picture:
        """Draw a map with no threshold."""
        scale = Scale.of("signed", placed.source.values)
        return picture(placed.source.name, placed.values, scale, self._overview, self.lossy)

    def _map(self, placed: PlacedMap) -> dict[str, Any]:
        clusters, threshold = placed.clusters, placed.clusters.threshold
        listed = {
            *np.argsort(-clusters.sizes, kind="stable")[:LISTED],
            *range(len(clusters.peaks))[:1],
        }
        for distances in placed.distances:
            listed |= {*np.argsort(distances.edges[CHOSEN, :-1], kind="stable")[:LISTED]}
        legend = Legend(
            {f"active: {placed.source.contrast.stat} of {threshold:.3g} or more": ACTIVE_COLOUR}
        )
        title = f"{placed.source.name}, {placed.source.desc}, thresholded"
        return {
            "content": placed,
            "picture": self._picture(title, placed, clusters.active, legend, self._focus(placed)),
            "chart": distance_curve(threshold, placed.distances) if placed.distances else None,
            "clusters": [self._cluster(placed, int(at)) for at in sorted(listed)],
            "nearest": [_distances(placed, at, -1) for at in range(len(placed.distances))],
        }

    def _cluster(self, placed: PlacedMap, at: int) -> dict[str, Any]:
        frame, peak = self.plan.head.frame, placed.clusters.peaks[at]
        has_name = self.atlas and self.regions is not None
        return {
            "number": at + 1,
            "millilitres": placed.clusters.sizes[at] * frame.grid.millilitres,
            "value": placed.values[peak],
            "point": frame.points[peak].tolist(),
            "region": region_name(self.atlas, self.regions[peak]) if has_name else None,  # type: ignore[arg-type, index]
            "distances": [
                _distances(placed, lesion, at) | {"peak": distances.peaks[at]}
                for lesion, distances in enumerate(placed.distances)
            ],
        }

    def _comparison(self, comparison: Comparison) -> dict[str, Any]:
        predicted, measured = comparison.predicted, comparison.measured
        agreement, focus = comparison.agreement, self._focus(measured)
        if lacking := agreement.only_measured:
            focus = measured.clusters.peaks[lacking[0]]
        panels = self._panels(focus)
        pictures = [
            picture(
                title, placed.values, Scale.of("signed", placed.source.values), panels, self.lossy
            )
            for title, placed in (("Predicted", predicted), ("Measured", measured))
        ]
        kinds = predicted.clusters.active + 2 * measured.clusters.active
        pictures.append(self._picture("Overlap", measured, kinds, OVERLAP, focus))
        points = self.plan.head.frame.points[agreement.peaks].tolist()
        peaks = list(zip(points, agreement.peak_distances, strict=True))[:LISTED]
        has_side = any(Side.of(m.source.name, m.source.laterality) for m in (predicted, measured))
        return {"content": comparison, "pictures": pictures, "peaks": peaks, "has_side": has_side}

    def _picture(
        self, title: str, placed: PlacedMap, kinds: Array, legend: Legend, focus: int | None
    ) -> Picture:
        values = np.where(np.isnan(placed.values) & (kinds == 0), np.nan, kinds)
        return picture(title, values, legend, self._panels(focus), self.lossy)

    def _focus(self, placed: PlacedMap) -> int | None:
        """Choose the location to cut through: of the main clusters, the nearest to a lesion, or the peak."""
        clusters = placed.clusters
        if not (placed.distances and len(clusters.peaks)):
            return next(iter(clusters.peaks), None)
        among = np.flatnonzero(np.isin(clusters.labels, main_clusters(clusters) + 1))
        among = among[:: len(among) // SAMPLED + 1]
        return int(
            among[placed.distances[0].lesion.distances(self.plan.head.frame.points[among]).argmin()]
        )

    def _panels(self, focus: int | None) -> list[Panel]:
        """Slices meet at the location, but one of them is moved to show a lesion that none would."""
        box, points, lesions = self.layout.box, self.plan.head.frame.points, self.plan.head.lesions
        if self.layout.sheets or not (box and self.plan.head.frame.is_placed):
            return self._overview
        if focus is None:
            return box.at(lesions[0].edge.mean(0) if lesions else points.mean(0))
        panels = box.at(points[focus])
        if lesions and not any(panel.lesion is not None and panel.lesion.any() for panel in panels):
            centre = lesions[0].edge.mean(0)
            across = int(np.abs(centre - points[focus]).argmin())
            panels[across] = box.at(centre)[across]
        return panels


def _distances(placed: PlacedMap, lesion: int, cluster: int) -> dict[str, Any]:
    """Pick one cluster's distances from one lesion; with -1, those of whatever is active."""
    distances = placed.distances[lesion]
    edges = distances.edges[:, cluster]
    return {
        "lesion": distances.lesion.name,
        "unmapped": distances.unmapped,
        "edge": edges[CHOSEN],
        "looser": edges[LOOSER],
        "stricter": edges[STRICTER],
        "low": distances.low[cluster],
        "high": distances.high[cluster],
    }
