"""The ensemble gives the same from kept views, and nearly the same in blocks of fine voxels."""

from dataclasses import replace

import numpy as np
import pytest

from rest2task_app.models.contract import Method
from rest2task_app.models.ensemble.method import Ensemble
from rest2task_app.models.examples import Example
from rest2task_app.models.options import Options
from rest2task_app.models.sample import RestSample
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.scores import correlation

SHAPE, FRAMES, NETWORKS = (20, 18, 14), 80, 6
GRID = VolumeGrid(np.arange(np.prod(SHAPE)), SHAPE, np.diag([2, 2, 2, 1.0]))


class FewNetworks(RestSample):
    def networks(self, count):
        return super().networks(NETWORKS)


def person(seed):
    """Blobs that are moved and scaled as a whole: their rest, and a run's map."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(99).uniform(6, 26, (6, 1, 3))
    distances = ((GRID.geometry.points + rng.normal(0, 2, 3) - centres) ** 2).sum(2)
    networks = np.exp(-distances / 80) * rng.lognormal(0, 0.2, (NETWORKS, 1))
    series = rng.standard_normal((FRAMES, NETWORKS)) @ networks
    series += 0.5 * rng.standard_normal(series.shape)
    times, valid = 2.0 * np.arange(FRAMES), np.ones(GRID.size, bool)
    rest = Rest((series - series.mean(0)).astype(np.float32), valid, times, np.full(FRAMES, 2.0))
    return rest, (np.linspace(-2, 3, NETWORKS) @ networks).astype(np.float32)[None, None]


@pytest.fixture(scope="module")
def trial():
    people = [person(seed) for seed in range(8)]
    sample = FewNetworks(GRID, lambda function: (function(rest) for rest, _ in people))
    method = Ensemble(GRID, Ensemble.fit_basis(sample, Options()))
    examples = [
        Example(str(at), method.features(rest).copy, runs.copy)
        for at, (rest, runs) in enumerate(people)
    ]
    return method, examples, method.fit(examples)


def test_a_fit_makes_each_persons_views_once(trial, tmp_path):
    method, examples, plain = trial
    read = []
    counted = [
        replace(
            example,
            features=lambda example=example: read.append(example) or example.features(),
            part=example.feature,
        )
        for example in examples
    ]
    fit = method.fit(counted, Workspace(prefix=tmp_path / "fit"))
    assert read == examples
    np.testing.assert_equal(fit.to_arrays(), plain.to_arrays())


@pytest.mark.parametrize("lesion", [False, True])
def test_a_sketch_is_the_prediction_in_blocks(trial, lesion):
    method, _, fit = trial
    rest = person(50)[0]
    valid = ~(lesion & (GRID.voxels < 7).all(1))
    rest = replace(rest, series=rest.series * valid, valid=valid)
    voxels = Method.predict_coarse(method, fit, rest).reshape(SHAPE, order="F")
    expected = voxels.reshape(10, 2, 9, 2, 7, 2).mean((1, 3, 5)).ravel(order="F")
    predict_coarse = method.predict_coarse(fit, rest)[0]
    assert correlation(predict_coarse, expected) > 0.9
    assert np.nanstd(predict_coarse) == pytest.approx(np.nanstd(expected), rel=0.2)
    assert np.isnan(predict_coarse[0]) == lesion
