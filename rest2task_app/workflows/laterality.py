"""Calibrate the laterality index on held-out people."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.runtime.cache import digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import BASELINE
from rest2task_app.stats.dominance import FEWEST_SUBJECTS, calibrate
from rest2task_app.stats.laterality import balanced_curve, resting_indices
from rest2task_app.study.rest import load_session
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.evaluate import Candidate

CALIBRATING_SUBJECTS = 100  # each one's rest is read once more


def calibrations(
    pool: Pool, members: Sequence[SessionFeatures], candidates: Sequence[Candidate]
) -> dict[str, Arrays]:
    """By label. The candidates share a grid and folds, and have made their held-out maps."""
    people = list({member.visit.subject: member for member in reversed(members)}.values())
    candidates = [candidate for candidate in candidates if candidate.label != BASELINE]
    if len(people) < FEWEST_SUBJECTS or not candidates:
        return {}
    chosen = np.linspace(0, len(people) - 1, min(len(people), CALIBRATING_SUBJECTS)).astype(int)
    task = partial(_indices, candidates)
    indices = np.stack(list(pool.map(task, [people[at] for at in chosen], "Laterality")), 1)
    return {c.label: calibrate(own) for c, own in zip(candidates, indices, strict=True)}


def _indices(candidates: Sequence[Candidate], member: SessionFeatures) -> Array:
    """Candidates x contrasts x (measured, resting, predicted)."""
    fitting = candidates[0].fits[member.fold]
    cache, grid = fitting.method.grid.cache, fitting.method.grid.open()
    group = fitting.open().mean

    def from_rest() -> Arrays:
        return {
            "index": resting_indices(load_session(cache, grid, member.visit).rest, group, grid)[0]
        }

    def from_maps(maps: Array) -> list[float]:
        return [balanced_curve(values, grid).mean() for values in maps]

    resting = cache.get(digest("resting index", member.rest_key, group), from_rest)["index"]
    measured = from_maps(cache.read(member.maps_key)["runs"][0])
    predicted = (from_maps(cache.read(c.maps_key(member))["maps"]) for c in candidates)
    return np.stack([np.column_stack([measured, resting, own]) for own in predicted])
