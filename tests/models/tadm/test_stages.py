"""Both stages, on people whose spectra hold their activation."""

import numpy as np
import pytest

from rest2task_app.models.tadm import method as first_stage
from rest2task_app.models.tadm import refiner
from rest2task_app.models.tadm.method import Tadm, TadmCgan
from rest2task_app.models.tadm.stage import Trust
from testdata.spectra import examples, individual_r, mean_r

TRAIN, TEST = range(20), range(20, 32)
both = pytest.mark.parametrize("kind", [Tadm, TadmCgan])


def trial(planted, kind, options, runs=None, people=TRAIN):
    method = kind(planted.cohort.grid, planted.basis, options)
    fit = method.fit(examples(planted.features, planted.runs if runs is None else runs, people))
    return method, fit, np.array([method.predict(fit, planted.features[i]) for i in TEST])


@both
def test_the_spectrum_is_recovered(planted, small, kind):
    _, fit, predicted = trial(planted, kind, small())
    measured = planted.runs[TEST, 0]
    assert individual_r(predicted, measured) > 0.45
    assert mean_r(predicted, measured) > mean_r(fit.mean, measured) + 0.02


@both
def test_other_peoples_maps_give_the_group_mean(planted, small, kind):
    runs = np.roll(planted.runs, 7, axis=0)
    _, fit, predicted = trial(planted, kind, small(), runs)
    assert abs(individual_r(predicted, runs[TEST, 0])) < 0.08
    assert mean_r(predicted, runs[TEST, 0]) > 0.99 * mean_r(fit.mean, runs[TEST, 0])


@both
def test_without_shrinkage_other_peoples_maps_do_harm(planted, small, kind):
    runs = np.roll(planted.runs, 7, axis=0)
    _, fit, predicted = trial(planted, kind, small({"shrink": False}), runs)
    assert mean_r(predicted, runs[TEST, 0]) < 0.99 * mean_r(fit.mean, runs[TEST, 0])


@pytest.mark.parametrize(
    "scan", [{"tr": 0.5}, {"tr": 2.5}, {"minutes": 4}, {"minutes": 20}, {"censored": 0.2}], ids=str
)
def test_a_model_applies_to_other_scans(planted, small, scan):
    method, fit, _ = trial(planted, Tadm, small())
    features = (method.features(planted.cohort.rest(i, **scan)) for i in TEST)
    predicted = np.array([method.predict(fit, own) for own in features])
    assert individual_r(predicted, planted.runs[TEST, 0]) > 0.4
    assert mean_r(predicted, planted.runs[TEST, 0]) > mean_r(fit.mean, planted.runs[TEST, 0])


def test_a_sketch_is_the_prediction_at_some_locations(planted, small, monkeypatch):
    monkeypatch.setattr(first_stage, "SKETCHED_LOCATIONS", 20)
    method, fit, predicted = trial(planted, Tadm, small())
    predict_coarse = method.predict_coarse(fit, planted.cohort.rest(TEST[0]))
    assert np.isfinite(predict_coarse).sum(1).tolist() == [20, 20]
    np.testing.assert_allclose(predict_coarse[:, ::3], (predicted[0] - fit.mean)[:, ::3], atol=0.1)


@pytest.mark.parametrize("part", ["attention", "diffusion"])
def test_the_encoder_works_without(planted, small, part):
    cohort, options = planted.cohort, small({"encoder": {part: False, "training": {"epochs": 1}}})
    method = Tadm(cohort.grid, Tadm.fit_basis(cohort.sample(TRAIN), options), options)
    assert any("attention" in name for name in method.basis) == (part != "attention")
    features = [method.features(cohort.rest(i)) for i in range(32)]
    fit = method.fit(examples(features, cohort.runs, TRAIN))
    predicted = np.array([method.predict(fit, features[i]) for i in TEST])
    assert individual_r(predicted, cohort.runs[TEST, 0]) > 0.3


@pytest.mark.parametrize(
    "change",
    [
        {"regression": {"regressor": "ridge"}},
        {"regression": {"people": 10}},
        {"refiner": {"pca": False}},
        {"refiner": {"components": 3}},
        *(
            {"refiner": {"loss": {term: 0}}}
            for term in ("adversarial", "reconstruction", "correlation", "cosine")
        ),
    ],
    ids=str,
)
def test_each_setting_has_an_effect_and_still_predicts(planted, small, change):
    _, usual, _ = trial(planted, TadmCgan, small())
    _, fit, predicted = trial(planted, TadmCgan, small(change))
    assert individual_r(predicted, planted.runs[TEST, 0]) > 0.3
    assert not np.array_equal(fit.weights["curve.refiner"], usual.weights["curve.refiner"])


def test_without_remainder_and_shrinkage_maps_lie_in_the_components(planted, small):
    _, fit, predicted = trial(
        planted, TadmCgan, small({"shrink": False, "refiner": {"remainder": False}})
    )
    components = fit.weights["refiner.components"][0]
    assert components.shape == (15, 60)  # of 16 people; 4 are kept for validation
    deviations = predicted[:, 0] - fit.mean[0]
    np.testing.assert_allclose(deviations @ components.T @ components, deviations, atol=1e-4)


def test_the_refiner_is_given_maps_that_did_not_see_their_person(planted, small, monkeypatch):
    given, learn = [], refiner.learn_refiner
    monkeypatch.setattr(refiner, "learn_refiner", lambda *own: given.append(own[0]) or learn(*own))
    changed = planted.runs.copy()
    changed[3] += 10
    for runs in (planted.runs, changed):
        trial(planted, TadmCgan, small({"shrink": False}), runs)
    np.testing.assert_allclose(given[0][3], given[1][3], atol=1e-6)
    assert np.abs(given[0][4] - given[1][4]).max() > 0.1


@both
@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_few_people_give_finite_maps(planted, small, kind, count):
    assert np.isfinite(trial(planted, kind, small(), people=range(count))[2]).all()


def test_a_slope_is_trusted_only_where_the_people_agree():
    rng, trust = np.random.default_rng(0), Trust(400)
    for _ in range(12):
        predicted, wanted = rng.standard_normal((2, 400, 300))
        wanted[0] += 0.5 * predicted[0]
        wanted[1] = np.nan
        trust.add(predicted, wanted)
    assert trust.slope[:2, 0] == pytest.approx([0.5, 0], abs=0.05)
    assert np.mean(trust.slope[2:] > 0) < 0.05
