"""Views for parcels: activity flow (Cole et al. 2016) over a person's connectivity."""

from functools import cached_property

import numpy as np
import scipy

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.regional import Regions, profile_features, unit_rows
from rest2task_app.models.ensemble.views import REGIONAL, Views, WrittenViews, listing
from rest2task_app.models.sample import RestSample, means
from rest2task_app.runtime.device import one_thread
from rest2task_app.signal.networks import top_eigenvectors
from rest2task_app.signal.rest import Rest

FAMILIES = ("strong links", "amplitude", REGIONAL)
NETWORKS = 17  # only to say which of them drove a prediction
SOFTNESS = (0.5, 2.0, 8.0)  # variances, in units of the mean parcel's, at which a mode passes half
MODES = 12  # in a profile
OWN_SHARE = 0.05  # of a parcel in its own region; the rest is the parcels that flow into it


class FlowViews(Views):
    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        usual = means(sample.each(connectivity))
        with one_thread():
            modes = top_eigenvectors(usual.pop("covariance"), MODES)[1]
        return usual | {"networks": sample.networks(NETWORKS), "modes": modes} | listing(FAMILIES)

    @cached_property
    def _links(self) -> Array:
        """The group's flow from each parcel to the others."""
        return between_parcels(self.basis["flow"][1])

    @cached_property
    def regions(self) -> Regions:
        own = scipy.sparse.eye_array(self.grid.size, format="csr", dtype=np.float32)
        linked = unit_rows(scipy.sparse.csr_array(self._links.clip(0)))
        return Regions(unit_rows(OWN_SHARE * own + (1 - OWN_SHARE) * linked), own)

    def transform(self, rest: Rest) -> Arrays:
        """How the person differs from the group. A parcel without signal does not differ."""
        own = connectivity(rest)
        features = {
            name: np.nan_to_num(own[name] - self.basis[name]) for name in ("flow", "amplitude")
        }
        if self.uses(REGIONAL):
            features |= profile_features(features["flow"][1] @ self.basis["modes"].T, self.regions)
        return features

    def prepare(self, group: Array) -> Arrays:
        # A link that is weak in everybody varies mostly by noise, so links also count by strength.
        return {"group": group, "strength": np.sqrt(np.abs(self._links))}

    def of(self, prepared: Arrays, features: Arrays) -> WrittenViews:
        group, strong = prepared["group"], features["flow"] * prepared["strength"]
        centred = group - group.mean(1, keepdims=True)
        views = {
            "strong links": [*centred @ strong, centred * strong[1].sum(0)],
            "amplitude": [*group * features["amplitude"][:, None]],
        }
        if self.uses("flow"):  # format 1: the strong links say all that it does
            views["flow"] = [*group @ features["flow"]]
        return WrittenViews(np.stack(self.in_order(views), 1, dtype=np.float32))


def connectivity(rest: Rest) -> Arrays:
    """Covariance, flow (softness x parcels x parcels) and log amplitudes (slow, fast).

    Flow projects a map onto the person's own modes of covariance, each by how strong it is. It is
    the ridge regression of every parcel on all parcels, written as one matrix. All are NaN where
    the rest is not valid.
    """
    slow = rest.low_pass @ rest.series
    covariance = (slow.T @ slow).astype(float)
    covariance /= np.diag(covariance)[rest.valid].mean()
    variances, modes = np.linalg.eigh(covariance)
    flow = np.stack([(modes * (variances / (variances + soft))) @ modes.T for soft in SOFTNESS])
    for links in (covariance, *flow):
        links[~rest.valid] = links[:, ~rest.valid] = np.nan
    spread = np.stack([slow.std(0), np.diff(rest.series, axis=0).std(0)])
    amplitude = np.log(np.where(rest.valid, np.maximum(spread, 1e-6), np.nan))
    amplitude -= np.nanmean(amplitude, 1, keepdims=True)
    arrays = {"covariance": covariance, "flow": flow, "amplitude": amplitude}
    return {name: values.astype(np.float32) for name, values in arrays.items()}


def between_parcels(flow: Array) -> Array:
    """Leave out each parcel's flow to itself."""
    return np.asarray(flow * (1 - np.eye(len(flow), dtype=np.float32)))
