"""BIDS Stats Models: what is supported is followed, and the rest is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bids.modeling.transformations import TransformerManager
from bids.variables import BIDSRunVariableCollection, SparseRunVariable
from bids.variables.entities import RunInfo

from rest2task_app.bids.events import read_events
from rest2task_app.bids.stats_model import StatsModel
from rest2task_app.errors import InputError
from tests.e2e.glm.lab import BLOCKS, HALVES, MASK, PERCENT, stats_model, weighted

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|contrast given)")

TASK = "sub-01_task-objects"
ONE, TWO = f"{TASK}_run-1", f"{TASK}_run-2"
FACTOR = {"Name": "Factor", "Input": ["trial_type"]}
EXAMPLE = Path(__file__).parents[3] / "data" / "model-nback_smdl.json"


def test_a_model_of_contrasts_alone_keeps_the_default_design(lab):
    lab.add(ONE), lab.glm(*lab.model(stats_model()))
    theirs = lab.nilearn([ONE]).compute_contrast("face - house").get_fdata()
    np.testing.assert_allclose(lab.map(ONE, "difference"), theirs, atol=0.1)
    assert lab.contrasts(ONE) == {"difference"}


def test_the_models_response_confounds_and_filter_replace_the_defaults(lab):
    convolve = {"Name": "Convolve", "Input": ["trial_type.*"], "Model": "glover"}
    x = ["trial_type.face", "trial_type.house", "trans_?", "csf_power2", "motion_outlier*", 1]
    model = stats_model(x, [FACTOR, convolve], DummyContrasts={"Test": "t"})
    model["Nodes"][0]["Model"]["Options"] = {"HighPassFilterCutoffHz": 0.01}
    lab.add(ONE), lab.glm(*lab.model(model))
    theirs = lab.nilearn(
        [ONE],
        confounds=lambda table: table.filter(like="trans").assign(square=table["csf"] ** 2),
        hrf_model="glover",
        high_pass=0.01,
    )
    np.testing.assert_allclose(
        lab.map(ONE, "face"), theirs.compute_contrast("face").get_fdata(), atol=0.1
    )
    assert lab.design(ONE).shape == theirs.design_matrices_[0].shape
    assert lab.contrasts(ONE) == {"face", "house"}


def test_contrasts_are_built_by_name_in_the_runs_that_have_their_conditions(lab):
    rename = {"Name": "Rename", "Input": ["trial_type.face"], "Output": ["faces"]}
    half = {"Name": "half", "ConditionList": ["faces"], "Weights": ["1/2"], "Test": "t"}
    contrasts = [half, weighted("houses", house=1)]
    model = stats_model(["faces", "trial_type.house"], [FACTOR, rename], Contrasts=contrasts)
    lab.add(ONE, noise=0.05), lab.add(TWO, {"house": BLOCKS["house"]})
    assert "no contrast 'half'" in lab.glm(*lab.model(model), "--smoothing", 0).err
    assert lab.contrasts(TWO) == {"houses"}
    effect = lab.map(TASK, "half", "effect")[MASK & HALVES[0]]
    assert effect.mean() == pytest.approx(PERCENT / 2, rel=0.02)


def test_input_selects_people_tasks_and_runs(lab):
    for name in (ONE, TWO, "sub-01_task-other", "sub-02_task-objects_run-2"):
        lab.add(name)
    lab.glm(
        *lab.model(stats_model() | {"Input": {"task": "objects", "run": ["02"], "subject": ["01"]}})
    )
    assert [path.name.split("_space")[0] for path in lab.out.rglob("*design.tsv")] == [TWO]
    wrong = lab.model(stats_model() | {"Input": {"task": "object"}})
    assert "Correct the model's Input" in lab.glm(*wrong, status=65).err


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (
            stats_model(Contrasts=[weighted("a", face=1), weighted("b", huose=1)]),
            "trial_type.huose",
        ),
        (stats_model(["trial_type.*", "trans_q"]), "trans_q"),
        (stats_model(instructions=[{"Name": "Factor", "Input": "kind"}]), "'kind'"),
        (
            stats_model(instructions=[{"Name": "Convolve", "Input": "trial_type"}]),
            "trial_type.LEVEL",
        ),
        (stats_model(Contrasts=[weighted("a-b", face=1), weighted("a+b", house=1)]), "contrast-ab"),
    ],
)
def test_a_wrong_name_is_refused_before_anything_is_written(lab, model, named):
    lab.add(ONE)
    assert named in lab.glm(*lab.model(model), status=65).err
    assert not lab.out.exists()


def test_the_example_model_runs(lab):
    names = ("2back_face", "2back_place", "0back_face", "0back_place")
    run = lab.add("sub-01_task-nback", {n: (10 + 20 * k, 95 + 20 * k) for k, n in enumerate(names)})
    lab.glm("--stats-model", EXAMPLE)
    assert lab.contrasts(run) == {"faces", "facesVsPlaces", "twoVsZeroBack"}
    z = lab.map(run, "facesVsPlaces")
    assert z[MASK & HALVES[0]].mean() > 2 > -2 > z[MASK & HALVES[1]].mean()


def with_node(**node):
    model = stats_model()
    return model | {"Nodes": [*model["Nodes"], {"Name": "higher", "GroupBy": ["subject"]} | node]}


def test_averaging_nodes_are_accepted_and_a_dataset_node_is_pointed_out(lab):
    model = with_node(
        Level="Subject", Model={"Type": "meta", "X": [1]}, DummyContrasts={"Test": "t"}
    )
    model["Nodes"].append({"Level": "Dataset", "Name": "everybody", "Model": {"X": [1, "age"]}})
    lab.add(ONE)
    assert "does not use the Dataset node 'everybody'" in lab.glm(*lab.model(model)).err


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (stats_model(instructions=[{"Name": "Orthogonalize", "Input": "a"}]), "Orthogonalize"),
        (stats_model(instructions=[FACTOR | {"Constraint": "drop_one"}]), "drop_one"),
        (stats_model(instructions=[{"Name": "Demean", "Input": "a", "GroupBy": "b"}]), "GroupBy"),
        (stats_model(instructions=[{"Name": "Convolve", "Input": "a", "Model": "fir"}]), "fir"),
        (
            stats_model(instructions=[{"Name": "Filter", "Input": "a", "Query": "a>1 & a<2"}]),
            "one comparison",
        ),
        (stats_model(Contrasts=[weighted("a", face=1) | {"Test": "F"}]), "Test"),
        (stats_model(Contrasts=[weighted("a", face=[1, 0], house=[0, 1])]), "F contrast"),
        (stats_model(Contrasts=[weighted("a", face=1) | {"Weights": [1, 2]}]), "one weight"),
        (stats_model(Contrasts=[weighted("a", face="1/0")]), "zero"),
        (stats_model(Contrasts=[weighted("a", face=1)] * 2), "one Name"),
        (stats_model(Contrasts=[]), "neither"),
        (stats_model(["trial_type.face"]), "not in Model.X"),
        (stats_model(Model={"X": [1], "Formula": "a*b"}), "Formula"),
        (stats_model(Model={"X": [1], "Options": {"LowPassFilterCutoffHz": 0.1}}), "LowPass"),
        (stats_model(GroupBy=["subject"], DummyContrasts={}), "GroupBy"),
        (stats_model() | {"Input": {"tsak": "a"}}, "tsak"),
        (with_node(Level="Run"), "2 nodes"),
        (with_node(Level="Subject", Model={"X": ["session"]}), "higher"),
        ({"Name": "draft", "Steps": []}, "Steps"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model, named):
    with pytest.raises(InputError, match=f"smdl.json.*{named}"):
        StatsModel.of(Path("smdl.json"), model)


TABLE = pd.DataFrame(
    {
        "onset": [0.0, 10, 20, 30, 40],
        "duration": 2.0,
        "trial_type": ["go", "stop", "go", "wait", "go"],
        "rt": [0.3, 0.5, 0.9, 0.4, 0.6],
        "correct": [1.0, 0, 1, 1, 0],
    }
)


def transformed(tmp_path, table, instructions):
    table.to_csv(path := tmp_path / "events.tsv", sep="\t", index=False, na_rep="n/a")
    model = StatsModel.of(path, stats_model(["out"], instructions, DummyContrasts={}))
    condition = model.terms(read_events(path)).conditions["out"]
    return dict(zip(condition.onsets, condition.amplitudes, strict=True))


def step(name, *inputs, **keys):
    return {"Name": name, "Input": [*inputs], "Output": ["out"]} | keys


@pytest.mark.parametrize(
    "instructions",
    [
        [FACTOR, step("Rename", "trial_type.go")],
        [step("Copy", "rt"), {"Name": "Delete", "Input": ["rt"]}],
        [step("Demean", "rt"), {"Name": "Select", "Input": ["out"]}],
        [step("Scale", "rt")],
        [step("Scale", "rt", Demean=False)],
        [step("Threshold", "rt", Threshold=0.5, Binarize=True)],
        [step("Threshold", "rt", Threshold=0.5, Above=False)],
        [step("Not", "correct")],
        [FACTOR, step("Product", "trial_type.go", "rt")],
        [step("Sum", "correct", "rt")],
        [FACTOR, step("And", "trial_type.go", "correct")],
        [FACTOR, step("Or", "trial_type.stop", "trial_type.wait")],
        [step("Filter", "rt", Query="trial_type == 'go'", By="trial_type")],
        [step("Filter", "rt", Query="rt > 0.45")],
        [
            {"Name": "Replace", "Input": ["trial_type"], "Replace": {"wait": "stop"}},
            FACTOR,
            step("Copy", "trial_type.stop"),
        ],
    ],
    ids=lambda steps: "-".join(step["Name"] for step in steps),
)
def test_transformations_agree_with_pybids(tmp_path, instructions):
    run = RunInfo({"subject": "01"}, 60, 2, "bold.nii", 30)
    collection = BIDSRunVariableCollection(
        [
            SparseRunVariable(
                name, TABLE[["onset", "duration"]].assign(amplitude=TABLE[name]), run, "events"
            )
            for name in TABLE.columns[2:]
        ]
    )
    theirs = TransformerManager().transform(collection, json.loads(json.dumps(instructions)))["out"]
    expected = {
        t: float(v) for t, v in zip(theirs.onset, np.ravel(theirs.values), strict=True) if v
    }
    assert transformed(tmp_path, TABLE, instructions) == pytest.approx(expected)


def test_a_row_without_a_value_is_left_out_of_a_modulator(tmp_path):
    table = TABLE.assign(rt=[0.25, 0.5, np.nan, 0.5, 0.75])
    steps = [FACTOR, {"Name": "Demean", "Input": "rt"}, step("Product", "trial_type.go", "rt")]
    assert transformed(tmp_path, table, steps) == {0: -0.25, 40: 0.25}
