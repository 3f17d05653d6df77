"""`traits` and `fuse` on out-of-fold maps, with a training and after it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import write_study
from rest2task_app.simulate.traits import write_traits
from tests.reports.samples import Page
from tests.support import rest2task, set_aside, table, train

LABELS = [f"{number:02d}" for number in range(1, 19)]
TRAITS = "--traits", "ability", "--permutations", 99
TRAINING = "--folds", 3, "--contrast", "story", "hand"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root, population = tmp_path_factory.mktemp("cohort"), Population(mm=14, networks=6)
    write_traits(root, population, write_study(root, population, LABELS, frames=150, repeats=1))
    path = root / "fmriprep" / "participants.tsv"
    columns = pd.read_csv(path, sep="\t")
    columns.loc[0, "ability"], columns["family"] = np.nan, columns.index // 2
    columns.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return root


@pytest.fixture(scope="module")
def together(cohort, tmp_path_factory):
    output, steps = (
        tmp_path_factory.mktemp("together"),
        ("--steps", "train", "evaluate", "traits", "fuse"),
    )
    train(
        cohort, output, *steps, *TRAINING, *TRAITS, "--components", 2, "--starts", 2, reports=True
    )
    return output


@pytest.fixture
def output(together, tmp_path):
    return shutil.copytree(together, tmp_path / "out")


def sections(output):
    return [own["id"] for own in Page((output / "group.html").read_text()).named("section")]


def people_of(output, maps):
    return set(table(output, "traits").query("maps == @maps")["n"])


def test_predicted_maps_are_set_beside_measured_ones_and_the_rest(together):
    r = table(together, "traits").query("metric == 'r'")
    assert r["maps"].unique().tolist() == ["measured", "ensemble", "connectivity", "motion"]
    r = r.set_index(["maps", "contrast"])["value"]
    assert r["measured", "story"] > 0.6
    compared = table(together, "traits_comparisons").set_index(["maps", "versus", "contrast"])
    row = compared.loc["ensemble", "measured", "story"]
    assert row["difference"] == pytest.approx(row["value"] - row["versus_value"], abs=1e-4)
    assert ("ensemble", "motion", "all") in compared.index
    assert {*table(together, "fusion")["maps"]} == {"measured", "ensemble"}


def test_a_later_call_gives_the_same_and_keeps_the_report(cohort, together, output):
    train(cohort, output, "--steps", "traits", *TRAITS, *TRAINING[2:], reports=True)
    for name in ("group/traits.tsv", "group/exclusions.tsv", "group.html", "logs/CITATION.md"):
        assert (output / name).read_text() == (together / name).read_text(), name
    assert {"comparison", "traits", "fusion", "sample"} < set(sections(output))


def test_the_same_evaluation_keeps_the_results_and_another_sets_them_aside(
    cohort, together, output
):
    train(cohort, output, *TRAINING, reports=True)
    for name in ("group/exclusions.tsv", "group.html", "logs/CITATION.md"):
        assert (output / name).read_text() == (together / name).read_text(), name
    result = train(cohort, output, *TRAINING[2:], "--splits", 4, reports=True)
    assert ".outdated" in result.out and not (output / "group" / "traits.tsv").exists()
    kept = set_aside(output, "group/traits.tsv")
    assert kept.read_bytes() == (together / "group/traits.tsv").read_bytes()
    page = (output / "group.html").read_text()
    assert "Prediction of ability" not in page

    train(cohort, output, "--steps", "traits", *TRAITS)
    held_out = table(output, "folds").query("fold > 0 and participant_id != 'sub-01'")
    assert people_of(output, "ensemble") == {len(held_out)} != people_of(output, "measured") == {17}
    compared = table(output, "traits_comparisons").query("maps == 'ensemble'")
    assert {*compared["n"]} == {len(held_out)}


def test_maps_of_a_model_that_saw_the_person_are_never_used(cohort, output):
    shutil.rmtree(output / "sub-02")
    rest2task(cohort / "fmriprep", output, "participant", "--participant-label", "02")
    for path in output.glob("sub-03/func/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"SeenInTraining": True}))
    for path in output.glob("sub-04/func/*.json"):
        path.unlink()
    rest2task(cohort / "fmriprep", output, "group", "--steps", "traits", *TRAITS)
    assert people_of(output, "ensemble") == {14} and not people_of(output, "measured")
    assert table(output, "exclusions")["participant_id"].tolist() == [
        f"sub-{n}" for n in LABELS[:4]
    ]


def test_the_group_means_of_the_folds_predict_nothing(cohort, output):
    train(cohort, output, "--steps", "traits", *TRAITS, "--maps", "groupmean")
    rows = table(output, "traits").query("maps == 'groupmean' and metric == 'r'")
    assert rows[["value", "p"]].to_numpy().tolist() == [[0, 1]] * 3
    refusal = train(cohort, output, "--steps", "fuse", "--maps", "groupmean", status=65)
    assert "differ between people" in refusal.err


def test_a_wrong_column_is_refused_before_training(cohort, tmp_path):
    train(cohort, tmp_path / "out", "--steps", "train", "traits", "--traits", "iq", status=65)
    assert not (tmp_path / "out").exists()


def test_a_later_call_keeps_together_whom_the_evaluation_did(cohort, output):
    train(cohort, output, *TRAINING, "--fold-groups", "family")
    result = train(cohort, output, "--steps", "traits", *TRAITS)
    assert "--fold-groups family" in result.out
    assert "kept each family together" in (output / "logs" / "CITATION.md").read_text()
