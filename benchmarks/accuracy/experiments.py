"""Experiments on the ensemble that need its insides, on people held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from rest2task_app.study.dataset import Job
from rest2task_app.workflows.group_study import study_with_maps

from benchmarks.cohorts import Cohorts
from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.adaptation import adapt
from rest2task_app.models.contract import FittedParams, Method
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.ensemble.views import Viewer
from rest2task_app.models.examples import Example
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Settings
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.maps import read_map
from rest2task_app.signal.rest import Rest
from rest2task_app.simulate.population import Population
from rest2task_app.stats.folds import assign_folds
from rest2task_app.stats.scores import Pair, score_fold
from rest2task_app.study.rest import load_session, usable_positions
from rest2task_app.study.survey import choose_lattice

People = Sequence[int]


class Ablated(Ensemble):
    without = ""  # a family of views

    def viewer(self, group: Array) -> Viewer:
        view = super().viewer(group)
        kept = [family != self.without for family in self.views.families]
        return lambda features: view(features)[:, kept]


@dataclass
class Trial:
    """One basis, and the features of whoever has been asked for."""

    method: Method
    data: "Data"
    cached: dict[int, Arrays]

    def features(self, person: int) -> Arrays:
        if person not in self.cached:
            self.cached[person] = self.method.features(self.data.rests[person])
        return self.cached[person]

    def examples(self, people: People) -> list[Example]:
        return [Example(f"{i:04d}", self.features(i).copy, self.data.runs[i].copy) for i in people]

    def score(self, fit: FittedParams, people: People) -> pd.Series:
        maps = {i: self.method.predict(fit, self.features(i)) for i in people}
        folds = (
            score_fold(
                [Pair(str(i), self.data.runs[i, 0, at].copy, maps[i][at].copy) for i in people]
            )
            for at in range(len(fit.mean))
        )
        return pd.DataFrame(row for fold in folds for row in fold.rows)[
            ["r", "individual_r"]
        ].mean()

    def run(self, train: People, test: People) -> pd.Series:
        return self.score(self.method.fit(self.examples(train)), test)


@dataclass
class Data:
    grid: Grid
    rests: list[Rest]
    runs: Array  # people x runs x contrasts x locations

    @classmethod
    def read(cls, cohorts: Cohorts, name: str) -> "Data":
        folders = {"statmaps": cohorts.folder(name) / "statmaps"}
        job = Job.of(
            Settings(
                cohorts.rest(name), cohorts.work / f"{name}-output", "group", ("train",), folders
            )
        )
        with Pool(job.settings.resources) as pool:
            study = study_with_maps(job, pool, None)
        lattice = choose_lattice(study)
        grid = lattice.subset(usable_positions(job.cache, lattice, study.visits[0]))
        maps = [
            [[read_map(m.file.path, m.row, grid) for m in own] for own in v.maps]
            for v in study.visits
        ]
        rests = [load_session(job.cache, grid, visit).rest for visit in study.visits]
        return cls(grid, rests, np.array(maps).swapaxes(1, 2))

    def trial(self, basis_from: People) -> Trial:
        sample = RestSample(
            self.grid, lambda function: (function(self.rests[i]) for i in basis_from)
        )
        return Trial(Ablated(self.grid, Ablated.fit_basis(sample, Options())), self, {})

    @property
    def everybody(self) -> People:
        return range(len(self.rests))

    def splits(self) -> list[tuple[People, People]]:
        """The command's default folds."""
        folds = np.array(
            list(assign_folds({f"{i:04d}": f"{i:04d}" for i in self.everybody}, 5, 0).values())
        )
        return [
            (np.flatnonzero(folds != k).tolist(), np.flatnonzero(folds == k).tolist())
            for k in range(1, 6)
        ]


def ablation(cohorts: Cohorts) -> pd.DataFrame:
    """Leave out one family of views at a time."""
    rows = {}
    for name in ("hcp30", "simulated"):
        data = Data.read(cohorts, name)
        trial = data.trial(data.everybody)
        for family in dict.fromkeys(["nothing", *trial.method.views.families]):
            trial.method.without = family
            rows[name, family] = pd.DataFrame(trial.run(*split) for split in data.splits()).mean()
    return pd.DataFrame(rows).T


def shared_basis(cohorts: Cohorts) -> pd.DataFrame:
    """Learn the basis from everybody's rest, or from each fold's training people alone."""
    rows = {}
    for name, folds in (("hcp30", 5), ("simulated", 2)):
        data = Data.read(cohorts, name)
        shared, splits = data.trial(data.everybody), data.splits()[:folds]
        rows[name, "shared"] = pd.DataFrame(shared.run(*split) for split in splits).mean()
        rows[name, "in fold"] = pd.DataFrame(
            data.trial(train).run(train, test) for train, test in splits
        ).mean()
    return pd.DataFrame(rows).T


def adaptation(cohorts: Cohorts) -> pd.DataFrame:
    """Carry a model of 60 simulated people to three sites, each with 20 people to test on."""
    home = _site(Population(mm=10), 60, seed=1)
    original = home.trial(home.everybody)
    fit = original.method.fit(original.examples(home.everybody))
    changed = Population(mm=10)
    changed.loadings = 0.7 * (changed.loadings + 0.5 * np.roll(changed.loadings, 1, axis=1))
    sites = {
        "the same": _site(Population(mm=10), 60, seed=2),
        "another task variant and scanner": _site(changed, 60, seed=3, frames=160, bias=0.5),
        "other networks": _site(Population(mm=10, seed=1), 60, seed=4),
    }
    rows, test = {}, range(40, 60)
    for name, site in sites.items():
        carried = Trial(original.method, site, {})
        rows[name, 0, "unadapted"] = carried.score(fit, test)
        for local in (range(4), range(10), range(40)):
            adapted = adapt(carried.method, fit, carried.examples(local))
            rows[name, len(local), "adapted"] = carried.score(adapted, test)
            rows[name, len(local), "afresh"] = site.trial(local).run(local, test)
    return pd.DataFrame(rows).T


def _site(
    population: Population, people: int, seed: int, frames: int = 240, bias: float = 0
) -> Data:
    rng, rests, runs = np.random.default_rng(seed), [], []
    offset = bias * population.noise(rng, len(population.loadings), 10)
    for _ in range(people):
        person = population.person(rng)
        series = population.rest(person, rng, frames, 1.5).astype(np.float32)
        series = (series - series.mean(0)) / np.median(series.std(0))
        rests.append(
            Rest(
                series,
                np.ones(series.shape[1], bool),
                1.5 * np.arange(frames),
                np.full(frames, 1.5),
            )
        )
        runs.append([population.measure(person, rng) + offset for _ in range(2)])
    return Data(population.grid, rests, np.array(runs, np.float32))
