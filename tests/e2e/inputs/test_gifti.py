"""Studies and patients on GIFTI surfaces, made by sampling the simulated volumes on the cortex."""

import json
import runpy
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import scipy

from rest2task_app import api
from rest2task_app.bids.names import parse
from rest2task_app.bids.spaces import Space, choose_space
from rest2task_app.signal import fsaverage
from rest2task_app.simulate.study import SPACE, TR
from testdata.shared import SHARED
from tests.e2e.inputs.folders import (
    hemisphere,
    load,
    load_gifti,
    predict,
    save,
    save_gifti,
    write_json,
)
from tests.support import needs_shared, rest2task, table, train

VERTICES, MESH = 642, "hemi-L_space-fsaverage3"


def cortex(vertices=VERTICES):
    return np.vstack([fsaverage.surface("white", right, vertices) for right in (False, True)])


def onto_cortex(source, root, grid, vertices=VERTICES):
    """Copy a folder, with each run and map as a GIFTI pair in place of its volume."""
    nearest = grid.index[scipy.spatial.KDTree(grid.points).query(cortex(vertices))[1]]
    for path in (path for path in source.rglob("*.*") if "_mask." not in path.name):
        name = path.name.replace(SPACE, f"hemi-L_space-{fsaverage.NAMES[vertices]}")
        name = name.replace("_desc-preproc", "").replace(".nii.gz", ".func.gii")
        (copy := root / path.parent.relative_to(source) / name).parent.mkdir(
            parents=True, exist_ok=True
        )
        if path.suffix == ".gz":
            save_gifti(copy, load(path).reshape(grid.positions, -1, order="F")[nearest].T)
        else:
            shutil.copy(path, copy)
    return root


def maps_in(output, label="a", desc="ensemble"):
    paths = sorted(output.glob(f"sub-{label}/**/*hemi-L*_stat-z_desc-{desc}_statmap.func.gii"))
    return np.array([load_gifti(path) for path in paths])


@pytest.fixture(scope="module")
def surfaces(study, population, tmp_path_factory):
    root = onto_cortex(study, tmp_path_factory.mktemp("surfaces"), population.grid)
    train(root, root / "out", "--folds", 3, "--method", "ensemble", "conntask", reports=True)
    return root


@pytest.fixture
def patient(newcomers, population, tmp_path):
    return onto_cortex(newcomers / "fmriprep", tmp_path / "prep", population.grid)


def run_on(root, surfaces, *options, **checks):
    output, model = root.with_name(f"{root.name}-out"), surfaces / "out/models/ensemble"
    words = "participant", "--model", model, "--participant-label", "a"
    return rest2task(root, output, *words, *options, **checks), output


@pytest.fixture(scope="module")
def predicted(surfaces, newcomers, population):
    root = onto_cortex(newcomers / "fmriprep", surfaces / "patient", population.grid)
    return maps_in(run_on(root, surfaces)[1])


def test_a_study_trains_and_finds_what_is_individual(surfaces):
    scores = table(surfaces / "out", "metrics").groupby("method").individual_r.mean()
    assert scores["ensemble"] > 0.3 and scores["conntask"] > 0.15
    assert maps_in(surfaces / "out", "01").shape == (3, 2 * VERTICES)
    assert "Left, lateral" in (surfaces / "out/group.html").read_text()


def test_a_patient_gets_both_hemispheres_and_a_side(surfaces, patient, newcomers, population):
    output = run_on(patient, surfaces, reports=True)[1]
    measured = onto_cortex(newcomers / "statmaps", patient.with_name("maps"), population.grid)
    truth = [load_gifti(p) for p in sorted(measured.glob("sub-a/**/*run-1_hemi-L*.gii"))]
    assert all(np.corrcoef(*pair)[0, 1] > 0.6 for pair in zip(maps_in(output), truth, strict=True))
    story = json.loads(next(output.glob("sub-a/**/*hemi-R*story_stat-z*.json")).read_text())
    assert story["Laterality"]["MapIndex"][0] > 0.8
    assert sum(source.endswith(".func.gii") for source in story["Sources"]) == 2
    assert "Right, medial" in (output / "sub-a.html").read_text()
    recorded = "".join(path.read_text() for path in output.glob(".record/sub-a/*.json"))
    assert all(path.name in recorded for path in output.glob("sub-a/func/*"))


def test_a_change_of_the_right_hemisphere_alone_is_noticed(surfaces, patient):
    output = run_on(patient, surfaces)[1]
    before = maps_in(output)
    next(output.glob("sub-a/**/*hemi-R*stat-z*.gii")).unlink()
    np.testing.assert_array_equal(maps_in(run_on(patient, surfaces)[1]), before)

    ours, theirs = (next(patient.glob(f"sub-{label}/**/*hemi-R*.gii")) for label in "ab")
    shutil.copy(theirs, ours)
    assert np.nanmax(np.abs(maps_in(run_on(patient, surfaces)[1]) - before)) > 0.1
    ours.unlink()
    assert f"{ours.name} is not beside it" in run_on(patient, surfaces, status=65)[0].err
    assert not list(output.glob("sub-a/**/*statmap*"))


@pytest.mark.parametrize(
    "ending",
    [
        "bold_space-fsaverage3.{}.func.gii",
        "space-fsaverage3_hemi-{}.func.gii",
        "space-fsaverage3_hemi-{}_bold.func.gii",
    ],
)
def test_the_names_of_older_fmripreps(ending, surfaces, patient, predicted):
    for side in "LR":
        path = next(patient.glob(f"sub-a/func/*hemi-{side}_space*.gii"))
        path.rename(path.with_name(f"sub-a_task-rest_{ending.format(side)}"))
    write_json(patient / "task-rest_bold.json", {"RepetitionTime": TR})
    np.testing.assert_array_equal(maps_in(run_on(patient, surfaces)[1]), predicted)


def test_a_finer_mesh_gives_the_models_own(surfaces, predicted, newcomers, population, tmp_path):
    fine = onto_cortex(newcomers / "fmriprep", tmp_path / "fine", population.grid, 2562)
    output = run_on(fine, surfaces)[1]
    assert all(MESH in path.name for path in output.glob("sub-a/func/*hemi-L*"))
    # A run is scaled by its median vertex, which differs a little between the meshes.
    np.testing.assert_allclose(maps_in(output), predicted, atol=0.03)


def test_a_lesion_drawn_on_one_hemisphere(surfaces, patient):
    lesion = np.linalg.norm(cortex() - (40, -20, 40), axis=1) < 25
    left = save_gifti(patient / f"sub-a/anat/sub-a_{MESH}_desc-lesion_mask.shape.gii", lesion)
    left.unlink()
    maps = maps_in(run_on(patient, surfaces)[1])
    np.testing.assert_array_equal(np.isnan(maps).all(0), lesion)


def test_a_lesion_on_the_t1w_image_is_carried_by_the_subjects_surfaces(surfaces, patient):
    affine, centre = nib.affines.from_matvec(4 * np.eye(3), [-100] * 3), np.array([-40, -20, 40])
    voxels = nib.affines.apply_affine(affine, np.moveaxis(np.indices((50,) * 3), 0, -1))
    (anat := patient / "sub-a/anat").mkdir()
    drawn = np.linalg.norm(voxels - centre, axis=3) < 25
    save(anat / "sub-a_space-T1w_desc-lesion_mask.nii.gz", drawn.astype(np.uint8), affine)
    assert "desc-reg_sphere.surf.gii" in run_on(patient, surfaces, status=65)[0].err

    order, shift = np.random.default_rng(0).permutation(2562), np.array([0, 15, 0])
    for right, side in enumerate("LR"):
        for name, shape, moved in (
            ("midthickness", "white", shift),
            ("desc-reg_sphere", "sphere", 0),
        ):
            points = (fsaverage.surface(shape, right, 2562)[order] + moved).astype(np.float32)
            image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(points, "pointset")])
            image.to_filename(anat / f"sub-a_hemi-{side}_{name}.surf.gii")
    masked = np.isnan(maps_in(run_on(patient, surfaces)[1])).all(0)
    distances = np.linalg.norm(cortex() + shift - centre, axis=1)
    assert masked[distances < 22].all() and not masked[distances > 28].any()


def test_first_level_maps_of_task_runs(patient):
    rng, func = np.random.default_rng(0), patient / "sub-a/func"
    active, frames = np.linalg.norm(cortex() - (40, -20, 50), axis=1) < 25, np.arange(220)
    response = scipy.ndimage.gaussian_filter1d(((frames - 3) % 40 >= 20) * 1.0, 1.5)
    series = 1000 + 10 * np.outer(response, active) + 5 * rng.normal(size=(220, len(active)))
    save_gifti(func / f"sub-a_task-tap_{MESH}_bold.func.gii", series)
    write_json(patient / "task-tap_bold.json", {"RepetitionTime": TR})
    confounds = next(func.glob("*confounds*.tsv"))
    shutil.copy(confounds, func / confounds.name.replace("rest", "tap"))
    events = {"onset": TR * np.arange(20, 220, 40), "duration": 20 * TR, "trial_type": "hand"}
    pd.DataFrame(events).to_csv(func / "sub-a_task-tap_events.tsv", sep="\t", index=False)

    words = patient, patient.with_name("out"), "participant", "--participant-label", "a"
    rest2task(*words, "--steps", "glm")
    (z,) = maps_in(words[1], desc="measured")
    assert z[active].min() > 4 > np.abs(z[:VERTICES]).max()
    rest2task(*words, "--steps", "glm", "--smoothing", 30)
    assert np.abs(maps_in(words[1], desc="measured")[0] - z).max() > 1
    assert len(list(words[1].glob(".outdated/**/*hemi-R*.gii"))) == 3


def test_the_python_interfaces(surfaces, patient, tmp_path):
    model = api.load(surfaces / "out/models/ensemble")
    predictions = model.predict(
        patient, tmp_path / "out", participant_label="a", nprocs=1, no_reports=True
    )
    assert len(predictions) == 3
    np.testing.assert_array_equal(
        predictions[0].image.right.agg_data(), maps_in(tmp_path / "out")[0, VERTICES:]
    )

    runs = sorted(surfaces.glob("fmriprep/*/func/*hemi-L*.gii"))[:4]
    maps = [sorted(surfaces.glob(f"statmaps/sub-0{n}/func/*motor_run-1*.gii")) for n in range(1, 5)]
    (mean,) = api.RestToTask("groupmean", TR).fit(runs, maps).predict(runs[:1])
    expected = np.mean([nib.load(pair[1]).agg_data() for pair in maps], 0)
    np.testing.assert_allclose(mean.right.agg_data(), expected, atol=1e-4)


def test_tadm_takes_surfaces(surfaces):
    runs = sorted(surfaces.glob("fmriprep/*/func/*hemi-L*.gii"))[:7]
    maps = sorted(surfaces.glob("statmaps/*/func/*motor_run-1_hemi-L*.gii"))[:7]
    encoder = {"points": 64, "heads": 1, "channels": (8,), "latent": 8, "locations": 32}
    options = {"encoder": encoder | {"training": {"epochs": 1, "epoch_samples": 128}}}
    model = api.RestToTask("tadm", TR, preset="quick", options=options).fit(runs[:6], maps[:6])
    (own,) = model.predict(runs[6:])
    both = np.append(own.left.agg_data(), own.right.agg_data())
    assert np.corrcoef(both, load_gifti(maps[6]))[0, 1] > 0.6


def test_a_volume_map_is_not_projected(patient, newcomers):
    words = "participant", "--group-map", next(newcomers.glob("statmaps/sub-b/func/*motor*"))
    refusal = rest2task(patient, patient.with_name("out"), *words, status=65).err
    assert "(volume), but" in refusal and "are in fsaverage3 (surface)" in refusal


def test_volumes_beside_surfaces_are_still_chosen(patients, population, model, clean, tmp_path):
    onto_cortex(shutil.copytree(patients, tmp_path / "copy"), patients, population.grid)
    result = rest2task(patients, tmp_path / "dry", "participant", "--steps", "prepare", "--dry-run")
    assert "MNI152NLin2009cAsym (volume)" in result.out
    np.testing.assert_array_equal(predict(patients, tmp_path / "out", model)[1], clean)


@pytest.mark.parametrize(
    ("runs", "option", "maps", "chosen"),
    [
        ("T1w fsaverage5", None, "", "T1w"),
        ("cifti fsLR", None, "", "cifti"),
        ("cifti fsLR", "fsLR", "", "cifti"),
        ("cifti fsLR", "fsLR:surface", "", "fsLR"),
        ("cifti fsLR", None, "cifti fsLR fsLR fsLR", "cifti"),
        ("cifti fsLR", None, "fsLR", "fsLR"),
        ("fsLR fsaverage5", None, "cifti", "fsLR"),
        ("MNI fsaverage5 fsaverage6", None, "fsaverage6", "fsaverage6"),
        ("fsaverage5 fsaverage6", "fsaverage5", "", "fsaverage5"),
        ("MNI table", None, "MNI", "MNI"),
        ("MNI table", "MNI:seg-X", "MNI", "table"),
    ],
)
def test_the_choice_of_a_space(runs, option, maps, chosen, tmp_path):
    names = {"cifti": "fsLR_den-91k_bold.dtseries.nii", "table": "MNI_seg-X_timeseries.tsv"}
    names |= {name: f"{name}_bold.nii.gz" for name in ("T1w", "MNI")}

    def spaces(words):
        endings = (names.get(word, f"{word}_bold.func.gii") for word in words.split())
        return [Space.of(parse(tmp_path / f"sub-a_space-{ending}")) for ending in endings]

    space = choose_space(spaces(runs), option, tmp_path, spaces(maps), native=["T1w"])
    assert repr(space) == repr(*spaces(chosen))


@needs_shared
def test_a_real_run_is_good_and_leans_left_for_language(tmp_path):
    runpy.run_path(str(SHARED / "real/lemon1/write_bids.py"))["write"](tmp_path, frames=slice(300))
    atlas = nib.load(SHARED / "real/atlases/LanA_n806.nii.gz")
    at = nib.affines.apply_affine(np.linalg.inv(atlas.affine), cortex(40962)).T
    values = scipy.ndimage.map_coordinates(atlas.get_fdata(), at, order=1)
    left = save_gifti(tmp_path / "language_hemi-L.func.gii", values)
    maps = "--group-map", left, hemisphere(left, "R")
    rest2task(tmp_path / "surface", tmp_path / "out", "participant", *maps)

    (path,) = tmp_path.glob("out/sub-01/func/*hemi-L_space-fsaverage5_contrast-language_*.gii")
    about = json.loads(path.with_name(path.name.replace(".func.gii", ".json")).read_text())
    assert about["Coverage"] > 0.99 and about["Verdict"]["Level"] == "good"
    assert about["Laterality"]["Index"] > 0.3
