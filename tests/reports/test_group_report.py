from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest2task_app.reports.content import ExampleMaps, GroupContent
from rest2task_app.reports.group import group_report
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats.scores import Pair, score_fold
from rest2task_app.stats.summary import Summary
from tests.reports import samples
from tests.reports.group_samples import fusion, traits
from tests.reports.samples import HOSTILE, LEFT_FRONT, STORY, Page, blob
from tests.support import table, train


def evaluated(methods=("ensemble",), people=10, folds=1, motion=True, contrast=STORY):
    """A study in which every method knows half of what is individual."""
    grid, rng = samples.volume(), np.random.default_rng(0)
    mean, own = blob(grid, LEFT_FRONT), rng.standard_normal((2, people, grid.size))
    measured, labels = mean + own.sum(0), [f"sub-{at:02d}" for at in range(people)]
    predicted = dict.fromkeys(methods, mean + own[0]) | {"groupmean": np.tile(mean, (people, 1))}
    moved = np.linspace(0.1, 0.3, people) if motion else np.full(people, np.nan)
    rows, matrices = [], {}
    for method, maps in predicted.items():
        for fold in np.array_split(np.arange(people), folds):
            scores = score_fold([Pair(labels[at], measured[at].copy, maps[at].copy) for at in fold])
            matrices[method, contrast] = scores.matrix
            key = {"method": method, "task": contrast.task, "contrast": contrast.name}
            for at, row, others in zip(fold, scores.rows, scores.others, strict=True):
                who = {"participant_id": labels[at], "group": labels[at], "mean_fd": moved[at]}
                rows.append(key | who | row | {"others": others})
    sample = {
        "participant_id": labels,
        "session_id": None,
        "minutes": 6.0,
        "mean_fd": moved,
        "coverage": 1.0,
    }
    first = {method: maps[0] for method, maps in predicted.items()}
    return GroupContent(
        grid=grid,
        space=samples.space_of(grid),
        contrasts=[contrast],
        methods=list(predicted),
        simulated=False,
        scheme="People were held out.",
        sample=pd.DataFrame(sample),
        means={contrast: mean},
        summary=Summary.of(pd.DataFrame(rows).assign(fold=1), 0),
        matrices=matrices,
        examples=[ExampleMaps(labels[0], contrast, measured[0], first)],
    )


def page_of(content):
    return Page(group_report(content, "How it was done."))


def test_the_command_writes_a_report_that_agrees_with_its_tables(study, tmp_path):
    people = [f"{number:02d}" for number in range(1, 9)]
    options = "--folds", 2, "--contrast", "story", "--participant-label", *people
    result = train(study, tmp_path, *options, reports=True)
    page = Page((tmp_path / "group.html").read_text())
    conclusion = next(line for line in result.out.splitlines() if "group mean" in line)
    assert f"Group report {conclusion} Simulated data." in page.text
    for row in table(tmp_path, "overall").itertuples():
        name = row.method.replace("groupmean", "group mean")
        assert [name, "8", f"{row.r:.3f} {row.r_low:.3f} to {row.r_high:.3f}"] in [
            r[:3] for r in page.rows
        ]
    assert {"ensemble", "group mean", "retest"} <= {row[0] for row in page.rows}
    page.check_self_contained()


def test_each_contrast_has_every_score_with_tests_motion_and_curves():
    bounds = {score + end: 0.5 for score in ("r", "individual_r") for end in ("", "_low", "_high")}
    curves = pd.DataFrame(
        {"varied": ["people", "people", "minutes"], "value": [10, 20, 4], **bounds}
    )
    content = replace(evaluated(), curves=curves, designs=[samples.design()])
    page, summary = page_of(content), content.summary
    own, gain = summary.metrics.iloc[0], summary.gain("ensemble", "r")
    cells = {row[0]: row[1].split()[0] for row in page.rows if len(row) == 3}
    assert cells["Individual r"] == f"{own.individual_r:.3f}"
    assert float(cells["Individual r"]) == pytest.approx(0.5**0.5, abs=0.02)
    assert (cells["KS D"], cells["ROC AUC"]) == (f"{own.ks_d:.2f}", f"{own.roc_auc:.3f}")
    assert {"Diagonal median", "Diagonality", "Diagonal percentile", "MSE", "Dice area"} < set(
        cells
    )
    test = next(row for row in page.rows if row[:2] == ["ensemble - group mean", "r"])
    assert test[3].startswith(f"{gain.difference:+.3f}") and test[5] == f"{gain.dz:.2f}"
    halves = summary.motion.iloc[0]
    assert [f"{halves.low_motion:.3f}", f"{halves.high_motion:.3f}"] in [r[4:6] for r in page.rows]
    assert "Training participants" in page.chart("Accuracy against people")
    assert "Minutes of rest" in page.chart("Accuracy against minutes")
    assert "30 frames and 3 regressors" in page.text
    assert "imulated" not in page.text and "There is no retest" in page.text


def test_without_an_evaluation_it_says_so_and_shows_the_means():
    page = page_of(replace(evaluated(), summary=None, matrices={}, examples=()))
    assert "Group report The model was not evaluated" in page.text
    assert any(samples.red(pixels).any() for pixels in page.pictures("language/story").values())
    assert "Comparison" not in page.text


def test_scores_and_motion_that_are_unknown_are_not_shown_as_numbers():
    page = page_of(evaluated(people=3, folds=3, motion=False))
    assert ["Individual r", "n/a", "n/a"] in page.rows
    assert "Head motion is not known" in page.text
    assert "nan" not in page.text.split()


def test_any_labels_are_shown_in_the_order_given():
    content = evaluated(["ensemble", "unadapted", "afresh"])
    page = page_of(replace(content, methods=["afresh", "groupmean", "unadapted", "ensemble"]))
    assert [row[0] for row in page.rows[3:7]] == ["afresh", "unadapted", "ensemble", "group mean"]
    assert "Group report The afresh model beats the group mean" in page.text


def test_hostile_text_stays_text():
    content = evaluated(contrast=Contrast("task", HOSTILE, "z"))
    content = replace(
        content,
        scheme=f"scheme {HOSTILE}",
        sample=content.sample.assign(session_id=f"ses-{HOSTILE}"),
        exclusions=[(f"sub-{HOSTILE}", f"reason {HOSTILE}")],
    )
    of_traits = traits({(HOSTILE, "measured", "story"): 0.8}, names=[HOSTILE])
    of_fusion = fusion({(1, "story"): 1}, group=f"group {HOSTILE}", reference=f"atlas {HOSTILE}")
    page = Page(group_report(content, "How it was done.", [of_traits, of_fusion]))
    page.check_inert()
    for start in ("'", "group ", "atlas ", "task/", "scheme ", "ses-", "sub-", "reason "):
        assert start + HOSTILE in page.text


def test_a_page_that_lost_a_section_claims_nothing_about_it():
    page = Page(group_report(None, "How.", [traits({})], {"training": "Run the step again."}))
    assert "Run the step again." in page.text and "Nobody was left out." not in page.text


def test_the_group_mean_alone_has_no_contrast_to_rank():
    page = page_of(evaluated(methods=()))
    assert "The group mean is the baseline" in page.text and "Accuracy by contrast" not in page.text


def test_learning_curves_show_a_validation_score_only_where_there_is_one():
    scored, unscored = np.array([[3, 0.1], [2, 0.2]]), np.array([[3, np.nan], [2, np.nan]])
    page = page_of(replace(evaluated(), learning={"swifun": scored, "tadm": unscored}))
    assert "Learning curves" in page.text
    assert "Validation score" in page.chart("Learning curve of swifun")
    assert "Training loss" in page.chart("Learning curve of tadm")
    assert "Validation score" not in page.chart("Learning curve of tadm")
