"""A model of each released format opens, and predicts what it predicted when it was made.

Each folder of `bundles/` has models trained on simulated people, and `case.safetensors` with one
more person's denoised rest and each model's maps for them. These files are never made again.
"""

from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
import torch

from rest2task_app.models.bundle import load_bundle
from rest2task_app.models.card import FORMAT_VERSION
from rest2task_app.models.neural.running import restored
from rest2task_app.models.volume.learner import MapLearner
from rest2task_app.models.volume.options import SwifunOptions
from rest2task_app.runtime.tensors import load_arrays
from rest2task_app.signal.rest import Rest

CARDS = sorted((Path(__file__).parent / "bundles").glob("*/*/model.json"))


def test_the_current_format_has_a_fixture():
    assert FORMAT_VERSION in {load_bundle(card).card.format_version for card in CARDS}


@pytest.mark.parametrize("card", CARDS, ids=lambda card: "/".join(card.parts[-3:-1]))
def test_a_released_model_predicts_the_same_maps(card):
    bundle, case = load_bundle(card), load_arrays(card.parents[1] / "case.safetensors")
    rest = Rest(case["series"].astype(np.float32), case["valid"], case["times"], case["seconds"])
    maps = bundle.method.predict(bundle.fit, bundle.method.features(rest))
    assert np.abs(maps - bundle.fit.mean).mean() > 0.05
    np.testing.assert_allclose(maps, case[bundle.card.method], atol=5e-3)


def test_swifuns_stored_weights_keep_their_names_and_meaning():
    """Its smallest model has 16 MB, so the weights are made from their names and shapes."""
    voxels = np.argwhere(np.ones((5, 6, 4)))
    options = SwifunOptions(width=12, attention_window=4, norm="group")
    learner = MapLearner(options, voxels, 2, np.zeros((1, len(voxels)), np.float32))
    state = {
        name: 0.3
        * np.sin(crc32(name.encode()) % 1000 + np.arange(v.numel()) ** 1.5).reshape(v.shape)
        for name, v in learner.state_dict().items()
    }
    maps = restored(learner, state).maps(torch.arange(240.0).cos().view(1, 2, -1))
    released = [-0.1209, -0.1292, 0.7016, -1.3699, -0.7653]
    np.testing.assert_allclose(maps[0, 0, ::24], released, atol=2e-3)
