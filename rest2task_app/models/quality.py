"""The checks behind one visit's verdict, and the side that each map may be given."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.predictors import Predictor
from rest2task_app.models.typicality import distance, reliability
from rest2task_app.signal.images import open_image
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.dominance import Calibration, assess, contradicts
from rest2task_app.stats.laterality import Laterality, balanced_curve, resting_indices
from rest2task_app.stats.scores import correlation
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL, Check, Verdict, judge
from rest2task_app.study.sessions import CheckedRun, Session, cleaning_of


def scan_checks(predictor: Predictor, visit: Session, rest: Rest, seen: bool) -> Iterator[Check]:
    bundle = predictor.bundle
    yield judge("minutes", visit.minutes)
    yield judge("motion", visit.mean_fd)
    yield judge("coverage", float(rest.valid.mean()))
    yield judge(
        "networks", reliability(rest, predictor.grid.geometry, list(map(_design, visit.runs)))
    )
    yield judge("halves", _agreement_of_halves(predictor, rest))
    yield judge("distance", distance(rest, bundle.typical) if bundle else np.nan)
    if bundle:
        yield _model_check(bundle, visit, seen)


def unused_lesion_check(path: Path) -> Check:
    finding = f"{path.name} is not in the space of the maps, and was not used"
    return Check("lesion mask", "caution", f"{finding}; transform it and give it as --lesion-mask")


def sides(predictor: Predictor, rest: Rest, maps: Array, scan: Verdict) -> list[Laterality]:
    grid, bundle = predictor.grid, predictor.bundle
    resting, lost = resting_indices(rest, predictor.group, grid)
    return [
        assess(
            balanced_curve(maps[at], grid),
            balanced_curve(np.where(rest.valid, predictor.group[at], np.nan), grid),
            float(resting[at]),
            float(lost[at]),
            Calibration.from_arrays(bundle.laterality, at) if bundle else None,
            _doubt(bundle, contrast, scan),
        )
        for at, contrast in enumerate(predictor.contrasts)
    ]


def side_checks(contrasts: Sequence[Contrast], found: Sequence[Laterality]) -> Iterator[Check]:
    """A map on the wrong side is the worst that can be shown, so it goes to the top."""
    against = {str(c): own for c, own in zip(contrasts, found, strict=True) if contradicts(own)}
    if against:
        called = any(own.side != "undetermined" for own in against.values())
        finding = "the person's rest points to the other hemisphere than the map of "
        yield Check("laterality", "poor" if called else "caution", finding + ", ".join(against))


def _doubt(bundle: Bundle | None, contrast: Contrast, scan: Verdict) -> str | None:
    if failed := [check.name for check in scan.checks if check.level == "poor"]:
        return f"The verdict is poor ({', '.join(failed)})."
    if bundle and (validation := bundle.card.cross_validation):
        for score in validation.scores:
            own = (score.method, score.task, score.contrast) == (bundle.card.method, *contrast.key)
            if own and (score.individual_r_low or 0) <= LEAST_INDIVIDUAL:
                return "In cross-validation, rest told nothing individual about this contrast."
    return None


def _design(run: CheckedRun) -> Array:
    cleaning = cleaning_of(run.files, open_image(run.files.bold.path), run.tr, run.denoising)
    return np.asarray(cleaning.design[cleaning.kept])


def _agreement_of_halves(predictor: Predictor, rest: Rest) -> float:
    halves, bundle = rest.halves(), predictor.bundle
    if bundle and min(half.longest_run for half in halves) < bundle.method.fewest_frames:
        return np.nan
    first, second = map(predictor.predict_coarse, halves)
    agreements = [
        correlation(a, b) for a, b in zip(first, second, strict=True) if np.nansum(np.abs(a)) > 0
    ]
    return float(np.mean(agreements)) if agreements else np.nan


def _model_check(bundle: Bundle, visit: Session, seen: bool) -> Check:
    card, upstream = bundle.card, all(run.files.denoised for run in visit.runs)
    if card.cross_validation is None:
        return Check("model", "caution", "it was never evaluated")
    if card.cross_validation.finds_individual is None:
        return Check("model", "caution", "its folds had too few people to test it")
    if not card.cross_validation.finds_individual:
        return Check(
            "model",
            "poor",
            "in cross-validation it knew no more of a person than the group mean does",
        )
    if seen:
        return Check(
            "model",
            "caution",
            "it was trained on this person, so the maps fit them better than it would a stranger",
        )
    if upstream != card.sample.denoised_upstream:
        return Check(
            "model", "caution", "its training rest was denoised by another tool than this rest"
        )
    return Check("model", "good", "in cross-validation it found what is individual")
