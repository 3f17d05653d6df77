"""What a method hands to the training loop, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from rest2task_app.arrays import Array, Arrays
from rest2task_app.models.neural.schedule import Schedule

Batch = dict[str, Tensor]


class Samples(Protocol):
    """Loader workers read these, so they are picklable, and a sample depends on its index alone.
    Whatever is random belongs in `Learner.forward`, where torch is seeded for each step."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Arrays: ...


class Learner(nn.Module):
    """A network with its loss."""

    def forward(self, batch: Batch, epoch: int) -> Tensor:
        """The loss. Every parameter must have a part in it, if only with a weight of 0."""
        raise NotImplementedError

    def validate(self, batch: Batch) -> Tensor:
        """The score of each sample; lower is better."""
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW. A group may have its own `lr` and `betas`."""
        return [{"params": list(self.parameters())}]


@dataclass(frozen=True)
class TrainingTask:
    stage: str  # names the checkpoint, so it is unique within a workspace
    table: str  # where the user sets the schedule, such as swifun.training
    build: Callable[[], Learner]  # picklable; called once torch is seeded
    training: Samples
    validation: Samples | None  # without any, the last epoch's weights are the result
    schedule: Schedule
    first_kept: int = 0  # earlier epochs are neither chosen nor counted towards early stopping


@dataclass(frozen=True)
class TrainedNetwork:
    state: Arrays  # the learner's, after its best epoch
    curve: Array  # epochs x (training loss, validation score)
