"""What TADM-CGAN costs at the paper's size: 268 people and seven contrasts."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.cases import run
from benchmarks.cohorts import Cohorts
from benchmarks.meter import measure
from rest2task_app.api import RestToTask
from rest2task_app.arrays import Array
from rest2task_app.models.bundle import load_bundle, save_bundle
from rest2task_app.models.contract import FittedParams
from rest2task_app.models.tadm.options import RegressionOptions
from rest2task_app.models.tadm.regression import deviations, regress
from testdata.shared import script

PEOPLE, CONTRASTS, LATENT = 268, 7, 50
TESTED, LOCATIONS = 68, 116


def _simulated(directions: int) -> Array:
    """Features that vary in so many directions."""
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((LOCATIONS, PEOPLE + TESTED, directions))
    features = sources @ rng.standard_normal((directions, LATENT)) / np.sqrt(directions)
    return (features + rng.normal(0, 0.02, features.shape)).astype(np.float16)


def _real(model: Path) -> Array:
    """The features of 30 real people, with those of 12 parcels standing in for more people."""
    support = load_bundle(model).fit.weights["regression.support"]
    return support.reshape(len(support) // 12, -1, LATENT)[:, : PEOPLE + TESTED]


def _maps(features: Array) -> Array:
    """Standardised, and partly explained by the first feature."""
    first = features[:, :PEOPLE, 0].T[:, None].astype(float)
    noise = np.random.default_rng(1).standard_normal((PEOPLE, CONTRASTS, len(features)))
    maps = first / first.std(0) / 2 + noise
    return ((maps - maps.mean(0)) / maps.std(0)).astype(np.float32)


def regressions(cohorts: Cohorts) -> pd.DataFrame:
    """Against a loop over scikit-learn's SVR, in CPU time on one thread each. After the case
    `paper`, on its features too."""
    given, rows = {f"{count} directions": _simulated(count) for count in (50, 10, 3, 1)}, {}
    if (model := cohorts.work / "hcp30-paper" / "models" / "tadm").exists():
        given["hcp30"] = _real(model)
    for name, features in given.items():
        maps = _maps(features)
        centred = features - features[:, :PEOPLE].mean(1, float, keepdims=True)
        with threadpool_limits(1):
            start = time.process_time()
            loop = [
                [SVR().fit(x[:PEOPLE], y) for y in own]
                for x, own in zip(centred, maps.T, strict=True)
            ]
            middle = time.process_time()
            weights = regress(features[:, :PEOPLE], maps, RegressionOptions())
            seconds = np.diff([start, middle, time.process_time()])
        theirs = [
            [m.predict(x[PEOPLE:]) for m in own] for x, own in zip(centred, loop, strict=True)
        ]
        ours = deviations(weights, features[:, PEOPLE:])
        rows[name] = {
            "loop, ms a fit": 1000 * seconds[0] / maps[0].size,
            "batches, ms a fit": 1000 * seconds[1] / maps[0].size,
            "ratio": seconds[0] / seconds[1],
            "largest difference, % of SD": 100 * np.abs(ours.T - theirs).max(),
        }
    return pd.DataFrame(rows).T


def person(cohorts: Cohorts) -> pd.DataFrame:
    """The participant level for one person on 91,282 grayordinates, on one core."""
    study, model, output = (cohorts.work / name for name in ("91k", "91k-model", "91k-predicted"))
    if not (model / "model.json").exists():
        script("cohort/make_cohort.py", source := cohorts.work / "few", "--subjects", 6, "--mm", 8)
        script("cohort/to_cifti.py", source, study)
        group = ("group", "-d", f"statmaps={study / 'statmaps'}", "--steps", "train", "--nprocs", 1)
        run(
            study / "fmriprep",
            trained := cohorts.work / "91k-mean",
            *group,
            "--method",
            "groupmean",
        )
        _write_full_size(trained / "models" / "groupmean", model)
    shutil.rmtree(output, ignore_errors=True)
    options = ("--participant-label", "001", "--model", model, "--nprocs", 1)
    usage = measure("rest2task_app", study / "fmriprep", output, "participant", *options)
    size = sum(path.stat().st_size for path in model.iterdir())
    return pd.DataFrame([vars(usage) | {"peak": usage.peak / 1e9, "bundle": size / 1e9}])


def _write_full_size(template: Path, folder: Path) -> None:
    """A briefly trained model of a few locations, repeated over a bundle's grid. Its maps mean
    nothing, but it has every array of a real one at its real size."""
    bundle, rng = load_bundle(template), np.random.default_rng(0)
    brief = {"training": {"epochs": 1, "epoch_samples": 16}}
    options = {"encoder": brief, "refiner": brief | {"pretraining": 0}}
    X = rng.standard_normal((PEOPLE, 60, LOCATIONS))
    y = rng.standard_normal((PEOPLE, CONTRASTS, LOCATIONS))
    small = RestToTask("tadmcgan", 1, options=options).fit(X, y).bundle_

    def repeated(values: Array) -> Array:
        if LOCATIONS not in values.shape:
            return values
        return values.take(range(bundle.grid.size), values.shape.index(LOCATIONS), mode="wrap")

    card = small.card.model_dump(include={"method", "options"}) | {
        "contrasts": small.card.contrasts
    }
    basis, arrays = (
        {name: repeated(values) for name, values in part.items()}
        for part in (small.basis, small.fit.to_arrays())
    )
    changed = {"basis": basis, "fit": FittedParams.from_arrays(arrays), "seen": bundle.seen[:0]}
    save_bundle(folder, replace(bundle, card=bundle.card.model_copy(update=card), **changed))
