"""Read batches, in worker processes where that keeps a GPU busy."""

import multiprocessing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from rest2task_app.models.neural.task import Samples
from rest2task_app.runtime import device, files, pool

MOST_WORKERS = 8
BATCHES_A_WORKER = 4  # two waiting, one being made, and one on its way to the GPU
SHARED_MEMORY = Path("/dev/shm")


def loader(samples: Samples, batches: list[list[int]], workers: int | None) -> DataLoader[Any]:
    """Load the batches of some samples. Without a number of `workers`, take what a GPU needs."""
    if workers is None:
        workers = affordable_workers(samples, len(batches[0])) if device.on_gpu() and batches else 0
    return DataLoader(
        samples,  # type: ignore[arg-type]
        batch_sampler=batches,
        # A Dask worker may have no children.
        num_workers=0 if multiprocessing.current_process().daemon else workers,
        worker_init_fn=_leave_the_gpu,
        pin_memory=device.on_gpu(),
        generator=torch.Generator(),  # leaves the seeded one alone
    )


def affordable_workers(samples: Samples, batch_size: int) -> int:
    """For one of the machine's GPUs. Batches pass through shared memory, of which Docker gives 64 MB."""
    gpus = max(torch.cuda.device_count(), 1)
    each = BATCHES_A_WORKER * batch_size * sum(values.nbytes for values in samples[0].values())
    fitting = files.free_bytes(SHARED_MEMORY) // (gpus * each)
    return int(np.clip(min(pool.cores_given() // gpus - 1, fitting), 0, MOST_WORKERS))


def _leave_the_gpu(worker: int) -> None:
    """A forked process cannot use its parent's."""
    device.DEVICE.set("cpu")
