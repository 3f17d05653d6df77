"""BIDS Stats Models: what is supported is followed, and the rest is refused."""

from pathlib import Path

import numpy as np
import pytest

from rest2task_app.bids.stats_model import StatsModel
from rest2task_app.errors import InputError
from tests.e2e.glm.lab import BLOCKS, HALVES, MASK, PERCENT, stats_model, weighted

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|contrast given|approximate fixed)")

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
    model["Nodes"].append({"Level": "Subject", "Name": "retest", "Model": {"X": ["session"]}})
    model["Nodes"][0]["Model"]["Options"] = {
        "Mask": {"desc": "brain"},
        "LowPassFilterCutoffHz": 0.2,
    }
    lab.add(ONE)
    told = lab.glm(*lab.model(model)).err
    for part in ("Dataset node 'everybody'", "Subject node 'retest'", "Options.Mask", "LowPass"):
        assert part in told
    assert "higher" not in told


CONVOLVE = {"Name": "Convolve", "Input": ["trial_type.face", "trial_type.house"]}
BOTH = CONVOLVE["Input"]
SPELLINGS = {
    "grouped by subject": stats_model(BOTH, [CONVOLVE], GroupBy=["subject"], DummyContrasts={}),
    "no contrasts": stats_model(BOTH, [CONVOLVE], GroupBy=["run"]),
    "output of Convolve": stats_model(
        ["face", "house"],
        [FACTOR, CONVOLVE | {"Output": ["face", "house"]}],
        DummyContrasts={"Conditions": ["face"], "Type": "t"},
    ),
    "condition list": stats_model(BOTH, [CONVOLVE], DummyContrasts={"ConditionList": BOTH}),
    "HRF too": stats_model(
        (), [CONVOLVE], Model={"X": BOTH, "HRF": {"Variables": BOTH, "Model": "DoubleGamma"}}
    ),
    "formula": stats_model(
        (), [CONVOLVE], Model={"X": [*BOTH, "onset"], "Formula": " + ".join(["1", *BOTH])}
    ),
    "draft": {
        "Steps": [
            {
                "level": "run",
                "transformations": [{"name": "Convolve", "input": BOTH}],
                "model": {"x": BOTH},
                "contrasts": [
                    {"name": "face", "condition_list": BOTH, "weights": [1, 0], "type": "T"}
                ],
            },
            {"Level": "dataset", "AutoContrasts": ["face"]},
        ]
    },
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_the_spellings_of_published_models_give_nilearns_maps(lab, kind):
    lab.add(ONE), lab.glm(*lab.model(SPELLINGS[kind]))
    theirs = lab.nilearn([ONE], hrf_model="spm").compute_contrast("face").get_fdata()
    np.testing.assert_allclose(lab.map(ONE, "face"), theirs, atol=0.1)


def test_f_contrasts_are_nilearns_and_have_only_z(lab):
    either = {"Name": "either", "ConditionList": BOTH, "Weights": [[1, 0], [0, 1], [1, 1]]}
    unequal = weighted("unequal", face=1, house=-1) | {"Test": "F"}
    lab.add(ONE, noise=4), lab.add(TWO, noise=4)
    lab.glm(*lab.model(stats_model(Contrasts=[either, unequal])), reports=True)
    for name, runs in ((ONE, [ONE]), (TASK, [ONE, TWO])):
        model = lab.nilearn(runs)
        face, house = (1.0 * (model.design_matrices_[0].columns == c) for c in BLOCKS)
        for contrast, rows in {"either": [face, house], "unequal": [face - house]}.items():
            theirs = model.compute_contrast([np.array(rows)] * len(runs), "F").get_fdata()
            np.testing.assert_allclose(lab.map(name, contrast), theirs, atol=0.15)
    assert not list(lab.out.rglob("*stat-effect*"))


def test_fir_gives_the_response_at_each_delay(lab):
    onsets, shape = np.array([10, 32, 58, 80, 108, 130, 158]), [0, 1, 3, 2]
    course = np.zeros(90)
    for delay, height in enumerate(shape):
        course[onsets // 2 + 1 + delay] = height
    lab.add(ONE, {"face": onsets}, duration=2), lab.plant(ONE, course)
    convolve = {"Name": "Convolve", "Input": BOTH[0], "Model": "FIR", "FIRDelays": [0, 1, 2, 3]}
    lab.glm(
        *lab.model(stats_model(["trial_type.face_?"], [convolve], GroupBy=[])), "--smoothing", 0
    )
    heights = [lab.halves(ONE, f"face{delay}")[0] for delay in range(4)]
    assert heights == pytest.approx(shape, abs=0.05)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (stats_model(instructions=[{"Name": "Smooth", "Input": "a"}]), "Smooth"),
        (stats_model(instructions=[{"Name": "Demean", "Input": "a", "GroupBy": "b"}]), "GroupBy"),
        (stats_model(instructions=[{"Name": "Convolve", "Input": "a", "Model": "fir"}]), "fir"),
        (
            stats_model(instructions=[{"Name": "Filter", "Input": "a", "Query": "a.abs() > 1"}]),
            "only comparisons",
        ),
        (stats_model(Contrasts=[weighted("a", face=[1, 0], house=[0, 1])]), "Test F"),
        (stats_model(Contrasts=[weighted("a", face=1) | {"Weights": [1, 2]}]), "one weight"),
        (stats_model(Contrasts=[weighted("a", face="1/0")]), "zero"),
        (stats_model(Contrasts=[weighted("a", face=1)] * 2), "one Name"),
        (stats_model(Contrast=[]), "Contrast"),
        (stats_model(["trial_type.face"]), "not in Model.X"),
        (stats_model(Model={"X": [1], "Formula": "print(a)"}), "Formula"),
        (stats_model(Model={"X": [1], "Formula": "y ~ a"}), "Formula"),
        (stats_model() | {"Input": {"tsak": "a"}}, "tsak"),
        ({"Name": "empty", "Nodes": []}, "no node of Level Run"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model, named):
    with pytest.raises(InputError, match=f"smdl.json.*{named}"):
        StatsModel.of(Path("smdl.json"), model)
