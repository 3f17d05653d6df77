"""The options of the volume networks. The defaults are the paper's."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rest2task_app.models.neural.schedule import Schedule
from rest2task_app.models.options import Options
from rest2task_app.runtime.device import on_gpu


class VolumeOptions(Options):
    input: Literal["scaled", "zscore", "denoised", "connectivity"] = "scaled"
    frames: int = Field(default=30, ge=2)  # in a window
    target: Literal["map", "difference"] = "map"
    joint: bool = False  # one network for all contrasts
    loss: Literal["mse", "contrastive", "hinged"] = "mse"
    reconstruction_weight: float = Field(default=0.66, le=1)
    # Those of the hinged loss, in units of the maps' variance between people.
    own_margin: float = Field(default=0.5, ge=0)
    other_margin: float = Field(default=0.5, ge=0)
    validation_share: float = Field(default=15 / 85, gt=0, lt=1)
    training: Schedule = Schedule(learning_rate=5e-5, restart=0.7, patience=10)

    @field_validator("reconstruction_weight")
    @classmethod
    def _has_a_minimum(cls, weight: float) -> float:
        if weight <= 0.5:
            raise ValueError("It must exceed 0.5, or the contrastive loss has no minimum")
        return weight

    @model_validator(mode="after")
    def _has_pairs(self) -> Self:
        if self.loss != "mse" and self.training.batch_size < 2:
            raise ValueError(f"The {self.loss} loss needs a training.batch_size of at least 2")
        return self

    @property
    def schedule(self) -> Schedule:
        """bf16 has 8 bits, too few for fluctuations of 1% on top of the voxel means."""
        if self.input == "scaled" and self.training.precision == "auto" and on_gpu():
            return self.training.model_copy(update={"precision": "fp16"})
        return self.training


class SwifunOptions(VolumeOptions):
    width: int = Field(default=24, ge=12, multiple_of=12)
    depth: int = Field(default=2, ge=1)  # transformer blocks in each of the four stages
    attention_window: int = Field(default=7, ge=2)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    norm: Literal["instance", "group"] = "instance"


class BrainVolCnnOptions(VolumeOptions):
    width: int = Field(default=64, ge=1)
