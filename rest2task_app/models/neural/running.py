"""Between arrays and modules on the run's device."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rest2task_app.arrays import Array, Arrays
from rest2task_app.errors import ResourceError
from rest2task_app.runtime.device import DEVICE, on_gpu

M = TypeVar("M", bound=nn.Module)

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
FEWER_PROCESSES = "Lower --nprocs, as each process loads the network, or use --device cpu."
log = logging.getLogger(__name__)


def resolved(precision: str) -> str:
    """Name the precision to compute in.

    `auto` is bf16 on a GPU that has it, fp16 on an older one, and fp32 on the CPU.
    """
    if precision != "auto":
        return precision
    if not on_gpu():
        return "fp32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


@cache
def can_compile(device: str) -> bool:
    """Try `torch.compile` on one small operation. Triton serves fewer GPUs than torch does."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device)).sum().item()
    except Exception as error:  # from Dynamo, Inductor, Triton or the C compiler
        cause = str(error).strip().partition("\n")[0]
        log.warning("Training is not compiled, as that fails on %s (%s).", device, cause)
        return False
    finally:
        torch.compiler.reset()
    return True


def autocast(precision: str) -> torch.autocast:
    """Compute in mixed precision inside the block, where the precision asks for it."""
    dtype = DTYPES.get(resolved(precision))
    return torch.autocast("cuda" if on_gpu() else "cpu", dtype, enabled=dtype is not None)


def tensor(values: Array) -> Tensor:
    """Copy an array to the run's device."""
    return torch.tensor(values, device=DEVICE.get())


def array(values: Tensor) -> Array:
    """Copy a tensor to an array."""
    return np.array(values.detach().cpu().numpy(), order="C")


def restored(module: M, state: Arrays) -> M:
    """Give a network its stored weights, on the device and ready to predict."""
    module.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    with memory_advice(FEWER_PROCESSES):
        return module.to(DEVICE.get()).eval().requires_grad_(False)


@contextmanager
def memory_advice(remedy: str) -> Iterator[None]:
    """Turn a GPU's lack of memory into an error that gives the remedy."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        if isinstance(error, torch.AcceleratorError) and "out of memory" not in str(error):
            raise
        raise ResourceError(f"The GPU ran out of memory. {remedy}") from error
