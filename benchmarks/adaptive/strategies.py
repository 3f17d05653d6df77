"""How often each strategy finds the best task, in simulated people.

    python -m benchmarks adaptive-strategies [--seeds 4] [--runs 400] [--development]

`default` and the stopping rule were chosen on the surfaces of `--development`, with seeds from
9000. Without that option, the surfaces are those of `rest2task-adaptive simulate`, with seeds from 0.
"""

import argparse
import time

import numpy as np
import pandas as pd

from rest2task_app.adaptive.choices import COMPARED
from rest2task_app.adaptive.simulation.compare import Comparison
from rest2task_app.adaptive.simulation.people import standardised, true_contrasts


def development_surface(space, rng):
    """A draw from a Gaussian process, or a pyramid, with a part of each task's own."""
    axes = len(space.axes)
    if rng.integers(2):
        surface = -np.abs(space.unit - rng.random(axes)) @ rng.uniform(0.3, 1, axes)
    else:
        kernel = space.kernel(space.spans * rng.uniform(0.15, 0.6, axes))
        root = np.linalg.cholesky(kernel + 1e-6 * np.eye(len(space)))
        surface = root @ rng.standard_normal(len(space))
    return standardised(standardised(surface) + rng.normal(0, rng.uniform(0.05, 0.6), len(space)))


def unrelated_surface(space, rng):
    """The coordinates say nothing about the tasks."""
    return standardised(rng.standard_normal(len(space)))


def show(title, table):
    shares = table.pivot_table("found_best", "strategy", "snr", sort=False)
    by = table.groupby("strategy", sort=False)
    shares = shares.join(by[["found_best", "blocks", "stopped"]].mean()).assign(runs=by.size())
    print(f"\n{title} ({time.process_time():.0f} CPU seconds so far)")
    print(shares.round(3).to_string(), flush=True)


def equal_length(seeds, runs, surface):
    tables = {seed: Comparison(runs, seed, surface=surface).table() for seed in seeds}
    show("Equal length", pd.concat(tables))
    for seed, table in tables.items():
        found = table.pivot_table("found_best", ["snr", "run"], "strategy")
        gains = found[["cycle", "paper"]].rsub(found["default"], axis=0)
        print(
            f"seed {seed}:",
            *(f"{g.mean():+.3f} (SE {g.sem():.3f}) on {n};" for n, g in gains.items()),
        )


def stopping(seed, runs, surface):
    table = Comparison(
        runs, seed, ("default-stop", "warm-stop", "misled-stop"), surface=surface
    ).table()
    show("With the stopping rule", table)
    show("The runs that it stopped", table[table["stopped"] == 1])
    blocks = table.pivot_table("blocks", ["snr", "run"], "strategy")
    saved = blocks["default-stop"] - blocks["warm-stop"]
    print(f"Blocks saved by a good warm start: {saved.mean():.1f} (SE {saved.sem():.1f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--development", action="store_true")
    given = parser.parse_args()
    first, surface = (9000, development_surface) if given.development else (0, true_contrasts)
    equal_length(range(first, first + given.seeds), given.runs, surface)
    fewer, others = given.runs // 2, ("paper-latent", "default", "warm", "misled")
    show("Other starts", Comparison(fewer, first, others, surface=surface).table())
    show("10 blocks", Comparison(fewer, first, others[1:], blocks=10, surface=surface).table())
    show("No surface", Comparison(fewer, first, COMPARED, surface=unrelated_surface).table())
    stopping(first, given.runs * 3 // 8, surface)
