"""The checks behind one session's verdict, and the side that each map may be given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.predictors import Predictor
from rest2task_app.models.typicality import distance, reliability
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.dominance import Calibration, assess, contradicts
from rest2task_app.stats.laterality import Laterality, balanced_curve, resting_indices
from rest2task_app.stats.scores import correlation
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL, Check, Level, Verdict, judge


@dataclass(frozen=True)
class Scan:
    """What the checks need to know of how a session's rest was acquired and cleaned."""

    minutes: float
    mean_fd: float  # mm; NaN where it is unknown
    designs: Sequence[Array]  # what was regressed out of each run, frames x regressors
    denoised_upstream: bool


def scan_checks(predictor: Predictor, scan: Scan, rest: Rest, seen: bool) -> Iterator[Check]:
    """Judge a session's rest, and the model. `seen` says that it was trained on the subject."""
    bundle = predictor.bundle
    yield judge("minutes", scan.minutes)
    yield judge("motion", scan.mean_fd)
    yield judge("coverage", float(rest.valid.mean()))
    yield judge("networks", reliability(rest, predictor.grid.geometry, scan.designs))
    yield judge("halves", _agreement_of_halves(predictor, rest))
    yield judge("distance", distance(rest, bundle.typical) if bundle else np.nan)
    if bundle:
        yield Check("model", *_judge_model(bundle, scan.denoised_upstream, seen))


def unused_lesion_check(path: Path) -> Check:
    """Warn of a lesion mask that the dataset has only in another space."""
    finding = f"{path.name} is not in the space of the maps, and was not used"
    return Check("lesion mask", "caution", f"{finding}; transform it and give it as --lesion-mask")


def lateralities(predictor: Predictor, rest: Rest, maps: Array, scan: Verdict) -> list[Laterality]:
    """Assess the side of each map (contrasts x locations)."""
    grid, bundle = predictor.grid, predictor.bundle
    resting, lost = resting_indices(rest, predictor.group, grid)
    sides = []
    for at, contrast in enumerate(predictor.contrasts):
        group = np.where(rest.valid, predictor.group[at], np.nan)
        curves = balanced_curve(maps[at], grid), balanced_curve(group, grid)
        calibration = Calibration.from_arrays(bundle.laterality, at) if bundle else None
        doubt = _doubt(bundle, contrast, scan)
        sides.append(assess(*curves, float(resting[at]), float(lost[at]), calibration, doubt))
    return sides


def side_checks(sides: Mapping[Contrast, Laterality]) -> Iterator[Check]:
    """Flag maps on the other side than the rest, which are the worst that can be shown."""
    against = {str(c): side for c, side in sides.items() if contradicts(side)}
    if against:
        called = any(laterality.side != "undetermined" for laterality in against.values())
        finding = "the person's rest points to the other hemisphere than the map of "
        yield Check("laterality", "poor" if called else "caution", finding + ", ".join(against))


def _doubt(bundle: Bundle | None, contrast: Contrast, scan: Verdict) -> str | None:
    if failed := [check.name for check in scan.checks if check.level == "poor"]:
        return f"The verdict is poor ({', '.join(failed)})."
    if bundle and (validation := bundle.card.cross_validation):
        for score in validation.scores:
            is_ours = (score.method, score.task, score.contrast) == (
                bundle.card.method,
                *contrast.key,
            )
            if is_ours and (score.individual_r_low or 0) <= LEAST_INDIVIDUAL:
                return "In cross-validation, rest told nothing individual about this contrast."
    return None


def _agreement_of_halves(predictor: Predictor, rest: Rest) -> float:
    halves, bundle = rest.halves(), predictor.bundle
    if bundle and min(half.longest_run for half in halves) < bundle.method.fewest_frames:
        return np.nan
    first, second = map(predictor.predict_coarse, halves)
    agreements = [
        correlation(a, b) for a, b in zip(first, second, strict=True) if np.nansum(np.abs(a)) > 0
    ]
    return float(np.mean(agreements)) if agreements else np.nan


def _judge_model(bundle: Bundle, denoised_upstream: bool, seen: bool) -> tuple[Level, str]:
    validation = bundle.card.cross_validation
    if validation is None:
        return "caution", "it was never evaluated"
    if validation.finds_individual is None:
        return "caution", "its folds had too few people to test it"
    if not validation.finds_individual:
        return "poor", "in cross-validation it knew no more of a person than the group mean does"
    if seen:
        effect = "the maps fit them better than it would a stranger"
        return "caution", f"it was trained on this person, so {effect}"
    if denoised_upstream != bundle.card.sample.denoised_upstream:
        return "caution", "its training rest was denoised by another tool than this rest"
    return "good", "in cross-validation it found what is individual"
