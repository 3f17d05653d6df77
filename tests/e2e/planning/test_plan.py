import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from rest2task_app.simulate.study import SPACE, save
from tests.e2e.glm.lab import AFFINE, HALVES, MASK, Lab
from tests.e2e.patients import change_run, file_of, near, predict, states, volume
from tests.e2e.planning.plans import points_of, rows, task_map, write_ball
from tests.e2e.transforms import REFERENCE, in_template, write_anatomy
from tests.reports.samples import Page, striped
from tests.support import rest2task

TUMOUR = (-20, -30, 25)
STILL = {"matrix": np.eye(3), "shift": np.zeros(3), "shear": np.zeros((3, 3))}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def anat(patients):
    write_anatomy(folder := patients / "sub-a" / "anat")
    return folder


def outlined(pixels):
    return (pixels == (255, 0, 220)).all(-1)


def test_label_images_and_the_table_hold_the_same_clusters(patients, anat, model, out):
    write_ball(anat / "sub-a_space-T1w_label-tumor_mask.nii.gz", TUMOUR, 11)
    write_ball(anat / "sub-a_space-T1w_label-edema_mask.nii.gz", TUMOUR, 16)
    predict(patients, out, "--model", model, "--t1w", "--threshold", 3)
    values = nib.load(file_of(out, "T1w_contrast-faces_stat-z_*.nii.gz")).get_fdata()
    image = nib.load(file_of(out, "contrast-faces_desc-ensemble_dseg.nii.gz"))
    labels, lookup = np.asarray(image.dataobj), rows(out, "contrast-faces_desc-ensemble_dseg")
    assert labels.dtype.kind == "i" and np.array_equal(labels > 0, values >= 3)
    assert lookup["index"].tolist() == [*range(1, ndimage.label(values >= 3)[1] + 1)]
    tumour, edema = (rows(out, "clusters", contrast="faces", lesion=k) for k in ("tumor", "edema"))
    assert tumour["volume_ml"].tolist() == (np.bincount(labels.ravel())[1:] * 0.125).tolist()
    peaks = np.array(ndimage.maximum_position(np.nan_to_num(values), labels, lookup["index"]))
    peaks = nib.affines.apply_affine(REFERENCE, peaks)
    assert np.allclose(tumour[["peak_x", "peak_y", "peak_z"]], peaks)
    assert np.allclose(
        tumour["peak_distance_mm"], np.linalg.norm(peaks - TUMOUR, axis=1) - 11, atol=1
    )
    assert np.allclose(tumour["peak_distance_mm"] - edema["peak_distance_mm"], 5, atol=1)
    assert (tumour["edge_distance_low_mm"] <= tumour["edge_distance_mm"]).all()

    before = states(out)
    predict(patients, out, "--model", model, "--t1w", "--threshold", 3)
    assert states(out) == before
    predict(patients, out, "--model", model)
    assert not list(out.glob("sub-a/func/*dseg*"))
    assert (rows(out, "clusters")["threshold"] != 3).all()


def test_the_report_tells_the_lesion_from_dropout_and_shows_the_task(
    patients, anat, newcomers, model, population, out
):
    write_ball(anat / "sub-a_space-T1w_label-tumor_mask.nii.gz", TUMOUR, 14)
    dropout = volume(population, near(population, (40, -10, 20), 17)) > 0
    change_run(patients, lambda run: run * ~dropout[..., None])
    maps = f"statmaps={newcomers / 'statmaps'}"
    predict(patients, out, "--model", model, "-d", maps, reports=True)
    page = Page((out / "sub-a.html").read_text())
    page.check_inert()
    for phrase in ("person's own T1w", "own millimetres", "Measured beside", "for research use"):
        assert phrase in page.text
    assert "<svg" in page.chart("Registration: the run, axial")
    slices = np.concatenate([*page.pictures("Prediction").values()])
    middle = slices.shape[1] / 2
    assert np.nonzero(outlined(slices))[1].max() < middle < np.nonzero(striped(slices))[1].min()
    nearest = rows(out, "clusters", contrast="story", maps="ensemble")["edge_distance_mm"].min()
    assert (
        next(row for row in page.rows if row[0] == "language/story predicted")[3]
        == f"{nearest:.1f}"
    )
    story = rows(out, "agreement", contrast="story").iloc[0]
    assert story["dice"] > 0.5 and min(story["predicted_index"], story["measured_index"]) > 0.5


def test_a_task_on_the_other_side_is_said_to_disagree(patients, population, out, tmp_path):
    person = population.person(np.random.default_rng(0), mirrored=True)
    for run in (1, 2):
        path = task_map(tmp_path / "tasks", f"task-language_run-{run}")
        save(path, population.grid, (person.activation[1] + run / 1000).astype(np.float32))
    predict(patients, out, "--function", "language", "-d", f"statmaps={tmp_path / 'tasks'}")
    (row,) = rows(out, "agreement").itertuples()
    assert (row.measured_side, row.space) == ("right", "MNI152NLin2009cAsym")
    for finding in (
        "leans to the right",
        "overlap little",
        "Measured but not predicted: cluster 1",
    ):
        assert finding in row.disagreements
    highest = rows(out, "clusters", maps="measured")["peak_value"][0]
    assert highest == pytest.approx(np.sqrt(2) * person.activation[1].max(), abs=0.01)


def test_a_mask_in_the_template_is_measured_in_the_head(patients, anat, model, out, tmp_path):
    centre = in_template(np.linalg.solve(REFERENCE, (*TUMOUR, 1))[:3])
    mask = write_ball(tmp_path / f"{SPACE}_mask.nii.gz", centre, 15)
    predict(patients, out, "--model", model, "--lesion-mask", mask)
    table = rows(out, "clusters")
    voxels = np.indices((192, 224, 184)).reshape(3, -1).T[::7] / 4
    lesion = voxels[np.linalg.norm(in_template(voxels) - centre, axis=1) <= 15]
    peaks = table[["peak_x", "peak_y", "peak_z"]].to_numpy()
    apart = np.linalg.norm(peaks[:, None] - nib.affines.apply_affine(REFERENCE, lesion), axis=-1)
    assert set(table["space"]) == {"T1w"}
    assert np.allclose(
        table["peak_distance_mm"], apart.min(1), atol=2.5
    )  # half a voxel of this T1w


def test_damaged_files_that_no_option_asks_for_are_passed_over(
    patients, anat, model, out, tmp_path
):
    transform = next(anat.glob("*.h5"))
    transform.write_bytes(transform.read_bytes()[:5000])
    task_map(tmp_path / "tasks").write_bytes(b"no image")
    mask = write_ball(tmp_path / f"{SPACE}_mask.nii.gz", TUMOUR, 12)
    options = "--lesion-mask", mask, "-d", f"statmaps={tmp_path / 'tasks'}"
    told = predict(patients, out, "--model", model, *options).err
    assert "own anatomy is not used" in told and "task maps are not shown" in told
    assert set(rows(out, "clusters")["space"]) == {"MNI152NLin2009cAsym"}


def test_a_cluster_that_ends_at_oedema_touches_the_tumour_within(patients, out):
    for kind, radius in (("tumor", 6), ("edema", 20)):
        write_ball(
            patients / f"sub-a/anat/sub-a_{SPACE}_label-{kind}_mask.nii.gz", (-54, -10, -14), radius
        )
    predict(patients, out, "--function", "language")
    assert rows(out, "clusters", lesion="tumor")["edge_distance_mm"].min() == 0


def test_given_maps_of_any_kind_are_used_or_accounted_for(
    patients, anat, population, out, tmp_path
):
    """One came thresholded and one is empty, both from another session than the rest."""
    story = population.person(np.random.default_rng(0)).activation[1].astype(np.float32)
    cut = task_map(tmp_path / "tasks", "ses-pre_task-language")
    save(cut, population.grid, story * (story > 3))
    save(task_map(tmp_path / "tasks", "ses-pre_task-motor", "hand"), population.grid, 0 * story)
    options = "--function", "language", "-d", f"statmaps={tmp_path / 'tasks'}"
    assert "contrast-hand" in predict(patients, out, *options).err
    (row,) = rows(out, "agreement").itertuples()
    assert row.session == "ses-pre" and row.dice > 0.4
    assert rows(out, "clusters", maps="measured")["threshold"][0] == pytest.approx(3, abs=0.1)
    for path in list(cut.parent.iterdir()):
        path.rename(path.with_name(path.name.replace(SPACE, "space-T1w")))
    assert "is not in MNI152" in predict(patients, out, *options).err


def test_copies_of_measured_maps_do_not_outlive_them(patients, anat, population, out, tmp_path):
    save(path := task_map(tmp_path / "tasks"), population.grid, population.grid.points[:, 0])
    options = "--function", "language", "-d", f"statmaps={tmp_path / 'tasks'}"
    predict(patients, out, *options, "--t1w")
    assert file_of(out, "desc-measured_dseg.tsv")
    save(path, population.grid, population.grid.points[:, 1])
    predict(patients, out, *options)
    assert not list(out.glob("sub-a/func/*space-T1w*"))


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    lab.add("sub-a_task-faces")
    _, image = write_anatomy(lab.fmriprep / "sub-a" / "anat", **STILL)
    nib.Nifti1Image(
        np.ones((20, 20, 18), np.uint8), AFFINE @ np.diag([0.5, 0.5, 0.5, 1])
    ).to_filename(image)
    return lab


def glm(lab, *options, **checks):
    return rest2task(lab.raw, lab.out, "participant", "--steps", "glm", *options, **checks)


def test_measured_maps_are_copied_and_labelled_by_the_glm_step(lab, tmp_path):
    mask = write_ball(tmp_path / "space-T1w_mask.nii.gz", (21, 12, 12), 3)
    glm(lab, "--t1w", "--lesion-mask", mask, "--smoothing", 0, reports=True)
    own, standard = (
        nib.load(file_of(lab.out, f"{space}_contrast-face_stat-z_desc-measured_statmap.nii.gz"))
        for space in ("T1w", SPACE)
    )
    assert np.allclose(own.get_fdata()[::2, ::2, ::2], standard.get_fdata(), atol=1e-3)
    labels = nib.load(file_of(lab.out, "contrast-face_desc-measured_dseg.nii.gz"))
    active = labels.get_fdata()[::2, ::2, ::2] > 0
    assert active.any() and not (active & ~(MASK & HALVES[0])).any()
    assert rows(lab.out, "clusters", contrast="face")["edge_distance_mm"].min() > 3
    assert "Distance to the lesion" in (lab.out / "sub-a.html").read_text()
    glm(lab, "--smoothing", 0)
    assert not [*lab.out.glob("sub-a/func/*space-T1w*"), *lab.out.glob("sub-a/func/*clusters*")]


def test_maps_that_were_fitted_in_t1w_space_are_labelled_and_kept(lab):
    lab.add("sub-a_task-faces", space="space-T1w")
    glm(lab, "--t1w")
    glm(lab, "--space", "T1w")
    assert file_of(lab.out, "T1w_contrast-face_stat-z_desc-measured_statmap.nii.gz")
    glm(lab, "--space", "T1w", "--t1w")
    path = file_of(lab.out, "T1w_contrast-face_stat-z_desc-measured_statmap.json")
    assert "FirstLevel" in json.loads(path.read_text())
    labels = nib.load(file_of(lab.out, "contrast-face_desc-measured_dseg.nii.gz"))
    assert points_of(labels)[labels.get_fdata() > 0][:, 0].max() < 14
    before = path.read_bytes()
    glm(lab, "--t1w")
    assert path.read_bytes() == before


@pytest.mark.parametrize("dry", [(), ("--dry-run",)])
def test_the_glm_step_refuses_t1w_without_anatomy(lab, dry):
    shutil.rmtree(lab.fmriprep / "sub-a" / "anat")
    assert "Or drop --t1w" in glm(lab, "--t1w", *dry, status=65).err
    assert not list(lab.out.glob("sub-a/**/*.nii.gz"))


def test_a_mistyped_mask_leaves_measured_maps_in_place(lab):
    glm(lab)
    before = states(lab.out)
    glm(lab, "--lesion-mask", "nope.nii.gz", status=65)
    assert states(lab.out) == before
