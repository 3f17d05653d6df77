"""The numerics of the search, each against an independent answer or a planted truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from rest2task_app.adaptive.search import mixture
from rest2task_app.adaptive.search.belief import Belief, Observations
from rest2task_app.adaptive.search.despike import despike
from rest2task_app.adaptive.search.glm import Events, fit_blocks, responses
from rest2task_app.adaptive.search.gp import Hyperparameters, Sample, posterior, tune
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.adaptive.search.strategies import (
    Default,
    Published,
    expected_improvement,
    knowledge_gradient,
)
from rest2task_app.adaptive.simulation.compare import Comparison
from tests.adaptive.bench import adaptive, read_tsv

SPACE = TaskSpace.grid({"x": range(8), "y": range(2)})
GIVEN = Hyperparameters(1.5, np.array([2.0, 1.2]), 0.3)


def blocks(count, seed=0):
    rng = np.random.default_rng(seed)
    tasks = rng.integers(16, size=count)
    values = np.sin(SPACE.coordinates[tasks, 0] / 2) + SPACE.coordinates[tasks, 1]
    return Observations(tasks, rng.normal(values, 0.3), 0.09 * np.eye(count))


def test_the_response_is_nilearns():
    times = np.arange(0, 90, 2.0)
    theirs = compute_regressor(np.array([[10.0], [35], [1]]), "spm", times, oversampling=200)[0]
    assert responses(times, np.array([[10.0, 35]])) == pytest.approx(theirs, abs=0.01)


def test_the_glm_is_least_squares_and_passes_over_an_unseen_block():
    rng, times = np.random.default_rng(0), np.arange(1, 200, 2.0)
    events = Events(np.array([[10.0, 20], [70, 20], [130, 20], [196, 20]]))
    series, confounds = rng.normal(size=(100, 2)), rng.normal(size=(100, 3))
    design = np.column_stack([responses(times, events.blocks), confounds, times, times**0])
    fit = fit_blocks(times, series, events, confounds, 2.0)
    assert fit.effects[:3] == pytest.approx(np.linalg.lstsq(design, series)[0][:3])
    assert fit.unscaled[:3, :3] == pytest.approx(np.linalg.inv(design.T @ design)[:3, :3])
    assert fit.measured.tolist() == [True, True, True, False]


def test_the_filter_rejects_a_spike_and_follows_a_step():
    series = 100 + np.sin(np.arange(120) * 2.0) + 20 * (np.arange(120) >= 80)
    series[50] += 30
    filtered, spikes = despike(series[:, None])
    assert (np.flatnonzero(spikes[20:82]) + 20).tolist() == [50, 80]
    assert abs(filtered[50, 0] - 100) < 1 and abs(filtered[95, 0] - 120) < 1
    assert despike(series[:60, None])[0] == pytest.approx(filtered[:60])


def test_the_gaussian_process_and_its_tuning_are_scikit_learns():
    seen = blocks(40)
    sample, points = Sample.of(seen.tasks, seen.values), SPACE.coordinates
    kernel = ConstantKernel(GIVEN.variance) * RBF(GIVEN.length_scales)
    theirs = GaussianProcessRegressor(kernel, alpha=GIVEN.noise_variance, optimizer=None)
    mean, covariance = theirs.fit(points[seen.tasks], seen.values).predict(points, return_cov=True)
    ours = posterior(SPACE, GIVEN, sample)
    assert ours.mean == pytest.approx(mean) and ours.covariance == pytest.approx(covariance)
    fitted = GaussianProcessRegressor(kernel + WhiteKernel()).fit(points[seen.tasks], seen.values)
    tuned = tune(SPACE, [sample])
    found = [tuned.variance, *tuned.length_scales, tuned.noise_variance]
    assert found == pytest.approx(np.exp(fitted.kernel_.theta), rel=0.02)


def test_the_mixture_is_the_weighted_sum_of_its_processes():
    seen, hint = blocks(9), np.random.default_rng(1).normal(size=16)
    expected, centre = stats.zscore(hint), np.median(seen.values)
    values, own = (seen.values - centre) / 0.3, np.ix_(seen.tasks, seen.tasks)
    weights, means, moments = [], [], []
    for kernel, (signal, a), (noise, b), (trust, c) in itertools.product(
        mixture._kernels(SPACE),
        *(d.items() for d in (mixture.SIGNALS, mixture.NOISES, mixture.TRUSTS)),
    ):
        prior, level = (
            (signal * noise) ** 2 * (kernel + mixture.OFFSET),
            trust * signal * noise * expected,
        )
        total, left = prior[own] + noise**2 * np.eye(9), values - level[seen.tasks]
        gain = np.linalg.solve(total, prior[seen.tasks]).T
        density = np.exp(-left @ np.linalg.solve(total, left) / 2) / np.sqrt(np.linalg.det(total))
        weights.append(a * b * c * density)
        means.append(level + gain @ left)
        moments.append(prior - gain @ prior[seen.tasks] + np.outer(means[-1], means[-1]))
    mean, moment = (np.average(parts, 0, weights) for parts in (means, moments))
    ours = mixture.Mixture(SPACE, hint).posterior(seen)
    assert ours.mean == pytest.approx(centre + 0.3 * mean, abs=1e-6)
    assert ours.covariance == pytest.approx(0.09 * (moment - np.outer(mean, mean)), abs=1e-6)


def test_the_acquisitions_and_the_regret_match_their_definitions():
    assert expected_improvement(np.array(-0.4), np.array(2.0)) == pytest.approx(
        stats.norm(-0.4, 2).expect(lambda x: x, lb=0)
    )
    belief = Belief(np.array([0.3, 0]), np.diag([0.1, 1.0]), 0.5)
    spread = 1 / np.sqrt(1 + 0.5 / 4)
    exact = stats.norm(-0.3, spread).expect(lambda x: x, lb=0)
    assert knowledge_gradient(belief, 4)[1] == pytest.approx(exact, rel=0.05)
    assert belief.sureness(0) == pytest.approx(stats.norm.cdf(0.3 / np.sqrt(1.1)), abs=0.02)


def test_the_published_rule_burns_in_and_then_takes_the_greatest_improvement():
    rule, seen = Published(SPACE, 3, GIVEN), blocks(5)
    belief = rule.believe(seen)
    assert len({rule.choose(belief, seen, block) for block in range(1, 6)}) == 5
    sd = np.sqrt(belief.covariance.diagonal() + GIVEN.noise_variance)
    z = (belief.mean - belief.mean.max()) / sd
    assert rule.choose(belief, seen, 6) == np.argmax(
        sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    )


def test_the_default_does_not_depend_on_the_contrasts_unit_or_level():
    rule, seen = Default(SPACE, 0, 20), blocks(8)
    other = Observations(seen.tasks, 50 * seen.values - 7, 2500 * seen.covariance)
    plans = [rule.plan(rule.believe(own), own, range(9, 21)) for own in (seen, other)]
    assert plans[0] == plans[1] and len(set(plans[0])) > 3


def test_simulate_writes_equal_runs_in_which_the_default_wins(tmp_path):
    adaptive("simulate", tmp_path, "--runs", 100, "--random-seed", 7)
    table = read_tsv(tmp_path / "summary.tsv")
    assert set(table["blocks"]) == {20} and set(table["found_best"]) == {0, 1}
    assert set(table.groupby(["strategy", "snr"]).size()) == {100}
    found = table.groupby("strategy")["found_best"].mean()
    assert found["default"] >= max(found["cycle"], found["paper"]) + 0.08
    assert (tmp_path / "summary.json").exists()


def test_a_strategys_runs_do_not_depend_on_the_others():
    alone, among = (
        Comparison(4, 1, names, (2.0,)).table() for names in (["default"], ["warm", "default"])
    )
    pd.testing.assert_frame_equal(
        alone, among[among["strategy"] == "default"].reset_index(drop=True)
    )


def test_stopping_is_mostly_right_and_a_warm_start_brings_it_sooner():
    table = Comparison(50, 7, ("default-stop", "warm-stop", "misled-stop"), (4.0,)).table()
    means = table.groupby("strategy")[["blocks", "found_best"]].mean()
    assert table.loc[table["stopped"] == 1, "found_best"].mean() >= 0.9
    assert means["blocks"]["warm-stop"] < means["blocks"]["default-stop"] - 1
    assert means["found_best"]["misled-stop"] >= 0.8
