"""Weights that vary over the brain: in each region, a ridge regression of people's maps on their rest.

The regressors are a person's *profile*: how each location goes with the group's leading modes.
Profiles are locations x modes here, the layout in which sparse products are fastest.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays, section
from rest2task_app.models.examples import INNER_FOLDS, Example
from rest2task_app.models.sums import added
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.layout import each_row

FADE_MM = 5.0
LEAST_SHARE = 0.1  # of a location; a region with less does not reach it
PARCELS_AT_ONCE = 16
RIDGE = 0.4  # of a regressor's mean variance


@dataclass(frozen=True)
class Regions:
    """Overlapping regions. Both matrices are sparse, and their rows sum to 1."""

    pooling: "scipy.sparse.csr_array"  # regions x locations: averages over each region
    spreading: "scipy.sparse.csr_array"  # locations x regions: mixes the regions at each location

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Regions":
        """Take what `faded` gives."""
        shares = scipy.sparse.csr_array((arrays["shares"], tuple(arrays["places"])))
        return cls(unit_rows(shares), unit_rows(shares.T))

    def smooth(self, maps: Array) -> Array:
        """Replace maps x locations by their regions' averages."""
        return each_row(self.spreading, each_row(self.pooling, maps))

    def products(self, maps: Array, profile: Array) -> Array:
        """Average maps x locations times a profile in each region, as regions x maps x modes."""
        products = np.zeros((len(self._members), len(maps), profile.shape[1]), np.float32)
        for product, (members, shares) in zip(products, self._members, strict=True):
            product[:] = maps.take(members, 1) @ (shares[:, None] * profile.take(members, 0))
        return products

    def weigh(self, weights: Array, profile: Array, at: slice = slice(None)) -> Array:
        """Apply regions x contrasts x modes to the profile of some locations: contrasts x those."""
        shares = self.spreading[at].tocsc()
        members = np.split(profile.take(shares.indices, 0), shares.indptr[1:-1])
        parts = np.vstack([own @ region.T for own, region in zip(members, weights, strict=True)])
        # A column for each member of each region, which adds its share of that part to its location.
        entries = shares.data, shares.indices, np.arange(shares.nnz + 1, dtype=np.int32)
        mixing = scipy.sparse.csc_array(entries, (len(profile), shares.nnz))
        return np.ascontiguousarray((mixing @ parts).T)

    @cached_property
    def _members(self) -> list[tuple[Array, Array]]:
        """Each region's locations, and their shares in it."""
        ends = self.pooling.indptr[1:-1]
        members, shares = np.split(self.pooling.indices, ends), np.split(self.pooling.data, ends)
        return list(zip(members, shares, strict=True))


def unit_rows(matrix: "scipy.sparse.sparray") -> "scipy.sparse.csr_array":
    """Scale the rows of a sparse matrix so that each sums to 1."""
    scale = scipy.sparse.diags_array(1 / np.maximum(matrix.sum(1), 1e-12))
    return (scale @ matrix).tocsr().astype(np.float32)


def faded(labels: Array, cells: Cells) -> Arrays:
    """Let parcels of cells fade into their neighbours. Return each one's shares of the locations."""
    kinds, parts = np.unique(labels), []
    for start in range(0, len(kinds), PARCELS_AT_ONCE):
        inside = labels == kinds[start : start + PARCELS_AT_ONCE, None]
        shares = cells.geometry.smooth(inside, FADE_MM)
        shares = np.maximum(shares * (shares >= LEAST_SHARE), LEAST_SHARE * inside)
        parts.append(scipy.sparse.csr_array(shares))
    entries = unit_rows(scipy.sparse.vstack(parts).T)[cells.labels].T.tocoo()
    return {"shares": entries.data, "places": np.array(entries.coords, np.int32)}


def profile_features(profile: Array, regions: Regions) -> Arrays:
    """Keep a profile with its own products, which all folds and contrasts share."""
    products = regions.products(np.ascontiguousarray(profile.T), profile)
    return {"profile": profile.astype(np.float32), "profile products": products}


@dataclass(frozen=True)
class RegionalFit:
    """Weights are regions x contrasts x modes."""

    regions: Regions
    weights: Array
    inner: Array  # folds x the same, each fitted without its fold
    usual: Array  # the training people's mean profile

    def held_out(self, features: Arrays, fold: int, at: slice = slice(None)) -> Array:
        """Return the view of a training person, as contrasts x some locations."""
        unusual = (features["profile"][at] - self.usual[at]) * features["valid"][at, None]
        return self.regions.weigh(self.inner[fold], unusual, at)

    def usual_view(self) -> Array:
        return self.regions.weigh(self.weights, self.usual)


def regional_terms(regions: Regions, example: Example, maps: Array) -> Arrays:
    """Return one session's part in the sums, from its maps less the group's (NaN where unknown)."""
    profile, known = example.feature("profile"), np.isfinite(maps)
    maps, measured = np.where(known, maps, 0), np.asarray(known.any(1))
    # Profiles are summed apart for the sessions that measure different contrasts.
    contrasts = "".join("1" if has else "0" for has in measured)
    return {
        "sessions": np.ones(()),
        "measured": measured,
        "maps": maps,
        "gram": example.feature("profile products"),
        "moments": regions.products(maps, profile),
        f"profiles.{contrasts}": profile,
    }


def fit_regions(regions: Regions, folds: Mapping[int, Arrays]) -> RegionalFit:
    """Regress people's maps on their profiles, from each inner fold's sums of `regional_terms`.

    A fold's own maps enter neither the sums nor the means behind its inner weights, or the next
    regression would trust these weights too much.
    """
    total = added(folds.values())
    usual = np.asarray(sum(section("profiles", total).values()) / total["sessions"], np.float32)
    gram = total["gram"] / total["sessions"] - regions.products(usual.T.copy(), usual)
    ridge = RIDGE * np.einsum("rkk->rk", gram).mean() + 1e-12
    inverse = np.linalg.inv(gram + ridge * np.eye(gram.shape[-1])).astype(np.float32)

    def without(fold: int | None) -> Array:
        part = {} if fold is None else folds.get(fold, {})
        kept: Arrays = {name: values - part.get(name, 0) for name, values in total.items()}
        profiles, covariance = section("profiles", kept), np.zeros_like(kept["moments"])
        # One session has no covariance, and its rounding errors would be scaled up to a view.
        alike = defaultdict(list)  # contrasts, by the sessions that measure them
        for at in np.flatnonzero(kept["measured"] >= 2):
            alike[tuple(has for has in profiles if has[at] == "1")].append(at)
        for kinds, rows in alike.items():
            theirs = reduce(np.add, map(profiles.__getitem__, kinds))
            count = kept["measured"][rows, None]
            means = regions.products(kept["maps"][rows], theirs) / count
            covariance[:, rows] = (kept["moments"][:, rows] - means) / count
        return np.asarray(covariance @ inverse, np.float32)

    inner = np.stack([without(fold) for fold in range(INNER_FOLDS)])
    return RegionalFit(regions, without(None), inner, usual)
