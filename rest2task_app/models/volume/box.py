"""Between columns of locations and the padded volume that a network takes."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rest2task_app.arrays import Array


class Box(nn.Module):
    """The voxels' bounding box, centred in one whose sides are multiples of `step`.

    Only columns are read from disk and copied to the GPU; the padding is added there.
    """

    index: Tensor

    def __init__(self, voxels: Array, step: int, two_steps: bool) -> None:
        """`two_steps` is for a network that normalises over its coarsest level, which must
        therefore have more than one voxel."""
        super().__init__()
        corner, extent = voxels.min(0), np.ptp(voxels, axis=0) + 1
        sides = step * -(-extent // step)
        if two_steps and sides.max() == step:
            sides[extent.argmax()] *= 2
        self.sides = tuple(sides.tolist())
        index = np.ravel_multi_index(tuple((voxels - corner + (sides - extent) // 2).T), self.sides)
        self.register_buffer("index", torch.tensor(index), persistent=False)

    def pad(self, columns: Tensor) -> Tensor:
        """From samples x channels x locations, with the channels last in memory."""
        samples, channels, _ = columns.shape
        empty = columns.new_zeros(samples, math.prod(self.sides), channels)
        filled = empty.index_copy_(1, self.index, columns.transpose(1, 2))
        return filled.view(samples, *self.sides, channels).movedim(-1, 1)

    def crop(self, volume: Tensor) -> Tensor:
        return volume.flatten(2).index_select(2, self.index)
