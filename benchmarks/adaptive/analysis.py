"""How often the tests of `rest2task-adaptive analyze` find an effect in simulated noise.

    python -m benchmarks adaptive-analysis [--studies 500] [--mixed 60]

Ten people do 20 blocks each, chosen by `default`. Each has a response surface of their own, so the
group has none. Each of ten regions follows the person's blocks, with more noise.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from rest2task_app.adaptive.analysis import projection
from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.mixed import mixed_models
from rest2task_app.adaptive.analysis.voxels import predictions, unit
from rest2task_app.adaptive.search.belief import Observations
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.adaptive.search.strategies import Default

SPACE = TaskSpace.grid({"x": range(16)})
PEOPLE, BLOCKS, REGIONS = 10, 20, 10


def person(rng):
    root = np.linalg.cholesky(SPACE.kernel(np.array([4.0])) + 1e-6 * np.eye(16))
    truth, rule = root @ rng.standard_normal(16), Default(SPACE, rng.integers(2**31), BLOCKS)
    seen = Observations.none()
    for block in range(1, BLOCKS + 1):
        task = rule.choose(rule.believe(seen), seen, block)
        values = np.append(seen.values, rng.normal(truth[task]))
        seen = Observations(np.append(seen.tasks, task), values, np.eye(block))
    return seen


def study(seed, mixed):
    rng = np.random.default_rng(seed)
    people = [person(rng) for _ in range(PEOPLE)]
    group = Group.of(SPACE, [(str(at), seen) for at, seen in enumerate(people)])
    regions = (rng.normal(seen.values[:, None], 1, (BLOCKS, REGIONS)) for seen in people)
    profiles = [
        unit(predictions(SPACE, s.tasks, own), 0) for s, own in zip(people, regions, strict=True)
    ]
    readers = [projection.Reader([(own, sparse.eye_array(REGIONS))]) for own in profiles]
    estimates, signs = (
        np.array(list(group.subjects.values())),
        projection.sign_flips(PEOPLE, 1024, 0),
    )
    ours = projection.permutation_tests(readers, estimates, None, signs, REGIONS)
    z = np.array([reader.similarity(group.belief.mean[None]) for reader in readers])
    published = projection.max_t(z, [signs.T[:, :, None] * z], REGIONS)
    models = mixed_models(group).itertuples() if mixed else ()
    return {
        "back-projection": ours[projection.SIMILARITY].p.min(),
        "back-projection as published": published.p.min(),
        **{f"mixed model of {r.data}, {r.term}": r.p for r in models},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument(
        "--mixed", type=int, default=60, help="studies that get the slow mixed models"
    )
    given = parser.parse_args()
    with threadpool_limits(1):
        p = pd.DataFrame(study(seed, seed < given.mixed) for seed in range(given.studies))
    print(pd.DataFrame({"p < 0.05": (p < 0.05).sum(), "studies": p.count()}).to_string())
