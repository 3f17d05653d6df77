"""The design matrix of one task run, and the contrasts that it can estimate."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array

LEAD_SECONDS = 24.0  # before the first frame; nilearn's model of the response starts here
TAIL_SECONDS = 30.0  # within which a response has passed
LEAST_SEEN = 0.25  # of a response's peak, which the kept frames must show for it to be measured
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Condition:
    """Events that share a regressor. Times are in seconds."""

    onsets: Array
    durations: Array
    amplitudes: Array
    response: str | None  # as nilearn names it; None leaves the events unconvolved


@dataclass(frozen=True, eq=False)
class RunDesign:
    matrix: pd.DataFrame  # kept frames x regressors, indexed by time
    unseen: frozenset[str]  # conditions whose response falls in censored frames, or after the end

    @property
    def independent(self) -> Array:
        """Columns that span the design, whatever their units."""
        basis, chosen = np.empty((len(self.matrix), 0)), []
        for at, column in enumerate(self._scaled.T):
            for _ in range(2):  # the second pass removes rounding error
                column = column - basis @ (basis.T @ column)
            if (norm := np.linalg.norm(column)) > TOLERANCE:
                basis = np.column_stack([basis, column / norm])
                chosen.append(at)
        return np.array(chosen, int)

    def weights(self, terms: Mapping[str, float]) -> Array | str:
        """A contrast as a weight for each regressor, or why this run cannot estimate it."""
        terms = {name: weight for name, weight in terms.items() if weight}
        if absent := [name for name in terms if name not in self.matrix or name in self.unseen]:
            return f"no usable frame shows {', '.join(absent)}"
        weights = np.array([terms.get(name, 0.0) for name in self.matrix])
        scaled = weights / self._norms
        if (np.abs(self._redundancies @ scaled) > 1e-5 * np.abs(scaled).max()).any():
            return f"the timing of {', '.join(terms)} is that of other regressors"
        return weights

    @cached_property
    def _norms(self) -> Array:
        return np.asarray(np.linalg.norm(self.matrix.to_numpy(), axis=0))

    @property
    def _scaled(self) -> Array:
        return np.asarray(self.matrix.to_numpy() / self._norms)

    @cached_property
    def _redundancies(self) -> Array:
        """The combinations of columns that come to 0, one in each row."""
        _, strengths, directions = np.linalg.svd(self._scaled, full_matrices=False)
        return np.asarray(directions[strengths < TOLERANCE])


def build_design(
    times: Array,
    kept: Array,
    conditions: Mapping[str, Condition],
    nuisance: Mapping[str, Array],
    high_pass: float,
) -> RunDesign:
    """Build responses, nuisance regressors, cosines and a constant. Columns of zeros are left out."""
    from nilearn.glm.first_level import make_first_level_design_matrix

    step = times[1] - times[0]
    longer = times[0] + step * np.arange(len(times) + int(TAIL_SECONDS / step))
    columns, unseen = [], set()
    for name, condition in conditions.items():
        regressors = _responses(name, condition, times)
        cut_short = condition.onsets.min() > times[-1] - TAIL_SECONDS
        peak = (_responses(name, condition, longer) if cut_short else regressors)[name].abs().max()
        if (seen := regressors[name][kept].abs().max()) <= LEAST_SEEN * peak:
            unseen.add(name)
        if seen > 1e-3 * peak:
            columns.append(regressors)
    drift = make_first_level_design_matrix(
        times, drift_model="cosine" if high_pass else None, high_pass=high_pass
    )
    matrix = pd.concat([*columns, pd.DataFrame(dict(nuisance), index=times), drift], axis=1)[kept]
    return RunDesign(matrix.loc[:, matrix.any()].astype(float), frozenset(unseen))


def _responses(name: str, condition: Condition, times: Array) -> pd.DataFrame:
    from nilearn.glm.first_level import compute_regressor

    early = np.maximum(times[0] - LEAD_SECONDS - condition.onsets, 0)
    onsets = np.maximum(condition.onsets, times[0] - LEAD_SECONDS)
    events = np.stack([onsets, condition.durations - early, condition.amplitudes])
    values, names = compute_regressor(
        events[:, events[1] >= 0], condition.response, times, name, min_onset=-LEAD_SECONDS
    )
    return pd.DataFrame(values, index=times, columns=names)
