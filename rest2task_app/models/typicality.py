"""Whether a person's resting connectivity is stable, and like that of a model's training people."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Moments
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.scores import correlation

SMALLEST_SPREAD = 0.02  # of similarities, so that a very uniform sample does not reject everybody
SPOTS = 300
PROFILED = 200  # of the training sessions
SPOT_MM = 6.0  # the radius over which a spot is averaged
APART_MM = 30.0  # nearer spots correlate through smoothness alone


def profile(rest: Rest, regions: Array) -> Array:
    """Return correlations between regions, each pair once; NaN for a region that has lost its signal."""
    labels = np.unique(regions, return_inverse=True)[1]
    members = scipy.sparse.csc_array((rest.inverse_sd, (np.arange(len(labels)), labels)))
    courses = np.concatenate(
        [rest.series[at : at + 32] @ members for at in range(0, len(rest.series), 32)]
    )
    courses = rest.low_pass @ (courses - courses.mean(0))
    covered = np.bincount(labels, rest.valid) > np.bincount(labels) / 2
    courses = courses / np.where(covered, np.linalg.norm(courses, axis=0), np.nan)
    return np.asarray((courses.T @ courses)[np.triu_indices(len(covered), 1)], np.float32)


def describe_sample(profiles: Sequence[Callable[[], Array]], regions: Array) -> Arrays:
    """Compute the mean profile, and how similar a training person is to the mean of the others."""
    profiles = profiles[:: math.ceil(len(profiles) / PROFILED)]
    moments = Moments.of(read() for read in profiles)
    others = np.maximum(moments.count - 1, 1)
    each = (read() for read in profiles)
    similar = np.array([correlation(one, (moments.total - one) / others) for one in each])
    centre = np.median(similar)
    spread = max(1.4826 * np.median(np.abs(similar - centre)), SMALLEST_SPREAD)
    return {"regions": regions, "profile": moments.mean, "similarity": np.array([centre, spread])}


def distance(rest: Rest, typical: Arrays) -> float:
    """Measure, in SDs of the training people, how much less like the group this person is than they are."""
    centre, spread = typical["similarity"]
    return float(
        (centre - correlation(profile(rest, typical["regions"]), typical["profile"])) / spread
    )


def reliability(rest: Rest, geometry: Geometry | None, designs: Sequence[Array]) -> float:
    """Measure how alike the correlations between distant spots are in the two halves; 0 for noise.

    `designs` holds what was regressed out of each run (frames x regressors).
    """
    valid = np.flatnonzero(rest.valid)
    spots = valid[np.unique(np.linspace(0, len(valid) - 1, SPOTS).astype(int))]
    members, pairs = spots[:, None], np.triu(np.ones((len(spots),) * 2, bool), 1)
    if geometry and geometry.points[spots].any(1).mean() > 0.9:  # an unknown mesh has no points
        tree = scipy.spatial.KDTree(
            geometry.points[valid], balanced_tree=False, compact_nodes=False
        )
        members = [valid[near] for near in tree.query_ball_point(geometry.points[spots], SPOT_MM)]
        pairs &= scipy.spatial.distance_matrix(*[geometry.points[spots]] * 2) > APART_MM
    courses = rest.low_pass @ np.column_stack([rest.series[:, spot].mean(1) for spot in members])
    with np.errstate(invalid="ignore", divide="ignore"):  # a spot may be constant in one half
        first, second = (np.corrcoef(half.T)[pairs] for half in np.array_split(courses, 2))
    chance = _likeness_of_noise(rest, designs)
    return (correlation(first, second) - chance) / (1 - chance)


def _likeness_of_noise(rest: Rest, designs: Sequence[Array]) -> float:
    """Regression over a whole run ties its halves together, so that even noise agrees a little."""
    bases = (
        scipy.linalg.orth(np.column_stack([np.ones(len(design)), design])) for design in designs
    )
    removed = (rest.low_pass @ scipy.linalg.block_diag(*bases)).astype(np.float32)
    covariance = (rest.low_pass @ rest.low_pass.T).toarray() - removed @ removed.T
    first, second = np.array_split(np.arange(len(covariance)), 2)
    across, *within = (
        np.linalg.norm(covariance[np.ix_(*block)])
        for block in ((first, second), (first, first), (second, second))
    )
    return float(across**2 / np.prod(within))
