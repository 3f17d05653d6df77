"""Run one function over many items, here, in local processes or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

import joblib
import psutil
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from rest2task_app.errors import InputError, ResourceError
from rest2task_app.runtime.allocator import keep_freed_memory, release_freed_memory
from rest2task_app.runtime.device import on_gpu, using
from rest2task_app.settings import Resources

T = TypeVar("T")
R = TypeVar("R")

WORKER_BYTES = 300e6  # an idle worker with its libraries loaded
RESULTS_SHARE = 0.25  # of the memory
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
WORKER_DIED = (
    "A worker process died, most often for lack of memory. Finished people are "
    "kept: run the same command again with a lower --nprocs or more memory."
)
CLUSTER_LOST = (
    "The Dask scheduler went away, or a task killed several workers in turn, most often for lack "
    "of memory. Finished people are kept: check the cluster and run the same command again."
)
log = logging.getLogger(__name__)


def cores_given() -> int:
    """Return the cores that this job may use: its affinity, its container's quota and its scheduler's."""
    names = ("SLURM_CPUS_PER_TASK", "NSLOTS", "PBS_NP", "LSB_DJOB_NUMPROC")
    granted = [int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()]
    return max(min([joblib.cpu_count(), *granted]), 1)


def memory_given() -> float:
    """The bytes that this job may use: what is free, its container's limit and its scheduler's."""
    limits = [psutil.virtual_memory().available]
    for name, count in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cores_given())):
        if os.environ.get(name, "").isdigit():
            limits.append(int(os.environ[name]) * count * 2**20)
    with suppress(OSError, ValueError):  # no container, or "max"
        limits.append(int(CONTAINER_MEMORY.read_text()))
    return float(min(filter(None, limits)))  # to SLURM, 0 is no limit


def attempt(function: Callable[[T], R], item: T) -> R | InputError:
    """Return a refusal instead of raising it, so that the other items are still finished."""
    try:
        return function(item)
    except InputError as error:
        return error


class Pool:
    """The workers of one call. Results come back in order, so sums do not depend on them."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.cores = resources.nprocs or cores_given()
        self._executor: Executor | None = None
        self._cluster_slots: Callable[[], int] | None = None
        self._lost: tuple[type[Exception], ...] = (BrokenExecutor,)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(_threads(self.cores))
        if self.resources.scheduler:
            self._connect(self.resources.scheduler)
        else:
            self._stack.enter_context(using(self.resources.device))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @cached_property
    def memory(self) -> float:
        return (self.resources.mem_mb or 0) * 2**20 or memory_given()

    def slots(self, task_bytes: float) -> int:
        """How many tasks run at once, when each takes `task_bytes` of memory."""
        if self._cluster_slots:
            return self._cluster_slots()
        fitting = int(self.memory // (task_bytes + WORKER_BYTES)) - 1  # less this process
        return max(min(self.cores, fitting), 1)

    def map(
        self,
        function: Callable[[T], R],
        items: Sequence[T],
        label: str,
        task_bytes: float = 0,
        result_bytes: int = 1,
        neural: bool = False,
    ) -> Iterator[R]:
        """Apply a picklable function to each item, with a progress bar on a terminal.

        Parameters
        ----------
        task_bytes
            The memory that one call takes. No more run at once than fit.
        result_bytes
            The size of a result. Results wait here for their turn, so large ones hold tasks back.
        neural
            Whether a call loads a network. Such calls take turns on this machine's GPU.
        """
        log.info("%s: %d to do", label, len(items))
        alone = len(items) < 2 or self.slots(task_bytes) == 1 or (neural and on_gpu())
        if alone and not self.resources.scheduler:
            results: Iterator[R] = map(function, items)
        else:
            most = max(int(RESULTS_SHARE * self.memory / result_bytes), 1)
            results = self._in_workers(function, items, task_bytes, most)
        quiet = None if len(items) > 1 else True
        yield from tqdm(results, desc=label, total=len(items), disable=quiet, leave=False)

    def attempt(
        self, function: Callable[[T], R], items: Sequence[T], label: str, task_bytes: float = 0
    ) -> list[R | InputError]:
        """Apply a function to each item, and return a refusal in place of its result."""
        return list(self.map(partial(attempt, function), items, label, task_bytes))

    def _in_workers(
        self, function: Callable[[T], R], items: Sequence[T], task_bytes: float, most: int
    ) -> Iterator[R]:
        executor, waiting = self._executor or self._start(), iter(items)
        running: deque[Future[R]] = deque()
        threads = None
        release_freed_memory()
        if not self.resources.scheduler:
            threads = max(self.cores // min(self.slots(task_bytes), len(items)), 1)
        while True:
            try:
                # One task more than there are workers keeps them busy, unless memory is the bound.
                slots = self.slots(task_bytes)
                ahead = slots + 1 if slots == self.cores else slots
                for item in islice(waiting, max(min(ahead, most) - len(running), 0)):
                    task = partial(_run, function, item, self.resources.device, threads)
                    running.append(executor.submit(task))
                if not running:
                    return
                yield running.popleft().result()
            except self._lost as error:
                message = CLUSTER_LOST if self.resources.scheduler else WORKER_DIED
                raise ResourceError(message) from error

    def _start(self) -> Executor:
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(self.cores, context, _start_worker)
        self._stack.callback(self._executor.shutdown, cancel_futures=True)
        return self._executor

    def _connect(self, address: str) -> None:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        try:
            client = self._stack.enter_context(Client(address, timeout=20, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ResourceError(
                f"No Dask scheduler answers at {address} ({error}). Start one, or drop --scheduler."
            ) from error
        self._executor = client.get_executor(pure=False)
        self._cluster_slots = lambda: 2 * max(sum(client.nthreads().values()), 1)
        self._lost = (KilledWorker, CancelledError, CommClosedError, ClosedClientError)
        if not client.nthreads():
            log.warning("The Dask scheduler at %s has no worker yet. Waiting for one.", address)


def _run(function: Callable[[T], R], item: T, device: str, threads: int | None) -> R:
    with using(device), _threads(threads) if threads else nullcontext():
        try:
            return function(item)
        finally:
            release_freed_memory()  # an idle worker is counted with its libraries alone


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Limit the numerical libraries that are loaded, and by their variables those that will be."""
    before = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
    try:
        with threadpool_limits(count):
            yield
    finally:
        for name in THREAD_VARIABLES:
            del os.environ[name]
        os.environ.update(before)


def _start_worker() -> None:
    keep_freed_memory()
    _end_with_parent()


def _end_with_parent() -> None:
    """Stop a worker whose parent was killed, which would otherwise wait for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
