"""Experiments on TADM-CGAN with the quick preset, on people held in memory."""

import pandas as pd

from benchmarks.cohorts import Cohorts
from rest2task_app.api import RestToTask
from rest2task_app.arrays import Array
from testdata.scoring import individual_r, mean_r, refitted
from testdata.spectra import Spectra

TRAIN, TEST = range(20), range(20, 40)
FIRST_STAGE = {
    "tadm": {},
    "no attention": {"encoder": {"attention": False}},
    "no diffusion": {"encoder": {"diffusion": False}},
    "no fidelity": {"encoder": {"fidelity": 0}},
    **{name: {"regression": {"regressor": name}} for name in ("ridge", "lasso", "linear")},
}
SECOND_STAGE = {
    "tadmcgan": {},
    "no PCA": {"refiner": {"pca": False}},
    "no remainder": {"refiner": {"remainder": False}},
    **{
        f"no {term} loss": {"refiner": {"loss": {term: 0}}}
        for term in ("adversarial", "reconstruction", "correlation", "cosine")
    },
}
OTHER_SCANS = {
    "TR 0.5 s": {"tr": 0.5},
    "TR 2.5 s": {"tr": 2.5},
    "4 minutes": {"minutes": 4},
    "20 minutes": {"minutes": 20},
    "a fifth censored": {"censored": 0.2},
}


def _scores(predicted: Array, measured: Array) -> dict[str, float]:
    return {"r": mean_r(predicted, measured), "individual_r": individual_r(predicted, measured)}


def spectra(cohorts: Cohorts) -> pd.DataFrame:
    """The ablations, and scans unlike those of training, where the spectrum holds the answer."""
    cohort, rows = Spectra.of(40, 120), {}
    X, y, measured = cohort.X(TRAIN), cohort.runs[TRAIN], cohort.runs[TEST, 0]
    usual = RestToTask("tadm", 1, preset="quick").fit(X, y)
    for label, change in (FIRST_STAGE | SECOND_STAGE).items():
        method = "tadm" if label in FIRST_STAGE else "tadmcgan"
        model = refitted(usual, X, y, method=method, options=change)
        rows[label] = _scores(model.predict(cohort.X(TEST)), measured)
    for name, scan in OTHER_SCANS.items():
        predicted = usual.set_params(t_r=scan.get("tr", 1)).predict(cohort.X(TEST, **scan))
        rows[name] = _scores(predicted, measured)
    return pd.DataFrame(rows | {"group mean": {"r": mean_r(y.mean((0, 1)), measured)}}).T
