"""Fit methods on sets of members, in parallel, and keep the fits in the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.adaptation import adapt
from rest2task_app.models.contract import FittedParams
from rest2task_app.models.examples import Example
from rest2task_app.models.registry import METHODS
from rest2task_app.runtime.cache import digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.study.store import MethodHandle
from rest2task_app.workflows.cohort import SessionFeatures


@dataclass(frozen=True)
class FitHandle:
    """A fit in the cache, and how to make it if it is not there."""

    method: MethodHandle
    key: str
    people: int
    examples: Sequence[Example] = field(default=(), compare=False)
    start: str | None = None  # the key of a fit to adapt

    @classmethod
    def on(
        cls, method: MethodHandle, members: Sequence[SessionFeatures], start: str | None = None
    ) -> "FitHandle":
        data = [(method.features_key(m.visit), m.maps_key, m.group) for m in members]
        key = digest("fit", method.name, method.options, method.seed, start, data)
        people = len({member.visit.subject for member in members})
        return cls(method, key, people, [member.example(method) for member in members], start)

    @property
    def finished(self) -> "FitHandle":
        """Without the examples, for sending to workers."""
        return FitHandle(self.method, self.key, self.people)

    def open(self) -> FittedParams:
        return FittedParams.from_arrays(self.method.grid.cache.read(self.key))


def fit_all(pool: Pool, fittings: Sequence[FitHandle]) -> None:
    lacking = {f.key: f for f in fittings if not f.method.grid.cache.has(f.key)}
    light = [f for f in lacking.values() if f.start or not METHODS[f.method.name].neural]
    list(pool.map(_fit, light, "Fitting"))
    list(pool.in_turn(_fit, [f for f in lacking.values() if f not in light], "Training"))


def learning_curves(
    saved: Sequence[FitHandle], held_out: Mapping[str, Mapping[int, FitHandle]]
) -> dict[str, Array]:
    """Of each neural method's saved model, or else of its first fold: epochs x (loss, validation)."""
    shown = {label: fits[min(fits)] for label, fits in held_out.items()}
    shown |= {fitting.method.name: fitting for fitting in saved}
    return {
        f"{label}: {stage}": curve
        for label, fitting in shown.items()
        if METHODS[fitting.method.name].neural
        for stage, curve in fitting.method.open().curves(fitting.open()).items()
    }


def _fit(fitting: FitHandle) -> None:
    cache, method = fitting.method.grid.cache, fitting.method.open()

    def fitted(workspace: Workspace) -> Arrays:
        if fitting.start:
            given = FittedParams.from_arrays(cache.read(fitting.start))
            return adapt(method, given, fitting.examples).to_arrays()
        return method.fit(fitting.examples, workspace).to_arrays()

    cache.get_resuming(fitting.key, fitting.method.seed, fitted)
