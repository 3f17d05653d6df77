"""How often the tests of `rest2task-adaptive analyze` find an effect in simulated studies.

    python -m benchmarks adaptive-analysis [--planted 300] [--null 500] [--mixed 60] [--heads 60]

Each person does 20 blocks, chosen by `default`, and has the errors of the loop's GLM. In a planted
study people share a contrast, and each kind of voxel is tested as a family of its own. In a null
study each person has a contrast of their own, so the group has none, and regions follow it. In a
study of heads, one network of a phantom responds, and the loop corrects its volumes for motion.
"""

import argparse
import itertools
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from nibabel.affines import apply_affine
from scipy import ndimage, sparse, stats
from threadpoolctl import threadpool_limits

from rest2task_app.adaptive.analysis import projection
from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.mixed import mixed_models
from rest2task_app.adaptive.analysis.realignment import remove_false_motion
from rest2task_app.adaptive.analysis.voxels import Profiles
from rest2task_app.adaptive.config import Timing
from rest2task_app.adaptive.live import motion
from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.adaptive.search.belief import Observations
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.adaptive.search.strategies import Default
from rest2task_app.adaptive.simulation.people import Errors, true_contrasts
from rest2task_app.adaptive.simulation.phantom import Phantom

SPACE, TIMING = TaskSpace.grid({"x": range(16)}), Timing(tr=2.0)
VOXELS, ALPHA = 20, 0.05
PERSONAL = 0.3  # the SD of what is a person's own, against 1 of the shared contrast
LENGTHS = (0.07, 0.15, 0.3, 0.6, 1.5)  # of the axis' span, for a voxel's Gaussian process
SIGNALS = np.geomspace(0.03, 300, 9)  # its variance, over that of the noise


@dataclass(frozen=True)
class Person:
    """Values are in SDs of a block's error."""

    seen: Observations
    contrast: np.ndarray  # blocks: the true one
    control_noise: np.ndarray  # blocks
    noise: np.ndarray  # blocks x voxels

    @property
    def error(self):
        return self.seen.values - self.contrast


def scan(truths, rng):
    """Run the search on each person's true contrasts."""
    errors, people = Errors.draw(TIMING, len(truths) * (VOXELS + 2), rng), []
    for at, truth in enumerate(truths):
        rule, shown = Default(SPACE, rng.integers(2**31), TIMING.blocks), []
        for block in range(1, TIMING.blocks + 1):
            seen = errors.observe(at, truth, shown)
            shown.append(rule.choose(rule.believe(seen), seen, block))
        own = errors.effects[-1][:, at :: len(truths)]
        control_noise = (own[:, 1] - own[:, 0]) / 2
        people.append(
            Person(errors.observe(at, truth, shown), truth[shown], control_noise, own[:, 2:])
        )
    return people, Group.of(SPACE, [(f"{at:03}", one.seen) for at, one in enumerate(people)])


def planted_voxels(person):
    """For each kind: its blocks apart from their own noise, and the control network's share."""
    fading = 2 * np.exp(-np.arange(TIMING.blocks) / 5)
    return {
        "silent": (0 * fading, 0),
        "silent, control carries half": (0 * fading, 0.5),
        "the same response to all tasks": (0 * fading + 3, 0),
        "the same, fading": (1 + fading, 0),
        "silent, with the contrast's noise": (person.error, 0),
        "responds at 0.25": (0.25 * person.contrast, 0),
        "responds at 0.5": (0.5 * person.contrast, 0),
        "responds at 0.5, control carries half": (0.5 * person.contrast, 0.5),
        "responds at -0.5, control carries half": (-0.5 * person.contrast, 0.5),
    }


def back_project(shown, estimates, effects, signs):
    """Each voxel's corrected p, from each person's tasks, estimate and blocks x voxels."""
    weights = sparse.eye_array(effects[0].shape[1], format="csr")
    readers = [
        projection.Reader([(Profiles.of(tasks, len(SPACE), own), weights)])
        for tasks, own in zip(shown, effects, strict=True)
    ]
    return projection.permutation_tests(readers, estimates, None, signs, 0)[projection.SIMILARITY].p


def ours(people, group, effects, signs):
    estimates = np.array(list(group.subjects.values()))
    return back_project([person.seen.tasks for person in people], estimates, effects, signs)


def published(people, group, effects, signs, control_share):
    """Correlate each voxel's Gaussian process, against the control network, with the group's."""
    z = []
    for person, own in zip(people, effects, strict=True):
        control = person.control_noise - control_share * person.contrast
        means = voxel_processes(person.seen.tasks, own - control[:, None])
        z.append(np.arctanh(np.corrcoef(group.belief.mean, means.T)[0, 1:]))
    return projection.max_t(np.array(z), signs, 0).p


def voxel_processes(tasks, values):
    """Tasks x voxels, from blocks x voxels, by type-2 maximum likelihood on a grid."""
    best, means = np.full(VOXELS, np.inf), np.zeros((len(SPACE), VOXELS))
    for length, signal in itertools.product(LENGTHS, SIGNALS):
        shared = signal * SPACE.kernel(SPACE.spans * length)[:, tasks]
        covariance = shared[tasks] + np.eye(len(tasks))
        weights = np.linalg.solve(covariance, values)
        surprise = len(tasks) * np.log((weights * values).sum(0)) + np.linalg.slogdet(covariance)[1]
        means = np.where(surprise < best, shared @ weights, means)
        best = np.minimum(best, surprise)
    return means


def published_mixed_models(group):
    """The p of each term, with people's smooth estimates as independent data."""
    table = pd.concat(
        pd.DataFrame({"person": name, "x": 2 * SPACE.unit[:, 0] - 1, "y": estimate})
        for name, estimate in group.subjects.items()
    )
    with warnings.catch_warnings(action="ignore"):
        likelihoods = [
            smf.mixedlm(formula, table, groups="person").fit(reml=False, method="powell").llf
            for formula in ("y ~ 1", "y ~ x", "y ~ x + I(x**2)")
        ]
    return stats.chi2.sf(2 * np.diff(likelihoods), 1)


def planted_study(seed, signs):
    """Rows of a test and its outcomes: any false alarm, or the share of voxels that are found."""
    rng = np.random.default_rng([1, seed])
    shared = true_contrasts(SPACE, rng)
    people, group = scan([shared + PERSONAL * true_contrasts(SPACE, rng) for _ in signs.T], rng)
    voxels = [planted_voxels(person) for person in people]
    for kind, (_, control_share) in voxels[0].items():
        effects = [
            own[kind][0][:, None] + person.noise for person, own in zip(people, voxels, strict=True)
        ]
        tests = (
            published(people, group, effects, signs, control_share),
            ours(people, group, effects, signs),
        )
        summary = np.mean if kind.startswith("responds") else np.any
        yield kind, *(float(summary(p < ALPHA)) for p in tests)


def null_study(seed, signs, mixed):
    """Rows of a test and whether it gave a false alarm."""
    rng = np.random.default_rng([0, seed])
    root = np.linalg.cholesky(SPACE.kernel(np.array([4.0])) + 1e-6 * np.eye(len(SPACE)))
    people, group = scan([root @ rng.standard_normal(len(SPACE)) for _ in signs.T], rng)
    effects = [person.seen.values[:, None] + person.noise for person in people]
    tests = (published(people, group, effects, signs, 0), ours(people, group, effects, signs))
    yield "no common effect", *(float(p.min() < ALPHA) for p in tests)
    if mixed:
        models = mixed_models(group)
        for term, *tests in zip(
            models["term"], published_mixed_models(group), models["p"], strict=True
        ):
            yield f"mixed model, {term}", *(np.nan if np.isnan(p) else p < ALPHA for p in tests)


class Head:
    """A phantom whose network is 8% of its volume, after the loop's motion correction."""

    def __init__(self):
        phantom = Phantom()
        points, tissue = phantom.points, phantom.tissue(phantom.points)
        self.reference = Volume(tissue, phantom.affine)
        self.grid = self.reference.grid.subset(motion.head_mask(tissue).ravel(order="F"))
        mirrored = np.concatenate([np.abs(points[..., :1]), points[..., 1:]], -1)
        network, self.at = np.linalg.norm(mirrored - [45, 35, 20], axis=-1) < 26, self.grid.voxels.T
        self.network = network[*self.at]
        self.far = ndimage.distance_transform_edt(~network, phantom.mm)[*self.at] > 12
        self.mean = self.corrected(tissue)
        self.response = 100 * (self.corrected(tissue * (1 + network / 100)) / self.mean - 1)

    def corrected(self, values):
        affine, realigner = self.reference.affine, motion.Realigner(self.reference)
        volume = Volume(values, affine)
        moved = motion.to_matrix(realigner.estimate(volume, np.zeros(6))[0], realigner.centre)
        voxels = apply_affine(np.linalg.inv(affine) @ moved @ affine, self.grid.voxels)
        return motion.sample(motion.to_spline(volume, 5), voxels)

    def effects(self, contrasts, rng):
        """Blocks x voxels in percent, with errors of 0.4% before smoothing by 5 mm."""
        tissue = self.reference.values
        noise = rng.normal(0, 0.4 * np.percentile(tissue, 90), (len(contrasts), *tissue.shape))
        smooth = ndimage.gaussian_filter(noise, 0.71, axes=(1, 2, 3))[:, *self.at]
        return np.outer(contrasts, self.response) + smooth / self.mean


def head_study(seed, signs, head):
    """Rows of a treatment, any false alarm far from the network, and the share of it found."""
    rng = np.random.default_rng([2, seed])
    truth, people = 0.4 * true_contrasts(SPACE, rng), signs.shape[1]
    shown = rng.integers(len(SPACE), size=(people, TIMING.blocks))
    estimates = rng.normal(truth, 0.1, (people, len(SPACE)))
    left = [head.effects(truth[tasks], rng) for tasks in shown]
    removed = [remove_false_motion(own, head.mean, head.grid, head.network) for own in left]
    for name, effects in (("false motion left in", left), ("removed", removed)):
        found = back_project(shown, estimates, effects, signs) < ALPHA
        yield name, found[head.far].any(), found[head.network].mean()


def summarise(rows, columns):
    if rows:
        table = pd.DataFrame(rows, columns=["test", *columns]).set_index("test").astype(float)
        print(table.groupby("test", sort=False).agg(["mean", "count"]).round(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", type=int, default=300, help="studies with a shared contrast")
    parser.add_argument("--null", type=int, default=500, help="studies without one")
    parser.add_argument(
        "--mixed", type=int, default=60, help="null studies that get the slow mixed models"
    )
    parser.add_argument("--heads", type=int, default=60, help="studies of a phantom's voxels")
    parser.add_argument("--people", type=int, default=10, help="in each study")
    given = parser.parse_args()
    signs, rows = projection.sign_flips(given.people, 1024, 0), []
    with threadpool_limits(1):
        for seed in range(given.planted):
            rows += planted_study(seed, signs)
        for seed in range(given.null):
            rows += null_study(seed, signs, seed < given.mixed)
        summarise(rows, ["as published", "here"])
        head = Head()
        rows = [row for seed in range(given.heads) for row in head_study(seed, signs, head)]
        summarise(rows, ["false alarm", "found"])
