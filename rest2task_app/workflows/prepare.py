"""The `prepare` step: check a subject's resting runs, and denoise them into the store."""

from collections.abc import Sequence
from pathlib import Path

from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space
from rest2task_app.errors import ResourceError
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Denoising
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.predictors import PredictorHandle
from rest2task_app.study.store import FeatureStore
from rest2task_app.study.survey import Study, space_of_rest, survey


def survey_rest(
    inputs: Inputs,
    pool: Pool,
    subjects: Sequence[SubjectFiles],
    predictor: PredictorHandle | None,
    denoising: Denoising | None,
    lesion_mask: Path | None,
) -> Study:
    """Check the runs in the predictor's space, or without one, in the space that training would take."""
    if predictor:
        return survey(inputs, pool, subjects, predictor.space, predictor.denoising, lesion_mask)
    datasets, maps = inputs.datasets, []
    if datasets.statmaps or datasets.manifest:
        maps = [f for s in subjects for f in inputs.maps_of(s.subject, datasets.maps_source)]
    space = space_of_rest(inputs, subjects, map(Space.of, maps))
    return survey(inputs, pool, subjects, space, denoising or Denoising())


def prepare(store: FeatureStore, pool: Pool, study: Study) -> Study:
    """Denoise every session, and return the study without those that turn out unusable."""
    results = pool.attempt(store.prepare, study.sessions, "Denoising", study.task_bytes)
    if False in results:
        raise ResourceError(
            f"{store.root} has no room for {results.count(False)} of the sessions. Raise --cache-gb, "
            "or give --work-dir a larger disk. Later steps work without them, by denoising again."
        )
    return study.without_refused(results)
