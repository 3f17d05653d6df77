"""A run gives the same results whether it lies in memory by frame or by location."""

import numpy as np
import pytest
import scipy

from rest2task_app.signal import layout
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.rest import Rest

FRAMES, LOCATIONS = 90, 700


@pytest.fixture(params="CF")
def series(request, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_VALUES", 1)  # so that there are several blocks
    values = np.random.default_rng(0).standard_normal((FRAMES, LOCATIONS), np.float32)
    return np.asarray(values, order=request.param)


def test_a_sparse_matrix_is_applied_to_each_row(series):
    columns = np.arange(3, LOCATIONS, 7)
    for chosen, values in ((None, series), (columns, series[:, columns])):
        matrix = scipy.sparse.random_array((20, values.shape[1]), density=0.1, format="csr", rng=0)
        found = layout.each_row(matrix, series, chosen)
        np.testing.assert_allclose(found, values @ matrix.toarray().T, atol=1e-5)


@pytest.mark.parametrize(
    "times",
    [
        0.72 * np.arange(FRAMES),
        0.72 * np.delete(np.arange(FRAMES + 4), [10, 11, 40, 90]),
        np.sort(np.random.default_rng(0).permutation(2 * FRAMES)[:FRAMES]),
        np.concatenate([0.72 * np.arange(50), 1e4 + 2 * np.arange(FRAMES - 50)]),
    ],
    ids=["even", "censored", "half censored", "two TRs"],
)
def test_lagged_products_give_the_squares_of_the_filtered_series(series, times):
    rest = Rest(series, np.ones(LOCATIONS, bool), times, np.full(FRAMES, 0.72))
    frames = scipy.sparse.eye_array(FRAMES, format="csr")
    whitening = (frames[1:] - 0.9 * frames[:-1])[np.diff(times) < 1.5]
    for weights in (rest.low_pass, whitening, whitening[:0]):
        expected = np.square(weights.toarray() @ series).sum(0)
        np.testing.assert_allclose(rest.filtered_squares(weights), expected, rtol=1e-4)


def test_denoising_is_least_squares_and_keeps_a_fault_in_its_own_column(series):
    design = np.random.default_rng(1).standard_normal((FRAMES, 4))
    series += 100
    regressors = np.column_stack([design, np.ones(FRAMES)])
    residual = (series - regressors @ np.linalg.lstsq(regressors, series)[0])[:, 4:]
    scale, means = np.median(residual.std(0)), series.mean(0, dtype=float)[4:]
    series[5, 0], series[0, 1], series[7, 2], series[:, 3] = np.nan, np.inf, -np.inf, 3.3
    usable = denoise(series, design, level := np.empty(LOCATIONS, np.float32))
    assert np.flatnonzero(~usable).tolist() == [0, 1, 2, 3]
    assert not series[:, :4].any()
    assert not level[:4].any()
    np.testing.assert_allclose(series[:, 4:], residual / scale, atol=1e-4)
    np.testing.assert_allclose(level[4:], means / scale, rtol=1e-5)
