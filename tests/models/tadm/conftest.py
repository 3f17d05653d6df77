"""People whose spectra hold their activation, encoded once."""

from types import SimpleNamespace

import pytest

from rest2task_app.models.tadm.method import Tadm
from testdata.spectra import Spectra, options_with

SMALL = {
    "encoder": {
        "points": 64,
        "heads": 1,
        "channels": (16,),
        "latent": 16,
        "training": {"epochs": 3, "epoch_samples": 640, "learning_rate": 5e-3},
    },
    "refiner": {"hidden": (32,), "pretraining": 3, "training": {"epochs": 10}},
}


@pytest.fixture(scope="session")
def small():
    return lambda *changes: options_with(SMALL, *changes)


@pytest.fixture(scope="session")
def planted(small):
    """32 people; the encoder saw the first 20."""
    cohort = Spectra.of(32, 60)
    basis = Tadm.fit_basis(cohort.sample(range(20)), small())
    method = Tadm(cohort.grid, basis, small())
    features = [method.features(cohort.rest(i)) for i in range(32)]
    return SimpleNamespace(cohort=cohort, basis=basis, features=features, runs=cohort.runs)
