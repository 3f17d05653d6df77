"""Views for voxels and grayordinates: where a person's networks lie, and what their modes express."""

from functools import cached_property
from typing import TypeAlias

import numpy as np

from rest2task_app.arrays import Array, Arrays, section
from rest2task_app.models.ensemble.alignment import Alignment, align
from rest2task_app.models.ensemble.basis import cell_weights, spatial_basis
from rest2task_app.models.ensemble.factors import FactoredViews, Kind
from rest2task_app.models.ensemble.modes import detail, own_versions, projector
from rest2task_app.models.ensemble.packing import packed, unpacked
from rest2task_app.models.ensemble.regional import Regions, profile_features
from rest2task_app.models.ensemble.views import REGIONAL, Views, listing
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.device import product
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.layout import each_row
from rest2task_app.signal.networks import network_loadings
from rest2task_app.signal.rest import Rest

FAMILIES = (
    "shift and gain",
    "iterated shift",
    "network amplitude",
    "dual regression",
    "islands",
    "local amplitude",
    "leading modes",
    "projection",
    REGIONAL,
)
LEADING_MM = 2.5
LEADING_RIDGE = 0.4
SCALES_MM = (3.0, 6.0, 12.0)
SCALE_RIDGE = 0.2
LOCAL_MM = 4.0
RESIDUAL_RIDGE = 0.5  # of the mean variance of a network's time course
STANDS_OUT = 2.0  # SDs; a smaller difference from the moved networks is mostly noise


Families: TypeAlias = dict[str, list[tuple[Kind, Array]]]


class SpatialViews(Views):
    """What is pooled over 3 mm or more is computed on cells, and the rest at every location."""

    @property
    def geometry(self) -> Geometry:
        assert self.grid.geometry is not None
        return self.grid.geometry

    @cached_property
    def cells(self) -> Cells:
        return Cells.from_arrays(self.geometry, self.basis)

    @cached_property
    def _networks(self) -> Array:
        """Networks x cells."""
        return self.cells.average(self.basis["networks"])

    @cached_property
    def regions(self) -> Regions:
        return Regions.from_arrays(section("regions", self.basis))

    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        return listing(FAMILIES) | spatial_basis(sample)

    def transform(self, rest: Rest) -> Arrays:
        cells, weights, coarse = self.cells, self.basis["weights"], self.cells.rest(rest)
        amplitude = np.nan_to_num(rest.log_amplitude() - self.basis["amplitude"])
        smoothed = cells.smooth(amplitude, 1.5 * LOCAL_MM, rest.valid)
        template = np.ascontiguousarray(self._networks.T)
        aligned = align(coarse, cells.geometry, template, cell_weights(cells, weights))
        covariances = (aligned.covariance.astype(float), self.basis["covariance"].astype(float))
        features = {
            "fields": np.stack([aligned.field, *aligned.fields(SCALES_MM, SCALE_RIDGE)]),
            "mixing": _mixing(*covariances),
            "amplitude": np.stack([amplitude, smoothed]),
            **packed("moved networks", aligned.shifted.T * (1 + aligned.field[3])),
        }
        if self.uses("dual regression", "islands"):
            features |= _residual(aligned, cells.geometry, coarse.valid)
        if self.uses("projection", "leading modes", REGIONAL):
            features |= self._mode_features(aligned.condensed(rest))
        return features

    def _mode_features(self, condensed: Rest) -> Arrays:
        leading, weights = self.basis["leading"], self.basis["weights"]
        own = condensed.series * np.float32(len(condensed.series) ** -0.5)
        aligned = align(condensed, self.geometry, leading, weights, rounds=0)
        profile = (own_versions(aligned) - leading) * condensed.valid[:, None]
        return {
            "leading field": aligned.fields([LEADING_MM], LEADING_RIDGE)[0],
            **packed("projector", projector(own, self.regions, weights)),
            **profile_features(profile, self.regions),
        }

    def prepare(self, group: Array) -> Arrays:
        on_cells = self.cells.average(group)
        prepared = {
            "group": group,
            "on cells": on_cells,
            "loadings": network_loadings(self._networks, on_cells),
            "slopes": each_row(self.geometry.derivative, group).reshape(len(group), 3, -1),
        }
        if self.uses("projection"):
            prepared["detail"] = detail(group, self.regions, self.basis["weights"])
        return prepared

    def of(self, prepared: Arrays, features: Arrays) -> FactoredViews:
        views = self._aligned(prepared, features)
        if self.uses("dual regression", "islands"):
            views |= self._unexplained(prepared, features)
        if self.uses("leading modes"):
            views["leading modes"] = _shifts_and_gains(features["leading field"][None])
        if self.uses("projection"):
            modes = unpacked("projector", features)
            views["projection"] = [(Kind.MAPS, prepared["detail"] @ modes.T @ modes)]
        factors = self.in_order(views)
        return FactoredViews(factors, self.cells, prepared["group"], prepared["slopes"])

    def _aligned(self, prepared: Arrays, features: Arrays) -> Families:
        group, final = prepared["on cells"], features["fields"][0]
        moved = self.cells.geometry.displace(group.T, final[:3]).T * (1 + final[3])
        remixed = prepared["loadings"] @ features["mixing"]
        amplitudes = remixed @ unpacked("moved networks", features)
        return {
            "shift and gain": _shifts_and_gains(self.cells.interpolate(features["fields"][1:])),
            "iterated shift": [(Kind.CELL_MAPS, moved - group)],
            "network amplitude": [(Kind.CELL_MAPS, maps) for maps in amplitudes],
            "local amplitude": [(Kind.GAIN, gain) for gain in features["amplitude"]],
        }

    def _unexplained(self, prepared: Arrays, features: Arrays) -> Families:
        residual = unpacked("residual", features)
        scaled, surprise = prepared["loadings"] * features["spread"], features["surprise"]
        left = scaled @ residual
        standing_out = left - scaled @ residual.clip(-STANDS_OUT, STANDS_OUT)
        views = {
            "dual regression": [(Kind.CELL_MAPS, left)],
            "islands": [
                (Kind.CELL_MAPS, standing_out),
                (Kind.CELL_MAPS, surprise * left),
                (Kind.GAIN, self.cells.interpolate(surprise)),
            ],
        }
        if self.uses("smoothed regression"):  # format 1: slow, and no gain on real data
            valid = self.cells.with_signal(features["valid"])
            smoothed = self.cells.geometry.smooth(left, 1.5 * LOCAL_MM, valid)
            views["smoothed regression"] = [(Kind.CELL_MAPS, smoothed)]
        return views


def _shifts_and_gains(fields: Array) -> list[tuple[Kind, Array]]:
    """Make two views of each of fields x 4 x locations."""
    return [(Kind.SHIFT, field[:3]) for field in fields] + [(Kind.GAIN, f[3]) for f in fields]


def _residual(aligned: Alignment, geometry: Geometry, valid: Array) -> Arrays:
    """Regress what the moved networks leave on their time courses, and say where it is large."""
    covariance = aligned.covariance.astype(float)
    ridge = RESIDUAL_RIDGE * np.diag(covariance).mean() * np.eye(len(covariance))
    unmixing = np.linalg.solve(covariance + ridge, aligned.loadings.T).astype(np.float32)
    residual = geometry.smooth(product(unmixing, aligned.unexplained.T), LOCAL_MM, valid)
    spread = np.sqrt(np.einsum("kv,kv,v->k", residual, residual, valid) / valid.sum())
    residual /= np.maximum(spread, 1e-9)[:, None]
    energy = np.einsum("kv,kv->v", residual, residual) / len(spread)
    return {
        **packed("residual", residual),
        "spread": spread.astype(np.float32),
        "surprise": np.log(np.where(valid, np.maximum(energy, 0.01), 1)).astype(np.float32),
    }


def _mixing(loadings: Array, usual: Array) -> Array:
    """Two maps from a group map's loadings to how the person's differ (2 x networks x networks).

    One scales each network by its amplitude. The other is the optimal transport from the usual
    covariance to the person's, which also follows amplitudes that the networks do not isolate.
    """

    def power(matrix: Array, exponent: float) -> Array:
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray((vectors * np.maximum(values, 1e-6 * values[-1]) ** exponent) @ vectors.T)

    ratios = np.log(np.maximum(np.diag(loadings), 1e-12) / np.maximum(np.diag(usual), 1e-12)) / 2
    root, inverse = power(usual, 0.5), power(usual, -0.5)
    transport = inverse @ power(root @ loadings @ root, 0.5) @ inverse / np.exp(ratios.mean())
    return np.stack([np.diag(ratios - ratios.mean()), transport - np.eye(len(loadings))]).astype(
        np.float32
    )
