"""Products on a torch device equal numpy's. The CPU stands in where there is no GPU."""

import numpy as np
import pytest
import torch

from rest2task_app.errors import ResourceError, UsageError
from rest2task_app.models.neural import running
from rest2task_app.runtime import device
from rest2task_app.runtime.device import DEVICE, offloaded_product, product, resolve_device
from tests.e2e.runtime.helpers import assert_same_maps
from tests.support import rest2task

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = ["cpu", pytest.param("cuda:0", marks=needs_gpu)]


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("sides", [(101, 7, 5), (7, 101, 5), (7, 5, 101), (1, 1, 1)])
@pytest.mark.parametrize("block", [1, 100, 10**6])
def test_blocks_along_any_side_add_up_to_the_product(name, sides, block):
    rng = np.random.default_rng(0)
    left = rng.standard_normal(sides[1::-1], np.float32).T
    right = rng.standard_normal(sides[1:], np.float32)
    right.flags.writeable = False
    result = offloaded_product(left, right, name, block)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, left.astype(float) @ right, atol=1e-4)


@pytest.mark.parametrize("name", DEVICES)
def test_reversed_rows_and_mixed_types(name):
    left, right = np.arange(12.0).reshape(3, 4)[::-1], np.ones((4, 2), np.float32)
    np.testing.assert_array_equal(offloaded_product(left, right, name), left @ right)


def test_only_large_products_leave_the_processor(monkeypatch):
    sent = []
    monkeypatch.setattr(device, "offloaded_product", lambda left, right, name: sent.append(name))
    token = DEVICE.set("cuda:1")
    try:
        assert product(np.ones((2, 3)), np.ones((3, 1))).tolist() == [[3], [3]]
        product(*[np.broadcast_to(1.0, (1000, 1000))] * 2)
    finally:
        DEVICE.reset(token)
    assert sent == ["cuda:1"]


def test_a_full_device_is_a_clear_error(monkeypatch):
    def full(*arguments, **options):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "as_tensor", full)
    with pytest.raises(ResourceError, match="--device cpu"):
        offloaded_product(np.eye(2), np.eye(2), "cpu")


def test_a_device_that_does_not_exist_is_refused(small, tmp_path):
    with pytest.raises(UsageError, match="cuda:99"):
        resolve_device("cuda:99")
    options = ("--steps", "prepare", "--device", "cuda:99")
    result = rest2task(small / "fmriprep", tmp_path, "participant", *options, status=2)
    assert "--device cpu" in result.err


def failing(message):
    def call(*arguments, **options):
        raise RuntimeError(message)

    return call


@pytest.fixture
def one_gpu(monkeypatch):
    """torch counts one GPU, and what was found out about it is forgotten afterwards."""
    monkeypatch.setattr(device, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda shape, device: torch.full(np.empty(shape).shape, 1.0))
    remembered = device._fault_of, device._warn_of_cpu, running.can_compile
    for function in remembered:
        function.cache_clear()
    yield
    for function in remembered:
        function.cache_clear()


def test_a_gpu_that_computes_is_chosen(one_gpu):
    assert resolve_device("auto") == resolve_device("cuda") == "cuda:0"


def test_a_gpu_that_torch_cannot_use_is_passed_over(one_gpu, monkeypatch, caplog):
    monkeypatch.setattr(torch, "ones", failing("CUDA error: no kernel image is available\nmore"))
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    assert caplog.text.count("no kernel image") == 1
    with pytest.raises(UsageError, match=r"no kernel image is available\).*--device cpu"):
        resolve_device("cuda")


def test_a_gpu_that_triton_cannot_serve_trains_uncompiled(one_gpu, monkeypatch, caplog):
    monkeypatch.setattr(torch, "compile", lambda function: function)
    assert running.can_compile("cuda:0")
    monkeypatch.setattr(torch, "compile", lambda function: failing("too old for Triton"))
    assert not running.can_compile("cuda:1")
    assert "too old for Triton" in caplog.text


def test_the_default_is_the_gpu_where_there_is_one():
    assert resolve_device("auto") == ("cuda:0" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize("name", DEVICES)
def test_a_model_predicts_the_same_with_every_product_offloaded(
    name, small, undisturbed, tmp_path, monkeypatch
):
    def predict(output):
        options = ("--model", undisturbed / "models" / "ensemble", "--participant-label", 1)
        rest2task(small / "fmriprep", tmp_path / output, "participant", *options, "--device", "cpu")

    predict("numpy")
    sent = []

    def offloaded(left, right, _):
        sent.append(left.shape)
        return offloaded_product(left, right, name)

    monkeypatch.setattr(device, "SMALLEST_OFFLOAD", 0)
    monkeypatch.setattr(device, "offloaded_product", offloaded)
    monkeypatch.setattr("rest2task_app.runtime.device.resolve_device", lambda _: "elsewhere")
    predict("torch")
    assert sent
    assert_same_maps(tmp_path / "torch", tmp_path / "numpy", 1e-2)
