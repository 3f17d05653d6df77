"""A stats model's transformations, against pybids' own and against answers worked by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from bids.modeling.transformations import TransformerManager
from bids.variables import BIDSRunVariableCollection, DenseRunVariable, SparseRunVariable
from bids.variables.entities import RunInfo

from rest2task_app.bids.events import read_events
from rest2task_app.bids.stats_model import StatsModel
from rest2task_app.bids.variables import Variables
from rest2task_app.errors import InputError
from rest2task_app.signal.design import build_design
from tests.e2e.glm.lab import stats_model
from tests.e2e.glm.tasks import response

TIMES = 2.0 * np.arange(30)
TABLE = pd.DataFrame(
    {
        "onset": [0.0, 10, 20, 30, 40],
        "duration": 2.0,
        "trial_type": ["go", "stop", "go", "wait", "go"],
        "rt": [0.3, 0.5, 0.9, 0.4, 0.6],
        "correct": [1.0, 0, 1, 1, 0],
    }
)
CONFOUNDS = {"csf": 5 + np.sin(TIMES), "trans_x": np.cos(TIMES), "trans_y": TIMES**2}
FACTOR = {"Name": "Factor", "Input": ["trial_type"]}


def step(name, *inputs, **keys):
    return {"Name": name, "Input": [*inputs], "Output": ["out"]} | keys


def in_place(name, *inputs, **keys):
    return {"Name": name, "Input": [*inputs]} | keys


def terms(tmp_path, instructions, table=TABLE, x=("out",), **model):
    table.to_csv(path := tmp_path / "events.tsv", sep="\t", index=False, na_rep="n/a")
    variables = Variables(
        read_events(path), TIMES, list(CONFOUNDS), lambda names: {n: CONFOUNDS[n] for n in names}
    )
    content = stats_model((), instructions, Model={"X": [*x]} | model)
    return StatsModel.of(path, content).terms(variables)


def amplitudes(*arguments):
    condition = terms(*arguments).conditions["out"]
    return dict(zip(condition.onsets, condition.amplitudes, strict=True))


def regressor(*arguments, name="out", **keys):
    asked = terms(*arguments, **keys)
    return build_design(TIMES, TIMES >= 0, asked.conditions, asked.confounds or {}, 0).matrix[name]


def by_pybids(instructions):
    run = RunInfo({"subject": "01"}, 60, 2, "bold.nii", 30)
    timing = TABLE[["onset", "duration"]]
    events = [
        SparseRunVariable(name, timing.assign(amplitude=TABLE[name]), run, "events")
        for name in TABLE.columns[2:]
    ]
    confounds = [DenseRunVariable(*item, run, "regressors", 0.5) for item in CONFOUNDS.items()]
    collection = BIDSRunVariableCollection([*events, *confounds])
    return TransformerManager().transform(collection, json.loads(json.dumps(instructions)))["out"]


def named(steps):
    return "-".join(step["Name"] for step in steps)


@pytest.mark.parametrize(
    "instructions",
    [
        [FACTOR, step("Rename", "trial_type.go")],
        [FACTOR | {"Sep": "_"}, step("Rename", "trial_type_go")],
        [FACTOR | {"Constraint": "mean_zero"}, step("Copy", "trial_type.stop")],
        [FACTOR | {"Constraint": "drop_one", "RefLevel": "stop"}, step("Sum", "trial_type.*")],
        [step("Copy", "rt"), in_place("Delete", "rt")],
        [in_place("Demean", "rt", OutputSuffix="_c"), step("Copy", "rt_c")],
        [step("Demean", "rt"), in_place("Select", "out")],
        [step("DropNA", "rt")],
        [step("Scale", "rt")],
        [step("Scale", "rt", Demean=False, ReplaceNa="before")],
        [step("Threshold", "rt", Threshold=0.5, Binarize=True)],
        [step("Threshold", "rt", Threshold=0.5, Above=False)],
        [in_place("Demean", "rt"), step("Threshold", "rt", Threshold=0.1, Signed=False)],
        [in_place("Threshold", "correct", "rt", Threshold=[2, 0.5]), step("Sum", "correct", "rt")],
        [step("Not", "correct")],
        [step("Lag", "rt", Order=0)],
        [step("Orthogonalize", "rt", Other="correct")],
        [FACTOR, step("Product", "trial_type.go", "rt")],
        [step("Sum", "correct", "rt")],
        [step("Sum", "correct", "rt", Weights=[2, -1])],
        [FACTOR, step("And", "trial_type.go", "correct")],
        [FACTOR, step("Or", "trial_type.stop", "trial_type.wait")],
        [step("Filter", "rt", Query="trial_type == 'go'", By="trial_type")],
        [step("Filter", "rt", Query="rt > 0.45")],
        [step("Filter", "rt", Query="0.35 < rt <= 0.6 & ~(rt == 0.5) | rt > 0.8")],
        [step("Filter", "rt", Query="trial_type not in ('go', 'wait')", By="trial_type")],
        [in_place("Split", "rt", By="trial_type"), step("Copy", "rt.*go?")],
        [
            in_place("Replace", "trial_type", Replace={"wait": "stop"}),
            FACTOR,
            step("Copy", "trial_type.stop"),
        ],
    ],
    ids=named,
)
def test_transformations_of_events_agree_with_pybids(tmp_path, instructions):
    theirs = by_pybids(instructions)
    pairs = zip(theirs.onset, np.ravel(theirs.values), strict=True)
    expected = {onset: float(value) for onset, value in pairs if abs(value) > 1e-12}
    assert amplitudes(tmp_path, instructions) == pytest.approx(expected)


CONVOLVED = [FACTOR, in_place("Convolve", "trial_type.go", "rt")]


@pytest.mark.parametrize(
    "instructions",
    [
        [step("Convolve", "rt")],
        [*CONVOLVED, step("Orthogonalize", "rt", Other="trial_type.go")],
        [*CONVOLVED, step("Demean", "rt")],
        [*CONVOLVED, step("Sum", "rt", "trial_type.go")],
        [*CONVOLVED, step("Lag", "rt", Shift=20)],
        [in_place("ToDense", "rt"), step("Convolve", "rt")],
        [step("Demean", "csf")],
        [step("Lag", "csf", Difference=True)],
        [step("Product", "trans_*")],
    ],
    ids=named,
)
def test_transformations_of_time_courses_agree_with_pybids(tmp_path, instructions):
    variable = by_pybids(instructions)
    theirs = np.ravel(variable.values)[(TIMES * variable.sampling_rate).round().astype(int)]
    np.testing.assert_allclose(
        regressor(tmp_path, instructions), theirs, atol=0.08 * np.ptp(theirs)
    )


def test_response_times_become_durations(tmp_path):
    table = TABLE.assign(rt=[3, 1, np.nan, 1, 1.5])
    assign = step("Assign", "rt", Target="trial_type.go", TargetAttr="duration")
    expected = response(TIMES, [0], 3) + response(TIMES, [40], 1.5)
    np.testing.assert_allclose(regressor(tmp_path, [FACTOR, assign], table), expected, atol=0.01)


def test_a_transformed_confound_stays_among_those_of_its_wildcard(tmp_path):
    steps = [in_place("Demean", "trans_y")]
    confounds = terms(tmp_path, steps, x=["rt", "trans_*"]).confounds
    assert confounds["trans_y"].mean() == pytest.approx(0, abs=1e-9)
    np.testing.assert_array_equal(confounds["trans_x"], CONFOUNDS["trans_x"])


def test_a_formula_multiplies_convolved_events_by_a_confound(tmp_path):
    keys = {"x": ["trial_type.stop", "csf"], "Formula": "trial_type.stop * csf"}
    product = regressor(tmp_path, [], name="trial_type.stop:csf", **keys)
    np.testing.assert_allclose(product, response(TIMES, [10], 2) * CONFOUNDS["csf"], atol=0.05)


def test_a_row_without_a_value_is_left_out_of_a_modulator(tmp_path):
    table = TABLE.assign(rt=[0.25, 0.5, np.nan, 0.5, 0.75])
    steps = [FACTOR, in_place("Demean", "rt"), step("Product", "trial_type.go", "rt")]
    assert amplitudes(tmp_path, steps, table) == {0: -0.25, 40: 0.25}


def test_what_needs_events_is_refused_after_convolution(tmp_path):
    with pytest.raises(InputError, match="Filter needs the events of rt"):
        terms(tmp_path, [*CONVOLVED, step("Filter", "rt", Query="correct == 1")])


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (
            in_place("Group", "rt") | {"name": "times"},
            "the transformation 'Group' is not supported",
        ),
        ({"name": "Smooth", "input": "rt"}, "the transformation 'Smooth' is not supported"),
        ({"Input": "rt"}, "this transformation has no Name"),
    ],
)
def test_an_unknown_transformation_is_refused_by_name(tmp_path, instruction, cause):
    with pytest.raises(InputError, match=cause):
        terms(tmp_path, [instruction])
