"""One start of IVA-G at the paper's size, against the independent-vector-analysis package."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.performance.data import kept
from rest2task_app.stats import iva
from rest2task_app.stats.features import Features
from rest2task_app.stats.reduction import Reduced

TASKS, PEOPLE, VOXELS, ORDER = 3, 247, 48_546, 45
DATASETS = 3


@kept
def iva_package(work: Path, folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, "independent-vector-analysis==0.3.6"], check=True)


def planted(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Tasks x people x voxels, and the mixing. Each source vector has correlations of its own."""
    factors = rng.standard_normal((ORDER, TASKS, TASKS + 1))
    factors /= np.linalg.norm(factors, axis=-1, keepdims=True)
    sources = (factors @ rng.standard_normal((ORDER, TASKS + 1, VOXELS))).swapaxes(0, 1)
    mixing = rng.standard_normal((TASKS, PEOPLE, ORDER))
    return mixing @ sources + rng.standard_normal((TASKS, PEOPLE, VOXELS)), mixing


def rival(work: Path) -> pd.DataFrame:
    """Both get the same whitened data and the same start. Seconds are of one thread's CPU."""
    sys.path.insert(0, str(iva_package(work)))
    from independent_vector_analysis import iva_g

    rows = []
    for rng in map(np.random.default_rng, range(DATASETS)):
        maps, mixing = planted(rng)
        datasets = [Features([r.__getitem__ for r in m], VOXELS, np.zeros(PEOPLE)) for m in maps]
        unguided = np.zeros((TASKS, ORDER, 0))
        start = iva.starting_points(rng.standard_normal((1, TASKS, ORDER, ORDER)), unguided)
        with threadpool_limits(1):
            times = [time.process_time()]
            reduced = Reduced.of(datasets, np.zeros((PEOPLE, 0)), ORDER, False)
            samples = np.sqrt(VOXELS) * reduced.whitened.transpose(1, 2, 0).astype(float)
            times.append(time.process_time())
            ours = iva.demix(reduced.cross(ORDER), unguided, start)[0]
            times.append(time.process_time())
            theirs = iva_g(samples, whiten=False, W_init=start[0].transpose(1, 2, 0).copy())[0]
            times.append(time.process_time())
        whitened_mixing = np.linalg.pinv(reduced.dewhitening.mT) @ mixing
        isi = (iva.joint_isi(own @ whitened_mixing) for own in (ours, theirs.transpose(2, 0, 1)))
        reduction, *seconds = np.diff(times)
        rows.append([reduction, *seconds, seconds[1] / seconds[0], *(f"{own:.6f}" for own in isi)])
    columns = ["reduction", "ours", "package", "ratio", "joint-ISI, ours", "joint-ISI, package"]
    return pd.DataFrame(rows, columns=columns)
