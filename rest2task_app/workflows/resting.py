"""What traits are also predicted from, for comparison: resting connectivity and head motion."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.errors import InputError
from rest2task_app.models.examples import Moments
from rest2task_app.models.options import Options
from rest2task_app.runtime.cache import Cache
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import BASELINE, Denoising
from rest2task_app.study.dataset import Job
from rest2task_app.study.map_matrix import MapMatrix, Stack
from rest2task_app.study.store import store
from rest2task_app.study.survey import fitted_to, survey
from rest2task_app.workflows.cohort import SessionFeatures, gather
from rest2task_app.workflows.features import learn_bases

CONNECTIVITY, MOTION = "connectivity", "motion"
log = logging.getLogger(__name__)


def resting_stacks(
    job: Job, pool: Pool, library: MapMatrix, members: Sequence[SessionFeatures]
) -> dict[str, Stack]:
    """`members` are those of a training in the same call. Without any, the rest is read."""
    visits = defaultdict(list)
    for member in members or _members(job, pool, library):
        visits[member.visit.subject].append(member)
    cache = job.cache
    connectivity = (
        (person, [np.arctanh(m.profile(cache).clip(-0.999, 0.999)) for m in own])
        for person, own in visits.items()
    )
    motion = ((p, [np.array([m.visit.mean_fd]) for m in own]) for p, own in visits.items())
    stacks = {CONNECTIVITY: _stack(cache, connectivity), MOTION: _stack(cache, motion)}
    return {name: stack for name, stack in stacks.items() if stack.keys}


def _stack(cache: Cache, people: Iterable[tuple[str, list[Array]]]) -> Stack:
    keys, size = {}, 0
    for person, sessions in people:
        moments = Moments()
        for values in sessions:
            moments.add(values)
        if np.isfinite(mean := moments.mean).any():
            keys[person], size = store(cache, {"maps": mean[None]}), len(mean)
    return Stack(cache, keys, 0, size, {})


def _members(job: Job, pool: Pool, library: MapMatrix) -> list[SessionFeatures]:
    """The steps of a training, up to its features, so that its cache entries serve again."""
    people = [SubjectFiles.read(job.datasets, label) for label in library.people]
    if not (people := [person for person in people if person.images(job.filters)]):
        return []
    lattice, denoising = library.grid.whole(), job.settings.denoising or Denoising()
    try:
        study = fitted_to(survey(job, pool, people, library.space, denoising), lattice)
        if not study.visits:
            raise InputError(str(study.excluded[0]))
        study = replace(study, visits=[replace(visit, maps=((),)) for visit in study.visits])
        bases = learn_bases(job, pool, study, lattice, {BASELINE: Options()})
    except InputError as error:
        log.warning("Connectivity and motion are not compared, as no rest is usable. %s", error)
        return []
    study, members = gather(pool, study, list(bases.methods.values()), bases.regions_key)
    for exclusion in study.excluded:
        log.warning("Left out of connectivity and motion: %s", exclusion)
    return members
