"""Each method's numerics against an independent answer or a planted truth."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge

from rest2task_app.models.conntask import connectivity
from rest2task_app.models.ensemble import flow, ridge
from rest2task_app.models.ensemble.alignment import align
from rest2task_app.models.tailoring import tailor
from rest2task_app.signal.matrices import as_array, rest_of
from rest2task_app.signal.rest import Rest
from rest2task_app.simulate.population import Population
from testdata.scoring import individual_r, mean_r

# There the columns of the arrays are in the order of the grid's locations.
dense_only = pytest.mark.parametrize("cohort", ["grayordinates"], indirect=True)


def trained(cohort, method, y=None, count=16):
    """The model, and everybody's rest as its method sees it."""
    model = cohort.model(method).fit(cohort.X[:count], (cohort.y if y is None else y)[:count])
    return model, [rest_of(run, model.bundle_.grid, model.t_r)[0] for run in cohort.X]


@dense_only
def test_connectivity_is_dual_regression_then_seed_correlation(cohort):
    model, (rest, *_) = trained(cohort, "conntask", count=6)
    networks = model.bundle_.method.networks[:8]
    data = stats.zscore(rest.series.astype(float))
    courses = np.linalg.lstsq(networks.T, data.T)[0].T
    slopes, squares, *_ = np.linalg.lstsq(courses, data)
    t = slopes / np.sqrt(np.outer(np.diag(np.linalg.inv(courses.T @ courses)), squares))
    seeds = np.linalg.lstsq(t.T, data.T)[0]
    expected = np.corrcoef(seeds, data.T)[:8, 8:]
    np.testing.assert_allclose(connectivity(rest, networks), expected, atol=1e-4)


@dense_only
def test_conntask_is_one_least_squares_fit_in_each_parcel(cohort):
    runs = cohort.y.copy()
    runs[0, :, 1, ::3] = np.nan
    model, rests = trained(cohort, "conntask", runs, 6)
    (predicted,), basis = model.predict(cohort.X[6:7]), model.bundle_.basis

    networks, inside = basis["networks"], basis["parcels"] == np.bincount(basis["parcels"]).argmax()
    maps = [stats.zscore(connectivity(rest, networks), 1).T[inside] for rest in rests[:7]]
    maps = [own - own.mean(0) for own in maps]
    target = runs[:6, :, 1].mean(1)[:, inside].ravel()
    known = np.isfinite(target)
    reference = LinearRegression().fit(np.vstack(maps[:6])[known], target[known])
    np.testing.assert_allclose(predicted[1, inside], reference.predict(maps[6]), atol=1e-3)


@pytest.mark.parametrize("cohort", ["parcels"], indirect=True)
def test_flow_is_the_ridge_regression_of_each_parcel_on_all(cohort):
    rest = trained(cohort, "groupmean")[1][0]
    slow = (rest.low_pass @ rest.series).astype(float)
    penalty = flow.SOFTNESS[1] * (slow**2).sum(0).mean()
    expected = Ridge(penalty, fit_intercept=False).fit(slow, slow).coef_
    np.testing.assert_allclose(flow.connectivity(rest)["flow"][1], expected, atol=1e-4)


def test_alignment_recovers_a_planted_shift_and_gain():
    population, rng = Population(mm=6, networks=30), np.random.default_rng(0)
    geometry = population.grid.geometry
    shift = 3 * population.noise(rng, 3, 25)
    gain = 0.2 * population.noise(rng, 1, 25)[0]
    template = population.networks_at(geometry.points).T.astype(np.float32)
    own = population.networks_at(geometry.points + shift.T) * (1 + gain)
    series = rng.standard_normal((300, 30)) @ own + 0.3 * rng.standard_normal((300, len(gain)))
    valid = np.ones(len(gain), bool)
    rest = Rest(series.astype(np.float32), valid, 2.0 * np.arange(300), np.full(300, 2.0))
    field = align(rest, geometry, template.copy(), valid.astype(np.float32)).field
    moved = geometry.displace(template, field[:3]) * (1 + field[3][:, None])
    assert np.sum((moved - own.T) ** 2) < 0.25 * np.sum((template - own.T) ** 2)
    covered = template.max(1) > 0.3
    assert np.corrcoef(field[:3, covered].ravel(), shift[:, covered].ravel())[0, 1] > 0.75


def _sums(design, target):
    return np.einsum("fcnv,fcnw->fcvw", design, design), np.einsum("fcnv,fcn->fcv", design, target)


def test_ridge_recovers_shared_and_own_coefficients():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((5, 2, 2000, 3)) * [1, 100, 0.01]
    planted = np.array([[1, 0.02, 50], [1, -0.02, 50]])
    target = np.einsum("fcnv,cv->fcn", design, planted) + rng.standard_normal((5, 2, 2000))
    np.testing.assert_allclose(ridge.solve(*_sums(design, target)), planted, rtol=0.07)


def test_ridge_shrinks_what_does_not_hold_in_other_folds():
    rng = np.random.default_rng(0)
    design, target = rng.standard_normal((5, 3, 50, 20)), rng.standard_normal((5, 3, 50))
    grams, moments = _sums(design, target)
    plain = np.linalg.solve(grams.sum(0), moments.sum(0)[..., None])
    shrunk = ridge.solve(grams, moments)
    assert np.linalg.norm(shrunk) < 0.2 * np.linalg.norm(plain)


@dense_only
@pytest.mark.parametrize("kind", ["ensemble", "conntask"])
def test_the_network_that_makes_a_contrast_drives_it(cohort, kind):
    population = Population(mm=12, networks=10)
    language = population.networks_at(population.grid.geometry.points)[0]
    model, rests = trained(cohort, kind)
    method, fit = model.bundle_.method, model.bundle_.fit
    shares = np.mean(
        [method.network_contributions(fit, method.features(r))[1] for r in rests[16:]], 0
    )
    assert shares.argmax() == np.corrcoef(language, method.networks)[0, 1:].argmax()


def test_tailoring_moves_a_group_map_towards_the_person(cohort):
    model, rests = trained(cohort, "groupmean")
    grid, mean = model.bundle_.grid, model.bundle_.fit.mean
    group, measured = cohort.y[:16].mean((0, 1)), cohort.y[16:, 0]
    tailored = np.array(
        [as_array(tailor(mean, r, grid.geometry), grid, grid.size) for r in rests[16:]]
    )
    assert individual_r(tailored, measured) > 0.2
    assert mean_r(tailored, measured) > mean_r(np.broadcast_to(group, measured.shape), measured)
