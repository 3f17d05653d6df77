"""Build the model of one task run from its header, events and confounds, before its data are read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids import trial_types
from rest2task_app.bids.event_units import check_units
from rest2task_app.bids.events import Events
from rest2task_app.bids.measured import Recipe, RunEntities, run_entities
from rest2task_app.bids.runs import Run
from rest2task_app.bids.task_runs import confound_names, read_motion, read_nuisance
from rest2task_app.bids.terms import Contrast, Terms, rows_of
from rest2task_app.bids.timing import frame_times
from rest2task_app.bids.variables import Variables
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import steady_frames
from rest2task_app.signal.design import RunDesign, build_design, frame_step, sparing_cutoff
from rest2task_app.signal.glm import check_smoothable
from rest2task_app.signal.images import Image, open_image
from rest2task_app.signal.motion import displacement_of

FEWEST_FREE_FRAMES = 10  # left after the regressors have taken theirs


class UnusableRunError(Exception):
    """A sound run that cannot be modelled. It is left out, and the subject's other runs are used."""


@dataclass(frozen=True, eq=False)
class RunModel:
    """The first-level model of one task run."""

    files: Run
    events: Path
    image: Image
    start: float
    seconds: float  # that the kept frames span
    kept: Array  # for each frame
    design: RunDesign
    responses: dict[str, str | None]  # of each condition
    nuisance: list[str]
    contrasts: dict[str, Array]  # weights over the regressors; an F contrast has rows of them
    assumptions: list[str]  # that hold for any run with such files
    warnings: list[str]  # what was left out of this run's model, and why

    @property
    def entities(self) -> RunEntities:
        return run_entities(self.files.bold)

    @property
    def sources(self) -> list[Path]:
        files = self.files
        return [p for p in (files.bold.path, files.mask, files.confounds, self.events) if p]

    @property
    def notes(self) -> list[str]:
        return [*self.assumptions, *self.warnings]

    @property
    def contrast_rows(self) -> dict[str, Array]:
        """Each t contrast, and each row of an F contrast."""
        return {
            name if weights.ndim == 1 else f"{name} (F, row {number})": row
            for name, weights in self.contrasts.items()
            for number, row in enumerate(np.atleast_2d(weights), 1)
        }


@dataclass(frozen=True, eq=False)
class _Draft:
    """Some terms with their design, and how well it estimates each contrast."""

    terms: Terms
    design: RunDesign
    nuisance: list[str]
    notes: list[str]

    @property
    def weights(self) -> dict[str, Array | str]:
        """Each contrast's weights, or why it cannot be estimated."""
        return {name: _weights(self.design, c) for name, c in self.terms.contrasts.items()}

    @property
    def weak(self) -> dict[str, str]:
        """The t contrasts that would be little but noise, each with the reason."""
        return {
            name: reason
            for name, weights in self.weights.items()
            if not isinstance(weights, str) and weights.ndim == 1
            if (reason := self.design.weakness(weights))
        }

    @property
    def poor(self) -> set[str]:
        """The contrasts of conditions that the run shows, and yet estimates badly or not at all."""
        return set(self.weak) | {
            name
            for name, weights in self.weights.items()
            if isinstance(weights, str)
            and not self.design.unseen.intersection(*rows_of(self.terms.contrasts[name]))
        }


def model_run(
    root: Path, run: Run, events: Events, recipe: Recipe, task_types: Collection[str]
) -> RunModel:
    """Build a run's design and contrasts.

    `root` is the preprocessed dataset, and `task_types` are the trial types that get maps in any
    run of the task.
    """
    image = _checked_image(run, recipe)
    timing = frame_times(run, image, root)
    times, step = timing.times, frame_step(timing.times)
    kept = _kept_frames(run, image.frames, step, recipe)
    check_units(events, image.frames, times[-1] - timing.start + step)
    confounds = confound_names(run) if recipe.model else []
    variables = partial(
        Variables, events, times, confounds, partial(read_nuisance, run, len(times))
    )
    drafted = partial(_draft, run, events, recipe, times, kept)
    if recipe.model:
        draft = drafted(recipe.model.terms(variables()))
    else:
        draft = _default_draft(drafted, variables, events, task_types)

    # A weak contrast that a stats model asks for is given, as its statistics are valid.
    weak = draft.weak
    weights = draft.weights | ({} if recipe.model else weak)
    contrasts = {name: row for name, row in weights.items() if not isinstance(row, str)}
    lost = [f"no contrast '{n}', as {why}" for n, why in weights.items() if n not in contrasts]
    if not contrasts:
        raise UnusableRunError(
            f"{events.path} gives {'; '.join(lost) or 'no condition of interest'}. Check the "
            "events, and any stats model's names."
        )
    warnings = [*events.notes, *lost]
    warnings += [f"contrast '{n}' has little power, as {weak[n]}" for n in weak if n in contrasts]
    if weak and draft.design.is_filled and not recipe.model:
        warnings.append("if one of the trial types is the baseline, rename it to baseline")
    if late := int((events.onsets > times[-1]).sum()):
        warnings.append(f"{late} events lie beyond the last frame")
    return RunModel(
        files=run,
        events=events.path,
        image=image,
        start=timing.start,
        seconds=float(kept.sum() * step),
        kept=kept,
        design=draft.design,
        responses={name: c.response for name, c in draft.terms.conditions.items()},
        nuisance=draft.nuisance,
        contrasts=contrasts,
        assumptions=[*timing.notes, *draft.terms.notes, *draft.notes],
        warnings=warnings,
    )


def _default_draft(
    drafted: Callable[[Terms], _Draft],
    variables: Callable[[], Variables],
    events: Events,
    task_types: Collection[str],
) -> _Draft:
    """Where the trial types leave no baseline, pauses become it, or else they are compared."""
    draft = drafted(trial_types.default_terms(variables(), task_types))
    pauses, mapped = trial_types.pauses(events), trial_types.mapped_types(events)
    of_interest = set(mapped) - set(pauses)
    if pauses and draft.poor & of_interest:
        other = drafted(trial_types.default_terms(variables(), task_types, pauses))
        if len(other.poor & of_interest) < len(draft.poor & of_interest):
            return other
    if len(task_types) > trial_types.MOST_PAIRED and 2 * len(draft.poor) > len(mapped):
        contrasts = draft.terms.contrasts | trial_types.against_others(events)
        return replace(draft, terms=replace(draft.terms, contrasts=contrasts))
    return draft


def _draft(
    run: Run, events: Events, recipe: Recipe, times: Array, kept: Array, terms: Terms
) -> _Draft:
    _check_conditions(events, terms, times)
    nuisance = read_nuisance(run, len(times)) if terms.confounds is None else terms.confounds
    cutoff, notes = recipe.high_pass, []
    if any(name.startswith("cosine") for name in nuisance):
        cutoff = 0
    elif recipe.stated_high_pass is None:
        contrasted = {name for c in terms.contrasts.values() for row in rows_of(c) for name in row}
        conditions = [c for name, c in terms.conditions.items() if name in contrasted]
        if (cutoff := sparing_cutoff(times, conditions, cutoff)) < recipe.high_pass:
            notes = [f"the drift cutoff is lowered to {cutoff:.2g} Hz, so that long blocks pass"]
    design = build_design(times, kept, terms.conditions, nuisance, cutoff)
    _check_design(design, events)
    return _Draft(terms, design, list(nuisance), notes)


def _weights(design: RunDesign, contrast: Contrast) -> Array | str:
    if isinstance(contrast, Mapping):
        return design.weights(contrast)
    rows = [design.weights(row) for row in contrast]
    reasons = [row for row in rows if isinstance(row, str)]
    return reasons[0] if reasons else np.array(rows)


def _checked_image(run: Run, recipe: Recipe) -> Image:
    image = open_image(run.bold.path)
    if run.mask:
        open_image(run.mask).check_fits(image.grid)
    if recipe.settings.smoothing_fwhm:
        check_smoothable(image)
    return image


def _kept_frames(run: Run, frames: int, tr: float, recipe: Recipe) -> Array:
    columns = read_motion(run, frames)
    steady = steady_frames(columns, frames, recipe.dummy_scans)
    moved = displacement_of(columns, frames, tr) >= (recipe.settings.task_fd_threshold or np.inf)
    kept = steady & ~moved
    if kept.sum() < max(steady.sum() / 2, FEWEST_FREE_FRAMES):
        raise UnusableRunError(
            f"only {kept.sum()} of its {frames} frames are steady and free of motion. "
            "Acquire it again, or raise --task-fd-threshold."
        )
    return np.asarray(kept)


def _check_conditions(events: Events, terms: Terms, times: Array) -> None:
    if not terms.conditions:
        raise UnusableRunError(
            f"{events.path} has no row with an onset and a modelled condition. "
            "Fill it in, or check any stats model's names."
        )
    onsets = np.concatenate([condition.onsets for condition in terms.conditions.values()])
    ends = onsets + np.concatenate([condition.durations for condition in terms.conditions.values()])
    outside = int(((onsets > times[-1]) | (ends < 0)).sum())
    if outside > len(onsets) / 2:
        raise UnusableRunError(
            f"{outside} of the {len(onsets)} events in {events.path} lie outside the run, whose last "
            f"frame is at {times[-1]:g} s. Give onsets and durations in seconds from the run's start."
        )


def _check_design(design: RunDesign, events: Events) -> None:
    frames, regressors = design.matrix.shape
    if design.matrix.columns.has_duplicates:
        name = design.matrix.columns[design.matrix.columns.duplicated()][0]
        raise InputError(
            f"{events.path}: the condition '{name}' has the name of another regressor. Rename it."
        )
    if frames < regressors + FEWEST_FREE_FRAMES:
        raise UnusableRunError(
            f"it has {frames} usable frames, too few for {regressors} regressors. "
            "Model fewer conditions with --stats-model."
        )
