"""Against values worked out on paper, and against plain loops."""

import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from rest2task_app.models.volume.learner import loss
from rest2task_app.models.volume.options import VolumeOptions

# Squared errors, measured (rows) against predicted (columns):  0.5 4 0.5 / 0.5 2 0.5 / 0.5 4 0.5
PREDICTED = torch.tensor([[[1.0, 0.0]], [[2.0, 2.0]], [[1.0, 0.0]]])
MEASURED = torch.tensor([[[0.0, 0.0]], [[2.0, 0.0]], [[0.0, 0.0]]])


def value(people, predicted=PREDICTED, measured=MEASURED, **options):
    return float(loss(VolumeOptions(**options), predicted, measured, torch.tensor(people)))


def test_values_worked_out_on_paper():
    own, other = (0.5 + 2 + 0.5) / 3, (4 + 0.5 + 0.5 + 4) / 4  # samples 1 and 3 are one person's
    assert value([0, 1, 0]) == pytest.approx(own)
    assert value([0, 1, 0], loss="contrastive") == pytest.approx(0.66 * own - 0.34 * other)
    assert value([0, 1, 0], loss="hinged", own_margin=0.25, other_margin=2) == pytest.approx(1.5)
    assert value([0, 1, 0], loss="hinged", own_margin=2, other_margin=1) == 0


def test_one_persons_windows_are_not_pushed_apart():
    assert value([4, 4, 4], loss="contrastive") == pytest.approx(0.66)
    assert value([4, 4, 4], loss="hinged") == pytest.approx(0.5)


def test_missing_values_are_passed_over_and_never_pushed():
    rng, people = np.random.default_rng(0), [0, 1, 1, 2]
    predicted, measured = rng.standard_normal((2, 4, 3, 50))
    measured[0, 1], measured[2, :, :20] = np.nan, np.nan

    def error(i, j):
        return np.nanmean((predicted[j] - measured[i] + 0 * measured[j]) ** 2)

    pairs = [(i, j) for i, j in itertools.permutations(range(4), 2) if people[i] != people[j]]
    own, other = np.mean([error(i, i) for i in range(4)]), np.mean([error(*p) for p in pairs])
    options = VolumeOptions(loss="contrastive", reconstruction_weight=0.8)
    free = torch.tensor(predicted, requires_grad=True)
    found = loss(options, free, torch.tensor(measured), torch.tensor(people))
    assert found.item() == pytest.approx(0.8 * own - 0.2 * other)
    found.backward()
    assert ((free.grad == 0).numpy() == np.isnan(measured)).all()


def test_the_contrastive_optimum_only_scales_deviations():
    maps = torch.randn(60, 1, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    maps -= maps.mean(0)
    best = minimize_scalar(lambda k: value(list(range(60)), k * maps, maps, loss="contrastive")).x
    assert best == pytest.approx(0.66 / (2 * 0.66 - 1), rel=0.02)
