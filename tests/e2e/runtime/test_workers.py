"""Local processes and a Dask cluster give what one process gives, even when a worker dies."""

import os
import signal
import subprocess
import sys
import time

import pytest
from distributed import Client

from rest2task_app.errors import ResourceError
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Resources
from tests.e2e.runtime.helpers import LABELS, OPTIONS, TIMEOUT, assert_same_maps
from tests.support import train

ROUNDING = 1e-4  # in z
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
DIE_IN_FIRST_PERSON = """
import os, signal
from rest2task_app.models.contract import Method
Method.features = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


class Cluster:
    """A scheduler and its workers, each a process with another working folder than the test's."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.file = str(folder / "scheduler.json")

    def start(self, program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *options]
        process = subprocess.Popen(
            [*command, "--scheduler-file", self.file],
            cwd=self.folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(self.folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def worker(self, *options):
        return self.start("worker", "--no-nanny", "--nthreads", "1", *options)

    def address(self, workers):
        with Client(scheduler_file=self.file, set_as_default=False, timeout=TIMEOUT) as client:
            if workers:
                client.wait_for_workers(workers, TIMEOUT)
            return client.scheduler.address


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    cluster.start("scheduler", "--port", "0")
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_two_processes_give_the_maps_of_one(small, undisturbed, tmp_path, extractions):
    train(small, tmp_path, *OPTIONS, "--nprocs", 2, "--mem-mb", 4000)
    assert not extractions  # none in this process
    assert_same_maps(tmp_path, undisturbed, ROUNDING)


def test_a_fit_that_is_spread_over_people_gives_the_same_maps(
    small, undisturbed, tmp_path, monkeypatch
):
    batches, result_bytes, spread = [], [], Pool.map

    def counted(pool, function, items, label, *arguments, **options):
        batches.append(len(items) if label == "Fitting" else 0)
        if batches[-1] == len(LABELS):
            result_bytes.extend(arguments[1:])
        return spread(pool, function, items, label, *arguments, **options)

    monkeypatch.setattr("rest2task_app.models.sums.SMALLEST_BATCH", 1)
    monkeypatch.setattr(Pool, "map", counted)
    train(small, tmp_path, *OPTIONS, "--nprocs", 2, "--mem-mb", 4000)
    assert batches.count(len(LABELS)) == 4 + 2  # the final ensemble's passes, and the group mean's
    assert len(result_bytes) == 4 + 2 and min(result_bytes) > 10_000  # so waiting sums are bounded
    assert_same_maps(tmp_path, undisturbed, ROUNDING)


def test_a_cluster_gives_the_same_maps_though_a_worker_is_killed(
    small, undisturbed, cluster, tmp_path, extractions
):
    (preload := tmp_path / "doom.py").write_text(DIE_IN_FIRST_PERSON)
    survivor, victim = cluster.worker(), cluster.worker("--preload", str(preload))
    train(small, tmp_path / "out", *OPTIONS, "--scheduler", cluster.address(2))
    assert victim.poll() == -signal.SIGKILL
    assert survivor.poll() is None
    assert not extractions
    assert_same_maps(tmp_path / "out", undisturbed, ROUNDING)


def test_a_scheduler_that_dies_is_a_clear_error(cluster):
    cluster.worker()
    with Pool(Resources(scheduler=cluster.address(1))) as pool:
        results = pool.map(time.sleep, [0, TIMEOUT, TIMEOUT], "Sleeping")
        next(results)
        cluster.processes[0].kill()
        with pytest.raises(ResourceError, match="scheduler went away"):
            list(results)


def test_a_local_worker_that_dies_is_a_clear_error():
    with (
        Pool(Resources(nprocs=2, mem_mb=4000)) as pool,
        pytest.raises(ResourceError, match="lower --nprocs"),
    ):
        list(pool.map(signal.raise_signal, [signal.SIGKILL] * 2, "Dying"))
