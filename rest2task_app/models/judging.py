"""The verdict on each of one session's maps, and the side that it may be given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.predictors import Predictor
from rest2task_app.models.quality import ORIENTATION, SILENT
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.dominance import Calibration, assess, contradicts
from rest2task_app.stats.laterality import Laterality, balanced_curve, resting_indices
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL, Check, Level, Verdict, judge

# One contrast has a wide interval. In a model that finds what is individual over all its contrasts,
# an individual r of this size counts too, if it is over half of the interval's reach.
SLIGHT = 0.07
NO_SIDE_WITH = (SILENT, ORIENTATION, "registration")


@dataclass(frozen=True)
class Judgement:
    """What is said of one map."""

    verdict: Verdict
    laterality: Laterality
    coverage: float

    def to_json(self) -> dict[str, object]:
        """As the map's sidecar has it."""
        said = {"Verdict": self.verdict.to_json(), "Laterality": self.laterality.to_json()}
        return {"Coverage": round(self.coverage, 4), **said}


def judge_maps(
    predictor: Predictor,
    rest: Rest,
    maps: Array,
    of_scan: Sequence[Check],
    seen: bool,
    denoised_upstream: bool,
) -> list[Judgement]:
    """Judge maps (contrasts x locations). `seen` says that the model was trained on the subject."""
    grid, bundle, judgements = predictor.grid, predictor.bundle, []
    resting, lost = resting_indices(rest, predictor.group, grid)
    for at, contrast in enumerate(predictor.contrasts):
        coverage = float((rest.valid if bundle else np.isfinite(maps[at])).mean())
        checks = [*of_scan[:2], judge("coverage", coverage), *of_scan[2:]]
        if bundle:
            checks.append(Check("model", *_judge_model(bundle, contrast, denoised_upstream, seen)))
        group = np.where(rest.valid, predictor.group[at], np.nan)
        curves = balanced_curve(maps[at], grid), balanced_curve(group, grid)
        calibration = Calibration.from_arrays(bundle.laterality, at) if bundle else None
        doubt = _doubt(bundle, contrast, checks)
        side = assess(*curves, float(resting[at]), float(lost[at]), calibration, doubt)
        if contradicts(side):
            level: Level = "caution" if side.side == "undetermined" else "poor"
            finding = "the person's rest points to the other hemisphere than the map"
            checks.append(Check("laterality", level, finding))
        judgements.append(Judgement(Verdict(tuple(checks)), side, coverage))
    return judgements


def _doubt(bundle: Bundle | None, contrast: Contrast, checks: Sequence[Check]) -> str | None:
    if failed := [check.name for check in checks if check.level == "poor"]:
        return f"The verdict is poor ({', '.join(failed)})."
    if failed := [c.name for c in checks if c.name in NO_SIDE_WITH and c.level == "caution"]:
        return f"The sides cannot be compared: see {', '.join(failed)} in the verdict."
    if (
        bundle
        and bundle.card.cross_validation
        and _individual(bundle, contrast)[1] <= LEAST_INDIVIDUAL
    ):
        return "In cross-validation, rest told nothing individual about this contrast."
    return None


def _individual(bundle: Bundle, contrast: Contrast) -> tuple[float, float]:
    """Return a contrast's cross-validated individual r, and its lower bound. NaN if it has none."""
    card = bundle.card
    for score in card.cross_validation.scores if card.cross_validation else ():
        if (score.method, score.task, score.contrast) == (card.method, *contrast.key):
            estimate, low = np.array([score.individual_r, score.individual_r_low], float)
            return estimate, low
    return np.nan, np.nan


def _judge_model(
    bundle: Bundle, contrast: Contrast, denoised_upstream: bool, seen: bool
) -> tuple[Level, str]:
    estimate, low = _individual(bundle, contrast)
    if bundle.card.cross_validation is None:
        return "caution", "it was never evaluated"
    if np.isnan(low):
        return "caution", "its folds had too few people to test it"
    is_slight = bundle.card.cross_validation.finds_individual and estimate > max(SLIGHT, -low)
    if low <= LEAST_INDIVIDUAL and not is_slight:
        return "poor", "in cross-validation it knew no more of a person than the group mean does"
    if seen:
        effect = "the maps fit them better than it would a stranger"
        return "caution", f"it was trained on this person, so {effect}"
    if denoised_upstream != bundle.card.sample.denoised_upstream:
        return "caution", "its training rest was denoised by another tool than this rest"
    if low <= LEAST_INDIVIDUAL:
        return (
            "good",
            f"in cross-validation it found only a little that is individual (r = {estimate:.2f})",
        )
    return "good", "in cross-validation it found what is individual"
