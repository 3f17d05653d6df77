"""An unusable person is refused with the file and the remedy, and the others finish."""

import shutil

import numpy as np
import pandas as pd
import pytest

from rest2task_app.simulate.study import SPACE
from tests.e2e.inputs import folders
from tests.e2e.inputs.folders import OTHER_SPACE, edit_image, predict, write_json
from tests.support import maps_of

FAULTS = {}


def fault(*words):
    """A change returns the path that the message must name, beside these words."""

    def register(change):
        FAULTS[change.__name__] = change, words
        return change

    return register


def of_file(kind, change, *words):
    def changed(run):
        change(path := getattr(run, kind))
        return path

    FAULTS[f"{change.__name__}_{kind}"] = changed, words


def empty(path):
    path.write_bytes(b"")


def pointer(path):
    path.write_text("/annex/objects/MD5E-s1--0.nii.gz\n")


def text(path):
    path.write_text("<html>Please sign in</html>\n" * 40)


def zeros(path):
    edit_image(path, np.zeros_like)


def nan(path):
    edit_image(path, lambda values: values * np.nan)


def corrupt(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x55
    path.write_bytes(content)


for kind in folders.ENDINGS:
    of_file(kind, folders.unfetch, "datalad get")
of_file("bold", pointer, "datalad get")
for kind in ("bold", "confounds"):
    of_file(kind, empty, "is empty", "Copy it again")
for kind in ("bold", "mask"):
    of_file(kind, folders.truncate, "truncated", "Copy it again")
of_file("sidecar", folders.truncate, "not valid JSON", "Correct it")
of_file("bold", text, "damaged", "Copy it again")
of_file("bold", corrupt, "Copy it again")
of_file("bold", nan, "constant or NaN", "Rerun fMRIPrep")
of_file("mask", zeros, "0 everywhere", "Rerun fMRIPrep")


@fault("no RepetitionTime", "Add it")
def no_tr(run):
    write_json(run.sidecar, {})
    return run.bold


@fault("1500", "not milliseconds")
def tr_in_milliseconds(run):
    return write_json(run.sidecar, {"RepetitionTime": 1500})


@fault("'1.5 s'", "number of seconds")
def tr_as_text(run):
    return write_json(run.sidecar, {"RepetitionTime": "1.5 s"})


@fault("line 52", "'csf'", "Restore")
def gap_in_a_confound(run):
    run.edit_table(lambda table: table.assign(csf=table.csf.drop(50)))
    return run.confounds


@fault("219 rows", "220 frames", "untrimmed")
def short_confounds(run):
    run.edit_table(lambda table: table[1:])
    return run.confounds


@fault("221 rows", "220 frames", "untrimmed")
def long_confounds(run):
    run.edit_table(lambda table: pd.concat([table, table[-1:]]))
    return run.confounds


@fault("white_matter", "Restore")
def missing_column(run):
    run.edit_table(lambda table: table.drop(columns="white_matter"))
    return run.confounds


@fault("no confounds table", "Copy")
def no_confounds(run):
    run.confounds.unlink()
    return run.bold


@fault("censored", "Acquire more rest")
def most_frames_censored(run):
    run.edit_table(lambda table: table.assign(framewise_displacement=table.index % 3))
    return run.bold


@fault("usable minutes", "Acquire more rest")
def under_two_minutes(run):
    run.edit_table(lambda table: table[:70])
    edit_image(run.bold, lambda values: values[..., :70])
    return run.bold


@fault("MNI152NLin6Asym", "MNI152NLin2009cAsym", "--output-spaces")
def another_space(run):
    return run.rename(*OTHER_SPACE)[0]


@fault("cohort-2", "--output-spaces")
def another_cohort(run):
    return run.rename(SPACE, f"{SPACE}_cohort-2")[0]


@fault("wholly outside", "same space")
def misplaced(run):
    for path in (run.bold, run.mask):
        folders.edit_header(path, srow_x=[10, 0, 0, 900])
    return run.bold


@fault("left and right are unknown", "affine")
def no_orientation(run):
    folders.edit_header(run.bold, sform_code=0, qform_code=0)
    return run.bold


@fault("signal in only", "registration")
def a_thin_slab(run):
    edit_image(run.bold, lambda values: values * (np.arange(values.shape[2]) == 8)[:, None])
    return run.bold


@fault("same acquisition", "Remove all but one")
def one_run_twice(run):
    run.copy("rest", "rest_run-01")
    return run.rename("rest", "rest_run-1")[0].name


@fault("too large", "limit")
def a_header_that_lies(run):
    folders.edit_header(run.bold, dim=[4, 30000, 30000, 30000, 220, 1, 1, 1])
    return run.bold


@fault("--level minimal", "--level full")
def minimal_level(run):
    run.rename(f"{SPACE}_desc-brain_mask", "desc-hmc_boldref", [run.mask])
    run.bold.unlink()
    return run.folder.parent


@fault("is empty", "datalad get")
def subdataset_not_installed(run):
    shutil.rmtree(run.folder)
    return run.folder.parent


@fault("tasks found: motor", "--task-id")
def no_rest(run):
    run.rename("task-rest", "task-motor")
    return run.folder.parent


@fault("not preprocessed", "Run fMRIPrep")
def raw_run(run):
    return run.rename(f"_{SPACE}_desc-preproc", "", [run.bold])[0]


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name, run, model, tmp_path):
    change, words = FAULTS[name]
    named = change(run)
    result, _ = predict(run.root, output := tmp_path / "out", model, status=65)
    message = result.err[result.err.index("rest2task: error: sub-a: ") :]
    assert [word for word in (str(named), *words) if word not in message] == [], message
    assert len(message.splitlines()) == 1
    assert not list(output.glob("sub-a/**/*statmap*"))
    assert len(maps_of(output, "b")) == 3


def test_an_unknown_label_is_named(patients, model, tmp_path):
    options = ["--participant-label", "a", "0a"]
    result, maps = predict(patients, tmp_path / "out", model, *options, status=65)
    assert "sub-0a does not exist" in result.err
    assert len(maps) == 3
