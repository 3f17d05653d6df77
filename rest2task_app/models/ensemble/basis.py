"""What the spatial views learn from rest alone: the group's networks, and what is usual."""

from functools import partial

import numpy as np

from rest2task_app.arrays import Array, Arrays, prefixed
from rest2task_app.models.ensemble.alignment import align, time_courses
from rest2task_app.models.ensemble.modes import leading_modes
from rest2task_app.models.ensemble.regional import faded
from rest2task_app.models.sample import RestSample, means
from rest2task_app.runtime.device import one_thread, product
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.rest import Rest

NETWORKS = 60
MOST_REGIONS = 100
LOCATIONS_PER_REGION = 90


def spatial_basis(sample: RestSample) -> Arrays:
    """The networks are in the units of the rest. They are found on cells, and then interpolated."""
    reduced, geometry = sample.reduced, sample.grid.geometry
    assert geometry is not None
    cells = reduced.cells
    networks = sample.cell_networks(NETWORKS).T.copy()
    first = means(map(partial(_summarise, networks), reduced.rests()))
    template = _slopes(first["moments"].T, first["covariance"])
    explained = np.einsum("vk,kv->v", template, first["moments"])
    noise = reduced.usual["variance"] - cells.interpolate(explained)
    weights = np.median(noise) / np.maximum(noise, np.median(noise) / 2)
    on_cells = cell_weights(cells, weights)
    leading = leading_modes(template, first["covariance"], on_cells)
    # An average over displaced people is blurred. What it leaves unexplained in each of them,
    # moved back to the group's position, sharpens it.
    second = means(map(partial(_unexplained, cells.geometry, template, on_cells), reduced.rests()))
    template += _slopes(second["residual"], second["covariance"])
    count = int(np.clip(sample.grid.size // LOCATIONS_PER_REGION, 1, MOST_REGIONS))
    return {
        **cells.to_arrays(),
        **prefixed("regions", faded(sample.cell_parcels(count), cells)),
        "leading": cells.interpolate(leading.T).T.copy(),
        "networks": cells.interpolate(template.T).copy(),
        "covariance": second["covariance"],
        "weights": weights,
        "amplitude": reduced.usual["amplitude"],
    }


def cell_weights(cells: Cells, weights: Array) -> Array:
    """Return how much each cell counts, from how much each location does."""
    return np.asarray(cells.average(weights) * cells.sizes / cells.sizes.mean())


@one_thread()
def _slopes(moments: Array, covariance: Array) -> Array:
    """Of each location on the networks' time courses, to the same last digit for any `--nprocs`."""
    inverse = np.linalg.pinv(covariance.astype(float), rtol=1e-6, hermitian=True)
    return np.asarray(moments @ inverse.astype(np.float32))


def _summarise(networks: Array, rest: Rest) -> Arrays:
    courses = time_courses(rest, networks, rest.valid.astype(np.float32))
    probes = courses.T / np.float32(len(courses))
    moments = product(probes, rest.series)
    moments[:, ~rest.valid] = np.nan
    return {"covariance": probes @ courses, "moments": moments}


def _unexplained(geometry: Geometry, template: Array, weights: Array, rest: Rest) -> Arrays:
    aligned = align(rest, geometry, template, weights, rounds=1)
    residual = geometry.displace(product(aligned.unexplained, aligned.loadings), -aligned.field[:3])
    return {"covariance": aligned.covariance, "residual": residual}
