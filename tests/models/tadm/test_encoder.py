"""From frames to points, and from points to features."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rest2task_app.api import RestToTask
from rest2task_app.arrays import section
from rest2task_app.models.config import options_of
from rest2task_app.models.neural.running import restored
from rest2task_app.models.options import merged
from rest2task_app.models.tadm import encoder
from rest2task_app.models.tadm.method import Tadm, TadmCgan
from rest2task_app.models.tadm.network import Denoiser, Encoder
from rest2task_app.models.tadm.options import EncoderOptions, TadmOptions
from rest2task_app.models.tadm.series import Points, projection
from rest2task_app.signal.matrices import rest_of
from rest2task_app.signal.rest import Rest

SECONDS = EncoderOptions().point_seconds


def wave(times, tr):
    series = np.sin(2 * np.pi * 0.03 * times)[:, None].astype(np.float32)
    return Rest(series, np.ones(1, bool), times, np.full(len(times), tr))


def test_the_default_network_is_the_papers():
    options = EncoderOptions()
    assert projection(wave(0.72 * np.arange(1200), 0.72), SECONDS).shape == (500, 1200)
    network = Denoiser(options)
    attended = network.encoder.attention(torch.randn(1, 500))
    levels = network.encoder.levels(attended, torch.zeros(1, 32))
    assert [level.shape[1::2] for level in levels] == [(c, 500) for c in (64, 128, 256, 50)]
    assert network.estimate(attended, torch.tensor([199])).shape == (1, 500)
    np.testing.assert_allclose(network.kept, np.cumprod(1 - np.linspace(1e-4, 0.02, 200)), 1e-4)


@pytest.mark.parametrize("tr", [0.4, 0.72, 2.0, 3.0])
def test_a_wave_gives_the_same_points_at_any_tr(tr):
    rest = wave(np.arange(0, 300, tr), tr)
    weights = projection(rest, SECONDS)
    times = weights @ rest.times
    np.testing.assert_allclose(np.diff(times[3:-3]).mean(), SECONDS, atol=0.01)
    nominal = SECONDS * np.rint(times / SECONDS)
    np.testing.assert_allclose(
        (weights @ rest.series)[3:-3], wave(nominal, tr).series[3:-3], atol=0.1
    )


def test_a_few_censored_frames_keep_the_series_timing():
    rest = wave(np.arange(300.0), 1.0)
    censored = rest.part(np.arange(300) % 10 // 3 != 1)
    whole, bridged = (projection(own, SECONDS) @ own.series for own in (rest, censored))
    np.testing.assert_allclose(bridged, whole, atol=0.06)


def test_no_point_is_made_up_in_a_long_gap_or_mixes_two_runs():
    times = np.r_[0:100, 130:200, 10_000:10_100].astype(float)
    weights = projection(wave(times, 1.0), SECONDS).toarray()
    assert abs(len(weights) - len(times) / SECONDS) < 3
    assert max(np.ptp(times[row > 0]) for row in weights) < 15


@pytest.mark.parametrize(("fidelity", "limits"), [(1, (0.8, 1.2)), (0, (0, 0.5))])
def test_the_fidelity_term_keeps_the_attention_from_erasing_the_series(planted, fidelity, limits):
    method = planted.fit("tadm", {"encoder": {"fidelity": fidelity}}).bundle_.method
    network = restored(Encoder(method.options.encoder), section("encoder", method.basis))
    rest = rest_of(planted.X[25], method.grid, 1)[0]
    series = Points.of(rest, SECONDS).standard(np.arange(60))[:, :64]
    kept = float(network.attention(torch.tensor(series)).var(1).mean() / series.var(1).mean())
    assert limits[0] <= kept < limits[1]


def test_training_lowers_the_error_on_unseen_series(planted):
    curve = planted.model.bundle_.basis["curve.encoder"]
    assert curve[-1, 1] < min(curve[0, 1], 0.6)  # guessing no noise gives 1


def test_features_depend_neither_on_units_nor_on_batches(planted, monkeypatch):
    method = planted.model.bundle_.method
    rest = rest_of(planted.X[0], method.grid, 1)[0]
    expected = method.features(rest)["latent"]
    monkeypatch.setattr(encoder, "LOCATIONS", 7)
    monkeypatch.setattr(encoder, "CPU_VALUES", 1)
    scaled = method.features(replace(rest, series=300 * rest.series))
    np.testing.assert_allclose(scaled["latent"], expected, atol=0.01)


def test_the_encoder_trains_in_mixed_precision_on_runs_of_unequal_length(planted):
    X = [planted.cohort.run(at, minutes, tr=2) for at, minutes in enumerate((1, 1.5, 6))]
    training = {"epochs": 2, "epoch_samples": 96, "precision": "bf16"}
    options = merged(planted.model.options, {"encoder": {"training": training}})
    model = RestToTask("tadm", 2, options=options).fit(X, planted.runs[:3])
    curve = model.bundle_.basis["curve.encoder"]
    assert curve[1, 1] < curve[0, 1]


def test_only_the_encoders_options_make_other_features():
    def name(change):
        return TadmCgan.features_id(options_of("tadmcgan", "paper", {"tadmcgan": change}, None))

    same = {"regression": {"c": 2}, "shrink": False, "encoder": {"training": {"workers": 3}}}
    assert name(same) == Tadm.features_id(TadmOptions())
    changes = ({}, {"attention": False}, {"diffusion": False}, {"training": {"epochs": 2}})
    assert len({name({"encoder": change}) for change in changes}) == 4
