"""What a person's report shows of one session: each contrast's pictures and peaks, and the rest."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.reports import participant_charts as charts
from rest2task_app.reports.content import ParticipantContent, Prediction, SessionContent
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.painting import Picture, Scale, picture
from rest2task_app.reports.panels import Panel
from rest2task_app.reports.participant_summary import Side
from rest2task_app.reports.peaks import Peak, Place, cluster_regions
from rest2task_app.reports.viewer import OWN, ViewedMaps, decimals
from rest2task_app.signal.grid import Grid
from rest2task_app.stats.clusters import highest_peaks

NETWORKS = 3
SMALLEST_SHARE = 0.02


@dataclass(frozen=True)
class Network:
    """One of a model's resting networks."""

    number: int
    peak: Place
    picture: Picture


@dataclass(frozen=True)
class SessionDrawing:
    """Draws the parts of one session that need the grid."""

    content: ParticipantContent
    grid: Grid
    layout: Layout
    layout_number: int  # among the viewer's
    _networks: dict[int, Network] = field(default_factory=dict)

    def view(self, session: SessionContent) -> dict[str, Any]:
        covered, panels = np.where(session.valid, 0, np.nan), self.layout.overview(~session.valid)
        maps = [self._contrast(prediction) for prediction in session.predictions]
        return {
            "content": session,
            "maps": maps,
            "networks": [self._networks[at] for at in sorted(self._networks)],
            "quality": charts.rest_quality(session.runs, session.carpet),
            "coverage": picture("Coverage", covered, Scale("plain", 0, 1), panels),
            "missing": int((~session.valid & ~session.masked).sum()),
            "masked": int(np.sum(session.masked)),
            "note": self.layout.note,
        }

    def _contrast(self, prediction: Prediction) -> dict[str, Any]:
        values, group = prediction.values, prediction.group
        maps = {OWN: values} | ({} if group is None else {"group": group})
        scales = dict.fromkeys(maps, Scale.of("signed", *maps.values()))
        titles, drawn, places = {OWN: "Network"}, {}, decimals(*maps.values())
        if group is not None:
            whose = "Group mean" if self.content.card else "Group map"
            titles = {OWN: "Prediction", "group": whose, "difference": "Difference"}
            drawn["difference"] = values - group
            scales["difference"] = Scale.of("difference", drawn["difference"])
        if prediction.sd is not None:
            maps["sd"] = np.where(np.isnan(values), np.nan, prediction.sd)
            scales["sd"], titles["sd"] = Scale.of("spread", maps["sd"]), "Uncertainty (SD)"
        drawn |= maps
        peaks, side = (
            highest_peaks(values, self.grid),
            Side.of(prediction.name, prediction.laterality),
        )
        near = {peak: shown for peak in peaks if (shown := self._shown_for(peak)) != peak}
        start, laterality = peaks[0] if peaks else 0, prediction.laterality
        return {
            "content": prediction,
            "titles": titles,
            "pictures": [self._picture(n, titles[n], drawn[n], scales[n]) for n in titles],
            "peaks": [Peak.of(self._place(at), prediction, places) for at in peaks],
            "clusters": cluster_regions(values, peaks, self.grid, self.content.atlas),
            "form": f".{places}f",
            "viewed": ViewedMaps(maps, scales, titles, places, self.layout_number, start, near),
            "contributions": self._contributions(prediction.contributions),
            "side": side,
            "curve": charts.laterality_curve(laterality) if side and laterality else None,
        }

    def _picture(self, name: str, title: str, values: Array, scale: Scale) -> Picture:
        """The person's map is drawn large, and those that explain it small."""
        panels = self._overview if name == OWN else self._small(self._overview)
        return picture(title, values, scale, panels, self.content.has_many_maps)

    @cached_property
    def _overview(self) -> list[Panel]:
        return self.layout.overview()

    def _small(self, panels: list[Panel]) -> list[Panel]:
        return [panel.thumbnail() for panel in panels] if self.content.has_many_maps else panels

    def _contributions(self, shares: Array | None) -> list[tuple[Network, float]]:
        if shares is None or self.content.networks is None:
            return []
        largest = (int(at) for at in np.argsort(-shares)[:NETWORKS] if shares[at] >= SMALLEST_SHARE)
        return [(self._network(at), float(shares[at])) for at in largest]

    def _network(self, at: int) -> Network:
        """Draw a network around its peak, once for all the contrasts that share it."""
        if at not in self._networks:
            assert self.content.networks is not None
            values = self.content.networks[at]
            peak = int(np.nanargmax(np.abs(values)))
            values = values / values[peak]  # a network's sign and size are arbitrary
            panels = self._small(self.layout.around(self._shown_for(peak)))
            scale, lossy = Scale("signed", -1, 1), self.content.has_many_maps
            drawn = picture(f"Network {at + 1}", values, scale, panels, lossy)
            self._networks[at] = Network(at + 1, self._place(peak), drawn)
        return self._networks[at]

    def _shown_for(self, location: int) -> int:
        """Return the location, or its nearest where a person's anatomy squeezes it between the cells."""
        if self.layout.sheets or self._is_shown[location]:
            return location
        apart = np.linalg.norm(self.grid.points - self.grid.points[location], axis=1)
        return int(np.where(self._is_shown, apart, np.inf).argmin())

    @cached_property
    def _is_shown(self) -> Array:
        assert self.layout.box
        return np.bincount(self.layout.box.index.ravel() + 1, minlength=self.grid.size + 1)[1:] > 0

    def _place(self, location: int) -> Place:
        return Place.of(location, self.grid, self.content.atlas)
