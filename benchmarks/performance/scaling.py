"""How time and memory grow with people, contrasts and frames, and what that means for a biobank."""

import itertools
import shutil
import time

import numpy as np

from benchmarks.performance import data
from benchmarks.performance.bench import Bench, Figures, group_arguments, ratio, rest2task, shown
from rest2task_app.models.sample import SAMPLED_SESSIONS
from rest2task_app.runtime.device import one_thread
from rest2task_app.stats import scores

BIOBANK, CORES, FOLDS, GRAYORDINATES = 7000, 32, 5, 91282
SCORED = 3 * 24  # the ensemble, the group mean and the retest, for each contrast


def people(bench: Bench) -> Figures:
    study = data.cohort_8mm(bench.work)
    some = "--participant-label", *(f"{number:03d}" for number in range(1, data.PEOPLE + 1))
    few = shown("20", rest2task(*group_arguments(study, bench.fresh("people")), *some))
    many = shown("200", rest2task(*group_arguments(study, bench.fresh("people"))))
    yield "time, 200 people over 20", ratio(many, few)
    yield "memory, 200 people over 20", many.peak / few.peak


def shape(bench: Bench) -> Figures:
    study, usages = data.long_and_wide(bench.work), {}
    for sizes in itertools.product(("480", "4800"), ("8", "80")):
        usage = rest2task(*group_arguments(study, output := bench.fresh("shape"), *sizes))
        usages[sizes] = shown("{} frames, {} contrasts".format(*sizes), usage)
    shutil.rmtree(output)
    yield "80 contrasts over 8", ratio(usages["480", "80"], usages["480", "8"])
    yield "4,800 frames over 480", ratio(usages["4800", "8"], usages["480", "8"])
    yield "both together", ratio(usages["4800", "80"], usages["480", "8"])
    yield "peak memory of the largest, GB", usages["4800", "80"].peak / 1e9


def biobank(bench: Bench) -> Figures:
    """What the main process does is serial, and what its two workers do can be shared.

    The serial work that grows with the grid is that on the sample and on the batches of a fit,
    both of which have a limit. The serial work that grows with the people is the same on any grid.
    """
    arguments = group_arguments(data.hcp_shaped(bench.work), output := bench.fresh("biobank"))
    module = "benchmarks.performance.small_batches"
    large = shown("HCP's shape", rest2task(*arguments, cores=2, module=module))
    shutil.rmtree(output)
    arguments = group_arguments(data.many_people(bench.work), bench.fresh("biobank"))
    many = shown("many people", rest2task(*arguments, cores=2))
    yield "HCP's shape: CPU seconds of the main process", large.own_cpu_seconds
    yield "many people: CPU seconds of the main process", many.own_cpu_seconds

    serial = large.own_cpu_seconds * SAMPLED_SESSIONS / data.HCP_PEOPLE
    serial += many.own_cpu_seconds * BIOBANK / data.MANY_PEOPLE
    pairs = SCORED * FOLDS * (BIOBANK / FOLDS) ** 2 * _seconds_a_pair()
    shared = (large.cpu_seconds - large.own_cpu_seconds) * BIOBANK / data.HCP_PEOPLE + pairs
    yield "7,000 people: serial minutes", serial / 60
    yield "shared core-hours", shared / 3600
    yield "of which comparing all pairs", pairs / 3600
    yield "serial share of the CPU time", serial / (serial + shared)
    yield f"minutes on {CORES} cores", (serial + shared / CORES) / 60


def _seconds_a_pair() -> float:
    """Of correlating every measured map of a fold with every prediction, in blocks of people."""
    count = scores.BLOCK_VALUES // GRAYORDINATES
    maps = np.random.default_rng(0).standard_normal((count, GRAYORDINATES), np.float32)
    with one_thread():
        start = time.process_time()
        for _ in range(5):
            scores.correlation_matrix(maps.copy(), maps)
    return (time.process_time() - start) / 5 / count**2
