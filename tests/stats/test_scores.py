import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from rest2task_app.stats import scores
from rest2task_app.stats.scores import Pair, score_fold


@pytest.fixture
def maps():
    rng = np.random.default_rng(0)
    common, own = 2 * rng.standard_normal(400), rng.standard_normal((7, 400))
    return common + own + rng.standard_normal((7, 400)), common + 0.1 * own + rng.normal(
        size=(7, 400)
    )


def fold(measured, predicted, people=None, sd=None):
    people = people or list(map(str, range(len(measured))))
    rows = zip(people, measured, predicted, strict=True)
    return score_fold([Pair(who, m.copy, p.copy, sd) for who, m, p in rows])


def test_scores_follow_their_definitions(maps, monkeypatch):
    monkeypatch.setattr(scores, "BLOCK_VALUES", 1200)  # three people at a time
    measured, predicted = maps
    found = fold(measured, predicted, sd=lambda: np.full(400, 2.0))
    rows, matrix = pd.DataFrame(found.rows), np.corrcoef(measured, predicted)[:7, 7:]
    own, off = np.diag(matrix), matrix[~np.eye(7, dtype=bool)].reshape(7, 6)
    deviations = np.corrcoef(measured - measured.mean(0), predicted - predicted.mean(0))
    expected = {
        "r": own,
        "individual_r": np.diag(deviations[:7, 7:]),
        "identification": matrix.argmax(1) == np.arange(7),
        "diagonality": own - off.mean(1),
        "diagonal_percentile": (off < own[:, None]).mean(1),
        "mse": ((measured - predicted) ** 2).mean(1),
        "coverage_90": (np.abs(measured - predicted) < 2 * stats.norm.ppf(0.95)).mean(1),
    }
    np.testing.assert_allclose(found.matrix, matrix)
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, err_msg=name)


def test_dice_and_roc_agree_with_scikit_learn(maps):
    measured, predicted = maps[0][0], maps[1][0]
    found = scores.overlap(measured, predicted)
    dice = [
        f1_score(measured > np.quantile(measured, 1 - f), predicted > np.quantile(predicted, 1 - f))
        for f in scores.DICE_FRACTIONS
    ]
    assert [found["dice_05"], found["dice_50"]] == pytest.approx([dice[0], dice[-1]])
    assert found["dice_auc"] == pytest.approx(np.trapezoid(dice, dx=0.05))
    active = measured > np.quantile(measured, 0.75)
    assert found["roc_auc"] == pytest.approx(roc_auc_score(active, predicted))


@pytest.mark.parametrize("percent", [40, 45, 50, 55, 60])
def test_thresholds_near_the_median_agree_with_scikit_learn(maps, percent):
    measured, predicted = maps[0][0], maps[1][0]
    found = scores.overlap(measured, predicted)
    active, called = (m > np.percentile(m, 100 - percent) for m in (measured, predicted))
    assert found[f"dice_{percent}"] == pytest.approx(f1_score(active, called))
    assert found[f"roc_auc_{percent}"] == pytest.approx(roc_auc_score(active, predicted))


def test_missing_locations_are_left_out_pair_by_pair(maps):
    measured, predicted = maps
    measured[0, :50] = predicted[1, 30:90] = np.nan
    expected = pd.DataFrame(np.vstack([measured, predicted]).T).corr().to_numpy()[:7, 7:]
    np.testing.assert_allclose(fold(measured, predicted).matrix, expected)


def test_one_map_for_everybody_scores_exactly_chance(maps):
    measured, predicted = (values.astype(np.float32) for values in maps)
    rows = pd.DataFrame(fold(measured, [predicted[0]] * 7).rows)
    assert (rows["individual_r"] == 0).all()
    np.testing.assert_allclose(rows["identification"], 1 / 7)
    np.testing.assert_allclose(rows["diagonal_percentile"], 0.5)


def test_a_persons_other_visit_is_no_rival(maps):
    measured = maps[0]
    predicted = measured[[1, 0, 2, 3, 4, 5, 6]] + 0.8 * measured
    assert fold(measured, predicted).rows[0]["identification"] == 0
    assert fold(measured, predicted, list("aabcdef")).rows[0]["identification"] == 1


@pytest.mark.parametrize("level", [-1, 0, 1])
def test_ties_earn_nothing(level):
    flat = np.full(20_000, level, np.float32)
    for measured in (flat, np.arange(len(flat), dtype=np.float32)):
        found = scores.overlap(measured, flat)
        expected = pytest.approx([0.5, 0.05, 0.5], abs=0.01)
        assert [found["roc_auc"], found["dice_05"], found["dice_50"]] == expected
