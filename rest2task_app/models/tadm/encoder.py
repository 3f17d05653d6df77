"""Train the encoder on sampled series, and describe each location of a person with it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from rest2task_app.arrays import Array, Arrays, prefixed, section
from rest2task_app.models.contract import CURVES
from rest2task_app.models.neural import loop, running
from rest2task_app.models.neural.task import TrainingTask
from rest2task_app.models.sample import RestSample
from rest2task_app.models.tadm.network import Denoiser, Encoder
from rest2task_app.models.tadm.options import EncoderOptions
from rest2task_app.models.tadm.series import Points, sampled_series, windows
from rest2task_app.runtime.device import on_gpu
from rest2task_app.signal.rest import Rest

MOST_VALIDATED = 128  # series
STANDARDISED_ON = 512  # series
CPU_VALUES, GPU_VALUES = 2**19, 2**26  # in the widest layer at once; the first fits a CPU's cache
LOCATIONS = 1024  # projected at a time
FARTHEST = 100  # SDs of a feature, which keeps it within float16


@dataclass(frozen=True)
class Windows:
    series: Array

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, index: int) -> Arrays:
        return {"series": self.series[index]}


def learn_encoder(sample: RestSample, options: EncoderOptions) -> Arrays:
    """Train the encoder on series that are drawn from the sample, and return its arrays."""
    series, typical = sampled_series(sample, options)
    series = np.random.default_rng(sample.seed).permutation(series)
    held = min(len(series) // 10, MOST_VALIDATED)
    build, windows = partial(Denoiser, options), (Windows(series[held:]), Windows(series[:held]))
    task = TrainingTask("encoder", "tadm.encoder.training", build, *windows, options.training)
    trained = loop.train(task, sample.workspace)
    state = section("encoder", trained.state)
    latent = _encoded(running.restored(Encoder(options), state), series[:STANDARDISED_ON], options)
    return prefixed("encoder", state) | {
        "typical": typical,
        "centre": latent.mean(0),
        "spread": latent.std(0) + 0.1 * latent.std(0).mean(),  # a channel may be nearly dead
        f"{CURVES}.encoder": trained.curve,
    }


def describe(rest: Rest, basis: Arrays, options: EncoderOptions) -> Array:
    """Encode a rest as locations x latent in float16, standardised; 0 without signal."""
    encoder = running.restored(Encoder(options), section("encoder", basis))
    points = Points.of(rest, options.point_seconds)
    gain = points.gain(basis["typical"])
    features = np.zeros((len(gain), options.latent), np.float16)
    usable = np.flatnonzero(np.isfinite(gain))
    for start in range(0, len(usable), LOCATIONS):
        block = usable[start : start + LOCATIONS]
        series = points.standard(block) * gain[block, None]
        parts = [series[:, window] for window in windows(series.shape[1], options.points)]
        latent = np.mean([_encoded(encoder, part, options) for part in parts], 0)
        features[block] = ((latent - basis["centre"]) / basis["spread"]).clip(-FARTHEST, FARTHEST)
    return features


@torch.inference_mode()
def _encoded(encoder: Encoder, series: Array, options: EncoderOptions) -> Array:
    """In full float32: a bundle that was trained on a GPU must find its features on a CPU."""
    width = max(*options.channels, options.latent, 3 * options.heads * options.head_size)
    size = max((GPU_VALUES if on_gpu() else CPU_VALUES) // (width * series.shape[1]), 1)
    with (
        running.memory_advice(running.FEWER_PROCESSES),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        return running.array(
            torch.cat([encoder(batch) for batch in running.tensor(series).split(size)])
        )
