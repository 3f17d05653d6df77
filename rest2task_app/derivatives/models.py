"""The models in the output folder: which one is the default, and saving a fit as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.spaces import UNSPECIFIED, Space
from rest2task_app.bids.tables import read_table
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.record import MODELS
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.bundle import CARD, Bundle, load_bundle, new_card, save_bundle
from rest2task_app.models.card import ContrastCard, CrossValidation, SampleCard, Score
from rest2task_app.models.typicality import describe_sample
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.files import read_text
from rest2task_app.settings import BASELINE, Denoising
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.regions import LANGUAGE, language_regions
from rest2task_app.stats.laterality import map_index, shows_language
from rest2task_app.stats.sides import count_sides
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL
from rest2task_app.study.folds import Cohort
from rest2task_app.study.store import FitHandle

if TYPE_CHECKING:  # the participant level does without scipy.stats
    from rest2task_app.stats.summary import Summary

LATEST = ".latest"


def default_model(outputs: Outputs) -> Path | None:
    """Find the model that the latest group run left in the output folder, if it has any."""
    folders = [card.parent for card in sorted(outputs.models.glob(f"*/{CARD}"))]
    if not folders:
        return None
    if (latest := outputs.models / LATEST).exists():
        names = read_text(latest).split()
        folders = [folder for folder in folders if folder.name in names] or folders
    ensembles = [folder for folder in folders if folder.name == "ensemble"]
    for preferred in (ensembles, [f for f in folders if f.name != BASELINE], folders):
        if len(preferred) == 1:
            return preferred[0]
    raise UsageError(f"{outputs.models} has several models. Name one with --model DIR.")


def mark_latest(outputs: Outputs, fits: Sequence[FitHandle]) -> None:
    """Note which models a group run made, so that older ones are not the default."""
    if fits:
        write_text(outputs.models / LATEST, "".join(f"{fit.method.name}\n" for fit in fits))


def open_model(folder: Path, space: str | None, denoising: Denoising | None) -> Bundle:
    """Load a bundle, and refuse a `--space` or denoising options that contradict it."""
    bundle = load_bundle(folder)
    card, trained_in = bundle.card, Space.of_model(bundle.card)
    named = trained_in.template != UNSPECIFIED
    if space and named and not trained_in.answers(space.partition(":res-")[0]):
        raise InputError(f"{folder} is a model for space {trained_in}, not {space}. Drop --space.")
    if denoising and not denoising.allows(card.denoising):
        raise UsageError(
            f"{folder} was trained with {asdict(card.denoising)}, and prediction prepares rest in the "
            "same way. Drop the denoising options, or train a model with them."
        )
    return bundle


def check_room_for(outputs: Outputs, folder: Path, given: Bundle, adapting: bool) -> None:
    """Refuse to test or adapt a model where that would replace another run's results."""
    place, folds, there = outputs.models / given.card.method, outputs.group / "folds.tsv", None
    with suppress(InputError):  # a damaged model is not worth keeping
        there = load_bundle(place) if adapting else None
    if there:
        if there.card.adapted_from != given.card.id:
            raise UsageError(f"Adapting would replace {place}. Choose another OUTPUT_DIR.")
    elif folds.exists() and len(set(read_table(folds).text("fold"))) > 1:
        raise UsageError(
            f"{outputs.group} holds a cross-validation, which the results of "
            f"{folder} would replace. Choose another OUTPUT_DIR."
        )


def is_saved(outputs: Outputs, fit: FitHandle) -> bool:
    """Whether `models/` holds this very fit already."""
    result = outputs.record.current(f"{MODELS}/{fit.method.name}") if fit.exists() else None
    return bool(result and result.notes.get("weights") == digest(fit.open().to_arrays()))


def model_result(outputs: Outputs, folder: Path) -> list[str]:
    """Name a model in the record, if it is one of this folder's."""
    folder = (folder.parent if folder.name == CARD else folder).resolve()
    return [f"{MODELS}/{folder.name}"] if folder.parent == outputs.models.resolve() else []


def record_model(outputs: Outputs, folder: Path, bundle: Bundle) -> None:
    """Complete the entry of a model that was saved."""
    files = [folder / CARD, folder / bundle.card.weights_file]
    outputs.record.finish(f"{MODELS}/{folder.name}", files, weights=digest(bundle.fit.to_arrays()))


def write_model(
    outputs: Outputs,
    cohort: Cohort,
    fit: FitHandle,
    summary: Summary | None,
    laterality: Arrays,
    origin: Bundle | None,
    seed: int,
    inputs: Mapping[str, str],
) -> None:
    """Save a fit under `models/`. `origin` is the bundle that it was adapted from.

    `inputs` describes the study, for the record.
    """
    method, study = fit.method.open(), cohort.study
    sessions = [features.session for features in cohort.sessions]
    card = new_card(
        method,
        asdict(study.space),
        simulated=outputs.datasets.simulated or bool(origin and origin.card.simulated),
        contrasts=[
            ContrastCard(
                **asdict(contrast),
                people=len({s.subject for s in sessions if s.maps[at]}),
                sides=_sides(cohort, at, fit.mean(at), method.grid),
            )
            for at, contrast in enumerate(study.contrasts)
        ],
        denoising=study.denoising,
        sample=SampleCard.of(
            fit.subjects,
            [session.minutes for session in sessions],
            [run.tr for session in sessions for run in session.runs],
            input_tasks=sorted({str(r.files.bold.get("task")) for s in sessions for r in s.runs}),
            denoised_upstream=all(session.denoised_upstream for session in sessions),
        ),
        random_seed=seed,
        cross_validation=_cross_validation(summary, method.name) if summary else None,
        adapted_from=origin.card.id if origin else None,
    )
    typical = describe_sample(
        [features.profile for features in cohort.sessions], cohort.regions, cohort.agreement
    )
    seen = np.concatenate([features.fingerprints for features in cohort.sessions])
    seen = np.union1d(seen, origin.seen if origin else seen)
    bundle = Bundle(card, method.grid, method.basis, fit.open(), typical, laterality, seen)
    folder = outputs.models / method.name
    key = digest(fit.key, card.model_dump_json(), laterality, typical)
    outputs.record.begin(f"{MODELS}/{method.name}", key, [folder / CARD], inputs=inputs)
    record_model(outputs, folder, save_bundle(folder, bundle))


def _sides(cohort: Cohort, contrast: int, mean: Array, grid: Grid) -> dict[str, int] | None:
    """Count the people on each side, if the contrast's mean map is a language map."""
    if not shows_language(mean, grid):
        return None
    having = {f.subject: f for f in reversed(cohort.sessions) if f.session.maps[contrast]}
    region = language_regions(grid)[LANGUAGE]
    indices = [map_index(f.measured(0, contrast), grid, region) for f in having.values()]
    return count_sides(np.array(indices))


def _cross_validation(summary: Summary, method: str) -> CrossValidation:
    from rest2task_app.stats.summary import RETEST

    rows = summary.metrics[summary.metrics["method"].isin([method, BASELINE, RETEST])]
    rows = rows[list(Score.model_fields)].round(4).astype(object)
    low = 0 if method == BASELINE else summary.gain(method, "individual_r").low
    return CrossValidation(
        folds=summary.people["fold"].nunique(),
        conclusion=summary.conclusion(method),
        finds_individual=None if np.isnan(low) else bool(low > LEAST_INDIVIDUAL),
        scores=[
            Score.model_validate(row) for row in rows.where(rows.notna(), None).to_dict("records")
        ],
    )
