"""The maps of the glm step, against nilearn and against planted responses."""

import json

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from rest2task_app.signal.mesh import sphere
from tests.e2e.glm.lab import BLOCKS, FRAMES, HALVES, MASK, PERCENT, SPACE, TR
from tests.e2e.glm.tasks import response

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|contrast given)")

TASK = "sub-01_task-objects"
ONE, TWO = f"{TASK}_run-01", f"{TASK}_run-02"
OUTPUTS = {"z": "z_score", "effect": "effect_size", "variance": "effect_variance"}


def test_runs_and_their_combination_are_nilearns_up_to_the_edge_of_the_mask(lab):
    lab.add(ONE), lab.add(TWO), lab.glm()
    for name, runs in ((ONE, [ONE]), (TASK, [ONE, TWO])):
        theirs = lab.nilearn(runs).compute_contrast(["face"] * len(runs), output_type="all")
        for stat, key in OUTPUTS.items():
            ours = lab.map(name, "face", stat)
            np.testing.assert_allclose(
                ours, theirs[key].get_fdata(), rtol=0.02, atol=0.02 * ours.std()
            )
            assert not ours[~MASK].any()


def test_the_effect_is_in_percent_of_the_signal(lab):
    lab.add(ONE, noise=0.05), lab.glm("--smoothing", 0)
    effect = lab.map(ONE, "face", "effect")
    assert effect[MASK & HALVES[0]].mean() == pytest.approx(PERCENT, rel=0.02)
    assert abs(effect[MASK & HALVES[1]].mean()) < 0.02


def test_start_time_shifts_each_runs_frames_later(lab):
    brief = {"face": np.arange(7, 160, 17)}
    runs = {f"{TASK}_run-{at}": start for at, start in enumerate((0.0, 1.5, 1.5, 1.5))}
    for (name, start), stated in zip(runs.items(), (0.0, 1.5, 0.0, -1.5), strict=True):
        lab.add(name, brief, start, duration=2, noise=0.02)
        lab.set_sidecar(name, StartTime=stated)
    lab.glm("--smoothing", 0)
    plain, right, ignored, reverse = (
        lab.map(n, "face", "effect")[MASK & HALVES[0]].mean() for n in runs
    )
    assert [plain, right] == pytest.approx([PERCENT, PERCENT], rel=0.03)
    assert reverse < ignored < 0.9 * PERCENT


def test_non_steady_frames_and_those_that_moved_the_threshold_are_censored(lab):
    def flagged(table):
        table["framewise_displacement"] = 0.1
        table.loc[[0, 20, 21, 50], "framewise_displacement"] = np.nan, 0.9, 2.0, 0.89
        return table.assign(non_steady_state_outlier00=[1] + [0] * (FRAMES - 1))

    def spiked(values):
        values[..., [0, 20, 21]] += 500

    lab.add(ONE), lab.change_confounds(ONE, flagged), lab.change_bold(ONE, spiked), lab.glm()
    kept = np.delete(np.arange(FRAMES), [0, 20, 21])
    theirs = lab.nilearn([ONE], [kept]).compute_contrast("house").get_fdata()
    np.testing.assert_allclose(lab.map(ONE, "house"), theirs, atol=0.1)
    about = json.loads(lab.path(ONE, f"{SPACE}_design.json", lab.out).read_text())
    assert about["CensoredFrames"] == [0, 20, 21]
    assert len(lab.design(ONE)) == len(kept)


def test_a_run_with_most_frames_censored_is_left_out_with_its_reason(lab):
    lab.add(ONE), lab.add(TWO)
    lab.change_confounds(TWO, lambda t: t.assign(framewise_displacement=[1, 1, 0] * 30))
    assert "free of motion" in lab.glm().err
    np.testing.assert_array_equal(lab.map(TASK, "face"), lab.map(ONE, "face"))
    assert not lab.contrasts(TWO)
    assert TWO in next(iter(lab.sidecar(TASK, "face")["RunsLeftOut"]))


def test_locations_without_signal_are_nan_and_spoil_no_neighbour(lab):
    def damaged(values):
        values[3, 3, 3], values[4, 4, 4], values[3, 5, 4, 7] = 0, 1000, np.nan

    lab.add(ONE), lab.add(TWO), lab.change_bold(ONE, damaged), lab.glm()
    for name in (ONE, TASK):
        z = lab.map(name, "face")
        assert np.argwhere(np.isnan(z)).tolist() == [[3, 3, 3], [3, 5, 4], [4, 4, 4]]
        assert z[3, 4, 4] > 5
    assert np.isfinite(lab.map(TWO, "face")).all()


def test_the_sidecar_names_the_sources_and_the_regressors_that_were_there(lab):
    lab.add(ONE), lab.add(TWO)
    lab.change_confounds(TWO, lambda table: table.drop(columns=["white_matter", "csf"]))
    lab.glm()
    assert len(lab.sidecar(ONE, "face")["NuisanceRegressors"]) == 14
    assert len(lab.sidecar(TWO, "face")["NuisanceRegressors"]) == 12
    roots = {"raw": lab.raw, "fmriprep": lab.fmriprep}
    sources = [uri.split(":") for uri in lab.sidecar(TASK, "face")["Sources"]]
    assert {lab.events(ONE), lab.bold(TWO)} < {roots[name] / path for _, name, path in sources}


def test_a_run_in_another_orientation_is_combined_in_place(lab):
    lab.add(ONE), lab.add(TWO), lab.glm()
    before = lab.map(TASK, "face")
    for path in lab.bold(TWO).parent.glob(f"{TWO}*.nii.gz"):
        nib.load(path).as_reoriented([[0, -1], [1, 1], [2, 1]]).to_filename(path)
    lab.glm()
    np.testing.assert_allclose(lab.map(TASK, "face"), before, atol=0.05)
    assert len(lab.sidecar(TASK, "face")["Resampled"]) == 1


def write_cifti(lab, axis, active, space, extension):
    lab.add(ONE)
    for path in lab.bold(ONE).parent.glob(f"*{SPACE}*"):
        path.unlink()
    signal = 0.02 * np.random.default_rng(0).standard_normal((FRAMES, len(axis)))
    signal[:, active] += PERCENT * response(TR * np.arange(FRAMES), BLOCKS["face"], 12)[:, None]
    image = cifti2.Cifti2Image(
        (1000 + 10 * signal).astype(np.float32), (cifti2.SeriesAxis(0, TR, FRAMES), axis)
    )
    image.nifti_header.set_intent("ConnDenseSeries" if "dt" in extension else "ConnParcelSries")
    image.to_filename(lab.path(ONE, f"{space}_bold{extension}"))


def test_cortex_is_smoothed_along_the_surface_by_the_stated_width(lab):
    distances = np.linalg.norm(sphere(32492) - sphere(32492)[9000], axis=1)
    patch = np.flatnonzero(distances < 25)
    left, right = (
        cifti2.BrainModelAxis.from_surface(patch, 32492, f"cortex_{s}") for s in ("left", "right")
    )
    write_cifti(lab, left + right, [distances[patch].argmin()], "space-fsLR", ".dtseries.nii")
    lab.glm()
    effect = lab.map(ONE, "face", "effect", space="space-fsLR", extension=".dscalar.nii")[0]
    ours, other = np.split(effect, 2)
    near = distances[patch] < 8
    variance = np.average(distances[patch][near] ** 2, weights=ours[near]) / 2
    assert np.sqrt(8 * np.log(2) * variance) == pytest.approx(5, rel=0.15)
    assert np.abs(other).max() < 0.03


def test_an_unknown_mesh_is_refused_unless_smoothing_is_off(lab):
    axis = cifti2.BrainModelAxis.from_surface(np.arange(50), 777, "cortex_left")
    write_cifti(lab, axis, [3], "space-fsLR", ".dtseries.nii")
    assert "--smoothing 0" in lab.glm(status=65).err
    lab.glm("--smoothing", 0)
    assert lab.map(ONE, "face", space="space-fsLR", extension=".dscalar.nii").argmax() == 3


def test_parcels_are_not_smoothed(lab):
    parts = [
        (f"p{k}", cifti2.BrainModelAxis.from_surface([k], 32492, "cortex_left")) for k in range(8)
    ]
    space = "space-fsLR_seg-eight"
    write_cifti(lab, cifti2.ParcelsAxis.from_brain_models(parts), [2], space, ".ptseries.nii")
    lab.glm()
    effect = lab.map(ONE, "face", "effect", space=space, extension=".pscalar.nii")[0]
    np.testing.assert_allclose(effect, PERCENT * (np.arange(8) == 2), atol=0.06)
