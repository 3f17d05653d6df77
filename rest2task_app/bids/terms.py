"""What a first-level model asks of one run, with a stats model or without."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from rest2task_app.arrays import Arrays
from rest2task_app.bids.events import TRIAL_TYPE
from rest2task_app.signal.responses import Condition

RESPONSE = "spm + derivative"
Weights: TypeAlias = dict[str, float]  # by regressor
Contrast: TypeAlias = Weights | list[Weights]  # a t contrast, or the rows of an F contrast


@dataclass(frozen=True)
class Terms:
    """The regressors and contrasts of one run."""

    conditions: dict[str, Condition]  # those that have events
    confounds: Arrays | None  # None: the default ones
    contrasts: dict[str, Contrast]
    notes: list[str] = field(default_factory=list)  # what was assumed


def against_baseline(names: Iterable[str]) -> dict[str, Weights]:
    """Give each condition a contrast of its own, which a trial type's name alone names."""
    return {name.removeprefix(f"{TRIAL_TYPE}."): {name: 1.0} for name in names}


def rows_of(contrast: Contrast) -> list[Weights]:
    """List the rows of an F contrast, or a t contrast alone."""
    return contrast if isinstance(contrast, list) else [contrast]
