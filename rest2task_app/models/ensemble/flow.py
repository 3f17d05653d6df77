"""Views for parcels: activity flow (Cole et al. 2016) over a person's connectivity."""

import numpy as np

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.ensemble.views import Viewer, Views
from rest2task_app.models.sample import RestSample
from rest2task_app.signal.rest import Rest

NETWORKS = 17  # only to say which of them drove a prediction
SOFTNESS = (0.5, 2.0, 8.0)  # variances, in units of the mean parcel's, at which a mode passes half


class FlowViews(Views):
    families = (*["flow"] * 3, *["strong links"] * 4, *["amplitude"] * 2)

    @classmethod
    def fit_basis(cls, sample: RestSample) -> Arrays:
        return sample.means(connectivity) | {"networks": sample.networks(NETWORKS)}

    def transform(self, rest: Rest) -> Arrays:
        """How the person differs from the group. A parcel without signal does not differ."""
        return {
            name: np.nan_to_num(values - self.basis[name])
            for name, values in connectivity(rest).items()
        }

    def viewer(self, group: Array) -> Viewer:
        # A link that is weak in everybody varies mostly by noise, so links also count by strength.
        strength = np.sqrt(
            np.abs(self.basis["flow"][1]) * (1 - np.eye(self.grid.size, dtype=np.float32))
        )
        centred = group - group.mean(1, keepdims=True)

        def view(features: Arrays) -> Array:
            strong = features["flow"] * strength
            views = (
                group @ features["flow"],
                centred @ strong,
                (centred * strong[1].sum(0))[None],
                group * features["amplitude"][:, None],
            )
            return np.concatenate(views).transpose(1, 0, 2)

        return view


def connectivity(rest: Rest) -> Arrays:
    """Flow (softness x parcels x parcels) and log amplitudes (slow, fast), NaN where not valid.

    Flow projects a map onto the person's own modes of covariance, each by how strong it is. It is
    the ridge regression of every parcel on all parcels, written as one matrix.
    """
    slow = rest.low_pass @ rest.series
    covariance = (slow.T @ slow).astype(float)
    variances, modes = np.linalg.eigh(covariance / np.diag(covariance)[rest.valid].mean())
    flow = np.stack([(modes * (variances / (variances + soft))) @ modes.T for soft in SOFTNESS])
    flow[:, ~rest.valid] = flow[:, :, ~rest.valid] = np.nan
    spread = np.stack([slow.std(0), np.diff(rest.series, axis=0).std(0)])
    amplitude = np.log(np.where(rest.valid, np.maximum(spread, 1e-6), np.nan))
    amplitude -= np.nanmean(amplitude, 1, keepdims=True)
    return {"flow": flow.astype(np.float32), "amplitude": amplitude.astype(np.float32)}
