"""Whether a person's resting connectivity is like that of a model's training people."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.examples import Moments
from rest2task_app.signal.layout import each_row
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.scores import correlation

SMALLEST_SPREAD = 0.02  # of similarities, so that a very uniform sample does not reject everybody
FEWEST_LINKS = 20  # in a profile; the similarity of shorter ones is mostly chance
PROFILED = 200  # of the training sessions


def profile(rest: Rest, regions: Array) -> Array:
    """Return correlations between regions, each pair once; NaN for a region that has lost its signal."""
    labels = np.unique(regions, return_inverse=True)[1]
    members = scipy.sparse.csc_array((rest.inverse_sd, (np.arange(len(labels)), labels)))
    courses = each_row(members.T, rest.series)
    courses = rest.low_pass @ (courses - courses.mean(0))
    covered = np.bincount(labels, rest.valid) > np.bincount(labels) / 2
    courses = courses / np.where(covered, np.linalg.norm(courses, axis=0), np.nan)
    return np.asarray((courses.T @ courses)[np.triu_indices(len(covered), 1)], np.float32)


def describe_sample(
    profiles: Sequence[Callable[[], Array]], regions: Array, agreement: float = np.nan
) -> Arrays:
    """Compute the mean profile, and how similar a training person is to the mean of the others.

    `agreement` is the median, over the training scans, of that between their halves.
    """
    similar, mean = _similarities(profiles[:: math.ceil(len(profiles) / PROFILED)])
    usual = {
        "similarity": np.array(_centre_and_spread(similar)),
        "agreement": np.array([agreement]),
    }
    return {"regions": regions, "profile": mean, **usual}


def distance(rest: Rest, typical: Arrays, usual_minutes: float) -> float:
    """Measure, in SDs of the training people, how much less like the group this person is than they are."""
    if len(typical["profile"]) < FEWEST_LINKS:
        return np.nan
    similar = correlation(profile(rest, typical["regions"]), typical["profile"])
    centre, spread = typical["similarity"]
    return float((_expected(centre, rest.minutes / max(usual_minutes, 0.1)) - similar) / spread)


def distances_within(profiles: Sequence[Callable[[], Array]], minutes: Array) -> Array:
    """Measure the same for each of a sample's own people, against the others."""
    if len(profiles[0]()) < FEWEST_LINKS:
        return np.full(len(profiles), np.nan)
    centre, spread = _centre_and_spread(similar := _similarities(profiles)[0])
    return np.asarray((_expected(centre, minutes / np.median(minutes)) - similar) / spread)


def _expected(similarity: float, length: Array | float) -> Array:
    """A scan of a share of the usual length is less like the group, by its sampling noise alone."""
    noise = (1 - similarity**2) / np.minimum(length, 1)
    return np.asarray(similarity / np.sqrt(similarity**2 + noise))


def _similarities(profiles: Sequence[Callable[[], Array]]) -> tuple[Array, Array]:
    moments = Moments.of(read() for read in profiles)
    others = np.maximum(moments.count - 1, 1)
    each = (read() for read in profiles)
    return np.array(
        [correlation(one, (moments.total - one) / others) for one in each]
    ), moments.mean


def _centre_and_spread(similar: Array) -> tuple[float, float]:
    centre = float(np.median(similar))
    return centre, max(1.4826 * float(np.median(np.abs(similar - centre))), SMALLEST_SPREAD)
