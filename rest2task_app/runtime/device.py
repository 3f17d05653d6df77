"""Large matrix products, on the GPU where there is one."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import threadpool_limits

from rest2task_app.arrays import Array
from rest2task_app.errors import ResourceError, UsageError

SMALLEST_OFFLOAD = 1e9  # multiplications; below this the copy to the GPU costs more than it saves
BLOCK = 2**27  # values of an operand that are on the GPU at once

DEVICE: ContextVar[str] = ContextVar("device", default="cpu")
log = logging.getLogger(__name__)


def on_gpu() -> bool:
    """Whether this call computes on a GPU."""
    return DEVICE.get() != "cpu"


def resolve_device(name: str, default_index: int = 0) -> str:
    """Turn `--device` into one that works. torch takes seconds to load, so ask the driver first."""
    if name == "cpu" or (name == "auto" and not _has_driver()):
        return "cpu"
    import torch

    index, count = int(name.partition(":")[2] or default_index), torch.cuda.device_count()
    if name == "auto" and not count:
        return "cpu"
    if index >= count:
        raise UsageError(
            f"--device {name}: PyTorch sees {count} CUDA devices. "
            "Check the driver and the container's GPU option, or use --device cpu."
        )
    if (fault := _fault_of(f"cuda:{index}")) is None:
        return f"cuda:{index}"
    if name == "auto":
        _warn_of_cpu(fault)
        return "cpu"
    raise UsageError(f"--device {name}: {fault} Or use --device cpu.")


@contextmanager
def using(name: str) -> Iterator[None]:
    """Compute on a device, named as `--device` takes it, inside the block."""
    token = DEVICE.set(resolve_device(name))
    try:
        yield
    finally:
        DEVICE.reset(token)


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one thread inside the block.

    Rounding depends on the number of threads, and ICA and k-means turn a last digit into other
    maps. So all that leads up to them is computed on one thread, whatever `--nprocs` is.
    """
    with threadpool_limits(1):
        yield


def product(left: Array, right: Array) -> Array:
    """Compute `left @ right` for two matrices."""
    device = DEVICE.get()
    if device == "cpu" or left.size * right.shape[1] < SMALLEST_OFFLOAD:
        return left @ right
    return offloaded_product(left, right, device)


def offloaded_product(left: Array, right: Array, device: str, block: int = BLOCK) -> Array:
    """The product on a torch device, in blocks along its longest side to bound device memory."""
    import torch

    sides = [len(left), *right.shape]
    longest = int(np.argmax(sides))
    step = max(block // sorted(sides)[1], 1)
    result = np.zeros((sides[0], sides[2]), np.result_type(left, right))
    try:
        for start in range(0, sides[longest], step):
            i, k, j = (
                slice(start, start + step) if a == longest else slice(None) for a in range(3)
            )
            a, b = (
                torch.as_tensor(_movable(part, result.dtype), device=device)
                for part in (left[i, k], right[k, j])
            )
            result[i, j] += (a @ b).cpu().numpy()
    except torch.OutOfMemoryError as error:
        raise ResourceError(
            "The GPU ran out of memory. Lower --nprocs, or use --device cpu."
        ) from error
    return result


def _movable(part: Array, dtype: DTypeLike) -> Array:
    """torch takes neither read-only arrays nor reversed ones."""
    return np.require(part, dtype, ["W"] if min(part.strides) >= 0 else ["W", "C"])


@cache
def _fault_of(device: str) -> str | None:
    """Try one small product. torch also counts the GPUs that its build has no code for."""
    import torch

    try:
        matrix = torch.ones((2, 2), device=device)
        (matrix @ matrix).sum().item()
    except Exception as error:  # its kind depends on whether the driver, CUDA or cuBLAS objects
        cause = str(error).strip().partition("\n")[0]
        return (
            f"PyTorch {torch.__version__} cannot compute on {device} ({cause}). "
            "Install a build of PyTorch for this GPU and its driver."
        )
    return None


@cache
def _warn_of_cpu(fault: str) -> None:
    """Once, though each task resolves the device."""
    log.warning("The CPU is used. %s", fault)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
