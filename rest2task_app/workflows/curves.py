"""Accuracy against the number of training people and the length of the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rest2task_app.stats.summary import RETEST, overall_scores
from rest2task_app.study.store import MethodHandle
from rest2task_app.study.survey import Study
from rest2task_app.workflows.cohort import SessionFeatures
from rest2task_app.workflows.train import FitHandle

SHORTEST_MINUTES = 2
SMALLEST_SAMPLE = 10


def shortened(study: Study, method: MethodHandle) -> list[MethodHandle]:
    """The method on 2, 3, 4, 6, 8, ... minutes of each person's rest, as far as most people have."""
    usual = np.median([visit.minutes for visit in study.visits])
    lengths = sorted(
        base * 2**k for base in (SHORTEST_MINUTES, 1.5 * SHORTEST_MINUTES) for k in range(6)
    )
    window = method.open().fewest_frames * max(r.tr for v in study.visits for r in v.runs) / 60
    return [replace(method, minutes=m) for m in lengths if 2 * window <= m < 0.9 * usual]


def curve_fittings(
    study: Study, members: Sequence[SessionFeatures], method: MethodHandle, seed: int
) -> dict[str, dict[int, FitHandle]]:
    """Fits for each fold, by a label such as `people=20`. The full fit ends both curves."""
    others = {
        fold: [m for m in members if m.fold != fold] for fold in sorted({m.fold for m in members})
    }
    people = sorted({member.visit.subject for member in members})
    place = dict(zip(people, np.random.default_rng(seed).permutation(len(people)), strict=True))
    ranked = {
        fold: sorted({m.visit.subject for m in own}, key=place.__getitem__)
        for fold, own in others.items()
    }
    most = min(map(len, ranked.values()))

    def fits(on: MethodHandle, count: int | None = None) -> dict[int, FitHandle]:
        chosen = {fold: set(own[:count]) for fold, own in ranked.items()}
        return {
            fold: FitHandle.on(on, [m for m in own if m.visit.subject in chosen[fold]])
            for fold, own in others.items()
        }

    sizes = [size for k in range(12) if (size := SMALLEST_SAMPLE * 2**k) < most]
    usual = np.median([member.visit.minutes for member in members])
    return {
        **{f"people={size}": fits(method, size) for size in sizes},
        f"people={most}": fits(method),
        **{f"minutes={short.minutes:g}": fits(short) for short in shortened(study, method)},
        f"minutes={usual:.1f}": fits(method),
    }


def curve_table(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """From the scored rows of candidates that `curve_fittings` labelled."""
    table = overall_scores(rows[rows["method"] != RETEST], seed)
    parts = table["method"].str.split("=", expand=True)
    scores = table.filter(regex="^(n|r|individual_r)(_low|_high)?$")
    return pd.concat(
        [pd.DataFrame({"varied": parts[0], "value": parts[1].astype(float)}), scores], axis=1
    )
