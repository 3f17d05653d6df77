"""Each harmless variation of a folder gives the clean folder's maps."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pytest

from rest2task_app.simulate.study import SPACE, TR
from tests.e2e.inputs import folders
from tests.e2e.inputs.folders import OTHER_SPACE, load, predict, save, sidecar_of, write_json

CAMEL_CASE = {
    **{f"trans_{axis}": axis.upper() for axis in "xyz"},
    **{f"rot_{axis}": f"Rot{axis.upper()}" for axis in "xyz"},
    "white_matter": "WhiteMatter",
    "csf": "CSF",
    "global_signal": "GlobalSignal",
    "framewise_displacement": "FramewiseDisplacement",
    "non_steady_state_outlier00": "NonSteadyStateOutlier00",
}
VARIATIONS = {}


def variation(change):
    VARIATIONS[change.__name__] = change
    return change


@variation
def float32(run):
    folders.edit_image(run.bold, lambda values: values)


@variation
def scaled_int16(run):
    save(run.bold, (4 * load(run.bold) - 2000).astype(np.int16), run.affine)
    folders.edit_header(run.bold, scl_slope=0.25, scl_inter=500)


@variation
def not_gzipped(run):
    for path in (run.bold, run.mask):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    run.bold.unlink()


@variation
def nifti2(run):
    nib.Nifti2Image(load(run.bold), run.affine).to_filename(run.bold)


@variation
def header_tr_of_zero(run):
    folders.edit_header(run.bold, pixdim=[1, 10, 10, 10, 0, 0, 0, 0])


@variation
def header_tr_in_milliseconds(run):
    folders.edit_header(run.bold, pixdim=[1, 10, 10, 10, 1000 * TR, 0, 0, 0])


@variation
def tr_inherited_from_the_root(run):
    run.sidecar.unlink()
    write_json(run.root / "task-rest_bold.json", {"RepetitionTime": TR})
    write_json(run.root / "task-motor_bold.json", {"RepetitionTime": 3})


@variation
def own_tr_overrides_the_roots(run):
    write_json(run.root / "task-rest_bold.json", {"RepetitionTime": 3})


@variation
def fmriprep_1_1(run):
    run.edit_table(lambda table: table.rename(columns=CAMEL_CASE))
    run.rename("desc-confounds_timeseries", "bold_confounds", [run.confounds])
    run.rename(f"{SPACE}_desc-preproc_bold", f"bold_{SPACE}_preproc", [run.bold, run.sidecar])
    run.rename(f"{SPACE}_desc-brain_mask", f"bold_{SPACE}_brainmask", [run.mask])


@variation
def regressors_without_displacement(run):
    run.edit_table(lambda table: table.drop(columns="framewise_displacement"))
    run.rename("timeseries", "regressors", [run.confounds])


@variation
def derived_and_unused_columns_with_gaps(run):
    run.edit_table(
        lambda t: t.assign(trans_x_derivative1=t.trans_x.diff(), cosine00=0.5, dvars=None)
    )


@variation
def first_row_missing(run):
    run.edit_table(lambda table: table.assign(csf=table.csf[1:], rot_x=table.rot_x[1:]))
    return 0.05  # the second frame's derivative is unknown


@variation
def confounds_from_a_spreadsheet(run):
    text = run.confounds.read_text().replace("\t", " \t").replace("\n", "\r\n")
    run.confounds.write_bytes(f"\ufeff{text}\t\t\r\n\r\n".encode())


@variation
def run_reoriented(run):
    folders.reorient(run.bold)


@variation
def mask_reoriented(run):
    folders.reorient(run.mask)


@variation
def mask_at_a_finer_resolution(run):
    folders.refine(run.mask)


@variation
def no_mask(run):
    run.mask.unlink()


@variation
def many_entities(run):
    files = run.rename("task-rest", "task-RestingState_acq-mb4_dir-AP_run-01_part-mag")
    run.rename(SPACE, f"{SPACE}_res-02", files[:3])


@variation
def runs_padded_differently(run):
    run.rename("rest", "rest_run-01", [run.bold, run.sidecar])
    run.rename("rest", "rest_run-1", [run.mask, run.confounds])
    folders.respelled(run.confounds, "rest", "rest_run-10").write_text("csf\n1\n")


@variation
def echoes_and_phase_beside_the_combined_run(run):
    for entity in ("echo-1", "echo-2", "part-phase"):
        run.decoy("rest", f"rest_{entity}")


@variation
def other_spaces_and_variants_beside(run):
    run.decoy(*OTHER_SPACE)
    run.decoy(SPACE, "space-T1w")
    run.decoy(f"_{SPACE}", "")
    run.decoy(SPACE, f"{SPACE}_res-1")
    run.decoy("desc-preproc", "desc-smoothAROMAnonaggr")
    run.decoy("desc-preproc", "desc-preproc-smooth90")
    run.decoy("task-rest", "task-motor")


@variation
def dot_files(run):
    for path in (*run.files, run.root / "task-rest_bold.json", run.root / "sub-a"):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    shutil.copytree(run.folder, run.folder.parent / ".snapshot")


@variation
def fetched_links(run):
    (store := run.root / ".git" / "annex").mkdir(parents=True)
    for number, path in enumerate(run.files):
        path.symlink_to(path.rename(store / f"MD5E-{number}"))
    folders.unfetch(run.decoy(*OTHER_SPACE))


@variation
def a_link_back_to_the_folder(run):
    (run.folder / "up").symlink_to("..")


def assert_same(maps, clean, tolerance=1e-3):
    assert maps.shape == clean.shape
    np.testing.assert_allclose(maps, clean, atol=tolerance)


@pytest.mark.parametrize("name", VARIATIONS)
def test_variation(name, run, model, clean, tmp_path):
    tolerance = VARIATIONS[name](run) or 1e-3
    _, maps = predict(run.root, tmp_path / "out", model, "--participant-label", "a")
    assert_same(maps, clean, tolerance)


def test_a_decoy_would_be_noticed(run, model, clean, tmp_path):
    run.decoy("desc-preproc", "desc-other").replace(run.bold)
    _, maps = predict(run.root, tmp_path / "out", model, "--participant-label", "a")
    assert np.nanmax(np.abs(maps - clean)) > 0.5


def test_a_finer_run_is_resampled_and_recorded(run, model, clean, tmp_path):
    folders.refine(run.bold)
    folders.refine(run.mask)
    _, maps = predict(run.root, tmp_path / "out", model, "--participant-label", "a")
    assert_same(maps, clean)
    assert sidecar_of(tmp_path / "out")["Resampled"][0].endswith(run.bold.name)


@pytest.mark.parametrize("place", ["derivatives/fmriprep", "derivatives/prep-23/fmriprep", None])
def test_a_raw_dataset_gives_the_runs_and_the_tr(place, run, model, clean, tmp_path):
    raw, about = tmp_path / "raw", {"Name": "A study", "GeneratedBy": [{"Name": "heudiconv"}]}
    write_json(raw / "dataset_description.json", about)
    write_json(raw / "task-rest_bold.json", {"RepetitionTime": TR})
    (raw / "sub-a" / "func").mkdir(parents=True)
    shutil.copy(run.bold, raw / "sub-a" / "func" / "sub-a_task-rest_bold.nii.gz")
    write_json(raw / "derivatives" / "notes" / "dataset_description.json", ["not", "BIDS"])
    run.sidecar.unlink()
    if place:
        shutil.move(run.root, raw / place)
    options = ["--participant-label", "sub-a", *([] if place else ["-d", f"fmriprep={run.root}"])]
    _, maps = predict(raw, raw / "derivatives" / "rest2task", model, *options)
    assert_same(maps, clean)


@pytest.mark.parametrize("entity", ["rest_rec-{}", "rest_echo-{}"])
def test_the_suggested_filter_settles_an_ambiguity(entity, run, model, clean, tmp_path):
    run.decoy("rest", entity.format(2))
    run.rename("rest", entity.format(1), [run.bold])
    options = ["--participant-label", "a"]
    message = predict(run.root, tmp_path / "out", model, *options, status=65)[0].err
    (choice := tmp_path / "filter.json").write_text(
        message[message.index("{") : message.index(";")]
    )
    _, maps = predict(run.root, tmp_path / "out", model, *options, "--bids-filter-file", choice)
    assert_same(maps, clean)


def test_any_task_can_be_the_input(run, model, clean, tmp_path):
    run.copy("task-rest", "task-movie")
    run.decoy("rest", "other").replace(run.bold)
    options = ["--participant-label", "a", "--task-id", "movie"]
    assert_same(predict(run.root, tmp_path / "out", model, *options)[1], clean)
