"""The group analysis, on runs of the real loop with a planted optimum."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from rest2task_app.adaptive.analysis.projection import Reader, permutation_tests, sign_flips
from rest2task_app.adaptive.analysis.voxels import predictions, unit
from rest2task_app.adaptive.search.space import TaskSpace
from tests.adaptive.bench import SMALL, Session, adaptive, experiment, read_tsv

CONTRASTS = 2 - 0.5 * (np.arange(5) - 2.3) ** 2
NAMES = ["one", "two", "<b>three", "four", "five"]
TASKS = ", ".join(f"{{ name = '{n}', at = [{x}], expected = {-x} }}" for x, n in enumerate(NAMES))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("adaptive"), np.random.default_rng(0)
    space, quick = f"axes = ['level']\ntasks = [{TASKS}]", "[processing]\nmotion_correction = false"
    path = experiment(root, blocks=7, top="strategy = 'cycle'", space=space, more=quick)
    for person in range(8):
        with Session(path, f"0{person}", person, rng.normal(CONTRASTS, 0.15)) as session:
            session.person.motion *= 0
            session.finish() if person < 7 else session.scan(until=20)
    result = adaptive("analyze", root / "out", root / "analysis")
    assert "sub-07_task-adaptive_run-1 is left out" in result.err
    return root


def table(study, name):
    return read_tsv(study / "analysis" / "group" / f"task-adaptive_{name}.tsv")


def test_the_group_estimate_and_the_sampling(study):
    tasks = table(study, "tasks").set_index("task").loc[NAMES]
    assert tasks["mean"].idxmax() == "<b>three"
    assert np.corrcoef(tasks["mean"], CONTRASTS)[0, 1] > 0.99
    paths = sorted(study.glob("out/sub-0[0-6]/func/*_events.tsv"))
    levels = np.array([read_tsv(path)["level"] for path in paths])
    counts = np.bincount(levels[:, 5:].ravel(), minlength=5)
    assert tasks["frequency"].tolist() == pytest.approx(counts / 14, abs=1e-5)
    steps = np.abs(np.diff(levels)).mean(0)
    assert table(study, "distances")["distance"].tolist() == pytest.approx(steps, abs=1e-4)
    assert table(study, "runs")["included"].tolist() == [True] * 7 + [False]


def test_the_back_projection_finds_the_target_network(study):
    regions = table(study, "regions")
    similar = regions[regions["test"] == "similarity"].groupby("network")["p_corrected"]
    assert similar.size().tolist() == [3, 3]  # each network, and its two clusters
    assert similar.max()["a"] < 0.05 < similar.min()["b"]
    beyond = regions.query("test == 'beyond_expected' and network == 'a'")
    assert (beyond["z"] > 0).all() and (beyond["p_corrected"] < 0.05).all()
    image = nib.load(study / "analysis/group/task-adaptive_stat-z_desc-similarity_statmap.nii.gz")
    points = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 1.3))
    distances = np.linalg.norm(points[:, None] - SMALL.points[SMALL.network(0, 2)], axis=2).min(1)
    assert len(points) > 20 and np.mean(distances < 10) > 0.9


def test_the_mixed_models_find_the_curve(study):
    mixed = table(study, "mixed").set_index(["data", "term"])
    assert mixed.loc[("blocks", "level squared"), "p"] < 0.001
    assert -2.2 < mixed.loc[("blocks", "level squared"), "coefficient"] < -1.4  # -2, less smoothing
    people = table(study, "people").rename(columns={"mean": "y"})
    with pytest.warns():
        less, full = (
            smf.mixedlm(formula, people, groups="participant_id").fit(reml=False, method="nm").llf
            for formula in ("y ~ level", "y ~ level + I(level**2)")
        )
    assert mixed.loc[("estimates", "level squared"), "chi2"] == pytest.approx(
        2 * (full - less), rel=0.01
    )


def test_the_report_says_that_it_is_simulated_and_escapes_names(study):
    page = (study / "analysis" / "task-adaptive_group.html").read_text()
    assert "best task is &lt;b&gt;three" in page and "<b>three" not in page
    assert "These runs are simulated" in page and "Left out" in page


def test_one_person_gets_a_report_and_no_stale_maps(study, tmp_path):
    shutil.copytree(study / "analysis", tmp_path / "analysis")
    adaptive("analyze", study / "out", tmp_path / "analysis", "--participant-label", "sub-01")
    assert table(tmp_path, "regions").empty and not list(tmp_path.rglob("*statmap*"))
    assert set(table(tmp_path, "people")["participant_id"]) == {"sub-01"}


def test_runs_that_do_not_belong_together_or_are_damaged_are_refused(study, tmp_path):
    shutil.copytree(study / "out" / "live", tmp_path / "live")
    assert "_bold.nii does not exist" in adaptive("analyze", tmp_path, tmp_path, status=65).err
    log = tmp_path / "live/sub-01_task-adaptive_run-1/log.jsonl"
    log.write_text(log.read_text().replace('"target": "a"', '"target": "b"'))
    assert "differ in their tasks" in adaptive("analyze", tmp_path, tmp_path, status=65).err
    log.write_text(log.read_text().replace('"means"', '"mean"'))
    assert "log.jsonl is damaged" in adaptive("analyze", tmp_path, tmp_path, status=65).err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_voxels_process_is_close_to_scikit_learns():
    space, rng = TaskSpace.grid({"x": range(16)}), np.random.default_rng(0)
    tasks = rng.integers(16, size=30)
    values = rng.normal(np.sin(tasks[:, None] / [1.5, 3, 6]), 0.2)
    for ours, own in zip(predictions(space, tasks, values).T, values.T, strict=True):
        process = GaussianProcessRegressor(ConstantKernel() * RBF(3) + WhiteKernel(0.1))
        theirs = process.fit(tasks[:, None], own).predict(space.coordinates)
        assert np.corrcoef(ours, theirs)[0, 1] > 0.99


def readers_of(profiles):
    weights = sparse.eye_array(profiles.shape[2], format="csr")
    return [Reader([(unit(own, 0), weights)]) for own in profiles]


def test_the_paired_test_is_no_bolder_than_the_plain_max_t():
    rng = np.random.default_rng(0)
    profiles, estimates, expected = (
        rng.normal(size=(6, 8, 3)),
        rng.normal(size=(6, 8)),
        rng.normal(size=8),
    )
    ours = permutation_tests(readers_of(profiles), estimates, expected, sign_flips(6, 64, 0), 3)
    gains = np.array(
        [
            np.arctanh(pd.DataFrame(own).corrwith(pd.Series(estimates.sum(0) - estimate)))
            - np.arctanh(pd.DataFrame(own).corrwith(pd.Series(expected)))
            for own, estimate in zip(profiles, estimates, strict=True)
        ]
    )
    t = stats.ttest_1samp(gains, 0).statistic
    null = np.abs(stats.ttest_1samp(sign_flips(6, 64, 0)[:, :, None] * gains, 0, axis=1).statistic)
    assert ours["beyond_expected"].t == pytest.approx(t, abs=1e-4)
    assert (ours["beyond_expected"].p >= (null.max(1)[:, None] >= np.abs(t)).mean(0)).all()


def test_noise_is_not_found_similar_though_the_group_is_made_of_it():
    rng, signs, alarms = np.random.default_rng(0), sign_flips(8, 256, 0), []
    for _ in range(200):
        estimates = rng.normal(size=(8, 12))
        profiles = estimates[:, :, None] + rng.normal(0, 0.3, (8, 12, 4))
        tests = permutation_tests(readers_of(profiles), estimates, rng.normal(size=12), signs, 4)
        alarms.append([test.p.min() < 0.05 for test in tests.values()])
    assert np.mean(alarms, 0).max() < 0.09
