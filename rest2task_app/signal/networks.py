"""Resting networks: group PCA and ICA, regression on their maps, and parcels."""

import warnings
from collections.abc import Iterable

import numpy as np
import scipy

from rest2task_app.arrays import Array
from rest2task_app.runtime.device import one_thread, product
from rest2task_app.signal.rest import Rest

OWN_COMPONENTS = 100  # kept of each person before they are merged
GROUP_COMPONENTS = 160
GRAM_BLOCK = 8192  # locations at a time
EXACT_FRAMES = 500  # a longer rest's components are found by subspace iteration
SPARE_COMPONENTS = 28
ROUGH_STEP = 3  # the first of two iterations takes one location in so many
SAMPLED_LOCATIONS = 16_000  # that iteration and k-means gain nothing from more
ICA_LOCATIONS, ICA_LOCATIONS_PER_MAP = 10_000, 160  # ICA takes whichever gives more


def top_eigenvectors(gram: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues that are not 0, descending, and their vectors as rows."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    count = min(count, int((values > 1e-6 * values[-1]).sum()))
    return values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count], np.float32)


@one_thread()
def own_components(rest: Rest) -> Array:
    """Return the leading spatial components of a person's z-scored rest, each scaled by its SD."""
    frames, size = rest.series.shape
    scale = rest.inverse_sd / np.float32(frames**0.5)
    if size < frames:  # as with parcels; the smaller Gram matrix has the same eigenvalues
        scored = rest.series * scale
        variances, maps = top_eigenvectors(product(scored.T, scored), OWN_COMPONENTS)
        return np.asarray(maps * np.sqrt(variances[:, None]), np.float32)
    series = rest.series
    if frames > EXACT_FRAMES:
        series = product(_leading_courses(rest).T, series)
    gram = np.zeros((len(series),) * 2)
    for start in range(0, size, GRAM_BLOCK):
        scored = series[:, start : start + GRAM_BLOCK] * scale[start : start + GRAM_BLOCK]
        gram += product(scored, scored.T)
    components = product(top_eigenvectors(gram, OWN_COMPONENTS)[1], series)
    components *= scale
    return components


def _leading_courses(rest: Rest) -> Array:
    """Return orthonormal time courses (frames x some) that span the leading components.

    The cost grows with the frames, where that of a Gram matrix grows with their square.
    """
    columns = slice(None, None, -(-len(rest.valid) // SAMPLED_LOCATIONS))
    scored = rest.series[:, columns] * rest.inverse_sd[columns]
    shape = len(scored), OWN_COMPONENTS + SPARE_COMPONENTS
    courses = np.random.default_rng(0).standard_normal(shape, np.float32)
    for some in (scored[:, ::ROUGH_STEP].copy("K"), scored):
        courses = np.linalg.qr(product(some, product(some.T, courses)))[0]
    return courses


def group_components(subjects: Iterable[Array]) -> Array:
    """Run incremental group PCA (Smith et al. 2014) over each person's components x locations."""
    merged = None
    for components in subjects:
        # Always a copy: a worker's array may lie unaligned, and would then be rounded otherwise.
        stack = np.concatenate([components] if merged is None else [merged, components])
        with one_thread():
            merged = product(top_eigenvectors(product(stack, stack.T), GROUP_COMPONENTS)[1], stack)
    assert merged is not None
    return merged * np.sign(_third_moment(merged))


def independent_maps(components: Array, count: int, seed: int) -> Array:
    """Compute spatial ICA maps (count x locations) of unit SD, peaks positive, strongest first."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    leading = components[:count].astype(np.float64)
    ica = FastICA(
        len(leading), fun=_log_cosh, whiten_solver="eigh", max_iter=400, tol=1e-6, random_state=seed
    )
    with one_thread(), warnings.catch_warnings():
        # Directions of Gaussian noise never settle. Any rotation of them spans the same maps.
        warnings.simplefilter("ignore", ConvergenceWarning)
        most = max(ICA_LOCATIONS, ICA_LOCATIONS_PER_MAP * count)
        ica.fit(leading[:, _sample(leading.shape[1], most, seed)].T)
    maps = (ica.components_ @ leading)[np.argsort(-np.linalg.norm(ica.mixing_, axis=0))]
    skew = _third_moment(maps - maps.mean(1, keepdims=True))
    return np.asarray(maps * np.where(skew < 0, -1, 1), np.float32)


def data_parcels(components: Array, points: Array | None, count: int, seed: int) -> Array:
    """Compute labels from 1 up: k-means on each location's connectivity profile and its position."""
    from sklearn.cluster import KMeans

    profile = components[:30].T
    profile = profile / np.maximum(np.linalg.norm(profile, axis=1, keepdims=True), 1e-12)
    if points is not None:
        profile = np.column_stack([profile, 2 * points / max(points.std(0).max(), 1e-6)])
    profile = profile.astype(np.float64)
    clusters = KMeans(count, n_init=1, random_state=seed)
    with one_thread():
        labels = clusters.fit(profile[_sample(len(profile), SAMPLED_LOCATIONS, seed)]).predict(
            profile
        )
    return np.asarray(np.unique(labels, return_inverse=True)[1] + 1)


def regress(regressors: Array, values: Array, weights: Array | None = None) -> Array:
    """Solve least squares of m x n values on k x n regressors, as m x k. Weights apply to the n."""
    weighted = regressors if weights is None else regressors * weights
    gram = product(weighted, regressors.T).astype(np.float64)
    return np.asarray(product(values, weighted.T) @ scipy.linalg.pinvh(gram, rtol=1e-7), np.float32)


def network_loadings(networks: Array, maps: Array) -> Array:
    """Regress maps on networks and a constant, and return maps x networks."""
    return regress(np.vstack([networks, np.ones_like(networks[0])]), maps)[:, :-1]


def _log_cosh(sources: Array) -> tuple[Array, Array]:
    """FastICA's default contrast function, without its loop over the sources."""
    slopes = np.tanh(sources, out=sources)
    return slopes, 1 - np.vecdot(slopes, slopes) / slopes.shape[1]


def _third_moment(maps: Array) -> Array:
    return np.asarray(np.einsum("kv,kv,kv->k", maps, maps, maps)[:, None])


def _sample(size: int, most: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])
