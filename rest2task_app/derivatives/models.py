"""Between bundles on disk and the fits of a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rest2task_app import __version__
from rest2task_app.arrays import Arrays
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.bundle import CARD, Bundle, load_bundle, save_bundle
from rest2task_app.models.card import (
    Card,
    ContrastCard,
    CrossValidation,
    GridCard,
    SampleCard,
    Score,
)
from rest2task_app.models.typicality import describe_sample
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.files import read_text
from rest2task_app.settings import BASELINE, Settings
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import Study
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.train import FitHandle

if TYPE_CHECKING:  # the participant level does without pandas
    from rest2task_app.stats.summary import Summary

PROFILED_MEMBERS = 200
LATEST = ".latest"


def space_of(card: Card) -> Space:
    return Space(**card.grid.model_dump(exclude={"description", "locations"}))


def contrasts_of(card: Card) -> list[Contrast]:
    return [Contrast(contrast.task, contrast.name, contrast.stat) for contrast in card.contrasts]


def model_folder(job: Job) -> Path:
    """`--model`, or else the model that the group level left in the output folder."""
    if job.settings.model:
        return job.settings.model
    found = [card.parent for card in sorted(job.outputs.models.glob(f"*/{CARD}"))]
    if (latest := job.outputs.models / LATEST).exists():
        names = read_text(latest).split()
        found = [folder for folder in found if folder.name in names] or found
    for folders in (
        [f for f in found if f.name == "ensemble"],
        [f for f in found if f.name != BASELINE],
        found,
    ):
        if len(folders) == 1:
            return folders[0]
    raise UsageError(
        f"{job.outputs.models} has {'several models' if found else 'no model'}. Name one with "
        "--model DIR, train one at the group level, or tailor a published map with --group-map FILE."
    )


def remember_models(job: Job, names: Sequence[str]) -> None:
    """Note which models the latest group run made, so that older ones are not the default."""
    if names:
        write_text(job.outputs.models / LATEST, "\n".join(names) + "\n")


def open_model(folder: Path, settings: Settings) -> Bundle:
    """Load a bundle, and refuse options that contradict what it fixes."""
    bundle = load_bundle(folder)
    card, space = bundle.card, space_of(bundle.card)
    if settings.space and not space.answers(settings.space.partition(":res-")[0]):
        raise InputError(
            f"{folder} is a model for space {space}, not {settings.space}. Drop --space."
        )
    if settings.denoising and settings.denoising != card.denoising:
        raise UsageError(
            f"{folder} was trained with {asdict(card.denoising)}, and prediction prepares rest in the "
            "same way. Drop the denoising options, or train a model with them."
        )
    return bundle


def write_model(
    job: Job,
    study: Study,
    members: Sequence[SessionFeatures],
    fitting: FitHandle,
    regions_key: str,
    summary: Summary | None,
    laterality: Arrays,
    origin: Bundle | None = None,
) -> Card:
    """Save a fit under `models/`. `origin` is the bundle that it was adapted from."""
    method, cache = fitting.method.open(), job.cache
    visits = [member.visit for member in members]
    runs = [run.files for visit in visits for run in visit.runs]
    card = Card(
        software=f"rest2task {__version__}",
        method=method.name,
        options=method.options.model_dump(mode="json"),
        personal_data=method.personal_data or Card.model_fields["personal_data"].default,
        simulated=job.datasets.simulated or bool(origin and origin.card.simulated),
        grid=GridCard(
            **asdict(study.space), description=str(method.grid), locations=method.grid.size
        ),
        contrasts=[
            ContrastCard(**asdict(contrast), people=len({v.subject for v in visits if v.maps[at]}))
            for at, contrast in enumerate(study.contrasts)
        ],
        denoising=study.denoising,
        sample=SampleCard(
            people=fitting.people,
            visits=len(visits),
            median_rest_minutes=round(float(np.median([visit.minutes for visit in visits])), 1),
            input_tasks=sorted({str(run.bold.get("task")) for run in runs}),
            denoised_upstream=all(run.denoised for run in runs),
        ),
        random_seed=job.settings.seed,
        cross_validation=_cross_validation(summary, method.name) if summary else None,
        adapted_from=origin.card.id if origin else None,
    )
    profiled = members[:: -(-len(members) // PROFILED_MEMBERS)]
    typical = describe_sample(
        [partial(m.profile, cache) for m in profiled], cache.read(regions_key)["regions"]
    )
    seen = np.unique(
        np.concatenate([*(m.fingerprints for m in members), *([origin.seen] if origin else [])])
    )
    bundle = Bundle(card, method.grid, method.basis, fitting.open(), typical, laterality, seen)
    return save_bundle(job.outputs.models / method.name, bundle)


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
