"""What leads up to ICA is the same to the last bit on any number of threads."""

import numpy as np
from threadpoolctl import threadpool_limits

from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.networks import data_parcels, group_components, own_components
from rest2task_app.signal.rest import Rest


def rest_of(seed, frames, size):
    rng = np.random.default_rng(seed)
    series = rng.standard_normal((frames, size), np.float32)
    valid = denoise(series, rng.standard_normal((frames, 20)))
    return Rest(series, valid, np.arange(frames, dtype=float), np.ones(frames))


def test_components_and_parcels_do_not_depend_on_the_threads():
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            components = group_components(own_components(rest_of(k, 500, 2000)) for k in range(3))
            results.append((components, data_parcels(components, None, 10, 0)))
    np.testing.assert_equal(*results)
