"""Back-projection: where a voxel's own response to the tasks follows the group's target contrast.

A person is compared with the other people, since their own blocks are in the group's estimate and
would resemble it in pure noise. That ties people's values together, so their covariance is added to
the standard error of their mean.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy import sparse, spatial

from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.runs import Run
from rest2task_app.adaptive.analysis.voxels import Profiles, block_effects, read_layout
from rest2task_app.adaptive.live.layout import Layout
from rest2task_app.arrays import Array
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.resampling import selection

FEWEST_SUBJECTS = 3
SIMILARITY, BEYOND_EXPECTED = "similarity", "beyond_expected"
COLUMNS = ["test", "network", "region", "z", "t", "p_corrected"]
STRONGEST = 0.9999  # correlation, so that Fisher's z stays finite
BATCH = 64  # permutations


@dataclass(frozen=True, eq=False)
class Test:
    """A column for each region, and then for each voxel of the common grid."""

    mean: Array
    t: Array
    p: Array


@dataclass(frozen=True, eq=False)
class Projection:
    regions: list[tuple[str, str]]  # network, and the part of it
    grid: VolumeGrid | None  # None unless everybody's networks came from the same maps
    tests: dict[str, Test]
    permutations: int

    def table(self) -> pd.DataFrame:
        rows = [
            (name, *region, test.mean[at], test.t[at], test.p[at])
            for name, test in self.tests.items()
            for at, region in enumerate(self.regions)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)


@dataclass(frozen=True, eq=False)
class Reader:
    """One person's runs, each with the weights that take its voxels to the columns of a test."""

    runs: list[tuple[Profiles, sparse.csr_array]]

    def similarity(self, reference: Array) -> Array:
        """Each column's Fisher's z with a value for each task, averaged over the runs."""
        z = [
            weights @ np.arctanh(profiles.correlations(reference).clip(-STRONGEST, STRONGEST))
            for profiles, weights in self.runs
        ]
        return np.asarray(np.mean(z, 0, dtype=float))


def back_project(runs: list[Run], group: Group, permutations: int, seed: int) -> Projection | None:
    """Test where the voxels' profiles follow the group's. None with too few subjects."""
    if len(group.subjects) < FEWEST_SUBJECTS:
        return None
    experiment = runs[0].measured.history.experiment
    layouts = [read_layout(run) for run in runs]
    shared = all(np.array_equal(layout.digest, layouts[0].digest) for layout in layouts)
    orders = [list(run.measured.history.experiment.networks.maps) for run in runs]
    names = [name for name in orders[0] if all(name in order for order in orders)]
    shared = shared and all(order == orders[0] for order in orders)
    regions = _regions(layouts, orders, names, shared)
    grid = _common_grid(layouts) if shared else None
    readers = {subject: Reader([]) for subject in group.subjects}
    for at, (run, layout) in enumerate(zip(runs, layouts, strict=True)):
        weights = _weights(layout, [masks[at] for masks in regions.values()], grid)
        profiles = Profiles.of(run.measured.tasks, len(group.space), block_effects(run, layout))
        readers[run.subject].runs.append((profiles, weights))
    signs = sign_flips(len(readers), permutations, seed)
    estimates = np.array(list(group.subjects.values()))
    expected = experiment.space.expected
    tests = permutation_tests(list(readers.values()), estimates, expected, signs, len(regions))
    return Projection(list(regions), grid, tests, len(signs))


def sign_flips(subjects: int, permutations: int, seed: int) -> Array:
    """All of them if they are few enough. The first changes nothing."""
    if 2**subjects <= permutations:
        return np.array(list(itertools.product((1, -1), repeat=subjects)))
    drawn = np.random.default_rng(seed).choice((1, -1), (permutations - 1, subjects))
    return np.vstack([np.ones(subjects, int), drawn])


def permutation_tests(
    readers: list[Reader], estimates: Array, expected: Array | None, signs: Array, regions: int
) -> dict[str, Test]:
    """Two-sided max-t tests, in which the regions are one family and the voxels another."""
    others = estimates.sum(0) - estimates
    z = np.array([reader.similarity(rest) for reader, rest in zip(readers, others, strict=True)])
    covariance = _covariance(readers, estimates, z)
    tests = {SIMILARITY: max_t(z, signs, regions, covariance)}
    if expected is not None:
        rival = np.array([reader.similarity(expected) for reader in readers])
        tests[BEYOND_EXPECTED] = max_t(z - rival, signs, regions, covariance)
    return tests


def _covariance(readers: list[Reader], estimates: Array, z: Array) -> Array:
    """What people add to the variance of each column's mean by being in each other's reference.

    A pair's covariance is the product of how much each one's z changes without the other.
    """
    total, products = estimates.sum(0), np.zeros(z.shape[1])
    for first, second in itertools.combinations(range(len(readers)), 2):
        rest = total - estimates[first] - estimates[second]
        changes = [z[at] - readers[at].similarity(rest) for at in (first, second)]
        products += changes[0] * changes[1]
    return np.asarray(2 * products.clip(0) / len(readers) ** 2)


def max_t(values: Array, signs: Array, regions: int, covariance: Array | float = 0) -> Test:
    """Test the means of people x columns. `covariance` is added to the variance of each mean."""
    count, squares = len(values), np.square(values).mean(0)

    def t_of(means: Array, added: Array | float) -> Array:
        variance = (squares - np.square(means)) / (count - 1) + added
        return np.asarray(means / np.sqrt(np.maximum(variance, 1e-18)))

    t, p = t_of(values.mean(0), covariance), np.ones(values.shape[1])
    batches = [signs[at : at + BATCH] for at in range(0, len(signs), BATCH)]
    families = (slice(regions), slice(regions, None))
    largest = np.hstack([
        [sizes[:, family].max(1, initial=0) for family in families]
        for sizes in (np.abs(t_of(flips @ values / count, 0)) for flips in batches)
    ])  # fmt: skip
    for family, null in zip(families, np.sort(largest), strict=True):
        p[family] = 1 - np.searchsorted(null, np.abs(t[family]) * (1 - 1e-4)) / len(null)
    return Test(values.mean(0), t, p)


def _regions(
    layouts: list[Layout], orders: list[list[str]], names: list[str], shared: bool
) -> dict[tuple[str, str], list[Array]]:
    """Each network and each of its clusters that all runs see, with its voxels in each run."""
    regions = {}
    for name in names:
        rows = [order.index(name) for order in orders]
        regions[name, "whole"] = [
            layout.members[at] for layout, at in zip(layouts, rows, strict=True)
        ]
        for label, centre in enumerate(layouts[0].centres if shared else ()):
            masks = [layout.clusters[rows[0]] == label for layout in layouts]
            if all(mask.any() for mask in masks):
                place = ", ".join(f"{mm:z.0f}" for mm in centre)
                regions[name, f"cluster {label + 1} at {place} mm"] = masks
    return regions


def _common_grid(layouts: list[Layout]) -> VolumeGrid | None:
    """The voxels, in the space of the network maps, that every run has."""
    step = max(float(layout.grid.zooms.max()) for layout in layouts)
    low = np.floor(layouts[0].points.min(0) / step) * step
    shape = tuple((np.ceil((layouts[0].points.max(0) - low) / step).astype(int) + 1).tolist())
    grid = VolumeGrid(np.arange(np.prod(shape)), shape, from_matvec(step * np.eye(3), low))
    for layout in layouts:
        grid = grid.subset(_nearest(layout, grid)[0] <= step)
    return grid if grid.size else None


def _nearest(layout: Layout, grid: VolumeGrid) -> tuple[Array, Array]:
    points, reach = apply_affine(grid.affine, grid.voxels), 2 * grid.zooms.max()
    distances, voxels = spatial.KDTree(layout.points).query(points, distance_upper_bound=reach)
    return distances, voxels


def _weights(layout: Layout, masks: list[Array], grid: VolumeGrid | None) -> sparse.csr_array:
    parts = [sparse.csr_array(np.array([mask / mask.sum() for mask in masks]))]
    if grid:
        parts.append(selection(_nearest(layout, grid)[1], layout.grid.size))
    return sparse.csr_array(sparse.vstack(parts), dtype=np.float32)
