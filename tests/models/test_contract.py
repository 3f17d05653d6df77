"""What every method in the table must do, on every kind of grid."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from rest2task_app.models.adaptation import adapt
from rest2task_app.models.contract import FittedParams
from rest2task_app.models.options import merged
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.tensors import load_arrays, save_arrays
from rest2task_app.settings import BASELINE, METHOD_NAMES

TRAIN, TEST = range(16), range(16, 24)
ENCODER = {"points": 64, "heads": 1, "channels": (8,), "latent": 8, "locations": 32}
TADM = {"encoder": ENCODER | {"training": {"epochs": 1, "epoch_samples": 128}}}
SMALL = {
    "brainvolcnn": {
        "input": "connectivity",
        "width": 6,
        "training": {"epochs": 3, "learning_rate": 0.02},
    },
    "tadm": TADM,
    "tadmcgan": TADM | {"refiner": {"hidden": (16,), "pretraining": 2, "training": {"epochs": 6}}},
}
# SwiFUN is too slow for so many fits. All but its network is BrainVolCNN's.
TRIED = [name for name in METHODS if name != "swifun"]


@pytest.fixture(scope="module", params=TRIED)
def trial(request, cohort):
    kind = METHODS[request.param]
    layers = kind.options_type().model_dump(), kind.quick, SMALL.get(kind.name, {})
    options = kind.options_type.model_validate(merged(*layers))
    if kind.check_grid(cohort.sample.grid, options):
        pytest.skip("the method takes only volumes")
    method = kind(cohort.sample.grid, kind.fit_basis(cohort.sample, options), options)
    features = [method.features(rest) for rest in cohort.rests]

    def fit(runs=None):
        return method.fit(cohort.examples(features, TRAIN, runs))

    def predict(fitted):
        return np.array([method.predict(fitted, features[i]) for i in TEST])

    return SimpleNamespace(method=method, features=features, fit=fit, fitted=fit(), predict=predict)


def mean_r(first, second):
    rows = zip(first.reshape(-1, first.shape[-1]), second.reshape(-1, first.shape[-1]), strict=True)
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in rows])


def individual_r(predicted, measured):
    return mean_r(predicted - predicted.mean(0), measured - measured.mean(0))


def test_the_command_offers_every_method():
    assert set(METHOD_NAMES) == set(METHODS) == {kind.name for kind in METHODS.values()}


def test_unseen_people_are_predicted(trial, cohort):
    predicted, measured = trial.predict(trial.fitted), cohort.runs[TEST, 0]
    mean = np.broadcast_to(cohort.runs[TRAIN].mean((0, 1)), measured.shape)
    assert predicted.dtype == np.float32
    if trial.method.name == BASELINE:
        np.testing.assert_allclose(predicted, mean, atol=1e-5)
    else:
        # TADM sees one location's series at a time, where only the amplitude tells anything.
        assert individual_r(predicted, measured) > (0.1 if "tadm" in trial.method.name else 0.2)
        assert mean_r(predicted, measured) > 0.9 * mean_r(mean, measured)


def test_nothing_is_found_in_other_peoples_maps(trial, cohort):
    if trial.method.name == BASELINE:
        assert np.ptp(trial.predict(trial.fitted), axis=0).max() == 0
        return
    swapped = np.roll(cohort.runs, 5, axis=0)
    predicted = trial.predict(trial.fit(swapped))
    predicted += np.random.default_rng(0).normal(0, 1e-4, predicted.shape)  # it may be the mean
    assert abs(individual_r(predicted, swapped[TEST, 0])) < 0.08


def test_intervals_hold_nine_tenths_of_new_runs(trial, cohort):
    errors = np.abs(trial.predict(trial.fitted) - cohort.runs[TEST, 0])
    assert 0.85 < np.mean(errors < 1.645 * trial.fitted.sd) < 0.95


def test_a_missing_contrast_costs_only_that_contrast(trial, cohort):
    runs = cohort.runs.copy()
    runs[:4, :, 0] = np.nan
    runs[4, :, 1, :40] = np.nan
    fitted = trial.fit(runs)
    np.testing.assert_allclose(fitted.mean[0], cohort.runs[4:16, :, 0].mean((0, 1)), atol=1e-5)
    np.testing.assert_allclose(fitted.mean[2], cohort.runs[:16, :, 2].mean((0, 1)), atol=1e-5)
    predicted, whole = trial.predict(fitted), trial.predict(trial.fitted)
    assert np.isfinite(predicted).all()
    # Any change to its data sends a network's training another way.
    assert mean_r(predicted[:, 2], whole[:, 2]) > (0.98 if trial.method.neural else 0.995)


def test_a_contrast_that_nobody_has_is_not_invented(trial, cohort):
    runs = cohort.runs.copy()
    runs[:, :, 1] = np.nan
    predicted = trial.predict(trial.fit(runs))
    assert np.isnan(predicted[:, 1]).all()
    assert np.isfinite(predicted[:, [0, 2]]).all()


def test_locations_without_signal_are_nan_and_the_others_hardly_change(trial, cohort):
    rest = cohort.rests[20]
    valid = np.ones_like(rest.valid)
    valid[len(valid) // 2 :][: len(valid) // 40] = False
    damaged = replace(rest, series=rest.series * valid, valid=valid)
    predicted = trial.method.predict(trial.fitted, trial.method.features(damaged))
    whole = trial.method.predict(trial.fitted, trial.features[20])
    assert (np.isnan(predicted) == ~valid).all()
    assert mean_r(predicted[:, valid], whole[:, valid]) > 0.97


def test_the_units_of_a_contrast_do_not_matter(trial, cohort):
    units = np.array([1, 2**10, 2**-10], np.float32)[:, None]
    scaled = trial.predict(trial.fit(cohort.runs * units))
    np.testing.assert_allclose(scaled / units, trial.predict(trial.fitted), atol=2e-2)


def test_stored_arrays_predict_the_same(trial, tmp_path):
    save_arrays(tmp_path / "basis", trial.method.basis)
    save_arrays(tmp_path / "fit", trial.fitted.to_arrays())
    method = type(trial.method)(
        trial.method.grid, load_arrays(tmp_path / "basis"), trial.method.options
    )
    again = method.predict(
        FittedParams.from_arrays(load_arrays(tmp_path / "fit")), trial.features[20]
    )
    np.testing.assert_array_equal(again, trial.method.predict(trial.fitted, trial.features[20]))


def test_the_size_of_features_is_known_beforehand(trial, cohort):
    size = sum(values.nbytes for values in trial.features[0].values())
    method, frames = trial.method, len(cohort.rests[0].series)
    estimate = method.grid.size * method.feature_bytes(method.grid, method.options, frames)
    assert size <= 1.2 * estimate


def test_adapting_follows_a_site_with_another_scale_and_mean(trial, cohort):
    bias = np.random.default_rng(2).normal(0, 4, cohort.runs.shape[2:]).astype(np.float32)
    site = 3 * cohort.runs + bias
    adapted = adapt(trial.method, trial.fitted, cohort.examples(trial.features, TEST[:4], site))
    before, after = (trial.predict(fit)[4:] for fit in (trial.fitted, adapted))
    measured = site[TEST[4:], 0]
    assert np.mean((after - measured) ** 2) < 0.75 * np.mean((3 * before - measured) ** 2)
    assert 0.83 < np.mean(np.abs(after - measured) < 1.645 * adapted.sd) < 0.96


def test_adapting_to_the_same_site_does_no_harm(trial, cohort):
    adapted = adapt(trial.method, trial.fitted, cohort.examples(trial.features, TEST[:4]))
    measured = cohort.runs[TEST[4:], 0]
    before, after = (mean_r(trial.predict(f)[4:], measured) for f in (trial.fitted, adapted))
    assert after > before - 0.005
