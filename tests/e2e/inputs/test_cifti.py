"""Grayordinates and parcels, from fMRIPrep and from XCP-D."""

import shutil

import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2

from rest2task_app.simulate.study import TR
from tests.e2e.inputs.folders import RestRun, load, save_cifti, surface, write_json
from tests.support import maps_of, rest2task, table, train

FRAMES, SIZE, PEOPLE = 220, 60, ("01", "02", "03", "04")
DENSE = surface(range(SIZE))
PARCELS = cifti2.ParcelsAxis.from_brain_models([(f"p{k}", DENSE[k : k + 1]) for k in range(SIZE)])
CENSORED = np.arange(FRAMES) % 10 == 3
XCP_D = {
    "dense": ("space-fsLR_den-91k_desc-denoised_bold.dtseries.nii", DENSE),
    "dense, before 0.2": ("space-fsLR_den-91k_desc-residual_bold.dtseries.nii", DENSE),
    "seg": ("space-fsLR_seg-Few_den-91k_stat-mean_timeseries.ptseries.nii", PARCELS),
    "atlas": ("space-fsLR_atlas-Few_den-91k_timeseries.ptseries.nii", PARCELS),
}


def sample(path):
    """Rows x some voxels of the simulated brain."""
    values = load(path)
    values = values.reshape(-1, *values.shape[3:] or [1])
    return values[values[:, 0] != 0][::25][:SIZE].T


def save_series(path, values, axis=DENSE, step=TR):
    return save_cifti(path, values, cifti2.SeriesAxis(0, step, len(values)), axis)


def write_run(source, root, axis=DENSE, step=TR):
    label = source.folder.parent.name
    path = root / label / "func" / f"{label}_task-rest_space-fsLR_den-91k_bold.dtseries.nii"
    save_series(path, sample(source.bold), axis, step)
    shutil.copy(source.confounds, path.parent)
    return path


def tailor(root, axis=DENSE, *options, **checks):
    """The command's result, and sub-a's tailored map."""
    kind = "p" if axis is PARCELS else "d"
    path = root.parent / f"hand.{kind}scalar.nii"
    save_cifti(path, [np.sin(np.arange(SIZE) + 1)], cifti2.ScalarAxis(["hand"]), axis)
    output = root.with_name(f"{root.name}-out")
    result = rest2task(root, output, "participant", "--group-map", path, *options, **checks)
    return result, np.array(list(maps_of(output, "a", "tailored").values()))


@pytest.fixture(scope="module")
def source(newcomers):
    return RestRun(newcomers / "fmriprep")


def test_the_sidecar_wins_and_then_the_series_axis(source, tmp_path):
    write_run(source, tmp_path / "axis")
    path = write_run(source, tmp_path / "sidecar", step=1000 * TR)
    sidecar = path.with_name(path.name.replace("dtseries.nii", "json"))
    write_json(sidecar, {"RepetitionTime": TR})
    maps = tailor(tmp_path / "axis")[1]
    assert maps.shape == (1, 1, SIZE)
    np.testing.assert_array_equal(tailor(tmp_path / "sidecar")[1], maps)

    write_json(sidecar, {"TaskName": "rest"})
    assert "not milliseconds" in tailor(tmp_path / "sidecar", status=65)[0].err
    write_run(source, tmp_path / "sidecar", step=0)
    assert "no RepetitionTime" in tailor(tmp_path / "sidecar", status=65)[0].err


def test_another_axis_of_the_same_length_is_refused(source, tmp_path):
    write_run(source, tmp_path / "prep", surface(range(1, SIZE + 1)))
    result, maps = tailor(tmp_path / "prep", status=65)
    assert f"not the same {SIZE} grayordinates" in result.err
    assert not maps.size


def write_xcp_d(root, values, name, axis, entities="task-rest", censored=CENSORED):
    stem = root / "sub-a" / "func" / f"sub-a_{entities}"
    save_series(stem.with_name(f"{stem.name}_{name}"), values, axis)
    for ending, column in (("outliers", censored * 1), ("desc-filtered_motion", censored + 0.1)):
        pd.DataFrame({"framewise_displacement": column}).to_csv(f"{stem}_{ending}.tsv", index=False)


@pytest.mark.parametrize("kind", XCP_D)
def test_xcp_d_is_not_denoised_again(kind, source, tmp_path):
    """It gives what fMRIPrep's name gives when nothing but its censored frames is to be removed."""
    name, axis = XCP_D[kind]
    values = sample(source.bold)
    func = tmp_path / "prep" / "sub-a" / "func"
    extension = name[name.index(".") :]
    save_series(func / f"sub-a_task-rest_space-fsLR_bold{extension}", values, axis)
    moved = pd.DataFrame({"framewise_displacement": CENSORED * 1})
    moved.to_csv(func / "sub-a_task-rest_desc-confounds_timeseries.tsv", index=False)
    expected = tailor(tmp_path / "prep", axis, "--denoise", "none", "--high-pass", 0)[1]

    write_xcp_d(root := tmp_path / "xcp_d", np.where(CENSORED[:, None], 0, values), name, axis)
    write_xcp_d(
        root, values[::-1], XCP_D["dense"][0].replace("denoised", "denoisedSmoothed"), DENSE
    )
    write_xcp_d(root, values[::-1], *XCP_D["dense" if axis is PARCELS else "seg"])
    shutil.copy(source.confounds, root / "sub-a" / "func")
    assert expected.shape == (1, 1, SIZE)
    np.testing.assert_allclose(tailor(root, axis)[1], expected, atol=1e-5)


def minutes(root, *options):
    text = tailor(root, DENSE, "--dry-run", *options)[0].out
    return float(next(line for line in text.splitlines() if "sub-a" in line).split()[1])


def test_xcp_ds_joined_runs_are_not_counted_again(source, tmp_path):
    values, root = sample(source.bold), tmp_path / "xcp_d"
    runs = {"task-rest_dir-AP_run-01": values, "task-rest_dir-PA_run-02": values[::-1]}
    for entities, series in runs.items():
        write_xcp_d(root, series, *XCP_D["dense"], entities)
    write_xcp_d(root, np.vstack([*runs.values()]), *XCP_D["dense"], censored=np.tile(CENSORED, 2))
    assert minutes(root) == pytest.approx(2 * 198 * TR / 60, abs=0.06)


def test_xcp_d_may_have_cut_out_the_censored_frames(source, tmp_path):
    values, root = sample(source.bold), tmp_path / "xcp_d"
    write_xcp_d(root, values[~CENSORED], *XCP_D["dense"])
    assert minutes(root) == pytest.approx(198 * TR / 60, abs=0.06)
    write_xcp_d(root, values[5:], *XCP_D["dense"])
    message = tailor(root, status=65)[0].err
    assert "outliers.tsv has 220 rows" in message and "215 frames" in message


def test_named_maps_are_contrasts_and_other_axes_are_left_out(study, tmp_path):
    """Each person's maps come in another order; sub-05's run and sub-06's maps lie elsewhere."""
    names, other = np.array(["faces > shapes", "story", "2-back"]), surface(range(1, SIZE + 1))
    for order, root in (("same", tmp_path / "same"), ("shuffled", tmp_path / "shuffled")):
        for at, label in enumerate(PEOPLE + ("05", "06") * (order == "shuffled")):
            axes = [other if label == odd else DENSE for odd in ("05", "06")]
            write_run(RestRun(study / "fmriprep", label), root / "fmriprep", axes[0])
            paths = sorted((study / "statmaps").glob(f"sub-{label}/func/*run-1*"))
            rows = np.roll([0, 1, 2], at * (order == "shuffled"))
            values = np.concatenate([sample(path) for path in paths])[rows]
            name = f"sub-{label}/sub-{label}_task-all_space-fsLR_stat-z_statmap.dscalar.nii"
            save_cifti(root / "statmaps" / name, values, cifti2.ScalarAxis(names[rows]), axes[1])
        train(root, root / "out", "--folds", 2, "--method", "groupmean")
    same, shuffled = (maps_of(tmp_path / o / "out", desc="groupmean") for o in ("same", "shuffled"))
    assert {name.split("_")[-4] for name in same} == {
        f"contrast-{name}" for name in ("facesshapes", "story", "2back")
    }
    np.testing.assert_equal(shuffled, same)
    reasons = table(root / "out", "exclusions").reason
    assert "sub-05_task-rest" in reasons[0] and "sub-06_task-all" in reasons[1]
    assert reasons.str.contains("not the same").all()
    refusal = train(root, root / "network", "--folds", 2, "--method", "swifun", status=65).err
    assert "dtseries.nii: swifun takes NIfTI volumes" in refusal
