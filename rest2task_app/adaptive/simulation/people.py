"""Simulated people: the true contrast of each task, and the errors with which blocks measure it."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from rest2task_app.adaptive.config import Timing
from rest2task_app.adaptive.search.belief import Observations
from rest2task_app.adaptive.search.glm import drift_order, fit_blocks, responses
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

CENSORED = 0.02  # of the frames
OWN_PART = 0.35  # the SD of what is a task's own, against 1 of the surface


def true_contrasts(space: TaskSpace, rng: np.random.Generator) -> Array:
    """Draw one or two hills on a slope, plus a part of each task's own. The SD over tasks is 1."""
    axes = len(space.axes)
    surface = space.unit @ rng.normal(0, 0.25, axes)
    for height in (1, rng.uniform(0, 0.8)):
        steps = (space.unit - rng.random(axes)) / rng.uniform(0.15, 0.45, axes)
        surface += height * np.exp(-0.5 * np.square(steps).sum(1))
    return standardised(standardised(surface) + rng.normal(0, OWN_PART, len(space)))


def prediction(truth: Array, r: float, rng: np.random.Generator) -> Array:
    """Draw a guess whose expected correlation with the truth is r."""
    return np.asarray(r * standardised(truth) + rng.normal(0, np.sqrt(1 - r**2), len(truth)))


def standardised(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1))


def head_motion(frames: int, rng: np.random.Generator) -> Array:
    """Draw frames x 6: a slow wander with some tremor, in mm and radians."""
    wander = rng.normal(0, 0.02, (frames, 6)).cumsum(0) + rng.normal(0, 0.02, (frames, 6))
    return np.asarray(wander / [1, 1, 1, 60, 60, 60])


def scanner_noise(frames: int, count: int, rng: np.random.Generator) -> Array:
    """Draw frames x series: autocorrelated noise with an SD near 1, on a wandering baseline."""
    fast = lfilter([1], [1, -0.4], rng.standard_normal((frames, count)), axis=0)
    return np.asarray(fast + rng.normal(0, 0.06, (frames, count)).cumsum(0))


@dataclass(frozen=True, eq=False)
class Errors:
    """What the GLM gets wrong after each block, for people who share one head motion.

    Each block has its own regressor and the GLM is linear, so the errors do not depend on which
    tasks were shown, and every strategy can meet the same ones. Their SD at the end is 1.
    """

    effects: list[Array]  # after each block: blocks x people
    unscaled: list[Array]
    noises: list[Array]

    @classmethod
    def draw(cls, timing: Timing, people: int, rng: np.random.Generator) -> "Errors":
        times = timing.middle(np.arange(timing.dummy_volumes, timing.volumes(timing.blocks)) + 1)
        motion, events = head_motion(len(times), rng), timing.events(timing.blocks)
        series = scanner_noise(len(times), people, rng)
        series += motion / motion.std(0) @ rng.normal(0, 0.3, (6, people))
        series += responses(times, events.blocks) @ rng.normal(0, 0.4, (timing.blocks, people))
        usable, fits = rng.random(len(times)) > CENSORED, []
        for done in range(1, timing.blocks + 1):
            lead = timing.lead if done < timing.blocks else 0
            kept = usable & (times <= timing.start(done + 1) - lead)
            measured = (times[kept], series[kept], timing.events(done), motion[kept], timing.tr)
            fits.append(fit_blocks(*measured, drift_order(timing.start(done + 1))))
        scale = float(np.sqrt(np.nanmean(np.square(fits[-1].effects))))
        return cls(
            [fit.effects / scale for fit in fits],
            [fit.unscaled for fit in fits],
            [fit.noise() / scale**2 for fit in fits],
        )

    def observe(self, person: int, truth: Array, shown: list[int]) -> Observations:
        if not shown:
            return Observations.none()
        at = len(shown) - 1
        values = truth[shown] + self.effects[at][:, person]
        known = np.isfinite(values)
        covariance = self.unscaled[at][known][:, known] * self.noises[at][person]
        return Observations(np.array(shown)[known], values[known], covariance)
