"""Simulated scans with one planted fault each, written as fMRIPrep would write them."""

import copy
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from rest2task_app.arrays import Array
from rest2task_app.simulate.population import Person, Population
from rest2task_app.simulate.study import TR, describe, write_run

Generator = np.random.Generator
FRAMES = 240
LESION_CENTRE, LESION_MM = (-50, -15, 5), 35


def lesion_of(population: Population) -> Array:
    """The locations of the silent lesion, which covers much of the left language network."""
    return np.linalg.norm(population.grid.points - LESION_CENTRE, axis=1) < LESION_MM


def clean(population: Population, person: Person, rng: Generator) -> Array:
    return population.rest(person, rng, FRAMES, TR)


def white_noise(population: Population, person: Person, rng: Generator) -> Array:
    return rng.standard_normal((FRAMES, population.grid.size))


def smooth_noise(population: Population, person: Person, rng: Generator) -> Array:
    return population.noise(rng, FRAMES, rng.uniform(6, 25))


def displaced(population: Population, person: Person, rng: Generator) -> Array:
    """Networks that lie 15 mm off in any direction, inside an intact mask."""
    moved, direction = copy.copy(population), rng.standard_normal(3)
    moved.nodes = population.nodes + 15 * direction / np.linalg.norm(direction)
    return clean(moved, moved.person(rng), rng)


def turned(population: Population, person: Person, rng: Generator) -> Array:
    """Networks that are turned by 18 degrees about any axis, inside an intact mask."""
    moved, axis, centre = (
        copy.copy(population),
        rng.standard_normal(3),
        population.grid.points.mean(0),
    )
    turn = Rotation.from_rotvec(18 * axis / np.linalg.norm(axis), degrees=True).as_matrix()
    moved.nodes = (population.nodes - centre) @ turn + centre
    return clean(moved, moved.person(rng), rng)


def silent_lesion(population: Population, person: Person, rng: Generator) -> Array:
    noise = 1.5 * population.noise(rng, FRAMES, rng.uniform(3, 8))
    return np.where(lesion_of(population), noise, clean(population, person, rng))


def short_and_noisy(population: Population, person: Person, rng: Generator) -> Array:
    """Little more than two minutes, with twice the usual noise."""
    return population.rest(person, rng, 92, TR) + 2 * population.noise(rng, 92, 3.5)


def write_scan(
    root: Path,
    population: Population,
    label: str,
    fault: Callable[[Population, Person, Generator], Array] = clean,
    mirrored: bool = False,
) -> Array:
    """Write a person's rest into the fMRIPrep folder `root`, and return one run's task maps."""
    rng = np.random.default_rng([population.seed, zlib.crc32(label.encode()), 1])
    person = population.person(rng, mirrored)
    describe(root)
    stem = root / f"sub-{label}" / "func" / f"sub-{label}_task-rest"
    write_run(stem, population, fault(population, person, rng), rng)
    return population.measure(person, rng)
