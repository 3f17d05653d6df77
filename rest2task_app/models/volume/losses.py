"""The losses between predicted and measured maps, both samples x contrasts x locations."""

import torch
from torch import Tensor

from rest2task_app.models.volume.options import VolumeOptions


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
