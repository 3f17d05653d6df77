"""Task runs and events of simulated people."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from rest2task_app.arrays import Array
from rest2task_app.simulate.population import CONTRASTS, Person, Population
from rest2task_app.simulate.study import TR, describe, write_run

TASKS = tuple(dict(CONTRASTS))
BLOCK_SECONDS = 15.0
CYCLE_SECONDS = 33.0
GAIN = 0.5  # of the response to a unit of activation, relative to the resting fluctuations


def write_tasks(
    root: Path,
    population: Population,
    people: Mapping[str, Person],
    tasks: Sequence[str] = TASKS,
    runs: int = 2,
    frames: int = 120,
) -> None:
    """Add block-design runs to `root/fmriprep`, and write their events to `root/raw`."""
    describe(root / "raw", "raw")
    for label, person in people.items():
        for (task, condition), activation in zip(CONTRASTS, person.activation, strict=True):
            for run in range(1, (runs + 1) * (task in tasks)):
                name = Path(f"sub-{label}", "func", f"sub-{label}_task-{task}_run-{run}")
                rng = np.random.default_rng([population.seed, zlib.crc32(name.name.encode())])
                onsets = np.arange(9, frames * TR - BLOCK_SECONDS, CYCLE_SECONDS)
                onsets = (onsets + rng.uniform(-3, 3, len(onsets))).round(1)
                evoked = np.outer(
                    response(TR * np.arange(frames), onsets, BLOCK_SECONDS), activation
                )
                signal = GAIN * evoked + population.rest(person, rng, frames, TR)
                write_run(root / "fmriprep" / name, population, signal, rng)
                _write_events(root / "raw" / f"{name}_events.tsv", onsets, condition)


def response(times: Array, onsets: Array, duration: float) -> Array:
    """The double-gamma response to blocks, in closed form. A long block levels off at 1."""

    def to_step(since: Array) -> Array:
        return np.asarray((6 * stats.gamma.cdf(since, 6) - stats.gamma.cdf(since, 16)) / 5)

    since = np.subtract.outer(times, onsets)
    return np.asarray((to_step(since) - to_step(since - duration)).sum(1))


def _write_events(path: Path, onsets: Array, condition: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"onset": onsets, "duration": BLOCK_SECONDS, "trial_type": condition})
    table.to_csv(path, sep="\t", index=False)
