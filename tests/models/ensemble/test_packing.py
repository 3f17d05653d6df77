"""Features in 16 bits."""

import numpy as np
import pytest
from safetensors.numpy import load, save

from rest2task_app.models.ensemble.packing import packed, unpacked


@pytest.mark.parametrize("scale", [0, 1e-20, 1, -1e20])
def test_values_come_back_within_half_a_step_whatever_their_scale(scale):
    values = scale * np.random.default_rng(0).lognormal(size=(5, 200)).astype(np.float32)
    stored = load(save(packed("maps", values)))
    restored = unpacked("maps", stored)
    assert (stored["maps"].itemsize, restored.dtype) == (2, np.float32)
    np.testing.assert_allclose(restored, values, rtol=0, atol=np.abs(values).max() / 65_000)
