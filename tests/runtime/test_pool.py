"""A run keeps to the cores and the memory that it was given."""

import os
import subprocess
import sys

import pytest

from rest2task_app.runtime import pool as pools
from rest2task_app.runtime.pool import Pool, cores_given, memory_given
from rest2task_app.settings import Resources

SCHEDULERS = ("SLURM_CPUS_PER_TASK", "NSLOTS", "PBS_NP", "LSB_DJOB_NUMPROC")


@pytest.fixture(autouse=True)
def outside_any_job(monkeypatch, tmp_path):
    for name in (*SCHEDULERS, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pools, "CONTAINER_MEMORY", tmp_path / "memory.max")


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize(("value", "cores"), [("3", 3), ("200", 64), ("", 64), ("4(x2)", 64)])
def test_cores_are_those_of_the_job(monkeypatch, name, value, cores):
    monkeypatch.setattr(pools.joblib, "cpu_count", lambda: 64)
    monkeypatch.setenv(name, value)
    assert cores_given() == Pool(Resources()).cores == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="affinity is Linux's")
def test_cores_are_those_of_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert cores_given() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_libraries_that_load_late_keep_to_nprocs():
    code = """
import threadpoolctl
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Resources
with Pool(Resources(nprocs=1, device="cpu")):
    import sklearn.cluster
    print({library["num_threads"] for library in threadpoolctl.threadpool_info()})
"""
    many = os.environ | dict.fromkeys(pools.THREAD_VARIABLES, "2")
    assert subprocess.check_output([sys.executable, "-c", code], env=many, text=True) == "{1}\n"


def test_the_environment_is_left_as_it_was():
    before = dict(os.environ)
    with Pool(Resources(nprocs=7, device="cpu")):
        assert os.environ["OMP_NUM_THREADS"] == "7"
    assert dict(os.environ) == before


def test_memory_is_the_tightest_limit(monkeypatch):
    pools.CONTAINER_MEMORY.write_text("max\n")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert memory_given() > 30 * 2**20
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "30")
    assert memory_given() == 30 * 2**20
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "20")
    assert memory_given() == 20 * 2**20
    pools.CONTAINER_MEMORY.write_text("1000\n")
    assert memory_given() == 1000


@pytest.mark.parametrize(("megabytes", "slots"), [(100, 1), (4000, 2), (100_000, 8)])
def test_no_more_tasks_run_at_once_than_fit_in_memory(megabytes, slots):
    pool = Pool(Resources(nprocs=8, mem_mb=megabytes))
    assert pool.slots(1e9) == slots
