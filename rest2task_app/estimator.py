"""`RestToTask`: every method as a scikit-learn estimator, over arrays or images with no BIDS folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from rest2task_app.arrays import Array, Arrays
from rest2task_app.bids.named_maps import agree, contrasts_named, file_of, in_order
from rest2task_app.bids.names import as_label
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
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.matrices import Matrix, is_image
from rest2task_app.signal.rest import LEAST_COVERAGE, Rest
from rest2task_app.stats.scores import Pair, score_fold


class RestToTask(BaseEstimator):  # type: ignore[misc]
    """Predict task maps from resting runs.

    `X` holds one denoised run for each subject: an array of frames x locations, a nibabel image
    or a path, which may be that of either GIFTI hemisphere or of a parcel table. A frame that is NaN
    throughout counts as censored. A DataFrame counts as an array.

    `y` is an array of subjects x contrasts x locations, NaN where there is no value, with an
    optional axis of repeated runs after the subjects. Or it holds for each subject an image of all
    contrasts, or a flat list of images, in which 0 is no value too. Files that name their contrast
    are matched by that name, and those of one name are repeated runs; a subject is refused whose
    contrasts or statistics differ from the model's. All other maps are matched by position.

    Parameters
    ----------
    method
        As `--method`.
    t_r
        Seconds between frames. A CIFTI run states its own.
    mask
        An image of the locations to model, and of the columns of arrays, in the order of nilearn's
        maskers. Without one, arrays are parcels, and images are modelled where most subjects have
        signal.
    preset
        As `--preset`.
    options
        The method's options, as in its table of `--config`.
    contrasts
        A name for each map, as `TASK/NAME` or `NAME`. By default, those in the names of `y`'s
        files, or else `map1` and so on. Where files name their contrasts, this sets only the order.
    stat
        What the maps' values are, for all contrasts or for each. By default, what the files name,
        or else `z`.
    space
        The images' space, as `--space` takes it. By default, that in the names of `X`'s files.
    warm_start
        Keep what an earlier fit learned from rest alone, where the options allow.
    device
        As `--device`.
    random_state
        The seed. From None or a `RandomState`, each fit draws one, which the model's card records.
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
        stat: str | Sequence[str] | None = None,
        space: str | None = None,
        warm_start: bool = False,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method, self.t_r, self.preset, self.options = method, t_r, preset, options
        self.mask, self.contrasts, self.stat, self.space = mask, contrasts, stat, space
        self.warm_start, self.device, self.random_state = warm_start, device, random_state

    def fit(self, X: Sequence[Any], y: Sequence[Any], groups: Sequence[Any] | None = None) -> Self:
        """Train on some subjects.

        Parameters
        ----------
        X
            A resting run for each of three subjects or more: frames x locations, or an image.
        y
            Each subject's task maps: [runs x] contrasts x locations, or images.
        groups
            A label for each subject. Those of one group, such as a family, share an inner fold.
            Give them to scikit-learn's splitter too.
        """
        X, y = _listed(3, X=X, y=y)
        groups = [None] * len(X) if groups is None else _listed(3, X=X, groups=groups)[1]
        seed, space = _seed(self.random_state), self._space(X[0])
        examples, profiles, seen, minutes, steps = [], [], [], [], []
        with using(self.device):
            method, regions = self._fit_basis(X, seed)
            maps, named = _read_maps(y, method.grid)
            contrasts = self._contrasts(named, maps[0].shape[1])
            maps = _aligned(maps, named, contrasts)
            for at, group in enumerate(groups):
                features, rest, known_by = self._features(method, X, at)
                examples.append(_example(features, maps[at], at, group))
                profiles.append(profile(rest, regions).copy)
                seen.append(known_by)
                minutes.append(rest.minutes)
                steps.append(rest.seconds[0])
            fit = method.fit(examples, Workspace(seed))
        card = new_card(
            method,
            asdict(replace(space, kind=method.grid.kind)),
            simulated=False,
            contrasts=_contrast_cards(contrasts, maps),
            denoising=Denoising(),
            sample=_sample_card(minutes, steps),
            random_seed=seed,
        )
        typical = describe_sample(profiles, regions)
        self.bundle_ = Bundle(card, method.grid, method.basis, fit, typical, {}, np.unique(seen))
        return self

    def adapt(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        """Adapt the model to another site's subjects, as the command's `adapt` step does.

        Parameters
        ----------
        X
            A resting run for each of two subjects or more, as in `fit`.
        y
            Each subject's maps of the model's contrasts, as in `fit`.
        """
        check_is_fitted(self)
        X, y = _listed(2, X=X, y=y)
        bundle, maps = self.bundle_, self._measured(y)
        examples, seen, minutes, steps = [], bundle.seen, [], []
        with using(self.device):
            for at, runs in enumerate(maps):
                features, rest, known_by = self._features(bundle.method, X, at)
                examples.append(_example(features, runs, at))
                seen = np.union1d(seen, known_by)
                minutes.append(rest.minutes)
                steps.append(rest.seconds[0])
            fit = adapt(bundle.method, bundle.fit, examples)
        card = new_card(
            bundle.method,
            asdict(Space.of_model(bundle.card)),
            simulated=bundle.card.simulated,
            contrasts=_contrast_cards(bundle.contrasts, maps),
            denoising=bundle.card.denoising,
            sample=_sample_card(minutes, steps),
            random_seed=bundle.card.random_seed,
            adapted_from=bundle.card.id or None,
        )
        self.bundle_ = replace(bundle, card=card, fit=fit, laterality={}, seen=seen)
        return self

    def predict(self, X: Sequence[Any]) -> Any:
        """Predict each subject's maps, which are NaN where the subject has no signal.

        Arrays give an array of subjects x contrasts x locations. Images give a list with one image
        for each subject, which has a map for each contrast.
        """
        (X,) = _listed(1, X=X)
        predicted, grid = self._predict(X), self.bundle_.grid
        if is_image(X[0]):
            names = [contrast.name for contrast in self.bundle_.contrasts]
            return [matrices.as_image(maps, grid, names) for maps in predicted]
        return np.stack([matrices.as_array(maps, grid, np.shape(X[0])[1]) for maps in predicted])

    def score(self, X: Sequence[Any], y: Sequence[Any]) -> float:
        """Return `individual_r`: the mean correlation, once the subjects' mean map is taken off.

        It needs two subjects, so cross-validate with `KFold` and not with `LeaveOneOut`.

        Parameters
        ----------
        X
            A resting run for each of two subjects or more, as in `fit`.
        y
            Each subject's maps of the model's contrasts, as in `fit`. The first run is scored.
        """
        X, y = _listed(1, X=X, y=y)
        predicted, scores = np.array(self._predict(X)), []
        measured = np.array([runs[0] for runs in self._measured(y)])
        for first_runs, maps in zip(measured.swapaxes(0, 1), predicted.swapaxes(0, 1), strict=True):
            having = np.flatnonzero(np.isfinite(first_runs + maps).any(1))
            if len(having) > 1:
                pairs = [Pair(str(at), first_runs[at].copy, maps[at].copy) for at in having]
                scores += [row["individual_r"] for row in score_fold(pairs).rows]
        if not scores:
            raise UsageError(
                "score takes the subjects' mean map off, so it needs two subjects or more with a "
                "map of the same contrast. Hold out several at a time, as KFold does."
            )
        return float(np.mean(scores))

    def save(self, folder: str | os.PathLike[str]) -> Self:
        """Write the model as a bundle, which the command takes as `--model`."""
        check_is_fitted(self)
        self.bundle_ = save_bundle(Path(folder).expanduser(), self.bundle_)
        return self

    @classmethod
    def load(cls, folder: str | os.PathLike[str], t_r: float | None = None) -> Self:
        """Open a model's folder, of `save` or of the command, with the parameters that made it.

        `t_r` is that of the training runs unless it is given. Models of 0.2.0 do not state theirs.
        """
        bundle = load_bundle(Path(folder).expanduser())
        card = bundle.card
        space, stats = Space.of_model(card), [contrast.stat for contrast in card.contrasts]
        model = cls(
            card.method,
            t_r or card.sample.repetition_time,
            mask=matrices.mask_of(bundle.grid),
            options=card.options,
            contrasts=[str(c).removeprefix(f"{UNSPECIFIED}/") for c in bundle.contrasts],
            stat=stats[0] if len(set(stats)) == 1 else stats,
            space=None if space.template == UNSPECIFIED else str(space),
            random_state=card.random_seed,
        )
        model.bundle_ = bundle
        return model

    def _fit_basis(self, X: list[Any], seed: int) -> tuple[Method, Array]:
        """Learn from the rest alone. Also return the regions of the connectivity profiles."""
        if self.method not in METHODS or self.preset not in PRESETS:
            raise UsageError(f"method is one of {list(METHODS)}, and preset one of {PRESETS}.")
        kind = METHODS[self.method]
        options = options_of(self.method, self.preset, {self.method: self.options or {}}, "options")
        if self.warm_start and hasattr(self, "bundle_"):
            earlier = self.bundle_.method
            if earlier.features_id(earlier.options) == kind.features_id(options):
                return kind(earlier.grid, earlier.basis, options), self.bundle_.typical["regions"]
        chosen = sampled(len(X), seed)
        grid = self._grid(X, chosen)
        if reason := kind.check_grid(grid, options):
            volumes = f"{self.method} takes volumes: NIfTI images, or arrays with a mask."
            raise UsageError(volumes if kind.neural else reason)

        def each(function: Callable[[Rest], Any]) -> Iterator[Any]:
            return (function(self._rest(X, at, grid)[0]) for at in chosen)

        sample = RestSample(grid, each, Workspace(seed))
        return kind(grid, kind.fit_basis(sample, options), options), sample.regions

    def _grid(self, X: list[Any], chosen: Sequence[int]) -> Grid:
        if self.mask is not None:
            return matrices.grid_of_mask(self.mask)
        with _blaming("X[0]"):
            if is_image(X[0]):
                lattice = Matrix.of_image(X[0]).grid.whole()
            else:
                lattice = matrices.parcel_grid(matrices.as_numbers(X[0]).shape[-1])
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

    def _measured(self, y: list[Any]) -> list[Array]:
        """Return each subject's runs x the model's contrasts x locations."""
        return _aligned(*_read_maps(y, self.bundle_.grid), self.bundle_.contrasts)

    def _space(self, run: Any) -> Space:
        named = Space.of(file_of(run))
        space = named.described_by(self.space) if self.space else named
        return replace(space, template=space.template or UNSPECIFIED)

    def _contrasts(self, named: Sequence[Sequence[Contrast]], count: int) -> list[Contrast]:
        """Name the contrasts by the parameters, else by the files, else by their `count`."""
        of_files = next(filter(None, named), [])
        if self.contrasts is not None:
            names = [self.contrasts] if isinstance(self.contrasts, str) else self.contrasts
            labels = [name.rpartition("/")[::2] for name in names]
            keys = [(as_label(task) or UNSPECIFIED, as_label(name)) for task, name in labels]
        elif of_files:
            keys = list(dict.fromkeys(contrast.key for contrast in of_files))
        else:
            keys = [(UNSPECIFIED, f"map{number + 1}") for number in range(count)]
        count = len({contrast.key for contrast in of_files}) or count
        if not count == len(keys) == len({key for key in keys if key[1]}):
            raise UsageError(f"contrasts needs {count} different names, one for each map.")
        stats = [self.stat] * count if isinstance(self.stat, str | None) else list(self.stat)
        if len(stats) != count:
            raise UsageError(f"stat needs one name, or {count}: one for each map.")
        return [
            _completed(Contrast(*key, as_label(stat or "") or UNSPECIFIED), of_files)
            for key, stat in zip(keys, stats, strict=True)
        ]


def _completed(contrast: Contrast, of_files: Sequence[Contrast]) -> Contrast:
    """Take a task and a statistic that were not given from the files. The last resort is `z`."""
    named = next((other for other in of_files if agree(contrast, other)), contrast)
    task = named.task if contrast.task == UNSPECIFIED else contrast.task
    stat = named.stat if contrast.stat == UNSPECIFIED else contrast.stat
    return Contrast(task, contrast.name, "z" if stat == UNSPECIFIED else stat)


def _contrast_cards(contrasts: Sequence[Contrast], maps: Sequence[Array]) -> list[ContrastCard]:
    owners = np.sum([np.isfinite(runs).any((0, 2)) for runs in maps], 0).tolist()
    return [
        ContrastCard(**asdict(contrast), people=count)
        for contrast, count in zip(contrasts, owners, strict=True)
    ]


def _sample_card(minutes: Sequence[float], steps: Sequence[float]) -> SampleCard:
    return SampleCard.of(len(minutes), minutes, steps, input_tasks=[], denoised_upstream=True)


def _seed(random_state: object) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if not (isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32):
        raise UsageError(
            f"random_state is {random_state!r}. Give a whole number from 0 to 2**32 - 1, a "
            "numpy RandomState, or None."
        )
    return int(random_state)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name} cannot be used: {error}") from error


def _read_maps(y: Sequence[Any], grid: Grid) -> tuple[list[Array], list[list[Contrast]]]:
    """Return each subject's maps in the given order, and the contrasts that their files name."""
    maps, named = [], []
    for at, given in enumerate(y):
        with _blaming(f"y[{at}]"):
            maps.append(matrices.maps_of(given, grid))
            named.append(contrasts_named(matrices.images_in(given), maps[-1].shape[1]))
    return maps, named


def _aligned(
    maps: Sequence[Array], named: Sequence[Sequence[Contrast]], contrasts: Sequence[Contrast]
) -> list[Array]:
    """Return each subject's runs x contrasts x locations, in the order of `contrasts`."""
    subjects = []
    for at, (given, names) in enumerate(zip(maps, named, strict=True)):
        with _blaming(f"y[{at}]"):
            runs = in_order(given[0], names, contrasts) if names else given
            if runs.shape[1] != len(contrasts):
                raise InputError(f"{len(contrasts)} maps are needed, and it has {runs.shape[1]}")
            if np.isnan(runs).all():
                raise InputError("its maps have no value in the model's locations")
        subjects.append(runs)
    return subjects


def _example(features: Arrays, maps: Array, at: int, group: object = None) -> Example:
    subject, runs = f"{at:06d}", np.where(features["valid"], maps, np.nan)
    return Example(subject if group is None else str(group), features.copy, runs.copy, subject)


def _listed(fewest: int, **arguments: Any) -> list[list[Any]]:
    """Refuse unless each of `X`, `y` and so on has an entry for each of enough subjects."""
    lists = {name: _entries(name, argument) for name, argument in arguments.items()}
    counts = {len(entries) for entries in lists.values()}
    if len(counts) > 1 or min(counts) < fewest:
        found = " and ".join(f"{name} has {len(entries)}" for name, entries in lists.items())
        raise UsageError(f"Give one entry for each of {fewest} subjects or more; {found}.")
    return list(lists.values())


def _entries(name: str, argument: Any) -> list[Any]:
    """List an argument's entry for each subject. Those of a DataFrame are its rows."""
    if is_image(argument):
        raise UsageError(f"{name} is a single image. Give a list, even of one subject: [image].")
    if isinstance(argument, Mapping | Set) or not isinstance(argument, Iterable):
        raise UsageError(
            f"{name} is of type {type(argument).__name__}. Give a list or an array, with an entry "
            "for each subject."
        )
    if name == "X" and getattr(argument, "ndim", None) == 2:
        raise UsageError(
            f"X has the shape {np.asarray(argument).shape}. Give subjects x frames x locations, or a list "
            "of runs, even of one: [run]."
        )
    entries = list(np.asarray(argument) if hasattr(argument, "columns") else argument)
    if len({tuple(entry.columns) for entry in entries if hasattr(entry, "columns")}) > 1:
        raise InputError(
            f"The DataFrames of {name} differ in their columns, which are matched by position. "
            "Give all the same columns in the same order."
        )
    return entries
