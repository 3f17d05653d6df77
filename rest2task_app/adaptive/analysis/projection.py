"""Back-projection: where in the brain the response over the task space is that of the group.

A person is compared with the other people, since their own blocks are in the group's estimate and
would resemble it in pure noise. That ties people's values together, so each permutation changes the
signs of people's data and computes the references again.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy import sparse, spatial

from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.runs import Run
from rest2task_app.adaptive.analysis.voxels import Profiles, unit, voxel_profiles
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

    runs: list[tuple[Array, sparse.csr_array]]

    def similarity(self, references: Array) -> Array:
        """References x columns of Fisher's z, from references x tasks."""
        directions, total = unit(references, 1).astype(np.float32), 0
        for profiles, weights in self.runs:
            total += weights @ np.arctanh((profiles.T @ directions.T).clip(-STRONGEST, STRONGEST))
        return np.transpose(total / len(self.runs))


def back_project(runs: list[Run], group: Group, permutations: int, seed: int) -> Projection | None:
    """Test where the voxels' profiles follow the group's. None with too few subjects."""
    if len(group.subjects) < FEWEST_SUBJECTS:
        return None
    experiment = runs[0].measured.history.experiment
    profiles = [voxel_profiles(run) for run in runs]
    layouts = [profile.layout for profile in profiles]
    shared = all(np.array_equal(layout.digest, layouts[0].digest) for layout in layouts)
    orders = [list(run.measured.history.experiment.networks.maps) for run in runs]
    names = [name for name in orders[0] if all(name in order for order in orders)]
    shared = shared and all(order == orders[0] for order in orders)
    regions = _regions(layouts, orders, names, shared)
    grid = _common_grid(layouts) if shared else None
    readers = [
        Reader([_reading(profiles[at], [masks[at] for masks in regions.values()], grid)
                for at, run in enumerate(runs) if run.subject == subject])
        for subject in group.subjects
    ]  # fmt: skip
    signs = sign_flips(len(readers), permutations, seed)
    estimates = np.array(list(group.subjects.values()))
    tests = permutation_tests(readers, estimates, experiment.space.expected, signs, len(regions))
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

    def similarities(flips: Array) -> Array:
        total = flips @ estimates
        return np.array([
            reader.similarity(flips[:, [at]] * total - estimates[at])
            for at, reader in enumerate(readers)
        ])  # fmt: skip

    observed = similarities(signs[:1])
    batches = [signs[at : at + BATCH] for at in range(0, len(signs), BATCH)]
    tests = {SIMILARITY: max_t(observed, map(similarities, batches), regions)}
    if expected is not None:
        rival = np.array([reader.similarity(expected[None]) for reader in readers])
        gain, turns = observed - rival, [flips.T[:, :, None].astype("f4") for flips in batches]
        # Neither fits better if both fit equally, as the paper tests, or if people share nothing.
        equal = max_t(gain, (turn * gain for turn in turns), regions)
        empty = (
            similarities(flips) - turn * rival for flips, turn in zip(batches, turns, strict=True)
        )
        p = np.maximum(equal.p, max_t(gain, empty, regions).p)
        tests[BEYOND_EXPECTED] = Test(equal.mean, equal.t, p)
    return tests


def max_t(observed: Array, permuted: Iterable[Array], regions: int) -> Test:
    """Arrays are people x permutations x columns."""
    t, p = _t(observed)[0], np.ones(observed.shape[2])
    families = (slice(regions), slice(regions, None))
    largest = np.hstack([
        [sizes[:, family].max(1, initial=0) for family in families]
        for sizes in (np.abs(_t(values)) for values in permuted)
    ])  # fmt: skip
    for family, null in zip(families, np.sort(largest), strict=True):
        p[family] = 1 - np.searchsorted(null, np.abs(t[family]) * (1 - 1e-4)) / len(null)
    return Test(observed.mean(0)[0], t, p)


def _t(values: Array) -> Array:
    return np.asarray(values.mean(0) * len(values) ** 0.5 / np.maximum(values.std(0, ddof=1), 1e-9))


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


def _reading(
    profiles: Profiles, masks: list[Array], grid: VolumeGrid | None
) -> tuple[Array, sparse.csr_array]:
    parts = [sparse.csr_array(np.array([mask / mask.sum() for mask in masks]))]
    if grid:
        parts.append(selection(_nearest(profiles.layout, grid)[1], profiles.layout.grid.size))
    return profiles.values, sparse.csr_array(sparse.vstack(parts), dtype=np.float32)
