"""People whose spectra hold their activation, encoded once."""

from types import SimpleNamespace

import pytest

from rest2task_app.api import RestToTask
from rest2task_app.models.config import options_of
from rest2task_app.models.options import merged
from testdata.scoring import refitted
from testdata.spectra import Spectra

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
    """The options of a small TADM-CGAN, with changes."""
    return lambda *changes: options_of(
        "tadmcgan", "paper", {"tadmcgan": merged(SMALL, *changes)}, None
    )


@pytest.fixture(scope="session")
def planted():
    """32 people, TADM on the first 20, and a way to fit again with other options or maps."""
    cohort, train = Spectra.of(32, 60), range(20)
    X, options = cohort.X(range(32)), {"encoder": SMALL["encoder"]}
    model = RestToTask("tadm", 1, options=options).fit(X[:20], cohort.runs[train])

    def fit(method="tadm", change=None, y=cohort.runs):
        chosen = merged(options if method == "tadm" else SMALL, change or {})
        return refitted(model, X[:20], y[train], method=method, options=chosen)

    return SimpleNamespace(cohort=cohort, X=X, runs=cohort.runs, model=model, fit=fit)
