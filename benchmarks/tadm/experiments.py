"""Experiments on TADM-CGAN with the quick preset, on people held in memory."""

import numpy as np
import pandas as pd

from benchmarks.cohorts import Cohorts
from rest2task_app.arrays import Array
from rest2task_app.models.tadm.method import Tadm, TadmCgan
from testdata.spectra import Spectra, examples, individual_r, mean_r, options_with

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


def _scores(predicted: list[Array], measured: Array) -> dict[str, float]:
    maps = np.array(predicted)
    return {"r": mean_r(maps, measured), "individual_r": individual_r(maps, measured)}


def spectra(cohorts: Cohorts) -> pd.DataFrame:
    """The ablations, and scans unlike those of training, where the spectrum holds the answer."""
    cohort, encoded, rows = Spectra.of(40, 120), {}, {}
    measured = cohort.runs[TEST, 0]
    for label, change in (FIRST_STAGE | SECOND_STAGE).items():
        options = options_with(Tadm.quick, change)
        if options.encoder not in encoded:
            method = Tadm(cohort.grid, Tadm.fit_basis(cohort.sample(TRAIN), options), options)
            features = [method.features(cohort.rest(i)) for i in (*TRAIN, *TEST)]
            encoded[options.encoder] = method.basis, features
        basis, features = encoded[options.encoder]
        method = (Tadm if label in FIRST_STAGE else TadmCgan)(cohort.grid, basis, options)
        fit = method.fit(examples(features, cohort.runs, TRAIN))
        rows[label] = _scores([method.predict(fit, features[i]) for i in TEST], measured)
        for name, scan in OTHER_SCANS.items() if label == "tadm" else ():
            others = (method.features(cohort.rest(i, **scan)) for i in TEST)
            rows[name] = _scores([method.predict(fit, own) for own in others], measured)
    return pd.DataFrame(rows | {"group mean": {"r": mean_r(fit.mean, measured)}}).T
