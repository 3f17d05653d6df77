"""Breathing leaves the displacement, and real motion stays in it."""

import numpy as np
import pytest

from rest2task_app.signal.motion import FILTERED_DISPLACEMENT, MOTION, displacement_of

FRAMES = 480


def still(seed=0):
    """Frames x 6 in mm: a slow drift and the estimates' own noise."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.01, (FRAMES, 6)).cumsum(0) + rng.normal(0, 0.005, (FRAMES, 6))


def displacement(parameters, tr):
    columns = dict(zip(MOTION, (parameters / [1, 1, 1, 50, 50, 50]).T, strict=True))
    return displacement_of(columns, len(parameters), tr)


@pytest.mark.parametrize(
    ("tr", "hertz"), [(0.8, 0.3), (0.72, 0.2), (0.72, 0.6), (1.0, 0.25), (1.5, 0.25), (2.0, 0.3)]
)
@pytest.mark.parametrize("wander", [0, 0.03])
def test_only_the_jerk_of_a_breathing_person_is_left(tr, hertz, wander):
    parameters = still()
    parameters[200:, 2] += 1.2
    calm = displacement(parameters, None)
    rate = hertz + wander * np.sin(np.arange(FRAMES) / 25)
    parameters[:, 1] += 0.6 * np.sin(2 * np.pi * tr * rate.cumsum())
    assert displacement(parameters, None).mean() > 4 * calm.mean()
    filtered = displacement(parameters, tr)
    assert filtered.mean() < 1.5 * calm.mean()
    assert filtered[200] > 0.5 and (filtered > 0.5).sum() <= 3


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("restless", [0, 0.3])
def test_a_run_without_breathing_is_left_as_it_is(seed, restless):
    parameters = still(seed) + np.random.default_rng(seed).normal(0, restless, (FRAMES, 6))
    np.testing.assert_array_equal(displacement(parameters, 0.8), displacement(parameters, None))


def test_a_large_rhythm_is_real_motion():
    parameters = still()
    parameters[:, 3] += 2 * np.sin(2 * np.pi * 0.3 * 0.8 * np.arange(FRAMES))
    assert displacement(parameters, 0.8).mean() > 1.5


def test_a_filtered_column_is_used_as_it_is():
    columns = {FILTERED_DISPLACEMENT: np.full(3, 0.1), "framewise_displacement": np.full(3, 0.7)}
    assert displacement_of(columns, 3, 0.8).tolist() == [0, 0.1, 0.1]
    assert displacement_of(columns, 3).tolist() == [0, 0.7, 0.7]
