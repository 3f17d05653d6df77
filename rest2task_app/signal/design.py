"""The design matrix of one task run, and the contrasts that it can estimate."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.signal.responses import Condition, regressors

CONSTANT = "constant"
TAIL_SECONDS = 30.0  # within which a response has passed
LEAST_SEEN = 0.25  # of a response's peak, which the kept frames must show for it to be measured
MOST_FILTERED = 0.6  # of a condition's variance, which the drift may take
# Factors by which the rest of the design may raise the variance of a contrast.
MOST_INFLATION = 100.0
MOST_BY_BASELINE = 30.0  # through the baseline alone; rapid events at a steady pace reach 20
MOST_IN_FILLED_RUN = 4.0  # for the median condition; it is about 2 with fixation blocks, 5 without
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class RunDesign:
    matrix: pd.DataFrame  # kept frames x regressors, indexed by time
    conditions: list[str]
    unseen: frozenset[str]  # conditions whose response falls in censored frames, or after the end
    nuisance: frozenset[str]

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

    def weakness(self, weights: Array) -> str | None:
        """Say why a contrast that can be estimated would be little but noise, if it would.

        The baseline is judged without the confounds, so that people with the same events get the
        same contrasts.
        """
        terms = ", ".join(self.matrix.columns[weights != 0])
        whole, planned, baseline_known, uncorrelated = self._variances(weights)
        total = weights[self.matrix.columns.isin(self.conditions)].sum()
        if abs(total) > 0.01 * np.abs(weights).sum() and (
            self.is_filled or planned > MOST_BY_BASELINE * baseline_known
        ):
            return f"the events leave next to no baseline to compare {terms} with"
        if whole > MOST_INFLATION * uncorrelated:
            return f"the timing of {terms} is nearly that of other regressors"
        return None

    @cached_property
    def is_filled(self) -> bool:
        """Whether the conditions add up to nearly a constant, which leaves none a baseline."""
        inflations = []
        for name in set(self.conditions).intersection(self.matrix):
            _, planned, *ideals = self._variances(1.0 * (self.matrix.columns == name))
            inflations.append(planned / max(ideals))
        return bool(inflations and np.median(inflations) > MOST_IN_FILLED_RUN)

    def _variances(self, weights: Array) -> list[float]:
        """A contrast's variance by each of `_covariances`, and if no regressors were correlated."""
        variances = [weights @ covariance @ weights for covariance in self._covariances]
        return [*variances, np.sum(weights**2 / self._spreads)]

    @cached_property
    def _norms(self) -> Array:
        return np.asarray(np.linalg.norm(self.matrix.to_numpy(), axis=0))

    @property
    def _scaled(self) -> Array:
        return np.asarray(self.matrix.to_numpy() / self._norms)

    @cached_property
    def _spreads(self) -> Array:
        """Each column's sum of squares about its mean."""
        return np.asarray(np.maximum(len(self.matrix) * self.matrix.to_numpy().var(0), 1e-12))

    @cached_property
    def _redundancies(self) -> Array:
        """The combinations of columns that come to 0, one in each row."""
        _, strengths, directions = np.linalg.svd(self._scaled, full_matrices=False)
        return np.asarray(directions[strengths < TOLERANCE])

    @cached_property
    def _covariances(self) -> list[Array]:
        """Of the estimates in white noise: as they are, without confounds, and without the constant too."""
        covariances = []
        for omitted in ((), self.nuisance, (*self.nuisance, CONSTANT)):
            columns = self._scaled * ~self.matrix.columns.isin(omitted)
            solver = np.linalg.pinv(columns, TOLERANCE) / self._norms[:, None]
            covariances.append(solver @ solver.T)
        return covariances


def build_design(
    times: Array,
    kept: Array,
    conditions: Mapping[str, Condition],
    nuisance: Mapping[str, Array],
    high_pass: float,
) -> RunDesign:
    """Build responses, nuisance regressors, cosines and a constant. Columns of zeros are left out."""
    step = frame_step(times)
    tail = times[-1] + np.arange(0, TAIL_SECONDS, min(step, 1))
    columns, unseen = [], set()
    for name, condition in conditions.items():
        responses = regressors(condition, times, step)
        peak = np.abs([*responses[""], *regressors(condition, tail, step)[""]]).max()
        if (seen := np.abs(responses[""][kept]).max()) <= LEAST_SEEN * peak:
            unseen.add(name)
        if condition.course is not None:
            responses[""] = condition.course
        if seen > 1e-3 * peak:
            columns += [(name + ending, column) for ending, column in responses.items()]
    columns += nuisance.items()
    columns += [(f"drift_{k + 1}", c) for k, c in enumerate(_cosines(times, high_pass).T)]
    names, values = zip(*columns, (CONSTANT, np.ones(len(times))), strict=True)
    matrix = pd.DataFrame(np.column_stack(values), times, names, float)[kept]
    return RunDesign(
        matrix.loc[:, matrix.any()], list(conditions), frozenset(unseen), frozenset(nuisance)
    )


def sparing_cutoff(times: Array, conditions: Collection[Condition], high_pass: float) -> float:
    """Lower a cutoff, in Hz, until the drift leaves each condition much of its variance.

    Blocks of a minute or more would otherwise be filtered out. The slowest cosine always stays.
    """
    step, cosines = frame_step(times), _cosines(times, high_pass)
    basis = np.linalg.qr(cosines - cosines.mean(0))[0]
    count = cosines.shape[1]
    for condition in conditions:
        response = regressors(condition, times, step)[""]
        response -= response.mean()
        taken = np.cumsum((response @ basis) ** 2)
        count = min(count, max(1, int(np.sum(taken <= MOST_FILTERED * (response @ response)))))
    return high_pass if count == cosines.shape[1] else (count + 0.5) / (2 * len(times) * step)


def frame_step(times: Array) -> float:
    """Return the mean number of seconds from one frame to the next."""
    return float(times[-1] - times[0]) / max(len(times) - 1, 1)


def _cosines(times: Array, high_pass: float) -> Array:
    """Frames x the cosines slower than `high_pass` Hz. At regular times they are nilearn's."""
    frames, step = len(times), frame_step(times)
    orders = 1 + np.arange(min(frames - 1, int(2 * frames * step * high_pass + 1e-9)))
    position = ((times - times[0]) / step + 0.5) / frames
    return np.asarray(np.sqrt(2 / frames) * np.cos(np.pi * np.outer(position, orders)))
