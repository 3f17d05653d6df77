"""Views of a person's own modes and links, against an independent answer or a planted truth."""

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from rest2task_app.api import RestToTask
from rest2task_app.models.ensemble import modes
from rest2task_app.models.ensemble.alignment import align, time_courses
from rest2task_app.models.ensemble.regional import Regions, faded
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.matrices import rest_of
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.variants import VariantPopulation
from testdata.scoring import individual_r, mean_r, refitted


@pytest.fixture(scope="module")
def population():
    return Population(mm=14, networks=8)


def test_the_projection_is_generalised_ridge_regression_on_the_modes(population):
    geometry, size, rng = population.grid.geometry, population.grid.size, np.random.default_rng(0)
    regions = Regions.from_arrays(faded(np.arange(size) // 100, Cells(geometry)))
    own, maps = population.noise(rng, 12, 10), population.noise(rng, 2, 10)
    weights = rng.uniform(0.5, 2, size).astype(np.float32)

    high_pass = np.eye(size) - (regions.spreading @ regions.pooling).toarray()
    metric = np.sqrt(np.outer(weights, weights)) * high_pass
    gram = own @ metric @ own.T
    gram += modes.HALF_PASS * np.trace(gram) * np.eye(len(own))
    expected = np.linalg.solve(gram, own @ metric @ maps.T).T @ own

    scaled = modes.projector(own, regions, weights)
    projected = modes.detail(maps, regions, weights) @ scaled.T @ scaled
    np.testing.assert_allclose(projected, expected, atol=1e-4)


def test_own_versions_are_the_procrustes_rotation_even_from_condensed_rest(population, monkeypatch):
    monkeypatch.setattr(modes, "WHITENING_RIDGE", 0)
    grid, rng = population.grid, np.random.default_rng(0)
    series = population.rest(population.person(rng), rng, 80, 2)
    rest = rest_of(series[:, np.lexsort(grid.voxels.T[::-1])], grid, 2)[0]
    networks = population.networks_at(grid.geometry.points).T.astype(np.float32)
    weights, leading = np.ones(grid.size, np.float32), networks[:, :3] + networks[:, 3:6]

    # Of all uncorrelated time courses of unit variance, those nearest to the modes' own.
    courses = time_courses(rest, leading, weights).astype(float)
    orthonormal = np.linalg.qr(courses)[0]
    nearest = orthonormal @ orthogonal_procrustes(orthonormal, courses)[0]
    expected = rest.series.T @ nearest / np.sqrt(len(courses))

    condensed = align(rest, grid.geometry, networks, weights, rounds=0).condensed(rest)
    assert len(condensed.series) == 8
    for given in (rest, condensed):
        aligned = align(given, grid.geometry, leading, weights, rounds=0)
        np.testing.assert_allclose(modes.own_versions(aligned), expected, atol=1e-3)


@pytest.fixture(scope="module")
def variants():
    population, rng = VariantPopulation(mm=12, networks=10), np.random.default_rng(0)
    grid, people = population.grid, [population.person(rng) for _ in range(20)]
    columns = np.lexsort(grid.voxels.T[::-1])
    X = np.array([population.rest(person, rng, 150, 1.5)[:, columns] for person in people])
    y = np.array([population.measure(person, rng)[:, columns] for person in people])
    return RestToTask(t_r=1.5, mask=grid.image(np.ones(grid.size))).fit(X[:14], y[:14]), X, y


def test_people_who_differ_by_islands_are_predicted(variants):
    model, X, y = variants
    predicted = model.predict(X[14:])
    assert individual_r(predicted, y[14:]) > 0.3
    assert mean_r(predicted, y[14:]) > mean_r(y[:14].mean(0), y[14:]) + 0.02


def test_without_signal_the_prediction_stays_the_group_mean(variants):
    model, X, y = variants
    strangers = np.roll(y[:14], 3, axis=0)
    departure = refitted(model, X[:14], strangers).predict(X[14:]) - strangers.mean(0)
    assert departure.var() < 0.01 * strangers.var(0).mean()


def test_shifts_explain_less_of_the_second_population_than_of_the_first():
    def explained(population):
        """The share of a person's difference in networks that the best smooth shift accounts for."""
        geometry = population.grid.geometry
        usual = population.networks_at(geometry.points).T.astype(np.float32)
        difference = population.person(np.random.default_rng(0)).networks.T - usual
        slopes = geometry.gradient(usual)
        normal = geometry.smooth(np.einsum("avk,bvk->abv", slopes, slopes), 10).T + 1e-5 * np.eye(3)
        right = geometry.smooth(np.einsum("avk,vk->av", slopes, difference), 10).T
        fitted = np.einsum("va,avk->vk", np.linalg.solve(normal, right[..., None])[..., 0], slopes)
        return 1 - ((difference - fitted) ** 2).sum() / (difference**2).sum()

    assert explained(VariantPopulation()) < 0.5 < explained(Population())
