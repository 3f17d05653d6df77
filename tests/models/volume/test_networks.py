"""The two networks: their size, their padding, their attention and their attribution."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rest2task_app.models.volume import swin
from rest2task_app.models.volume.box import Box
from rest2task_app.models.volume.inference import integrated_gradients, mean_maps
from rest2task_app.models.volume.inputs import Windows
from rest2task_app.models.volume.learner import MapLearner
from rest2task_app.models.volume.options import BrainVolCnnOptions, SwifunOptions, VolumeOptions
from rest2task_app.signal.rest import Rest

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CORNERS = np.array([[3, 5, 2], [75, 94, 79]])  # of a brain at 2 mm


def size(options):
    learner = MapLearner(options, CORNERS, options.frames, np.zeros((1, 2), np.float32))
    return sum(values.numel() for values in learner.parameters())


def test_the_paper_preset_has_the_published_sizes():
    assert size(SwifunOptions()) == 15_728_035
    assert size(BrainVolCnnOptions()) == pytest.approx(92e6, rel=0.01)


@pytest.mark.parametrize(
    ("extent", "two_steps", "sides"),
    [
        ((73, 90, 78), True, (96, 96, 96)),
        ((33, 1, 32), True, (64, 32, 32)),
        ((19, 23, 20), False, (32, 32, 32)),
        ((19, 23, 20), True, (32, 64, 32)),
    ],
)
def test_any_grid_is_padded_and_cropped_back(extent, two_steps, sides):
    rng = np.random.default_rng(0)
    drawn = [[0, 0, 0], np.subtract(extent, 1), *rng.integers(extent, size=(50, 3))]
    voxels = rng.permutation(np.unique(drawn, axis=0)) + 7
    box, columns = Box(voxels, 32, two_steps), torch.rand(2, 3, len(voxels)) + 1
    volume = box.pad(columns)
    assert volume.shape == (2, 3, *sides)
    assert torch.equal(box.crop(volume), columns)
    placed = volume[0, 0].nonzero().numpy()
    assert np.ptp(placed - np.unique(voxels, axis=0), axis=0).max() == 0  # moved, not distorted


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)])
def test_fused_attention_gives_monais_values_and_gradients(device):
    torch.manual_seed(0)
    options = SwifunOptions(width=12, attention_window=3, dropout=0)
    plain = swin.plain_swin(options, 2, 1).swinViT.to(device)
    for name, values in plain.named_parameters():
        if "bias_table" in name:
            torch.nn.init.normal_(values)
    networks, volume = (plain, swin.fused(copy.deepcopy(plain))), torch.randn(2, 2, 32, 32, 32)
    levels = [network(volume.to(device)) for network in networks]
    for own in levels:
        sum(level.sin().sum() for level in own).backward()
    torch.testing.assert_close(levels[1], levels[0], atol=1e-3, rtol=1e-3)
    expected, found = ({k: v.grad for k, v in n.named_parameters()} for n in networks)
    for name, slope in expected.items():
        assert (found[name] - slope).norm() <= 1e-2 * slope.norm() + 1e-3, name


def two_runs(size):
    """25 and 12 usable frames, with a level of 100 and of 50."""
    series = np.random.default_rng(0).standard_normal((37, size), np.float32)
    series[:, 0] *= 3
    times = np.r_[np.delete(np.arange(27), [4, 5]), 1e4 + np.arange(12)]
    levels = np.array([[100], [50]], np.float32) * np.linspace(0.5, 1, size)
    return Rest(series, np.ones(size, bool), times, np.ones(37), (0, 1e4), levels)


def windows_of(rest, **options):
    inputs = Windows(SimpleNamespace(size=len(rest.valid)), {}, VolumeOptions(frames=10, **options))
    return inputs, inputs.transform(rest)


@pytest.mark.parametrize("kind", ["scaled", "zscore", "denoised"])
def test_windows_neither_overlap_nor_cross_runs(kind):
    inputs, features = windows_of(rest := two_runs(6), input=kind)
    raw = [rest.series[:25] + rest.levels[0], rest.series[25:] + rest.levels[1]]
    expected = {
        "scaled": np.vstack([run / run.max() for run in raw]),
        "zscore": rest.series / np.sqrt((rest.series**2).mean(0)),
        "denoised": rest.series,
    }[kind]
    found = [inputs.read(features, at, [0]) for at in range(inputs.count(features))]
    error = 1e-4 if kind == "scaled" else 5e-3
    np.testing.assert_allclose(found, [expected[k : k + 10] for k in (0, 10, 25)], atol=error)


class Remote:
    """Its map at location 1 is the power at location 4 less twice that at location 0."""

    options = VolumeOptions()

    def maps(self, inputs):
        power = inputs.square().mean(1, keepdim=True)
        return (power[..., [4]] - 2 * power[..., [0]]) * (torch.arange(6) == 1) + 5


def test_windows_are_averaged_and_attribution_finds_the_planted_sources():
    inputs, features = windows_of(rest := two_runs(6), input="denoised")
    power = (rest.series[np.r_[0:20, 25:35]] ** 2).mean(0)
    maps = mean_maps(Remote(), inputs, features, [0])
    np.testing.assert_allclose(maps[0, :2], [5, 5 + power[4] - 2 * power[0]], rtol=1e-3)
    parts = integrated_gradients(Remote(), inputs, features, [0], np.isin(np.arange(6), [1, 2]))
    np.testing.assert_allclose(parts[0], [-power[0], 0, 0, 0, power[4] / 2, 0], rtol=1e-3)
