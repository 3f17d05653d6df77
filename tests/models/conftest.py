"""Subjects as arrays, on each kind of grid, for testing methods through the estimator."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from rest2task_app.api import RestToTask
from rest2task_app.simulate.population import Population

TR = 1.5


@pytest.fixture(scope="session", params=["volume", "grayordinates", "parcels"])
def cohort(request):
    """24 subjects, with two runs of each map; the tests train on the first 16."""
    population, rng = Population(mm=12, networks=10), np.random.default_rng(1)
    grid, people = population.grid, [population.person(rng) for _ in range(24)]
    X = np.array([population.rest(person, rng, 200, TR) for person in people], np.float32)
    y = np.array([[population.measure(p, rng) for _ in range(2)] for p in people], np.float32)
    axis = cifti2.BrainModelAxis("other", grid.voxels, affine=grid.affine, volume_shape=grid.shape)
    dense = nib.Cifti2Image(np.ones((1, grid.size)), (cifti2.ScalarAxis(["mask"]), axis))
    mask, columns = {
        "volume": (grid.image(np.ones(grid.size)), np.lexsort(grid.voxels.T[::-1])),
        "grayordinates": (dense, np.arange(grid.size)),
        "parcels": (None, np.arange(0, grid.size, 5)),
    }[request.param]

    def model(method, **params):
        return RestToTask(method, TR, mask=mask, preset="quick", **params)

    return SimpleNamespace(kind=request.param, X=X[..., columns], y=y[..., columns], model=model)
