"""The verdict on each of one session's maps, and the side that it may be given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.predictors import Predicted, Predictor
from rest2task_app.models.quality import ORIENTATION, SILENT
from rest2task_app.models.sidedness import Sides
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.dominance import Calibration
from rest2task_app.stats.laterality import PairedRest, resting_indices
from rest2task_app.stats.sides import UNDETERMINED, Laterality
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
    sides: Sides,
    rest: Rest,
    predicted: Predicted,
    of_scan: Sequence[Check],
    seen: bool,
    denoised_upstream: bool,
) -> list[Judgement]:
    """Judge each of a session's maps. `seen` says that the model was trained on the subject."""
    bundle, group, grid, judgements = predictor.bundle, predictor.group, predictor.grid, []
    resting = () if group is None else resting_indices(PairedRest.of(rest, grid), group, grid)
    for at, contrast in enumerate(predictor.contrasts):
        has_signal = rest.valid if bundle else np.isfinite(predicted.maps[at])
        checks = [*of_scan[:2], judge("coverage", has_signal.mean()), *of_scan[2:]]
        if bundle:
            checks.append(Check("model", *_judge_model(bundle, contrast, denoised_upstream, seen)))
        if predicted.networks:
            network = predicted.networks[at]
            checks += [judge("seeds", network.seeds.intact), judge("stability", network.stability)]
            checks.append(
                Check(
                    "registration",
                    None,
                    "there is no group map to check it against; see fMRIPrep's report",
                )
            )
        doubt = side_doubt(checks) or _model_doubt(bundle, contrast)
        side = _laterality(predictor, sides, predicted, resting, at, doubt)
        if side.contradicts_map:
            level: Level = "caution" if side.side == UNDETERMINED else "poor"
            finding = "the person's rest points to the other hemisphere than the map"
            checks.append(Check("laterality", level, finding))
        if group is not None and predictor.is_language(at) and np.isnan(side.estimate.index):
            finding = "too little of the language regions has signal to tell their side, so the map's side is assumed"
            checks.append(Check("laterality", "caution", finding))
        judgements.append(Judgement(Verdict(tuple(checks)), side, float(has_signal.mean())))
    return judgements


def side_doubt(checks: Sequence[Check]) -> str | None:
    """Say why no side may be called, if some checks give a reason."""
    if failed := [check.name for check in checks if check.level == "poor"]:
        return f"The verdict is poor ({', '.join(failed)})."
    if failed := [c.name for c in checks if c.name in NO_SIDE_WITH and c.level == "caution"]:
        return f"The sides cannot be compared: see {', '.join(failed)} in the verdict."
    return None


def _laterality(
    predictor: Predictor,
    sides: Sides,
    predicted: Predicted,
    resting: Sequence[Array],
    at: int,
    doubt: str | None,
) -> Laterality:
    values, bundle = predicted.maps[at], predictor.bundle
    language = predicted.language if predictor.is_language(at) else None
    if predictor.group is None:
        if language:
            return sides.of_language(values, language, doubt)
        return sides.of_network(predicted.networks[at], doubt)

    training = bundle.card.contrasts[at].sides if bundle else None
    calibration = Calibration.from_arrays(bundle.laterality, at) if bundle else None
    if language:
        # A model that did not count its people's sides was calibrated over the whole brain.
        calibration = calibration if training else None
        side = sides.of_language(values, language, doubt, calibration)
    else:
        index, lost = (float(each[at]) for each in resting)
        side = sides.of_prediction(values, index, lost, doubt, calibration)
    if calibration:
        side = replace(side, agreement=calibration.agreement, same_side=calibration.same_side)
    group = np.where(np.isfinite(values), predictor.group[at], np.nan)
    return replace(side, group_curve=sides.curve(group, side.region), training=training)


def _model_doubt(bundle: Bundle | None, contrast: Contrast) -> str | None:
    if bundle and _individual(bundle, contrast)[1] <= LEAST_INDIVIDUAL:
        return "For this contrast, the model did not predict how one person differs from another."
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
        return "poor", "in people whom it had not seen, it did no better than the group's mean map"
    if seen:
        effect = "its maps fit them better than they would fit a new person"
        return "caution", f"it was trained on this person, so {effect}"
    if denoised_upstream != bundle.card.sample.denoised_upstream:
        return "caution", "its training rest was denoised by another tool than this rest"
    if low <= LEAST_INDIVIDUAL:
        little = f"only a little of how each differs from the group (r = {estimate:.2f})"
        return "good", f"in people whom it had not seen, it predicted {little}"
    return "good", "in people whom it had not seen, it predicted how each differs from the group"
