"""The training loop, on a regression small enough to have a known answer."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from rest2task_app.errors import InputError, ResourceError
from rest2task_app.models.neural import loading
from rest2task_app.models.neural.loop import train
from rest2task_app.models.neural.schedule import Schedule
from rest2task_app.models.neural.task import Learner, TrainingTask
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.workspace import Workspace

SLOPES = np.array([1.5, -2.0, 0.5], np.float32)


def samples(count, seed, slopes=SLOPES):
    inputs = np.random.default_rng(seed).standard_normal((count, 3), np.float32)
    return [{"x": x, "y": np.array(x @ slopes)} for x in inputs]


class Line(Learner):
    def __init__(self, dropout=0.0, fail=None, after=0):
        super().__init__()
        self.drop, self.line = nn.Dropout(dropout), nn.Linear(3, 1)
        self.fail, self.left = fail, after

    def forward(self, batch, epoch):
        if self.fail:
            self.left -= 1
            if self.left < 0:
                raise self.fail
        return self.validate(batch).mean()

    def validate(self, batch):
        return (self.line(self.drop(batch["x"]))[:, 0] - batch["y"]) ** 2


def task(build=Line, **changes):
    schedule = Schedule(**{"epochs": 12, "learning_rate": 0.2, "weight_decay": 0} | changes)
    return TrainingTask("line", "toy.training", build, samples(40, 0), samples(8, 1), schedule)


def assert_same(first, second, **tolerance):
    for name, values in first.state.items():
        np.testing.assert_allclose(second.state[name], values, **{"rtol": 0} | tolerance)
    np.testing.assert_allclose(second.curve, first.curve, **{"rtol": 0} | tolerance)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 0.01), ("bf16", 0.05)])
def test_planted_slopes_are_learned(precision, error):
    trained = train(task(precision=precision), Workspace())
    np.testing.assert_allclose(trained.state["line.weight"][0], SLOPES, atol=error)
    assert (trained.curve[-1] < 0.01 * trained.curve[0]).all()


@pytest.mark.parametrize("after", [3, 20, 47])
def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, after):
    options = {"epochs": 5, "accumulate": 2, "restart": 0.7, "checkpoint_minutes": 0}
    whole = train(task(partial(Line, 0.3), **options), Workspace(7))
    workspace = Workspace(7, tmp_path / "fit")
    with pytest.raises(KeyboardInterrupt):
        train(task(partial(Line, 0.3, KeyboardInterrupt, after), **options), workspace)
    # Starting anew would take 50 batches, and so would fail again.
    resumed = partial(Line, 0.3, AssertionError, 51 - after)
    assert_same(whole, train(task(resumed, **options), workspace))
    workspace.clear()
    assert not list(tmp_path.iterdir())


def test_accumulating_equals_a_larger_batch():
    large = train(task(batch_size=8, epochs=3), Workspace())
    assert_same(large, train(task(batch_size=2, accumulate=4, epochs=3), Workspace()), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_loader_workers_change_nothing():
    alone, helped = (task(partial(Line, 0.3), epochs=2, workers=count) for count in (0, 1))
    assert_same(train(alone, Workspace()), train(helped, Workspace()))


def test_training_stops_early_and_keeps_the_best_epoch():
    halfway = samples(20, 1, SLOPES / 2)
    overshooting = replace(task(epochs=60, patience=3, learning_rate=0.02), validation=halfway)
    trained = train(overshooting, Workspace())
    best = trained.curve[:, 1].argmin()
    assert 0 < best == len(trained.curve) - 4
    weight, bias = trained.state["line.weight"][0], trained.state["line.bias"][0]
    error = np.mean([(s["x"] @ weight + bias - s["y"]) ** 2 for s in halfway])
    assert error == pytest.approx(trained.curve[best, 1], rel=1e-4)


class Overflowing(Line):
    def __init__(self):
        super().__init__()
        self.scores = iter([0.1, np.nan, 5, np.nan])

    def validate(self, batch):
        return super().validate(batch) if self.training else torch.tensor(next(self.scores))


def test_an_epoch_whose_score_overflows_is_never_the_best():
    trained = train(task(Overflowing, epochs=4, patience=2, batch_size=8), Workspace())
    assert trained.curve[:, 1].tolist() == pytest.approx([0.1 / 8, np.inf, 5 / 8])


def test_workers_are_as_many_as_shared_memory_holds(monkeypatch):
    monkeypatch.setattr(loading.pool, "cores_given", lambda: 1000)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    window = [{"input": np.broadcast_to(np.float32(0), (30, 235_000))}]
    for free, workers in ((64e6, 0), (1e9, 2), (64e9, 8)):
        monkeypatch.setattr(loading.files, "free_bytes", lambda _, free=free: free)
        assert loading.affordable_workers(window, 4) == workers


def test_options_that_change_no_result_keep_the_checkpoints():
    assert digest(Schedule(workers=0, checkpoint_minutes=1)) == digest(Schedule())
    assert digest(Schedule(accumulate=2)) != digest(Schedule())


def test_the_rate_warms_up_falls_and_restarts_at_half():
    rate = Schedule(warm_up=0.01, restart=0.7).rate
    points = [0.0035, 0.007, 0.3535, 0.6999, 0.703, 0.9999]
    assert list(map(rate, points)) == pytest.approx([0.5, 1, 0.5, 0, 0.5, 0], abs=1e-4)


def test_running_out_of_memory_names_the_setting():
    with pytest.raises(ResourceError, match=r"Lower batch_size under \[toy.training\]"):
        train(task(partial(Line, fail=torch.OutOfMemoryError())), Workspace())


def test_divergence_is_an_error_and_no_model():
    with pytest.raises(InputError, match="Lower learning_rate"):
        train(task(learning_rate=1e30), Workspace())
