"""What each family of the ensemble's views adds, on real data and on two simulated populations."""

from collections.abc import Iterator, Sequence
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.accuracy.experiments import Data, simulated_site
from benchmarks.cohorts import Cohorts
from rest2task_app.arrays import Array
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.ensemble.views import listing
from rest2task_app.models.examples import Example
from rest2task_app.models.migration import DENSE_FAMILIES, PARCEL_FAMILIES
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.signal.matrices import grid_of_mask, maps_of, rest_of
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.variants import VariantPopulation
from testdata.scoring import individual_r

# The contrasts that were held back from the search for views and constants.
HELD_BACK = {"mdtb": ("VerbGen", "Verbal2Back"), "hcp30": ("storyVsMath", "twoBack")}
SIMULATED_PEOPLE = 40


def ablation(cohorts: Cohorts) -> pd.DataFrame:
    """Give `individual_r` with one family of views left out at a time."""
    columns = {}
    for name, held_back in HELD_BACK.items():
        data = Data.read(cohorts, name)
        scores = pd.DataFrame(dict(_trials(data)), data.contrasts)
        columns[name, "chosen on"] = scores.drop(list(held_back)).mean()
        columns[name, "held back"] = scores.loc[list(held_back)].mean()
    for name, population in {"shifts": Population(), "variants": VariantPopulation()}.items():
        data = simulated_site(population, SIMULATED_PEOPLE, seed=1)
        columns["simulated", name] = pd.DataFrame(dict(_trials(data))).mean()
    return pd.DataFrame(columns)


def cells(cohorts: Cohorts) -> pd.DataFrame:
    """Give `individual_r` on mdtb's real 3 mm voxels, as they are and joined into cells of 6 mm."""
    data = Data.read(cohorts, "mdtb")
    scores = {"voxels": next(_trials(data))[1]}
    with (
        mock.patch("rest2task_app.signal.cells.FEWEST_LOCATIONS", 0),
        mock.patch("rest2task_app.signal.geometry.CELL_MM", 6.0),
    ):
        scores["cells"] = next(_trials(data))[1]
    return pd.DataFrame(scores).mean().to_frame("individual_r")


def _trials(data: Data) -> Iterator[tuple[str, Array]]:
    """Cross-validate each choice of families on the same features. Yield each contrast's score."""
    grid = grid_of_mask(data.params["mask"])
    rests = [rest_of(run, grid, data.params["t_r"])[0] for run in data.X]
    measured = np.array([maps_of(maps, grid) for maps in data.y])
    basis = Ensemble.fit_basis(RestSample(grid, lambda summary: map(summary, rests)), Options())
    whole = Ensemble(grid, basis)
    examples = [
        Example(f"{at:04d}", whole.features(rest).copy, np.where(rest.valid, runs, np.nan).copy)
        for at, (rest, runs) in enumerate(zip(rests, measured, strict=True))
    ]

    def scores(families: Sequence[str]) -> Array:
        method, folds = Ensemble(grid, basis | listing(families)), []
        for train, test in data.folds():
            fit = method.fit([examples[at] for at in train])
            predicted = [method.predict(fit, examples[at].features()) for at in test]
            pairs = np.nan_to_num([predicted, measured[test, 0]]).transpose(2, 0, 1, 3)
            folds.append(([individual_r(*pair) for pair in pairs], len(test)))
        values, people = zip(*folds, strict=True)
        return np.asarray(np.average(values, 0, people))

    families = whole.views.families
    yield "all", scores(families)
    yield "those of format 1", scores(DENSE_FAMILIES if grid.geometry else PARCEL_FAMILIES)
    for family in families:
        yield f"without {family}", scores([other for other in families if other != family])
