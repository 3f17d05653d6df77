import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rest2task_app.stats import inference
from rest2task_app.stats.folds import assign_folds
from rest2task_app.stats.summary import Summary

rng = np.random.default_rng(0)
VALUES = rng.normal(0.5, 0.1, 60)


def test_the_bootstrap_interval_of_a_mean_is_near_students():
    found = inference.with_interval(inference.weighted_means(VALUES[:, None]), np.arange(60), 0)
    expected = stats.ttest_1samp(VALUES, 0).confidence_interval()
    np.testing.assert_allclose(found[:, 0], [VALUES.mean(), *expected], atol=0.003)


def test_copies_of_a_family_member_do_not_narrow_an_interval():
    alone = inference.with_interval(inference.weighted_means(VALUES[:, None]), np.arange(60), 0)
    units = inference.resampling_units(np.arange(240), np.repeat(np.arange(60), 4))
    copied = inference.with_interval(inference.weighted_means(VALUES.repeat(4)[:, None]), units, 0)
    np.testing.assert_allclose(copied, alone)


def test_diagonal_statistics_agree_with_scipy_on_a_resample():
    others, weights = np.random.default_rng(1).normal(0.4, 0.1, (60, 5)), np.arange(60) % 3
    median, distance = inference.diagonal_statistics(VALUES, list(others))(weights)
    own, off = VALUES.repeat(weights), others.repeat(weights, axis=0).ravel()
    assert (median, distance) == pytest.approx((np.median(own), stats.ks_2samp(own, off).statistic))


def test_the_paired_test_agrees_with_scipy():
    other = VALUES[::-1] - 0.03
    found, expected = (
        inference.paired_test(VALUES - other, np.arange(60)),
        stats.ttest_rel(VALUES, other),
    )
    assert (found["t"], found["p"]) == pytest.approx((expected.statistic, expected.pvalue))
    assert found["dz"] == pytest.approx(expected.statistic / 60**0.5)


def test_holm_by_hand():
    corrected = inference.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_accuracy_against_motion():
    found = inference.against_motion(
        np.array([0.8, 0.7, 0.4, 0.2, 0.5]), np.array([0.1, 0.2, 0.3, 0.4, np.nan])
    )
    assert (found["rho"], found["low_motion"], found["high_motion"]) == pytest.approx(
        (-1, 0.75, 0.3)
    )


def test_folds_keep_groups_whole_and_sizes_close():
    groups = {f"p{i}": f"family{i // 3}" if i < 30 else f"alone{i}" for i in range(50)}
    folds = assign_folds(groups, 5, seed=1)
    by_group = pd.Series(folds).groupby(pd.Series(groups))
    assert (by_group.nunique() == 1).all()
    assert pd.Series(folds).value_counts().tolist() == [10] * 5
    assert folds == assign_folds(dict(reversed(groups.items())), 5, seed=1)
    assert folds != assign_folds(groups, 5, seed=2)


def test_folds_share_out_a_large_site_and_keep_a_small_one_in_pairs():
    sites = {f"p{i}": "large" if i < 20 else "small" for i in range(24)}
    folds = pd.Series(assign_folds({name: name for name in sites}, 5, seed=0, sites=sites))
    counts = folds.groupby(pd.Series(sites)).value_counts()
    assert counts["large"].tolist() == [4] * 5 and counts["small"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("gain", "individual", "sentence"),
    [
        (0.05, 0.3, "beats the group mean on people it never saw"),
        (-0.05, 0.3, "does not beat the group mean, although"),
        (0.05, 0.0, "does not beat the group mean: it shows no knowledge"),
        (0.05, 0.015, "it shows no knowledge"),
        (0.05, np.nan, "too few people"),
    ],
)
def test_the_conclusion_needs_both_a_better_fit_and_something_individual(
    gain, individual, sentence
):
    base = pd.DataFrame({"participant_id": list(map(str, range(60))), "r": VALUES, "mean_fd": 0.1})
    base = base.assign(
        group=base["participant_id"], task="t", contrast="c", others=[VALUES[:3]] * 60, fold=1
    )
    wobble = 0.02 * (-1) ** np.arange(60)
    model = base.assign(method="m", r=VALUES + gain + wobble, individual_r=individual + wobble)
    rows = pd.concat([model, base.assign(method="groupmean", individual_r=0.0)])
    assert sentence in Summary.of(rows, 0).conclusion("m")


@pytest.mark.parametrize("folds", [1, 30])
def test_a_fold_of_two_counts_once(folds):
    """Once their mean is taken off, two people are each other's mirror image."""
    values = np.repeat(VALUES[:folds], 2)
    base = pd.DataFrame({"participant_id": list(map(str, range(2 * folds))), "r": 0.7})
    base = base.assign(group=base["participant_id"], fold=np.arange(2 * folds) // 2, mean_fd=0.1)
    base = base.assign(task="t", contrast="c", others=[VALUES[:1]] * 2 * folds)
    own = {"m": values, "groupmean": 0.0}
    summary = Summary.of(
        pd.concat(base.assign(method=k, individual_r=v) for k, v in own.items()), 0
    )
    if folds == 1:
        assert "too few people" in summary.conclusion("m")
        assert summary.overall["individual_r_low"].isna().all()
    else:
        low, high = stats.ttest_1samp(VALUES[:folds], 0).confidence_interval()
        found = summary.gain("m", "individual_r")
        assert found.high - found.low == pytest.approx(2**0.5 * (high - low), rel=0.02)
