"""Neighbours, gradients and smoothing, in the volume and along the surface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy

from rest2task_app.arrays import Array

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
# The side of a cell; voxels are joined up to an eighth beyond it. Stored models depend on it.
CELL_MM = 4.0
BLOCK = 4096  # rows of a sparse product at a time, which keeps its result in the processor's cache


class Geometry(ABC):
    """Locations as points (locations x 3, mm) joined by edges (pairs x 2, each pair once)."""

    points: Array
    edges: Array

    @abstractmethod
    def blur(self, maps: Array, sigma: float) -> Array:
        """Gaussian-weighted sums (maps x locations), with nothing beyond the locations."""

    @abstractmethod
    def cell_labels(self) -> Array:
        """Group neighbours into cells, and give each location its cell's number."""

    @abstractmethod
    def of_cells(self, labels: Array) -> Geometry:
        """Return the geometry of those cells."""

    def blurs(self, maps: Array, sigmas: Sequence[float]) -> list[Array]:
        return [self.blur(maps, sigma) for sigma in sigmas]

    def smooth(self, maps: Array, sigma: float, valid: Array | None = None) -> Array:
        """Gaussian-weighted means of the valid locations (... x locations), sigma in mm."""
        size = len(self.points)
        weight = np.ones(size, np.float32) if valid is None else valid.astype(np.float32)
        stack = np.concatenate([maps.reshape(-1, size), weight[None]], dtype=np.float32)
        stack[:, weight == 0] = 0
        sums = self.blur(stack, sigma)
        means = np.divide(sums[:-1], sums[-1], out=np.zeros_like(sums[:-1]), where=sums[-1] > 1e-3)
        return np.asarray(means.reshape(maps.shape))

    @cached_property
    def spacing(self) -> float:
        """The typical distance between neighbours, in mm."""
        lengths = np.sqrt(_squared_lengths(self.points, self.edges))
        return float(np.median(lengths)) if lengths.size else 1.0

    @cached_property
    def derivative(self) -> scipy.sparse.csr_array:
        """Least-squares slopes along x, y and z, stacked: (3 * locations) x locations, per mm."""
        size, itself = len(self.points), np.arange(len(self.points), dtype=np.int32)
        ends = np.vstack([self.edges, self.edges[:, ::-1], np.column_stack([itself, itself])]).T
        near = scipy.sparse.csr_array((np.ones(ends.shape[1], bool), ends), (size, size))
        starts, counts = near.indptr[:-1], np.diff(near.indptr)
        steps = [axis.take(near.indices) - axis.repeat(counts) for axis in self.points.T]
        moments = np.array([[np.add.reduceat(a * b, starts) for a in steps] for b in steps])
        own, parts = near.indices == itself.repeat(counts), []
        for inverse in _flat_inverse(moments.T).transpose(1, 2, 0):
            slopes = np.sum([w.repeat(counts) * s for w, s in zip(inverse, steps, strict=True)], 0)
            slopes[own] = -np.add.reduceat(slopes, starts)
            slopes[np.abs(slopes) < 1e-9] = 0
            entries = slopes.astype(np.float32), near.indices, near.indptr
            parts.append(scipy.sparse.csr_array(entries, near.shape))
        matrix = scipy.sparse.vstack(parts, format="csr")
        matrix.eliminate_zeros()
        return matrix

    def gradient(self, columns: Array) -> Array:
        """Slopes of locations x maps, as 3 x locations x maps."""
        return np.asarray((self.derivative @ columns).reshape(3, *columns.shape))

    def gradient_in_blocks(self, columns: Array) -> Iterator[tuple[slice, Array]]:
        """The same for a few locations at a time."""
        for rows, part in self._derivative_parts:
            yield rows, (part @ columns).reshape(3, -1, columns.shape[1])

    @cached_property
    def _derivative_parts(self) -> list[tuple[slice, scipy.sparse.csr_array]]:
        rows = np.arange(3 * len(self.points)).reshape(3, -1)
        blocks = _blocks(len(self.points), BLOCK // 4)
        return [(block, self.derivative[rows[:, block].ravel()]) for block in blocks]

    def displace(self, columns: Array, shift: Array) -> Array:
        """Read locations x maps at each point plus its shift (3 x locations, mm).

        The maps are carried along the shift in third-order steps, which needs only gradients and
        so is the same on a surface. Unlike linear interpolation it does not blur.
        """
        size = len(self.points)
        steps = max(int(np.ceil(np.abs(shift).sum(0).max() / (1.7 * self.spacing))), 1)
        rows = np.arange(3 * size + 1, dtype=np.int32)
        entries = (shift.T.astype(np.float32).ravel() / steps, rows[:-1].reshape(3, -1).T.ravel())
        along = scipy.sparse.csr_array((*entries, rows[::3].copy()), (size, 3 * size))
        whole = along @ self.derivative
        carry = [(block, whole[block]) for block in _blocks(size, BLOCK)]
        moved = np.array(columns, np.float32, order="C")
        first, second = np.empty_like(moved), np.empty_like(moved)
        horner = ((3, moved, first), (2, first, second), (1, second, moved))
        for order, source, target in horner * steps:
            for block, part in carry:
                change = part @ source
                change /= order
                np.add(moved[block], change, out=target[block])
        return moved

    def patches(self, marked: Array) -> Array:
        """Number the connected patches of marked locations. Each other location is one of its own."""
        first, second = self.edges.T
        return self._components(marked.take(first) & marked.take(second))

    def _components(self, kept: Array) -> Array:
        """Number the sets of locations that some of the edges connect."""
        edges = self.edges.compress(kept, 0)
        links = scipy.sparse.coo_array((np.ones(len(edges)), edges.T), (len(self.points),) * 2)
        return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1])

    def peaks(self, values: Array) -> Array:
        """Locations that no neighbour exceeds."""
        first, second = self.edges.T
        highest, here, there = np.isfinite(values), values.take(first), values.take(second)
        highest[first.compress(here < there)] = highest[second.compress(there < here)] = False
        return np.flatnonzero(highest)


class VoxelGeometry(Geometry):
    """Voxels of one box, smoothed along each axis in turn."""

    def __init__(self, voxels: Array, affine: Array) -> None:
        self.points = voxels @ affine[:3, :3].T + affine[:3, 3]
        self._axes = affine[:3, :3]
        self._zooms = np.linalg.norm(self._axes, axis=0)
        self._voxels = voxels - voxels.min(0)
        self._box = tuple(self._voxels.max(0) + 1)
        self._flat = np.ravel_multi_index(tuple(self._voxels.T[::-1]), self._box[::-1])

    @cached_property
    def edges(self) -> Array:  # type: ignore[override]
        number = np.full(np.add(self._box, 1), -1)
        number[tuple(self._voxels.T)] = numbered = np.arange(len(self._voxels))
        ahead = [number[tuple((self._voxels + step).T)] for step in np.eye(3, dtype=int)]
        pairs = np.stack([np.tile(numbered, 3), np.concatenate(ahead)], 1)
        return pairs[pairs[:, 1] >= 0]

    @cached_property
    def derivative(self) -> scipy.sparse.csr_array:
        """The same slopes, solved once for each of the 64 ways in which neighbours can be absent."""
        size, itself = len(self.points), np.arange(len(self.points), dtype=np.int32)
        number = np.full(np.add(self._box, 1), -1, np.int32)  # the spare plane serves both ends
        number[tuple(self._voxels.T)] = itself
        moves = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
        neighbours = np.stack([number[tuple((self._voxels + move).T)] for move in moves], 1)
        bits = 1 << np.arange(6)
        steps = (np.arange(64)[:, None] & bits > 0)[..., None] * (moves @ self._axes.T)
        slopes = _flat_inverse(steps.transpose(0, 2, 1) @ steps) @ steps.transpose(0, 2, 1)
        table = np.concatenate([slopes, -slopes.sum(2, keepdims=True)], 2).astype(np.float32)
        table[np.abs(table) < 1e-9] = 0
        values = table.transpose(1, 0, 2).take((neighbours >= 0) @ bits, 1)
        columns = np.tile(np.column_stack([neighbours.clip(0), itself]).ravel(), 3)
        starts = np.arange(0, values.size + 1, 7, dtype=np.int32)
        matrix = scipy.sparse.csr_array((values.ravel(), columns, starts), (3 * size, size))
        matrix.eliminate_zeros()
        return matrix

    @property
    def _cell_shape(self) -> Array:
        return np.asarray(np.maximum(1.125 * CELL_MM // self._zooms, 1), int)

    def cell_labels(self) -> Array:
        cells = np.ravel_multi_index((self._voxels // self._cell_shape).T[::-1], self._box[::-1])
        return np.asarray(np.unique(cells, return_inverse=True)[1], np.int32)

    def of_cells(self, labels: Array) -> Geometry:
        shape, members = self._cell_shape, np.unique(labels, return_index=True)[1]
        first_centre = self.points[0] + self._axes @ ((shape - 1) / 2 - self._voxels[0])
        affine = np.column_stack([self._axes * shape, first_centre])
        return VoxelGeometry(self._voxels[members] // shape, affine)

    def blur(self, maps: Array, sigma: float) -> Array:
        x, y, z = (_kernel(n, sigma / zoom) for n, zoom in zip(self._box, self._zooms, strict=True))
        result = np.empty(maps.shape, np.float32)
        box, first, second = np.zeros((3, len(z), len(y), len(x)), np.float32)
        for values, blurred in zip(maps, result, strict=True):
            box.ravel()[self._flat] = values
            np.matmul(box.reshape(-1, len(x)), x, out=first.reshape(-1, len(x)))
            np.matmul(y, first, out=second)
            np.matmul(z, second.reshape(len(z), -1), out=first.reshape(len(z), -1))
            first.take(self._flat, out=blurred, mode="clip")
        return result


class GraphGeometry(Geometry):
    """Any points and edges, smoothed by heat diffusion."""

    def __init__(self, points: Array, edges: Array, rates: Array) -> None:
        """`rates` holds each edge's rate of diffusion, per square mm."""
        self.points, self.edges, self._rates = points, edges, rates
        links = scipy.sparse.csr_array((rates, edges.T), (len(points),) * 2)
        links = links + links.T
        degree = links.sum(1)
        self._bound = max(2 * float(degree.max()), 1e-6)  # no eigenvalue of the Laplacian is larger
        centred = scipy.sparse.diags_array(1 - 2 * degree / self._bound) + 2 * links / self._bound
        self._double_step = (2 * centred).tocsc().astype(np.float32)  # faster than CSR on few maps

    def cell_labels(self) -> Array:
        """Cut the points into cubes, and each cube into the pieces that hang together."""
        first, second = (self.points // CELL_MM).take(self.edges.T, 0)
        return self._components((first == second).all(1))

    def of_cells(self, labels: Array) -> Geometry:
        """Heat spreads from each cell as fast as it does from the cell's locations."""
        sizes = np.bincount(labels)
        points = np.column_stack([np.bincount(labels, axis) / sizes for axis in self.points.T])
        ends = labels[self.edges]
        pairs = np.sort(ends[ends[:, 0] != ends[:, 1]], 1).astype(np.int64)
        edges = np.column_stack(np.divmod(np.unique(pairs @ [len(sizes), 1]), len(sizes)))
        speeds = np.repeat(self._rates * _squared_lengths(self.points, self.edges), 2)
        speed = np.bincount(ends.ravel(), speeds, len(sizes)) / sizes
        reach = np.bincount(
            edges.ravel(), np.repeat(_squared_lengths(points, edges), 2), len(sizes)
        )
        rates = speed[edges].sum(1) / reach[edges].sum(1)
        return GraphGeometry(points, edges.astype(np.int32), rates)

    def blur(self, maps: Array, sigma: float) -> Array:
        return self.blurs(maps, [sigma])[0]

    def blurs(self, maps: Array, sigmas: Sequence[float]) -> list[Array]:
        """By Chebyshev series of the heat kernel exp(-sigma^2 L / 2), which share their polynomials."""
        series = [_heat_series(sigma**2 * self._bound / 4) for sigma in sigmas]
        before = np.array(maps.T, np.float32, order="C")
        now = self._double_step @ before / 2
        totals = [terms[0] / 2 * before + terms[1] * now for terms in series]
        for order in range(2, max(map(len, series))):
            before, now = now, np.subtract(self._double_step @ now, before, out=before)
            for terms, total in zip(series, totals, strict=True):
                if order < len(terms):
                    scipy.linalg.blas.saxpy(now.ravel(), total.ravel(), a=terms[order])  # in place
        return [np.ascontiguousarray(total.T) for total in totals]


class PatchGeometry(GraphGeometry):
    """Separate structures, each a surface or a set of voxels, whose near points are joined."""

    def __init__(self, points: Array, patches: list[tuple[Array, int]]) -> None:
        """`patches` holds each structure's locations and its dimension, 2 or 3."""
        edges, rates = [np.empty((0, 2), int)], [np.empty(0)]
        for members, dimension in patches:
            pairs, rate = _join(points[members], dimension)
            edges.append(members[pairs])
            rates.append(rate)
        super().__init__(points, np.concatenate(edges, dtype=np.int32), np.concatenate(rates))


def _squared_lengths(points: Array, edges: Array) -> Array:
    steps = np.subtract(*points.take(edges.T, 0))
    return np.asarray(np.einsum("ea,ea->e", steps, steps))


def _heat_series(reach: float) -> Array:
    orders = np.arange(int(4.2 * reach**0.5) + 5)
    return np.asarray(2 * scipy.special.ive(orders, reach), np.float32)


def _blocks(size: int, length: int) -> list[slice]:
    return [slice(start, start + length) for start in range(0, size, length)]


def _flat_inverse(moments: Array) -> Array:
    """Directions in which the neighbours hardly spread, such as a surface's normal, get no slope."""
    return np.asarray(np.linalg.pinv(moments, rtol=0.05, hermitian=True))


def _kernel(size: int, sigma: float) -> Array:
    """Gaussian weights between the positions on one axis, cut at four sigma."""
    radius = int(4 * sigma + 0.5)
    offsets = np.subtract.outer(np.arange(size), np.arange(size))
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) <= radius)
    total = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).sum()
    return np.asarray(weights / total, np.float32)


def _join(points: Array, dimension: int) -> tuple[Array, Array]:
    """The first ring of neighbours in one structure, and diffusion rates that make it isotropic."""
    ring = 6 if dimension == 2 else 3  # the neighbour whose distance sets the scale
    if len(points) <= ring:
        return np.empty((0, 2), int), np.empty(0)
    tree = scipy.spatial.KDTree(points)
    scale = np.median(tree.query(points, [ring + 1])[0])
    pairs = tree.query_pairs(1.2 * scale, output_type="ndarray")
    squared = _squared_lengths(points, pairs)
    usual_degree = max(
        float(np.median(np.bincount(pairs.ravel(), minlength=len(points)))), 2 * dimension
    )
    return pairs, 2 * dimension / usual_degree / np.maximum(squared, (scale / 2) ** 2)
