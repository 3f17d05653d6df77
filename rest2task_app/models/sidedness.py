"""The laterality of each kind of map: measured, seeded, and predicted from a group's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.seeded import RESAMPLES, LanguageSide, Network
from rest2task_app.signal.geometry import FWHM_PER_SIGMA
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.regions import CEREBRUM, cerebrum, language_regions
from rest2task_app.stats.dominance import PRIOR_PEOPLE, Calibration, estimate_from_rest
from rest2task_app.stats.laterality import (
    balanced_curves,
    is_only_noise,
    is_raised_in_language_regions,
    lost_share,
    map_indices,
    mean_index,
)
from rest2task_app.stats.sides import UNDETERMINED, IndexEstimate, Laterality, gap_doubt

# The root mean square of a real person's language index at rest less their measured one, in the
# order of `language_regions`. `python -m benchmarks functions` measures it.
DISCREPANCY = np.array([0.40, 0.51, 0.49])
NOISE_FWHM_MM = 8.0  # of a z map's noise; smoother noise moves an index more
ONLY_NOISE = "Nothing in this map stands out from noise, so the task may have failed."
LANGUAGE_NAMES = re.compile("lang|story|sentence|verb|word|naming|fluency|semantic", re.IGNORECASE)


@dataclass(frozen=True)
class Sides:
    """Gives maps on one grid their laterality. `own` marks the user's regions, by name."""

    grid: Grid
    own: Mapping[str, Array] = field(default_factory=dict)

    def of_measured(self, z: Array, contrast: Contrast) -> Laterality:
        """The uncertainty is what a z map's own noise does to the index.

        Noise is even on both sides, so a task that failed must not pass for a bilateral one.
        """
        regions = self._regions(is_language=bool(LANGUAGE_NAMES.search(str(contrast))))
        if is_raised_in_language_regions(z, self.grid):
            regions |= language_regions(self.grid)
        estimates = self._estimates(z, regions, z + _noise(self.grid))
        is_partial = gap_doubt(lost_share(np.isfinite(z), self.grid, regions[next(iter(regions))]))
        doubt = ONLY_NOISE if is_only_noise(z) else is_partial
        return self._laterality(z, estimates, "The measured activation", doubt)

    def of_language(
        self,
        values: Array,
        side: LanguageSide,
        doubt: str | None,
        calibration: Calibration | None = None,
    ) -> Laterality:
        """Any language map gets the side of the person's network, which owes nothing to a group."""
        spread = DISCREPANCY
        if calibration:
            squares = (
                calibration.people * calibration.discrepancy**2 + PRIOR_PEOPLE * spread[0] ** 2
            )
            spread = spread / spread[0] * np.sqrt(squares / (calibration.people + PRIOR_PEOPLE))
        rows = zip(
            language_regions(self.grid), side.indices, np.hypot(spread, side.errors), strict=True
        )
        estimates = {name: IndexEstimate.normal(index, sd) for name, index, sd in rows}
        estimates |= self._estimates(values, self.own)
        source = "The person's language network at rest"
        return self._laterality(values, estimates, source, gap_doubt(side.lost) or doubt)

    def of_network(self, network: Network, doubt: str | None) -> Laterality:
        """The interval is that of resampling the rest. No side is called."""
        estimates = self._estimates(network.values, self._regions(False), network.resampled)
        reason = "This is the balance of a resting network, which tells no dominant side."
        return replace(
            self._laterality(network.values, estimates, doubt=doubt),
            side=UNDETERMINED,
            reason=reason,
        )

    def of_prediction(
        self,
        values: Array,
        resting: float,
        lost: float,
        doubt: str | None,
        calibration: Calibration | None,
    ) -> Laterality:
        """For a map of something else than language, from `resting_indices` and a model's record."""
        own = self._estimates(values, self._regions(False))
        doubt = gap_doubt(lost) or doubt
        estimate, reason = estimate_from_rest(resting, own[CEREBRUM].index, calibration, doubt)
        estimates = own | {CEREBRUM: estimate}
        return replace(self._laterality(values, estimates, doubt=doubt), reason=reason)

    def of_map_alone(self, values: Array) -> Laterality:
        """For a held-out map, whose model has no record yet."""
        reason = "The index is the map's own, which leans on the group's side."
        curve = self.curve(values, CEREBRUM)
        estimate = IndexEstimate(float(mean_index(curve)))
        return Laterality(CEREBRUM, estimate, UNDETERMINED, reason, curve)

    def curve(self, values: Array, region: str) -> Array:
        """Compute a map's index at each threshold, over the language regions or the cerebrum."""
        marked = self._regions(region != CEREBRUM)[region]
        return np.asarray(balanced_curves(values, self.grid, marked[None])[0])

    def _regions(self, is_language: bool) -> dict[str, Array]:
        """The first is the one over which the side is called."""
        usual = language_regions(self.grid) if is_language else {}
        return {**(usual or {CEREBRUM: cerebrum(self.grid)}), **self.own}

    def _estimates(
        self, values: Array, regions: Mapping[str, Array], draws: Array | None = None
    ) -> dict[str, IndexEstimate]:
        """A map's own indices. Without draws of it, they are taken to be as uncertain as language's."""
        if not regions:
            return {}
        marked = np.stack([*regions.values()])
        curves = balanced_curves(values, self.grid, marked)
        errors = np.full(len(marked), DISCREPANCY.max())
        if draws is not None:
            errors = np.std([map_indices(draw, self.grid, marked) for draw in draws], 0, ddof=1)
        return {
            name: IndexEstimate.normal(float(mean_index(curve)), error)
            if np.isfinite(curve).any()
            else IndexEstimate(np.nan)
            for name, curve, error in zip(regions, curves, errors, strict=True)
        }

    def _laterality(
        self,
        values: Array,
        estimates: Mapping[str, IndexEstimate],
        source: str = "",
        doubt: str | None = None,
    ) -> Laterality:
        if doubt:
            estimates = {
                name: IndexEstimate.doubted(each.index) for name, each in estimates.items()
            }
        (region, main), *parts = estimates.items()
        if np.isnan(main.index):
            doubt = doubt or "Nothing in these regions is among the map's most active fifth."
        curve = self.curve(values, region)
        return Laterality(region, main, main.side, doubt or main.reason(source), curve, dict(parts))


@lru_cache(maxsize=1)
def _noise(grid: Grid) -> Array:
    """Draw maps (resamples x locations) of the noise of a z map."""
    noise = np.random.default_rng(0).standard_normal((RESAMPLES, grid.size), np.float32)
    if grid.geometry:
        noise = grid.geometry.blur(noise, NOISE_FWHM_MM / FWHM_PER_SIGMA)
    return np.asarray(noise / noise.std())
