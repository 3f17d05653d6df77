"""Cells: a coarser grid of small groups of neighbours, for maps that are smooth anyway."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.layout import each_row
from rest2task_app.signal.rest import Rest

FEWEST_LOCATIONS = 50_000  # a smaller grid is quick enough as it is
LEAST_VALID = 0.499  # of a cell's locations: half, whatever the rounding
LEAST_GAIN = 2  # locations in the average cell


class Cells:
    """Each location is its own cell. Maps are ... x locations, or ... x cells."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry  # of the cells
        self.labels = np.arange(len(geometry.points))  # each location's cell

    @staticmethod
    @lru_cache(maxsize=1)
    def chosen_for(geometry: Geometry) -> "Cells":
        """Group the locations of a large and fine grid."""
        if (size := len(geometry.points)) >= FEWEST_LOCATIONS:
            labels = geometry.cell_labels()
            if LEAST_GAIN * labels.max() < size:
                return CoarseCells(geometry, labels)
        return Cells(geometry)

    @staticmethod
    def from_arrays(geometry: Geometry, arrays: Arrays) -> "Cells":
        """Restore stored cells. Mostly they are the chosen ones, whose matrices are then shared."""
        if "cells" not in arrays:
            return Cells(geometry)
        chosen, labels = Cells.chosen_for(geometry), arrays["cells"]
        return chosen if np.array_equal(chosen.labels, labels) else CoarseCells(geometry, labels)

    def to_arrays(self) -> Arrays:
        return {}

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels).astype(np.float32)

    def average(self, maps: Array) -> Array:
        """Take maps from the locations to the cells."""
        return maps

    def interpolate(self, maps: Array, at: slice = slice(None)) -> Array:
        """Take maps from the cells to all locations, or to some."""
        return maps[..., at]

    def smooth(self, maps: Array, sigma: float, valid: Array | None = None) -> Array:
        """Smooth maps of the locations by way of the cells. `sigma` should be more than a cell."""
        return self.geometry.smooth(maps, sigma, valid)

    def with_signal(self, valid: Array) -> Array:
        """Mark the cells in which at least half of the locations are valid."""
        return np.asarray(self.average(valid.astype(np.float32)) > LEAST_VALID)

    def rest(self, rest: Rest) -> Rest:
        """Average a person's valid series in each cell."""
        return rest


class CoarseCells(Cells):
    """Cells of about 4 mm."""

    def __init__(self, fine: Geometry, labels: Array) -> None:
        self.geometry, self.labels, self._points = fine.of_cells(labels), labels, fine.points
        entries = np.ones(len(labels), np.float32), (np.arange(len(labels), dtype=np.int32), labels)
        self._members = scipy.sparse.csr_array(entries)  # locations x cells
        self._averaging = self._members.T.multiply(1 / self.sizes[:, None]).tocsr()
        self._interpolations: dict[range, scipy.sparse.csr_array] = {}  # to the locations asked for

    def to_arrays(self) -> Arrays:
        return {"cells": self.labels}

    def average(self, maps: Array) -> Array:
        return each_row(self._averaging, maps)

    def interpolate(self, maps: Array, at: slice = slice(None)) -> Array:
        if (rows := range(len(self.labels))[at]) not in self._interpolations:
            self._interpolations[rows] = self._interpolation[at]
        return each_row(self._interpolations[rows], maps)

    def smooth(self, maps: Array, sigma: float, valid: Array | None = None) -> Array:
        valid = np.ones(len(self.labels), bool) if valid is None else valid
        means = self._valid_means(np.where(valid, maps, 0), valid)
        return self.interpolate(self.geometry.smooth(means, sigma, self.with_signal(valid)))

    def rest(self, rest: Rest) -> Rest:
        series = self._valid_means(rest.series, rest.valid)
        return replace(rest, series=series, valid=self.with_signal(rest.valid), levels=None)

    def _valid_means(self, maps: Array, valid: Array) -> Array:
        """Average maps that are 0 where they are not valid. A cell without signal gets 0."""
        means, share = self.average(maps), self.average(valid.astype(np.float32))
        means *= self.with_signal(valid) / np.maximum(share, LEAST_VALID)
        return means

    @cached_property
    def _interpolation(self) -> "scipy.sparse.csr_array":
        """A cell's value plus its slope, which neither blurs nor changes the cell's average."""
        offsets = self._points - self._members @ (self._averaging @ self._points)
        along = scipy.sparse.hstack([self._members.multiply(axis[:, None]) for axis in offsets.T])
        return (self._members + along.tocsr() @ self.geometry.derivative).astype(np.float32)
