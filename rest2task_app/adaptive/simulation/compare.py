"""Strategies compared on the same simulated people, with the same errors of measurement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from rest2task_app.adaptive.choices import BLOCKS, COMPARED, SNRS
from rest2task_app.adaptive.config import Stopping, Timing
from rest2task_app.adaptive.search.belief import Belief
from rest2task_app.adaptive.search.gp import Hyperparameters, Sample, tune
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.adaptive.search.strategies import Cycle, Default, Published, Strategy
from rest2task_app.adaptive.simulation.people import Errors, prediction, true_contrasts
from rest2task_app.arrays import Array
from rest2task_app.bids.tables import write_table
from rest2task_app.errors import UsageError

BATCH = 50  # people who share a head motion, so that one GLM serves them all
PILOTS = 12  # runs on which `paper` is tuned, for each space and SNR; the paper had 2 to 10 people
LONGEST = 3  # times the usual length, for a run that the stopping rule may end
WARM_STARTS = {"warm": 0.8, "misled": -0.8}  # correlation of the prediction with the truth
COLUMNS = {
    "strategy": "The rule that chose the tasks; with -stop, the stopping rule could end the run",
    "snr": "The SD of the tasks' true contrasts, over that of one block's error",
    "found_best": "1 if the task with the highest estimate at the end is truly the best",
    "blocks": "The run's length",
    "stopped": "1 if the stopping rule ended the run",
    "regret": "How far the chosen task falls short of the best, in SDs of the true contrasts",
    "space": "The shape of the task space",
    "run": "The simulated person, who is the same for every strategy at one SNR",
}

Surface = Callable[[TaskSpace, np.random.Generator], Array]


class LatentImprovement(Published):
    """The published rule, but with the SD of the contrast itself. It explores more."""

    def _spread(self, belief: Belief) -> Array:
        return np.asarray(np.maximum(belief.sd, 1e-9))


@dataclass(frozen=True)
class Comparison:
    runs: int = 400
    random_seed: int = 0
    strategies: Sequence[str] = COMPARED
    snrs: Sequence[float] = SNRS
    blocks: int = BLOCKS
    surface: Surface = true_contrasts
    stopping: Stopping = field(default_factory=Stopping)

    def table(self) -> pd.DataFrame:
        rows = (row for snr in dict.fromkeys(self.snrs) for row in self._rows(snr))
        total = len(set(self.snrs)) * self.runs * len(set(self.strategies))
        with threadpool_limits(1):
            table = pd.DataFrame(tqdm(rows, total=total, unit="run", disable=None, leave=False))
        return table[list(COLUMNS)]

    def _rng(self, snr: float, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.random_seed, round(1000 * snr), *stream])

    def _rows(self, snr: float) -> Iterator[dict[str, object]]:
        spaces = task_spaces(self._rng(snr, 0))
        tuned = {shape: self._pilot(space, snr) for shape, space in spaces.items()}
        for run in range(self.runs):
            batch, person = divmod(run, BATCH)
            if not person:
                errors: dict[int, Errors] = {}
            shape, rng = list(spaces)[run % len(spaces)], self._rng(snr, 1, run)
            truth, seed = snr * self.surface(spaces[shape], rng), int(rng.integers(2**31))
            hints = {name: prediction(truth, r, rng) for name, r in WARM_STARTS.items()}
            for name in dict.fromkeys(self.strategies):
                rule = name.removesuffix("-stop")
                stopping = self.stopping if rule != name else None
                if (blocks := self.blocks * (LONGEST if stopping else 1)) not in errors:
                    timing = Timing(tr=2.0, blocks=blocks)
                    errors[blocks] = Errors.draw(timing, BATCH, self._rng(snr, 2, batch))
                strategy = _strategy(
                    rule, spaces[shape], seed, blocks, tuned[shape], hints.get(rule)
                )
                outcome = _play(strategy, errors[blocks], person, truth, stopping)
                yield {"strategy": name, "snr": snr, "space": shape, "run": run + 1, **outcome}

    def _pilot(self, space: TaskSpace, snr: float) -> Hyperparameters:
        rng, tasks = self._rng(snr, 3), np.arange(BLOCKS) % len(space)
        truths = (snr * self.surface(space, rng) for _ in range(PILOTS))
        return tune(space, [Sample.of(tasks, rng.normal(truth[tasks])) for truth in truths])


def task_spaces(rng: np.random.Generator) -> dict[str, TaskSpace]:
    """The paper's three shapes, each of 16 tasks."""
    return {
        "scattered": TaskSpace(tuple(map(str, range(16))), ("x", "y"), rng.random((16, 2))),
        "16x1": TaskSpace.grid({"x": range(16)}),
        "8x2": TaskSpace.grid({"x": range(8), "y": range(2)}),
    }


def _strategy(
    name: str,
    space: TaskSpace,
    seed: int,
    blocks: int,
    tuned: Hyperparameters,
    predicted: Array | None,
) -> Strategy:
    if name.startswith("paper"):
        return (Published if name == "paper" else LatentImprovement)(space, seed, tuned)
    return (Cycle if name == "cycle" else Default)(space, seed, blocks, predicted)


def _play(
    strategy: Strategy, errors: Errors, person: int, truth: Array, stopping: Stopping | None
) -> dict[str, float]:
    shown: list[int] = []
    while True:
        block, stopped = len(shown) + 1, False
        if isinstance(strategy, Cycle) and block <= len(errors.effects):  # it needs no estimate
            shown.append(strategy.in_turn(block))
            continue
        seen = errors.observe(person, truth, shown)
        belief = strategy.believe(seen)
        if block > len(errors.effects) or (
            stopped := bool(stopping and stopping.met(belief, len(seen)))
        ):
            break
        shown.append(strategy.choose(belief, seen, block))
    return {
        "found_best": int(belief.best == truth.argmax()),
        "blocks": len(shown),
        "stopped": int(stopped),
        "regret": (truth.max() - truth[belief.best]) / truth.std(),
    }


def compare(comparison: Comparison, output_dir: Path) -> None:
    """Run the strategies on simulated subjects, and write `summary.tsv`."""
    if output_dir.exists() and not output_dir.is_dir():
        raise UsageError(f"{output_dir} is a file. OUTPUT_DIR must be a folder.")
    table, path = comparison.table(), output_dir / "summary.tsv"
    write_table(path, table, COLUMNS)
    shares = table.pivot_table("found_best", "strategy", "snr", sort=False)
    means = table.groupby("strategy", sort=False)[["found_best", "blocks"]].mean()
    shown = shares.rename(columns="SNR {:g}".format).join(
        means.rename(columns={"found_best": "all"})
    )
    print(f"Share of simulated runs that found the best task, {comparison.runs} at each SNR:")
    print(f"{shown.to_string(float_format='{:.3f}'.format, index_names=False)}\nEach run: {path}")
