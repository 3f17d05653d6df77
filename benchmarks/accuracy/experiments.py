"""Experiments that take the ensemble apart, through the estimator on subjects held in memory."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.cohorts import Cohorts
from rest2task_app.api import RestToTask
from rest2task_app.arguments import to_settings
from rest2task_app.arrays import Array
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.ensemble.views import Viewer
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.pool import Pool
from rest2task_app.signal.grid import Grid, VolumeGrid
from rest2task_app.signal.maps import read_map
from rest2task_app.signal.matrices import as_array
from rest2task_app.simulate.population import Population
from rest2task_app.stats.folds import assign_folds
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.pairing import pair_maps, survey_with_maps
from rest2task_app.study.rest import denoise_run
from rest2task_app.study.survey import on_lattice
from testdata.scoring import individual_r, mean_r, refitted

Subjects = Sequence[int]


class Ablated(Ensemble):
    without = ""  # a family of views

    def viewer(self, group: Array) -> Viewer:
        view = super().viewer(group)
        kept = [family != self.without for family in self.views.families]
        return lambda features: view(features)[:, kept]


@dataclass
class Data:
    """Denoised runs and maps, as the estimator takes them."""

    X: Array  # subjects x frames x locations
    y: Array  # subjects x runs x contrasts x locations
    params: dict[str, Any]

    @classmethod
    def on(cls, grid: Grid, X: Array, y: Array, t_r: float) -> "Data":
        """From arrays in the order of a grid's locations."""
        columns = as_array(np.arange(grid.size)[None], grid, grid.size)[0]
        mask = grid.image(np.ones(grid.size)) if isinstance(grid, VolumeGrid) else None
        return cls(X[..., columns], y[..., columns], {"t_r": t_r, "mask": mask})

    @classmethod
    def read(cls, cohorts: Cohorts, name: str) -> "Data":
        """Denoise a cohort as the command does. Its runs are alike in length and mask."""
        maps, output = {"statmaps": cohorts.folder(name) / "statmaps"}, cohorts.work / "unused"
        settings = to_settings(cohorts.rest(name), output, "group", derivatives=maps, nprocs=1)
        inputs = Inputs.of(settings.inputs)
        with Pool(settings.resources) as pool:
            surveyed = survey_with_maps(inputs, pool, output, settings.first_level, None, None)
        study = on_lattice(pair_maps(inputs, *surveyed, (), ()))
        runs = [session.runs[0] for session in study.sessions]
        grid = study.lattice.subset(denoise_run(runs[0]).index)
        X = np.full((len(runs), len(runs[0].kept), grid.size), np.nan, np.float32)
        for series, run in zip(X, runs, strict=True):
            series[run.kept] = denoise_run(run).series
        y = [[[read_map(m.path, m.row, grid) for m in c] for c in s.maps] for s in study.sessions]
        return cls.on(grid, X, np.swapaxes(y, 1, 2), runs[0].tr)

    def fit(self, subjects: Subjects | slice = slice(None), **params: Any) -> RestToTask:
        return RestToTask(**self.params, **params).fit(self.X[subjects], self.y[subjects])

    def score(self, model: RestToTask, subjects: Subjects) -> pd.Series:
        predicted, measured = (
            np.nan_to_num(model.predict(self.X[subjects])),
            np.nan_to_num(self.y[subjects, 0]),
        )
        return pd.Series(
            {"r": mean_r(predicted, measured), "individual_r": individual_r(predicted, measured)}
        )

    def cross_validate(self, shared: RestToTask | None, folds: int = 5, **params: Any) -> pd.Series:
        """Score the command's first folds, on the basis of `shared` or else on each fold's own."""
        labels = [f"{at:04d}" for at in range(len(self.X))]
        fold_of = np.array(
            list(assign_folds(dict(zip(labels, labels, strict=True)), 5, 0).values())
        )
        scores = []
        for fold in range(1, folds + 1):
            train, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            model = (
                refitted(shared, self.X[train], self.y[train])
                if shared
                else self.fit(train, **params)
            )
            scores.append(self.score(model, test))
        return pd.DataFrame(scores).mean()


def ablation(cohorts: Cohorts) -> pd.DataFrame:
    """Leave out one family of views at a time."""
    rows = {}
    for name in ("hcp30", "simulated"):
        data = Data.read(cohorts, name)
        shared = data.fit()
        for family in dict.fromkeys(["nothing", *shared.bundle_.method.views.families]):
            with (
                mock.patch.dict(METHODS, ensemble=Ablated),
                mock.patch.object(Ablated, "without", family),
            ):
                rows[name, family] = data.cross_validate(shared)
    return pd.DataFrame(rows).T


def shared_basis(cohorts: Cohorts) -> pd.DataFrame:
    """Learn the basis from everybody's rest, or from each fold's training subjects alone."""
    rows = {}
    for name, folds in (("hcp30", 5), ("simulated", 2)):
        data = Data.read(cohorts, name)
        rows[name, "shared"] = data.cross_validate(data.fit(), folds)
        rows[name, "in fold"] = data.cross_validate(None, folds)
    return pd.DataFrame(rows).T


def adaptation(cohorts: Cohorts) -> pd.DataFrame:
    """Carry a model of 60 simulated people to three sites, each with 20 people to test on."""
    original = _site(Population(mm=10), 60, seed=1).fit()
    changed = Population(mm=10)
    changed.loadings = 0.7 * (changed.loadings + 0.5 * np.roll(changed.loadings, 1, axis=1))
    sites = {
        "the same": _site(Population(mm=10), 60, seed=2),
        "another task variant and scanner": _site(changed, 60, seed=3, frames=160, bias=0.5),
        "other networks": _site(Population(mm=10, seed=1), 60, seed=4),
    }
    rows, test = {}, range(40, 60)
    for name, site in sites.items():
        rows[name, 0, "unadapted"] = site.score(original, test)
        for local in (4, 10, 40):
            adapted = copy.copy(original).adapt(site.X[:local], site.y[:local])
            rows[name, local, "adapted"] = site.score(adapted, test)
            rows[name, local, "afresh"] = site.score(site.fit(slice(local)), test)
    return pd.DataFrame(rows).T


def _site(
    population: Population, people: int, seed: int, frames: int = 240, bias: float = 0
) -> Data:
    rng, X, y = np.random.default_rng(seed), [], []
    offset = bias * population.noise(rng, len(population.loadings), 10)
    for _ in range(people):
        person = population.person(rng)
        X.append(population.rest(person, rng, frames, 1.5))
        y.append([population.measure(person, rng) + offset for _ in range(2)])
    return Data.on(population.grid, np.array(X, np.float32), np.array(y, np.float32), 1.5)
