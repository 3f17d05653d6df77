"""Accuracy against motion in the task, where that motion spoils the measured maps."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.conftest import LABELS
from tests.reports.samples import Page
from tests.support import set_aside, table, train

MOVED = dict(
    zip(LABELS, np.random.default_rng(0).permutation(np.linspace(0.1, 0.8, 15)), strict=True)
)
pytestmark = pytest.mark.slow
OPTIONS = ("--method", "groupmean", "--folds", 2, "--contrast", "story", "hand")


def confounds(root, label, run):
    name = f"sub-{label}_task-language_run-{run}_desc-confounds_timeseries.tsv"
    return root / "fmriprep" / f"sub-{label}" / "func" / name


def write_motion(path, mm):
    """The first frame has no displacement, and the second is not steady."""
    columns = {"framewise_displacement": [np.nan, 9, mm / 2, 3 * mm / 2]}
    columns["non_steady_state_outlier00"] = [0, 1, 0, 0]
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False, na_rep="n/a")


@pytest.fixture(scope="module")
def moved(study, tmp_path_factory):
    """Only the language task has confounds, and those of sub-15's first run are faulty."""
    root, rng = (
        shutil.copytree(study, tmp_path_factory.mktemp("moved") / "in"),
        np.random.default_rng(0),
    )
    for label, mm in MOVED.items():
        write_motion(confounds(root, label, 1), mm)
        write_motion(confounds(root, label, 2), 5)
        image = nib.load(path := next(root.glob(f"statmaps/sub-{label}/func/*run-1*story*")))
        values = image.get_fdata()
        noise = rng.normal(0, 2 * mm * values[values != 0].std(), values.shape) * (values != 0)
        nib.Nifti1Image(values + noise, image.affine).to_filename(path)
    confounds(root, "15", 1).write_text("framewise_displacement\n0\nn/a\n1\n")
    return root, train(root, root.parent / "out", *OPTIONS, reports=True)


def test_each_score_stands_beside_the_motion_of_the_run_that_it_is_scored_on(moved):
    root, result = moved
    people = table(root.parent / "out", "people").query("method == 'groupmean'")
    story = people.query("contrast == 'story'").set_index("participant_id").sort_index()
    assert story["task_fd"].tolist() == pytest.approx(
        [*map(MOVED.get, LABELS[:14]), np.nan], nan_ok=True
    )
    assert people.query("contrast == 'hand'")["task_fd"].isna().all()
    assert str(confounds(root, "15", 1)) in result.err
    assert table(root.parent / "out", "exclusions").empty


def test_the_planted_effect_is_found_in_the_task_and_not_at_rest(moved):
    output = moved[0].parent / "out"
    chosen = "method == 'groupmean' and contrast == 'story'"
    people, motion = table(output, "people").query(chosen), table(output, "motion")
    row = motion.query(f"{chosen} and metric == 'r'").iloc[0]
    expected = stats.spearmanr(people["r"], people["task_fd"], nan_policy="omit")
    assert (row.task_rho, row.task_p) == pytest.approx(tuple(expected), rel=1e-4)
    assert row.task_rho < -0.8 and row.p > 0.05 and row.task_versus_rest_p < 0.05
    assert row.task_low_motion > row.task_high_motion + 0.05
    page, overall = Page((output / "group.html").read_text()), motion.iloc[0]
    assert "displacement in the task" in page.chart(
        "Each participant's scores against their head motion in"
    )
    assert ["group mean", "r", f"{overall.task_rho:.2f}"] in [cells[:3] for cells in page.rows]
    assert "Steiger JH" in page.text


def test_corrected_confounds_supersede_the_tables(moved):
    root, output = moved[0], shutil.copytree(moved[0].parent / "out", moved[0].parent / "again")
    write_motion(confounds(root, "15", 1), 0.25)
    train(root, output, *OPTIONS)
    assert set(table(output, "people").query("participant_id == 'sub-15'")["task_fd"].dropna()) == {
        0.25
    }
    assert set_aside(output, "group.html").exists()
