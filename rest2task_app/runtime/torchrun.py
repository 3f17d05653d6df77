"""Processes started by torchrun. The first runs the command; the others only help it train."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from rest2task_app.runtime.device import DEVICE, resolve_device

R = TypeVar("R")

PATIENCE = timedelta(days=30)  # the others wait while the first reads the study
_channel: list[Any] = []  # the process group that carries tasks, while there is one


@contextmanager
def joined(device: str) -> Iterator[bool]:
    """Say whether this process is to run the command. The others return when it has finished.

    After an error nobody is told, because the others may be in the middle of a step: torchrun
    ends them.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        yield True
        return
    import torch
    from torch import distributed

    local = resolve_device(device.partition(":")[0], int(os.environ["LOCAL_RANK"]))
    if on_gpu := local != "cpu":
        torch.cuda.set_device(local)
        DEVICE.set(local)
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    _channel.append(distributed.new_group(backend="gloo", timeout=PATIENCE))
    if distributed.get_rank() == 0:
        yield True
        _share(None)
    else:
        while task := _share(None):
            task()
        yield False
    _channel.clear()
    distributed.destroy_process_group()


def together(task: Callable[[], R]) -> R:
    """Run a picklable task in every process of torchrun, or here where there is none."""
    if _channel:
        _share(task)
    return task()


def _share(task: Callable[[], Any] | None) -> Callable[[], Any] | None:
    from torch import distributed

    box = [task]
    distributed.broadcast_object_list(box, 0, _channel[0])
    return box[0]
