"""Predict one visit, judge the result, and write its maps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.anatomy import Anatomy, find_anatomy
from rest2task_app.bids.lesions import find_lesion, lesion_elsewhere
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.derivatives.predictions import (
    Destination,
    measured_in_input,
    rest_digest,
    sd_of,
    session_sidecar,
)
from rest2task_app.errors import InputError
from rest2task_app.models.predictors import Predictor
from rest2task_app.models.quality import scan_checks, side_checks, sides, unused_lesion_check
from rest2task_app.reports.content import Prediction, RunQuality, SessionContent
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import read_mask
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.verdict import Verdict
from rest2task_app.study.dataset import Job
from rest2task_app.study.rest import Prepared, check_length, load_session
from rest2task_app.study.sessions import Session
from rest2task_app.workflows.attribution import Explanation
from rest2task_app.workflows.source import Source
from rest2task_app.workflows.t1w import T1wCopies

CARPET_LOCATIONS = 400


@dataclass(frozen=True)
class SessionInputs:
    """A visit, and the person's other files that its maps depend on."""

    visit: Session
    lesion: Path | None
    unused_lesion: Path | None  # a mask that the dataset has only in another space
    anatomy: Anatomy | None

    @classmethod
    def of(cls, job: Job, space: Space, visit: Session) -> "SessionInputs":
        who, datasets = (visit.subject, visit.session), job.datasets
        lesion = job.settings.lesion_mask or find_lesion(datasets, *who, space)
        unused = None if lesion else lesion_elsewhere(datasets, *who)
        anatomy = find_anatomy(datasets.preprocessed, *who, space) if job.settings.t1w else None
        return cls(visit, lesion, unused, anatomy)

    @property
    def files(self) -> list[Path]:
        """Those that are read, beside the runs."""
        anatomy = (self.anatomy.transform, self.anatomy.image) if self.anatomy else ()
        return list(filter(None, (self.lesion, *anatomy)))


def predict_session(
    job: Job, source: Source, predictor: Predictor, case: SessionInputs, known: bool
) -> tuple[SessionContent, list[Path]]:
    """Return what the report shows, and the files that hold the maps.

    `known` says that the model was trained on another of the person's sessions.
    """
    visit, grid, bundle, contrasts = (
        case.visit,
        predictor.grid,
        predictor.bundle,
        predictor.contrasts,
    )
    visit.check_fits(grid)
    if bundle:
        check_length(visit, bundle.card.method, bundle.method.fewest_frames)
    wanted = _wanted(predictor, visit)
    place = Destination(job.outputs, visit, source.space, grid, predictor.desc)
    copies = T1wCopies.of(place, case.anatomy) if case.anatomy else None
    explanation = Explanation.of(job.settings.explain, place) if job.settings.explain else None
    prepared = load_session(job.cache, grid, visit, lesion=_lesion(case.lesion, source.space, grid))
    rest, seen = prepared.rest, known or bool(bundle and bundle.saw(prepared.fingerprints))

    earlier = next((s for c in contrasts if (s := place.sidecar(c)).get("OutOfFold")), {})
    if held_out := _holds_held_out_maps(job, source, case, earlier, prepared, seen):
        maps = np.stack([np.where(rest.valid, place.read(c), np.nan) for c in contrasts])
        contributions, sd = None, np.stack([place.read(sd_of(c)) for c in contrasts])
    else:
        maps, contributions = predictor.predict(rest, explain=job.settings.reports)
        sd = bundle.fit.sd if bundle else None  # type: ignore[assignment]

    checks = list(scan_checks(predictor, visit, rest, seen and not held_out))
    checks += [unused_lesion_check(case.unused_lesion)] if case.unused_lesion else []
    found = sides(predictor, rest, maps, Verdict(tuple(checks)))
    checks += side_checks([contrasts[at] for at in wanted], [found[at] for at in wanted])
    verdict = Verdict(tuple(checks))

    files = []
    if not held_out:
        sidecar = session_sidecar(job, visit, grid, float(rest.valid.mean())) | predictor.about
        sidecar["Sources"] += [job.outputs.uri(case.lesion)] if case.lesion else []
        sidecar |= {"OutOfFold": False, "SeenInTraining": seen, "Verdict": verdict.to_json()}
        place.write(contrasts, maps, sd, sidecar, [{"Laterality": f.to_json()} for f in found])
        if explanation and bundle:
            files += explanation.write(bundle, contrasts, rest, sidecar)
    if copies:
        copies.write(contrasts, maps)
        files += copies.place.files(contrasts)

    predictions = [
        Prediction(
            contrasts[at],
            maps[at],
            predictor.group[at],
            None if sd is None else sd[at],
            found[at],
            None if contributions is None else contributions[at],
        )
        for at in wanted
        if np.isfinite(maps[at]).any()
    ]
    content = SessionContent(
        str(visit), _qualities(visit), _carpet(rest), rest.valid, verdict, predictions, held_out
    )
    return content, place.files(contrasts) + files


def _wanted(predictor: Predictor, visit: Session) -> list[int]:
    """The contrasts that are not of an input run's own task."""
    wanted = [at for at, c in enumerate(predictor.contrasts) if not measured_in_input(visit, c)]
    if not wanted:
        raise InputError(
            f"{visit.runs[0].files.bold.path} is a run of the very task that would be predicted. "
            "Predict from other runs with --task-id, or measure the map with --steps glm."
        )
    return wanted


def _lesion(path: Path | None, space: Space, grid: Grid) -> Array | None:
    if path is None:
        return None
    check_named_space(path, space)
    return read_mask(path, grid)


def _holds_held_out_maps(
    job: Job,
    source: Source,
    case: SessionInputs,
    about: dict[str, Any],
    prepared: Prepared,
    seen: bool,
) -> bool:
    """Whether `evaluate` left maps of this rest here, `about` being a sidecar. None is ever replaced."""
    if not (about and source.model):
        return False
    own_model = job.outputs.models.resolve() in source.model.resolve().parents
    if about["RestDigest"] != rest_digest(prepared.fingerprints):
        new = f"those of another scan, {case.visit.runs[0].files.bold.path},"
    elif case.lesion:
        new = f"maps with the lesion {case.lesion}"
    elif job.settings.explain:
        new = "the maps that --explain explains"
    elif not (seen or own_model or about["Model"]["Id"] == source.model_id):
        new = f"the maps of {source.model}"
    else:
        return True
    raise InputError(
        f"{job.outputs.root} holds held-out maps of an evaluation under this label, which {new} "
        f"would replace. Choose another OUTPUT_DIR, with --model {source.model}."
    )


def _carpet(rest: Rest) -> Array:
    shown = np.flatnonzero(rest.valid)[:: max(int(rest.valid.sum()) // CARPET_LOCATIONS, 1)]
    return rest.series[:, shown]


def _qualities(visit: Session) -> list[RunQuality]:
    return [
        RunQuality(
            run.files.bold.path.name,
            run.tr,
            run.kept,
            run.displacement,
            0 if run.files.denoised else run.denoising.fd_threshold,
            run.left_out,
        )
        for run in visit.checked
    ]
