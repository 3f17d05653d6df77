"""Temporal attention and the 1D residual U-Net, with the loss that trains them together."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rest2task_app.models.neural.task import Batch, Learner
from rest2task_app.models.tadm.options import EncoderOptions

GROUPS = 8
CONTEXT = 5  # points in a token; a single value would have nothing to be compared by
STEP_FEATURES = 32


def convolution(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    """Along time. As an image of height 1 a series can keep its channels last, which is faster."""
    return nn.Conv2d(inputs, outputs, (1, size), padding=(0, size // 2))


class Attention(nn.Module):
    """Self-attention over a window, added to it. Rest has no clock, so there are no positions."""

    def __init__(self, heads: int, size: int) -> None:
        super().__init__()
        self.heads, self.size = heads, size
        self.tokens = nn.Linear(CONTEXT, 3 * heads * size)
        self.merge = nn.Linear(heads * size, 1)

    def forward(self, series: Tensor) -> Tensor:
        """Series x points, in and out."""
        context = functional.pad(series, (CONTEXT // 2,) * 2).unfold(1, CONTEXT, 1)
        tokens = self.tokens(context).unflatten(2, (3, self.heads, self.size))
        attended = functional.scaled_dot_product_attention(*tokens.permute(2, 0, 3, 1, 4))
        change: Tensor = self.merge(attended.transpose(1, 2).flatten(2))
        return series + change[..., 0]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        groups = math.gcd(GROUPS, outputs)
        self.first = nn.Sequential(convolution(inputs, outputs, 3), nn.GroupNorm(groups, outputs))
        self.second = nn.Sequential(convolution(outputs, outputs, 3), nn.GroupNorm(groups, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1)
        self.step = nn.Linear(STEP_FEATURES, outputs)

    def forward(self, values: Tensor, step: Tensor) -> Tensor:
        inner = self.first(values).add_(self.step(step)[..., None, None]).relu_()
        result: Tensor = self.second(inner).add_(self.shortcut(values)).relu_()
        return result


def step_features(steps: Tensor) -> Tensor:
    rates = torch.logspace(0, -3, STEP_FEATURES // 2, device=steps.device)
    angles = steps[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)


class Encoder(nn.Module):
    """The attention, and the U-Net as far as its bottleneck: all that a bundle needs."""

    def __init__(self, options: EncoderOptions) -> None:
        super().__init__()
        self.attention = (
            Attention(options.heads, options.head_size) if options.attention else nn.Identity()
        )
        widths = (1, *options.channels, options.latent)
        self.blocks = nn.ModuleList(Block(*pair) for pair in pairwise(widths))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def levels(self, series: Tensor, step: Tensor) -> list[Tensor]:
        """Each block's output: series x channels x 1 x points."""
        levels = [series[:, None, :, None].permute(0, 3, 1, 2)]
        for block in self.blocks:
            levels.append(block(levels[-1], step))
        return levels[1:]

    def forward(self, series: Tensor) -> Tensor:
        """Series x latent: the bottleneck of the attended series, without noise, over time."""
        step = step_features(series.new_zeros(1))
        return self.levels(self.attention(series), step)[-1].mean((2, 3))


class Denoiser(Learner):
    """A DDPM of the attended series. Noise is easiest to tell from a constant, so predicting it
    alone would teach the attention to erase the series; the fidelity term forbids that."""

    kept: Tensor  # the share of the signal's variance that is left at each step

    def __init__(self, options: EncoderOptions) -> None:
        super().__init__()
        self.options, self.encoder = options, Encoder(options)
        widths = (options.latent, *reversed(options.channels))
        self.blocks = nn.ModuleList(Block(*pair) for pair in pairwise(widths))
        self.head = convolution(widths[-1], 1, 1)
        betas = torch.linspace(options.first_beta, options.last_beta, options.steps)
        self.register_buffer("kept", (1 - betas).cumprod(0), persistent=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def estimate(self, series: Tensor, steps: Tensor) -> Tensor:
        step = step_features(steps)
        *skips, values = self.encoder.levels(series, step)
        for block in self.blocks:
            values = block(values, step) + skips.pop()
        estimate: Tensor = self.head(values)
        return estimate[:, 0, 0]

    def validate(self, batch: Batch) -> Tensor:
        series = batch["series"]
        attended = self.encoder.attention(series)
        if self.options.diffusion:
            steps = torch.randint(len(self.kept), (len(series),), device=series.device)
            kept, noise = self.kept[steps, None], torch.randn_like(series)
            error = self.estimate(kept.sqrt() * attended + (1 - kept).sqrt() * noise, steps) - noise
        else:
            error = self.estimate(attended, series.new_zeros(1)) - series
        loss: Tensor = error**2 + self.options.fidelity * (attended - series) ** 2
        return loss.mean(1)

    def forward(self, batch: Batch, epoch: int) -> Tensor:
        return self.validate(batch).mean()
