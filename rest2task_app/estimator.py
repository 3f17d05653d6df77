"""`RestToTask`: every method as a scikit-learn estimator, over arrays or images with no BIDS folder."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.names import BidsFile, as_label, parse
from rest2task_app.bids.spaces import UNSPECIFIED, Space
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.adaptation import adapt
from rest2task_app.models.bundle import Bundle, load_bundle, new_card, save_bundle
from rest2task_app.models.card import ContrastCard, SampleCard
from rest2task_app.models.config import options_of
from rest2task_app.models.contract import Method
from rest2task_app.models.examples import Example
from rest2task_app.models.registry import METHODS
from rest2task_app.models.sample import RestSample, common_mask, sampled
from rest2task_app.models.typicality import describe_sample, profile
from rest2task_app.runtime.device import using
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.settings import PRESETS, Denoising
from rest2task_app.signal import matrices
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.matrices import Matrix, is_image
from rest2task_app.signal.rest import LEAST_COVERAGE, Rest
from rest2task_app.stats.scores import Pair, score_fold


class RestToTask(BaseEstimator):  # type: ignore[misc]
    """Predict task maps from resting runs.

    `X` holds one denoised run for each subject: an array of frames x locations, a nibabel image
    or a path. A frame that is NaN throughout counts as censored.

    `y` is an array of subjects x contrasts x locations, NaN where there is no value, with an
    optional axis of repeated runs after the subjects. Or it holds for each subject an image of all
    contrasts, or a list of images.

    Parameters
    ----------
    method, preset, device
        As the command's options.
    t_r
        Seconds between frames. A CIFTI run states its own.
    mask
        An image of the locations to model, and of the columns of arrays. Without one, arrays are
        parcels, and images are modelled where most subjects have signal.
    options
        The method's options, as in its table of `--config`.
    contrasts, stat
        A name for each map, as `TASK/NAME` or `NAME`, and what its values are. By default, those
        in the names of `y`'s files, or else `map1` and so on, and `z`.
    space
        The images' template, for the command. By default, that in the names of `X`'s files.
    warm_start
        Keep what an earlier fit learned from rest alone, where the options allow.
    """

    def __init__(
        self,
        method: str = "ensemble",
        t_r: float | None = None,
        *,
        mask: Any = None,
        preset: str = "paper",
        options: Mapping[str, Any] | None = None,
        contrasts: Sequence[str] | None = None,
        stat: str | None = None,
        space: str | None = None,
        warm_start: bool = False,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.method, self.t_r, self.preset, self.options = method, t_r, preset, options
        self.mask, self.contrasts, self.stat, self.space = mask, contrasts, stat, space
        self.warm_start, self.device, self.random_state = warm_start, device, random_state

    def fit(self, X: Sequence[Any], y: Sequence[Any], groups: Sequence[Any] | None = None) -> Self:
        """Train on some subjects. Those of one group, such as a family, share an inner fold."""
        X, y, groups = _listed(3, X, y, [None] * len(y) if groups is None else groups)
        examples, profiles, seen, minutes, steps = [], [], [], [], []
        with using(self.device):
            method, regions = self._fit_basis(X)
            maps = _read_maps(y, method.grid)
            contrasts = self._contrasts(y[0], maps)
            for at, group in enumerate(groups):
                features, rest, known_by = self._features(method, X, at)
                examples.append(_example(features, maps[at], at, group))
                profiles.append(profile(rest, regions).copy)
                seen.append(known_by)
                minutes.append(rest.minutes)
                steps.append(rest.seconds[0])
            fit = method.fit(examples, Workspace(self.random_state))
        card = new_card(
            method,
            asdict(self._space(X[0], method.grid)),
            simulated=False,
            contrasts=contrasts,
            denoising=Denoising(),
            sample=SampleCard.of(len(X), minutes, steps, input_tasks=[], denoised_upstream=True),
            random_seed=self.random_state,
        )
        typical = describe_sample(profiles, regions)
        self.bundle_ = Bundle(card, method.grid, method.basis, fit, typical, {}, np.unique(seen))
        return self

    def adapt(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        """Adapt the model to another site's subjects, as the command's `adapt` step does."""
        check_is_fitted(self)
        (X, y), bundle, examples, seen = _listed(2, X, y), self.bundle_, [], self.bundle_.seen
        with using(self.device):
            for at, maps in enumerate(_read_maps(y, bundle.grid, len(bundle.contrasts))):
                features, _, known_by = self._features(bundle.method, X, at)
                examples.append(_example(features, maps, at))
                seen = np.union1d(seen, known_by)
            fit = adapt(bundle.method, bundle.fit, examples)
        changes = {"cross_validation": None, "adapted_from": bundle.card.id or None}
        card = bundle.card.model_copy(update=changes)
        self.bundle_ = replace(bundle, card=card, fit=fit, laterality={}, seen=seen)
        return self

    def predict(self, X: Sequence[Any]) -> Any:
        """Predict each subject's maps, which are NaN where the subject has no signal.

        Arrays give an array of subjects x contrasts x locations. Images give a list with one image
        for each subject, which has a map for each contrast.
        """
        (X,) = _listed(1, X)
        predicted, grid = self._predict(X), self.bundle_.grid
        if is_image(X[0]):
            return [matrices.as_image(maps, grid, self.bundle_.contrasts) for maps in predicted]
        return np.stack([matrices.as_array(maps, grid, np.shape(X[0])[1]) for maps in predicted])

    def score(self, X: Sequence[Any], y: Sequence[Any]) -> float:
        """Return `individual_r`: the mean correlation, once the subjects' mean map is taken off."""
        X, y = _listed(2, X, y)
        predicted, scores = np.array(self._predict(X)), []
        repeats = _read_maps(y, self.bundle_.grid, predicted.shape[1])
        measured = np.array([runs[0] for runs in repeats])
        for first_runs, maps in zip(measured.swapaxes(0, 1), predicted.swapaxes(0, 1), strict=True):
            having = np.flatnonzero(np.isfinite(first_runs + maps).any(1))
            if len(having) > 1:
                pairs = [Pair(str(at), first_runs[at].copy, maps[at].copy) for at in having]
                scores += [row["individual_r"] for row in score_fold(pairs).rows]
        return float(np.mean(scores))

    def save(self, folder: str | os.PathLike[str]) -> Self:
        """Write the model as a bundle, which the command takes as `--model`."""
        check_is_fitted(self)
        self.bundle_ = save_bundle(Path(folder).expanduser(), self.bundle_)
        return self

    @classmethod
    def load(cls, folder: str | os.PathLike[str], t_r: float | None = None) -> Self:
        """Open a bundle of `save` or of the command. `t_r` is the training runs' unless it is given."""
        bundle = load_bundle(Path(folder).expanduser())
        card = bundle.card
        t_r = t_r or card.sample.repetition_time
        model = cls(card.method, t_r, options=card.options, random_state=card.random_seed)
        model.bundle_ = bundle
        return model

    def _fit_basis(self, X: list[Any]) -> tuple[Method, Array]:
        """Learn from the rest alone. Also return the regions of the connectivity profiles."""
        if self.method not in METHODS or self.preset not in PRESETS:
            raise UsageError(f"method is one of {list(METHODS)}, and preset one of {PRESETS}.")
        kind = METHODS[self.method]
        options = options_of(self.method, self.preset, {self.method: self.options or {}}, "options")
        if self.warm_start and hasattr(self, "bundle_"):
            earlier = self.bundle_.method
            if earlier.features_id(earlier.options) == kind.features_id(options):
                return kind(earlier.grid, earlier.basis, options), self.bundle_.typical["regions"]
        chosen = sampled(len(X), self.random_state)
        grid = self._grid(X, chosen)
        if kind.check_grid(grid, options):
            raise UsageError(f"{self.method} takes volumes: NIfTI images, or arrays with a mask.")

        def each(function: Callable[[Rest], Any]) -> Iterator[Any]:
            return (function(self._rest(X, at, grid)[0]) for at in chosen)

        sample = RestSample(grid, each, Workspace(self.random_state))
        return kind(grid, kind.fit_basis(sample, options), options), sample.regions

    def _grid(self, X: list[Any], chosen: Sequence[int]) -> Grid:
        if self.mask is not None:
            mask = Matrix.of_image(self.mask)
            return mask.grid.subset(mask.values[0] >= 0.5)
        first = X[0]
        lattice = (
            Matrix.of_image(first).grid.whole()
            if is_image(first)
            else matrices.parcel_grid(np.shape(first)[-1])
        )
        usable = [self._rest(X, at, lattice, 0)[0].valid for at in chosen]
        return lattice.subset(common_mask(usable))

    def _rest(
        self, X: list[Any], at: int, grid: Grid, least: float = LEAST_COVERAGE
    ) -> tuple[Rest, Array]:
        with _blaming(f"X[{at}]"):
            rest, known_by = matrices.rest_of(X[at], grid, self.t_r)
            if not rest.valid.any() or rest.valid.mean() < least:
                raise InputError(f"it has signal in only {rest.valid.mean():.0%} of the locations")
        return rest, known_by

    def _features(self, method: Method, X: list[Any], at: int) -> tuple[Arrays, Rest, Array]:
        rest, known_by = self._rest(X, at, method.grid)
        if len(rest.series) < method.fewest_frames:
            raise InputError(
                f"X[{at}] is too short: {method.name} needs {method.fewest_frames} frames."
            )
        return method.features(rest), rest, known_by

    def _predict(self, X: list[Any]) -> list[Array]:
        check_is_fitted(self)
        method, fit = self.bundle_.method, self.bundle_.fit
        with using(self.device):
            return [method.predict(fit, self._features(method, X, at)[0]) for at in range(len(X))]

    def _space(self, run: Any, grid: Grid) -> Space:
        named = replace(Space.of(_named(run)), kind=grid.kind)
        return replace(named, template=as_label(self.space or "") or named.template or UNSPECIFIED)

    def _contrasts(self, first: Any, maps: Sequence[Array]) -> list[ContrastCard]:
        """Name the contrasts, after the first subject's files unless names are given."""
        owners = np.sum([np.isfinite(runs).any((0, 2)) for runs in maps], 0).tolist()
        files = list(map(_named, matrices.images_in(first)))
        names = [f"{f.get('task') or ''}/{f.get('contrast')}" for f in files if f.get("contrast")]
        if self.contrasts is not None:
            names = list(self.contrasts)
        elif len(set(names)) != len(owners):
            names = [f"map{number + 1}" for number in range(len(owners))]
        labels = [tuple(map(as_label, name.rpartition("/")[::2])) for name in names]
        if not len(owners) == len(labels) == len({label for label in labels if label[1]}):
            raise UsageError(f"contrasts needs {len(owners)} different names, one for each map.")
        stat = as_label(self.stat or (files and files[0].get("stat")) or "z")
        return [
            ContrastCard(task=task or UNSPECIFIED, name=name, stat=stat, people=count)
            for (task, name), count in zip(labels, owners, strict=True)
        ]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name} cannot be used: {error}") from error


def _read_maps(y: Sequence[Any], grid: Grid, contrasts: int | None = None) -> list[Array]:
    """Return each subject's runs x contrasts x locations. All need the first one's contrasts."""
    subjects = []
    for at, given in enumerate(y):
        with _blaming(f"y[{at}]"):
            maps = matrices.maps_of(given, grid)
            contrasts = contrasts or maps.shape[1]
            if maps.shape[1] != contrasts or np.isnan(maps).all():
                raise InputError(
                    f"{contrasts} maps with values are needed, and it has {maps.shape[1]}"
                )
        subjects.append(maps)
    return subjects


def _example(features: Arrays, maps: Array, at: int, group: object = None) -> Example:
    subject, runs = f"{at:06d}", np.where(features["valid"], maps, np.nan)
    return Example(subject if group is None else str(group), features.copy, runs.copy, subject)


def _listed(fewest: int, *columns: Any) -> list[list[Any]]:
    """Refuse unless each of `X`, `y` and so on has an entry for each of enough subjects."""
    counts = [0 if is_image(column) else len(column) for column in columns]
    if len(set(counts)) > 1 or counts[0] < fewest:
        raise UsageError(
            f"Give lists with one entry for each of {fewest} subjects or more, not {counts}."
        )
    return list(map(list, columns))


def _named(image: Any) -> BidsFile:
    """Parse the name of the file that a run or map came from, if there is one."""
    name = image.get_filename() if hasattr(image, "get_filename") else image
    return parse(Path(name if is_image(name) else ""))
