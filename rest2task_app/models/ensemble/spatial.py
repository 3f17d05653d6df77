"""Views for voxels and grayordinates: where a person's networks lie, and how strong they are."""

from functools import cached_property, partial

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.alignment import align, time_courses
from rest2task_app.models.ensemble.views import Viewer, Views
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.device import one_thread, product
from rest2task_app.signal.geometry import Geometry
from rest2task_app.signal.networks import regress
from rest2task_app.signal.rest import Rest

NETWORKS = 60
SCALES_MM = (3.0, 6.0, 12.0)
SCALE_RIDGE = 0.2
LOCAL_MM = 4.0
RESIDUAL_RIDGE = 0.5  # of the mean variance of a network's time course
STANDS_OUT = 2.0  # SDs; a smaller difference from the moved networks is mostly noise


class SpatialViews(Views):
    families = (
        *["shift and gain"] * (2 * len(SCALES_MM)),
        "iterated shift",
        *["network amplitude"] * 2,
        *["dual regression"] * 2,
        *["islands"] * 3,
        *["local amplitude"] * 2,
    )

    @property
    def geometry(self) -> Geometry:
        assert self.grid.geometry is not None
        return self.grid.geometry

    @cached_property
    def _template(self) -> Array:
        return np.ascontiguousarray(self.basis["networks"].T)

    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        """The group's networks in the units of the rest, and what is usual at each location."""
        first = sample.means(partial(_summarise, sample.networks(NETWORKS).T.copy()))
        template = _slopes(first["moments"].T, first["covariance"])
        noise = first["variance"] - np.einsum("vk,kv->v", template, first["moments"])
        weights = np.median(noise) / np.maximum(noise, np.median(noise) / 2)
        # An average over displaced people is blurred. What it leaves unexplained in each of them,
        # moved back to the group's position, sharpens it.
        assert sample.grid.geometry is not None
        second = sample.means(partial(_unexplained, sample.grid.geometry, template, weights))
        template += _slopes(second["residual"], second["covariance"])
        return {
            "networks": template.T.copy(),
            "covariance": second["covariance"],
            "weights": weights,
            "amplitude": first["amplitude"],
        }

    def transform(self, rest: Rest) -> Arrays:
        geometry = self.geometry
        amplitude = np.nan_to_num(_log_amplitude(rest) - self.basis["amplitude"])
        aligned = align(rest, geometry, self._template, self.basis["weights"])
        covariance = aligned.covariance.astype(float)
        ridge = RESIDUAL_RIDGE * np.diag(covariance).mean() * np.eye(len(covariance))
        unmixing = np.linalg.solve(covariance + ridge, aligned.loadings.T).astype(np.float32)
        residual = geometry.smooth(product(unmixing, aligned.unexplained.T), LOCAL_MM, rest.valid)
        spread = np.sqrt(np.einsum("kv,kv,v->k", residual, residual, rest.valid) / rest.valid.sum())
        energy = np.einsum(
            "kv,kv,k->v", residual, residual, 1 / np.maximum(spread, 1e-9) ** 2
        ) / len(spread)
        surprise = np.log(np.where(rest.valid, np.maximum(energy, 0.01), 1))
        smoothed = geometry.smooth(amplitude, 1.5 * LOCAL_MM, rest.valid)
        return {
            "fields": np.stack([aligned.field, *aligned.fields(SCALES_MM, SCALE_RIDGE)]),
            "mixing": _mixing(covariance, self.basis["covariance"].astype(float)),
            "residual": (residual / np.maximum(spread, 1e-9)[:, None]).astype(np.float16),
            "spread": spread.astype(np.float32),
            "surprise": surprise.astype(np.float32),
            "amplitude": np.stack([amplitude, smoothed]),
        }

    def viewer(self, group: Array) -> Viewer:
        geometry, networks, count = self.geometry, self.basis["networks"], len(group)
        loadings = regress(np.vstack([networks, np.ones_like(networks[0])]), group)[:, :-1]
        slopes = np.ascontiguousarray(
            geometry.gradient(np.ascontiguousarray(group.T)).transpose(0, 2, 1)
        )

        def view(features: Arrays) -> Array:
            (final, *fields), residual = features["fields"], _single(features["residual"])
            remixed = (loadings @ features["mixing"]).reshape(2 * count, -1) @ networks
            moved = geometry.displace(np.vstack([group, remixed]).T, final[:3]).T * (1 + final[3])
            scaled = loadings * features["spread"]
            left = scaled @ residual
            views = [
                *(np.einsum("av,acv->cv", field[:3], slopes) for field in fields),
                *(field[3] * group for field in fields),
                moved[:count] - group,
                *moved[count:].reshape(2, count, -1),
                left,
                geometry.smooth(left, 1.5 * LOCAL_MM, features["valid"]),
                left - scaled @ residual.clip(-STANDS_OUT, STANDS_OUT),
                features["surprise"] * left,
                features["surprise"] * group,
                *(amplitude * group for amplitude in features["amplitude"]),
            ]
            return np.stack(views, 1, dtype=np.float32)

        return view


def _single(half: Array) -> Array:
    return half.astype(np.float32)


@one_thread()
def _slopes(moments: Array, covariance: Array) -> Array:
    """Of each location on the networks' time courses, to the same last digit for any `--nprocs`."""
    inverse = np.linalg.pinv(covariance.astype(float), rtol=1e-6, hermitian=True)
    return np.asarray(moments @ inverse.astype(np.float32))


def _log_amplitude(rest: Rest) -> Array:
    """Of the low-passed rest; NaN where it is not valid."""
    parts = [np.square(rest.low_pass @ rest.series[:, block]).mean(0) for block in rest.blocks()]
    return np.where(rest.valid, np.log(np.maximum(np.concatenate(parts), 1e-9)) / 2, np.nan)


def _summarise(networks: Array, rest: Rest) -> Arrays:
    courses = time_courses(rest, networks, rest.valid.astype(np.float32))
    probes = courses.T / np.float32(len(courses))
    moments = product(probes, rest.series)
    moments[:, ~rest.valid] = np.nan
    return {
        "covariance": probes @ courses,
        "moments": moments,
        "variance": 1 / np.where(rest.valid, rest.inverse_sd, np.nan) ** 2,
        "amplitude": _log_amplitude(rest),
    }


def _unexplained(geometry: Geometry, template: Array, weights: Array, rest: Rest) -> Arrays:
    aligned = align(rest, geometry, template, weights, rounds=1)
    residual = geometry.displace(product(aligned.unexplained, aligned.loadings), -aligned.field[:3])
    return {"covariance": aligned.covariance, "residual": residual}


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
