"""A volume network between columns of locations, with its loss."""

import torch
from torch import Tensor, nn

from rest2task_app.arrays import Array
from rest2task_app.models.neural.task import Batch, Learner
from rest2task_app.models.volume import cnn, swin
from rest2task_app.models.volume.box import Box
from rest2task_app.models.volume.options import BrainVolCnnOptions, SwifunOptions, VolumeOptions


class MapLearner(Learner):
    """A network that learns differences is also shown the group maps, and starts from them."""

    shown: Tensor

    def __init__(self, options: VolumeOptions, voxels: Array, channels: int, group: Array) -> None:
        super().__init__()
        self.options, differences = options, options.target == "difference"
        self.register_buffer("shown", torch.tensor(group[: len(group) * differences]), False)
        sizes = channels + len(self.shown), len(group)
        if isinstance(options, SwifunOptions):
            self.box = Box(voxels, swin.STEP, two_steps=options.norm == "instance")
            self.network = swin.fused(swin.plain_swin(options, *sizes))
        else:
            assert isinstance(options, BrainVolCnnOptions)
            self.box = Box(voxels, cnn.STEP, two_steps=True)
            self.network = cnn.ResidualUNet(options.width, *sizes)
        if differences:
            for values in self.network.out.parameters():
                nn.init.zeros_(values)
        self.network.to(memory_format=torch.channels_last_3d)

    def maps(self, inputs: Tensor) -> Tensor:
        """From samples x channels x locations to samples x contrasts x locations."""
        inputs = torch.cat([inputs, self.shown.expand(len(inputs), -1, -1)], 1)
        return self.box.crop(self.network(self.box.pad(inputs))).float()

    def forward(self, batch: Batch, epoch: int) -> Tensor:
        return loss(self.options, self.maps(batch["input"]), batch["target"], batch["subject"])

    def validate(self, batch: Batch) -> Tensor:
        """The squared error whatever the loss, as the others reward merely larger deviations."""
        return distances(self.maps(batch["input"]), batch["target"], batch["target"].isfinite())[0]


def distances(predicted: Tensor, measured: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Mean squared errors over the last two axes where `known`, and whether any was."""
    count = known.sum((-2, -1))
    total = ((predicted - measured.nan_to_num()).square() * known).sum((-2, -1))
    return total / count.clamp(min=1), count > 0


def loss(options: VolumeOptions, predicted: Tensor, measured: Tensor, subjects: Tensor) -> Tensor:
    """`measured` is NaN where it has no value, and `subjects` says whose each sample is."""
    known = measured.isfinite()
    to_own_map = _mean(*distances(predicted, measured, known))
    if options.loss == "mse":
        return to_own_map
    # A prediction is pushed from other people's maps only where its own map holds it in place.
    between, shared = distances(predicted[None], measured[:, None], known[None] & known[:, None])
    pairs = shared & (subjects[None] != subjects[:, None])
    other = _mean(between, pairs)
    if options.loss == "contrastive":
        weight = options.reconstruction_weight
        return weight * to_own_map - (1 - weight) * other
    apart = torch.relu(to_own_map - other + options.other_margin) * pairs.any()
    return torch.relu(to_own_map - options.own_margin) + apart


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
