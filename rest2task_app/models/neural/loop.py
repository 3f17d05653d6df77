"""The training loop of every neural method, on Accelerate."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import Tensor

from rest2task_app.errors import InputError
from rest2task_app.models.neural import loading, running
from rest2task_app.models.neural.task import Batch, TrainedNetwork, TrainingTask
from rest2task_app.runtime import atomic, device, torchrun
from rest2task_app.runtime.workspace import Workspace

COMPILED_FROM = 5000  # batches; compiling takes minutes
_accelerating = threading.Lock()  # Accelerate keeps one state for the process
log = logging.getLogger(__name__)


def train(task: TrainingTask, workspace: Workspace) -> TrainedNetwork:
    """Train with all of torchrun's processes, or resume from the workspace's checkpoint."""
    return torchrun.together(partial(_train, task, workspace))


def _train(task: TrainingTask, workspace: Workspace) -> TrainedNetwork:
    remedy = (
        f"Lower batch_size under [{task.table}] in --config; raising accumulate by the same "
        "factor keeps the size of an update."
    )
    with _accelerating, running.memory_advice(remedy), _accelerator(task) as accelerator:
        return Trainer(task, workspace, accelerator).run()


@contextmanager
def _accelerator(task: TrainingTask) -> Iterator[Accelerator]:
    schedule = task.schedule
    samples = schedule.epoch_samples or len(task.training)
    long = schedule.epochs * samples / schedule.batch_size >= COMPILED_FROM
    compiled = (device.on_gpu() and long) if schedule.compile is None else schedule.compile
    if device.on_gpu():
        torch.cuda.set_device(device.DEVICE.get())
        torch.backends.cudnn.benchmark = True
        compiled = compiled and running.can_compile(device.DEVICE.get())
    exactness = torch.get_float32_matmul_precision()  # which Accelerate lowers when it compiles
    try:
        yield Accelerator(
            cpu=not device.on_gpu(),
            mixed_precision=running.resolved(schedule.precision).replace("fp32", "no"),
            dynamo_backend="inductor" if compiled else "no",
        )
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
        torch.set_float32_matmul_precision(exactness)
        if compiled:  # each lesson compiles anew, and torch gives up after eight
            torch.compiler.reset()
        torch.cuda.empty_cache()


@dataclass
class Progress:
    processes: int
    update: int = 0  # within the epoch
    loss: float = 0.0  # summed over the epoch's updates so far
    curve: list[tuple[float, float]] = field(default_factory=list)
    best_epoch: int = -1
    best: dict[str, Tensor] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        return len(self.curve)


class Trainer:
    """The order of the samples depends on the seed and the epoch, and torch is seeded for each
    update. So a checkpoint needs no random state, and resuming repeats what would have happened."""

    def __init__(self, task: TrainingTask, workspace: Workspace, accelerator: Accelerator) -> None:
        self.task, self.schedule, self.accelerator = task, task.schedule, accelerator
        self.seed, self.path = workspace.seed, workspace.checkpoint(task.stage)
        torch.manual_seed(self.seed)
        self.learner = task.build().to(accelerator.device)
        optimizer = torch.optim.AdamW(
            self.learner.parameter_groups(),
            self.schedule.learning_rate,
            weight_decay=self.schedule.weight_decay,
            fused=True,
        )
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        self.model, self.optimizer = accelerator.prepare(self.learner, optimizer)
        self.progress, self.saved_at = Progress(accelerator.num_processes), time.monotonic()

    def run(self) -> TrainedNetwork:
        self._resume()
        while not self._finished:
            self._conclude(self._epoch(), self._validate())
            self._save(force=self._finished)
        state = {name: running.array(values) for name, values in self.progress.best.items()}
        return TrainedNetwork(state, np.array(self.progress.curve, np.float32))

    @property
    def _finished(self) -> bool:
        epoch, best = self.progress.epoch, self.progress.best_epoch
        return epoch >= self.schedule.epochs or 0 <= best < epoch - self.schedule.patience

    def _epoch(self) -> float:
        progress, size = self.progress, self.schedule.accumulate
        batches = self._batches()
        updates = math.ceil(len(batches) / size)
        left = batches[progress.update * size :]
        loaded = iter(loading.loader(self.task.training, left, self.schedule.workers))
        self.model.train()
        while progress.update < updates:
            step = (self.seed, progress.epoch, progress.update, self.accelerator.process_index)
            torch.manual_seed(int(np.random.SeedSequence(step).generate_state(1)[0]))
            done = (progress.epoch + (progress.update + 0.5) / updates) / self.schedule.epochs
            for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
                group["lr"] = peak * self.schedule.rate(done)
            progress.loss += self._update(loaded, min(size, len(batches) - progress.update * size))
            progress.update += 1
            self._save()
        return progress.loss / updates

    def _batches(self) -> list[list[int]]:
        """This process's. All are equally large, and all processes have equally many."""
        order = np.random.default_rng((self.seed, self.progress.epoch)).permutation(
            len(self.task.training)
        )[: self.schedule.epoch_samples or None]
        processes, size = self.accelerator.num_processes, min(self.schedule.batch_size, len(order))
        shape = (math.ceil(len(order) / (processes * size)), processes, size)
        return list(np.resize(order, shape)[:, self.accelerator.process_index].tolist())

    def _update(self, loaded: Iterator[Batch], batches: int) -> float:
        total = torch.zeros((), device=self.accelerator.device)

        def add() -> None:
            loss = self.model(self._placed(next(loaded)), self.progress.epoch) / batches
            self.accelerator.backward(loss)
            total.add_(loss.detach())

        for _ in range(batches - 1):
            with self.accelerator.no_sync(self.model):
                add()
        add()
        self.accelerator.unscale_gradients()
        for group in self.optimizer.param_groups:
            torch.nn.utils.clip_grad_norm_(group["params"], self.schedule.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss = float(self.accelerator.reduce(total, "mean"))
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged in epoch {self.progress.epoch + 1}. Lower learning_rate under "
                f'[{self.task.table}] in --config, or set precision = "fp32" there.'
            )
        return loss

    @torch.no_grad()
    def _validate(self) -> float:
        """NaN stands for no validation, where each epoch replaces the last."""
        if not (samples := self.task.validation):
            return math.nan
        assigned = range(
            self.accelerator.process_index, len(samples), self.accelerator.num_processes
        )
        size = self.schedule.batch_size
        batches = [list(assigned[start : start + size]) for start in range(0, len(assigned), size)]
        total = torch.zeros((), device=self.accelerator.device)
        self.model.eval()
        torch.manual_seed(self.seed)
        for batch in loading.loader(samples, batches, self.schedule.workers):
            with self.accelerator.autocast():
                total += self.learner.validate(self._placed(batch)).float().sum()
        score = float(self.accelerator.reduce(total, "sum")) / len(samples)
        return math.inf if math.isnan(score) else score

    def _conclude(self, loss: float, score: float) -> None:
        progress = self.progress
        eligible = progress.epoch >= min(self.task.first_kept, self.schedule.epochs - 1)
        if eligible and (
            progress.best_epoch < 0 or not score >= progress.curve[progress.best_epoch][1]
        ):
            progress.best_epoch = progress.epoch
            progress.best = {k: v.cpu().clone() for k, v in self.learner.state_dict().items()}
        progress.curve.append((loss, score))
        progress.update, progress.loss = 0, 0.0
        log.info(
            "%s, epoch %d: loss %.4g, validation %.4g",
            *(self.task.stage, progress.epoch, loss, score),
        )

    def _placed(self, batch: Batch) -> Batch:
        return {k: v.to(self.accelerator.device, non_blocking=True) for k, v in batch.items()}

    def _save(self, force: bool = False) -> None:
        due = time.monotonic() - self.saved_at >= 60 * self.schedule.checkpoint_minutes
        if not (self.path and self.accelerator.is_main_process and (due or force)):
            return
        state = {} if self._finished else {k: v.state_dict() for k, v in self._parts.items()}
        with atomic.replacing(self.path) as partial_file, partial_file.open("wb") as file:
            torch.save({"progress": vars(self.progress), "state": state}, file)
        self.saved_at = time.monotonic()

    def _resume(self) -> None:
        if not (self.path and self.path.exists()):
            return
        saved = torch.load(self.path, "cpu", weights_only=True)
        for name in saved["state"].keys() & self._parts:  # only fp16 on a GPU has a scaler
            self._parts[name].load_state_dict(saved["state"][name])
        self.progress = Progress(**saved["progress"])
        if self.progress.processes != (processes := self.accelerator.num_processes):
            self.progress.processes, self.progress.update, self.progress.loss = processes, 0, 0.0
        log.info("%s resumes after epoch %d", self.task.stage, self.progress.epoch)

    @property
    def _parts(self) -> dict[str, Any]:
        scaler = {"scaler": self.accelerator.scaler} if self.accelerator.scaler else {}
        return {"learner": self.learner, "optimizer": self.optimizer, **scaler}
