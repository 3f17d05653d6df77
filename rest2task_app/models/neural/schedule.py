"""How a network is trained: the `training` table of every neural method."""

import math
from typing import Literal

from pydantic import Field

from rest2task_app.models.options import Options


class Schedule(Options):
    epochs: int = Field(default=10, ge=1)
    epoch_samples: int = Field(default=0, ge=0)  # drawn afresh for each epoch; 0 for all
    batch_size: int = Field(default=4, ge=1)  # in each process
    accumulate: int = Field(default=1, ge=1)  # batches to an update
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    warm_up: float = Field(default=0.01, ge=0, lt=1)  # the share of a cycle
    restart: float = Field(
        default=1.0, gt=0, le=1
    )  # the share of training after which a cycle starts anew
    clip: float = Field(default=1.0, gt=0)  # the largest norm of a gradient
    patience: int = Field(default=5, ge=1)  # epochs without a better validation score
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    compile: bool | None = None  # None: on a GPU, where training is long enough to repay it
    # These change no result, so they stay out of the repr, from which cache keys are made.
    workers: int | None = Field(
        default=None, ge=0, repr=False
    )  # None: some for a GPU, none on the CPU
    checkpoint_minutes: float = Field(default=5.0, ge=0, repr=False)

    def rate(self, progress: float) -> float:
        """The share of the learning rate at 0 < progress < 1: a linear rise and a cosine fall, and
        both again to half the height after the restart."""
        start, end, height = (0.0, self.restart, 1.0)
        if progress >= self.restart:
            start, end, height = self.restart, 1.0, 0.5
        within = (progress - start) / (end - start)
        if within < self.warm_up:
            return height * within / self.warm_up
        return height * (1 + math.cos(math.pi * (within - self.warm_up) / (1 - self.warm_up))) / 2
