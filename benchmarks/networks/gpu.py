"""SwiFUN's throughput against plain float32 MONAI: `python -m benchmarks gpu`.

Both have the paper's network, and take windows of 96^3 x 30 from host memory, so that reading from
disk is left out. `--side 32 --batch 1 --steps 1 --warm-up 1 --eager` tries the code on a CPU.
"""

import argparse
import time
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import torch

from rest2task_app.models.neural.loop import train
from rest2task_app.models.neural.task import TrainingTask
from rest2task_app.models.volume.inference import mean_maps
from rest2task_app.models.volume.learner import MapLearner
from rest2task_app.models.volume.options import SwifunOptions
from rest2task_app.models.volume.swin import plain_swin
from rest2task_app.runtime.device import DEVICE, on_gpu, resolve_device
from rest2task_app.runtime.workspace import Workspace

TARGET = 3


def now() -> float:
    if on_gpu():
        torch.cuda.synchronize()
    return time.perf_counter()


class Bench:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given, self.calls = given, given.warm_up + given.steps
        schedule = {"epochs": 1, "batch_size": given.batch, "compile": not given.eager}
        self.options = SwifunOptions(training=schedule)
        places = np.indices((given.side,) * 3).reshape(3, -1).T
        # An ellipsoid with the proportions of the brain, which at 2 mm has 268,000 voxels.
        radii = given.side * np.array([0.38, 0.47, 0.405])
        self.voxels = places[(((places - given.side / 2) / radii) ** 2).sum(1) < 1]
        self.window = np.random.default_rng(0).random((30, len(self.voxels)), np.float32)
        self.arguments = self.options, self.voxels, 30, self.window[:1]
        self.volume = MapLearner(*self.arguments).box.pad(torch.tensor(self.window[None]))

    def seconds(self, step: Callable[[], object]) -> float:
        starts = []
        for _ in range(self.calls):
            starts.append(now())
            step()
        return (now() - starts[self.given.warm_up]) / self.given.steps

    def plain(self) -> dict[str, float]:
        """Windows a second."""
        network = plain_swin(self.options, 30, 1).to(DEVICE.get())
        optimizer = torch.optim.AdamW(network.parameters(), 5e-5)
        batch = self.volume.repeat(self.given.batch, 1, 1, 1, 1).contiguous()

        def update() -> None:
            volumes = batch.to(DEVICE.get())
            torch.nn.functional.mse_loss(network(volumes), volumes[:, :1]).backward()
            optimizer.step()
            optimizer.zero_grad()

        training = len(batch) / self.seconds(update)
        with torch.no_grad():
            network.eval()
            inference = len(batch) / self.seconds(lambda: network(batch.to(DEVICE.get())))
        return {"training": training, "inference": inference}

    def ours(self) -> dict[str, float]:
        """Through the product's own loop and prediction."""
        starts, size = [], self.given.batch

        def build() -> MapLearner:
            learner = MapLearner(*self.arguments)
            note = torch.compiler.disable(lambda *_: starts.append(now()))
            learner.register_forward_pre_hook(note)
            return learner

        sample = {"input": self.window, "target": self.window[:1], "subject": np.array(0)}
        samples = [sample] * size * (self.calls + 1)
        train(TrainingTask("bench", "", build, samples, None, self.options.schedule), Workspace())
        training = size * self.given.steps / (starts[-1] - starts[self.given.warm_up])
        learner = MapLearner(*self.arguments).to(DEVICE.get()).eval()
        inputs = SimpleNamespace(count=lambda _: size, read=lambda *_: self.window)
        inference = size / self.seconds(lambda: mean_maps(learner, inputs, {}, [0]))
        return {"training": training, "inference": inference}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"side": 96, "batch": 4, "steps": 20, "warm-up": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--eager", action="store_true", help="without torch.compile")
    DEVICE.set(resolve_device("auto"))
    bench = Bench(parser.parse_args())
    print(torch.cuda.get_device_name() if on_gpu() else "No GPU: these figures say nothing of one.")
    plain, ours = bench.plain(), bench.ours()
    for name, rate in ours.items():
        print(
            f"{name}: {rate:.2f} windows a second against {plain[name]:.2f}: "
            f"{rate / plain[name]:.2f} times (target: {TARGET})"
        )
