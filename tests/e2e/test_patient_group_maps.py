import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2
from nilearn.image import resample_img

from rest2task_app.models.bundle import load_bundle
from rest2task_app.simulate.study import SPACE, save
from tests.e2e.patients import change_run, file_of, near, predict, sidecar, volume
from tests.support import maps_of


@pytest.fixture(scope="module")
def group(model):
    bundle = load_bundle(model)
    return bundle.grid.image(bundle.fit.mean[1])


def r(first, second, where):
    return np.corrcoef(first[where], second[where])[0, 1]


@pytest.mark.parametrize(
    ("name", "task", "contrast", "stat"),
    [
        ("my_story-map.nii.gz", "unspecified", "mystorymap", "z"),
        (f"task-language_{SPACE}_contrast-story_stat-t_statmap.nii", "language", "story", "t"),
    ],
)
def test_a_volume_is_named_by_its_entities_or_its_stem(
    newcomers, group, tmp_path, name, task, contrast, stat
):
    group.to_filename(tmp_path / name)
    predict(newcomers / "fmriprep", out := tmp_path / "out", "--group-map", tmp_path / name)
    ((written, values),) = maps_of(out, desc="tailored", stat="*").items()
    entities = f"task-{task}_{SPACE}_contrast-{contrast}_stat-{stat}"
    assert written == f"sub-a_{entities}_desc-tailored_statmap.nii.gz"
    measured = nib.load(file_of(newcomers / "statmaps", "run-1*story*.nii.gz")).get_fdata()
    mean = group.get_fdata()
    assert r(values - mean, measured - mean, mean != 0) > 0.15


@pytest.mark.parametrize("kind", ["finer", "thresholded"])
def test_a_published_map_comes_out_on_the_grid_of_the_run(newcomers, group, tmp_path, kind):
    mean = group.get_fdata()
    if kind == "finer":
        given = resample_img(group, np.diag([-4.0, 4, 4]), interpolation="nearest")
    else:
        given = nib.Nifti1Image(mean * (mean > 3), group.affine)
    given.to_filename(path := tmp_path / "story.nii.gz")
    predict(newcomers / "fmriprep", out := tmp_path / "out", "--group-map", path)
    image = nib.load(file_of(out, "statmap.nii.gz"))
    assert (image.shape, image.get_data_dtype()) == (group.shape, np.float32)
    assert np.allclose(image.affine, group.affine)
    assert not image.get_fdata()[mean == 0].any()
    expected = mean if kind == "finer" else given.get_fdata()
    assert 0.85 < r(image.get_fdata(), expected, mean != 0) < 0.9999
    assert sidecar(out)["Model"]["GroupMaps"] == ["story.nii.gz"]


def test_a_hole_in_the_brain_mask_is_nan(patients, population, group, tmp_path):
    hole = near(population, (25, -20, 25), 15)
    save(file_of(patients, "mask.nii.gz"), population.grid, (~hole).astype(np.uint8))
    change_run(patients, lambda run: run * volume(population, ~hole)[..., None])
    group.to_filename(path := tmp_path / "story.nii.gz")
    predict(patients, tmp_path / "out", "--group-map", path)
    (values,) = maps_of(tmp_path / "out", desc="tailored").values()
    assert np.array_equal(np.isnan(values), volume(population, hole) > 0)


def test_a_map_in_another_space_is_refused(newcomers, group, tmp_path):
    group.to_filename(path := tmp_path / "space-Talairach_story.nii.gz")
    result = predict(newcomers / "fmriprep", tmp_path / "out", "--group-map", path, status=65)
    assert "Talairach" in result.err


def as_cifti(folder, group, kind):
    """Turn sub-a's run into grayordinates or parcels, one for each voxel. Return two group maps."""
    inside = group.get_fdata() != 0
    axis = cifti2.BrainModelAxis.from_mask(inside, "other", group.affine)
    if kind == "p":
        inside[inside] = np.arange(len(axis)) % 8 == 0
        parcels = [(str(at), axis[at : at + 1]) for at in range(0, len(axis), 8)]
        axis = cifti2.ParcelsAxis.from_brain_models(parcels)

    def write(path, values, rows):
        image = nib.Cifti2Image(values.astype(np.float32), (rows, axis))
        image.nifti_header.set_intent("ConnUnknown")
        image.to_filename(path)

    series = nib.load(run := file_of(folder, "bold.nii.gz")).get_fdata()[inside].T
    for path in list(run.parent.glob(f"*{SPACE}*")):
        path.unlink()
    name = "den-91k_bold.dtseries" if kind == "d" else "seg-few_stat-mean_timeseries.ptseries"
    path = run.with_name(f"sub-a_task-rest_space-fsLR_{name}.nii")
    write(path, series, cifti2.SeriesAxis(0, 1.5, len(series)))
    maps = group.get_fdata()[inside] * np.array([[1], [-1]])
    write(path := folder.parent / f"maps.{kind}scalar.nii", maps, cifti2.ScalarAxis(["a > b", "c"]))
    return path, maps, axis


@pytest.mark.parametrize("kind", "dp")
def test_each_named_map_of_a_cifti_file_is_tailored(patients, group, tmp_path, kind):
    path, maps, axis = as_cifti(patients, group, kind)
    refusal = predict(patients, out := tmp_path / "out", "--group-map", path, "--t1w", status=65)
    assert "--t1w needs volumes" in refusal.err
    assert not out.exists()
    predict(patients, out, "--group-map", path)
    for name, given in zip(["ab", "c"], maps, strict=True):
        image = nib.load(file_of(out, f"contrast-{name}_stat-z_desc-tailored*.{kind}scalar.nii"))
        assert image.header.get_axis(1) == axis
        assert 0.85 < np.corrcoef(image.get_fdata()[0], given)[0, 1] < 0.9999


def tailored(folder, tmp_path, **images):
    """Tailor some maps in one call, and return the results by name."""
    paths, out = [tmp_path / f"{name}.nii.gz" for name in images], tmp_path / "".join(images)
    for path, image in zip(paths, images.values(), strict=True):
        image.to_filename(path)
    predict(folder / "fmriprep", out, "--group-map", *paths)
    return out, {name: nib.load(file_of(out, f"-{name}_*.nii.gz")).get_fdata() for name in images}


def test_infinite_peaks_stay_peaks(newcomers, group, tmp_path):
    peaks = group.get_fdata() > np.percentile(group.get_fdata(), 99.8)
    image = nib.Nifti1Image(np.where(peaks, np.inf, group.get_fdata()), group.affine)
    out, maps = tailored(newcomers, tmp_path, story=image)
    assert np.isfinite(maps["story"]).all() and sidecar(out)["Coverage"] == 1
    assert maps["story"][peaks].min() > np.percentile(maps["story"], 98)


@pytest.mark.parametrize("absent", [0, np.nan])
@pytest.mark.parametrize("from_slice", [7, 11])
def test_a_map_of_part_of_the_brain_lacks_coverage_and_changes_no_other(
    newcomers, group, tmp_path, absent, from_slice
):
    values, brain = group.get_fdata(), group.get_fdata() != 0
    lacking = brain & (np.arange(values.shape[2]) < from_slice)
    part = nib.Nifti1Image(np.where(lacking, absent, values), group.affine)
    out, maps = tailored(newcomers, tmp_path, story=group, part=part)
    assert np.array_equal(np.isnan(maps["part"]), lacking)
    assert sidecar(out, "part")["Coverage"] == pytest.approx(
        1 - lacking.sum() / brain.sum(), abs=1e-3
    )
    assert [sidecar(out, name)["Verdict"]["Level"] for name in maps] == ["good", "poor"]
    for name, image in (("story", group), ("part", part)):
        np.testing.assert_array_equal(
            maps[name], tailored(newcomers, tmp_path, **{name: image})[1][name]
        )


def test_a_thresholded_map_has_no_value_beyond_its_field_of_view(newcomers, group, tmp_path):
    values, brain = group.get_fdata(), group.get_fdata() != 0
    peaks = nib.Nifti1Image(np.where(values > 2, values, np.nan), group.affine).slicer[:, :, 9:]
    out, maps = tailored(newcomers, tmp_path, part=peaks)
    assert np.array_equal(np.isnan(maps["part"]), brain & (np.arange(values.shape[2]) < 9))
    assert "registration" not in sidecar(out, "part")["Verdict"]["Checks"]


@pytest.mark.parametrize("height", [1, 255])
def test_a_binary_map_comes_out_as_a_probability(newcomers, group, tmp_path, height):
    active = group.get_fdata() > 3
    image = nib.Nifti1Image(np.uint8(height * active), group.affine)
    out, maps = tailored(newcomers, tmp_path, story=image)
    assert file_of(out, "stat-prob_desc-tailored_statmap.nii.gz")
    assert (maps["story"].min(), maps["story"].max()) == (0, 1)
    assert maps["story"][active].mean() > 0.7 > 0.1 > maps["story"][~active].mean()
