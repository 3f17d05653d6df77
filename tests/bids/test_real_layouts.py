"""Pairing on the file listings of public fMRIPrep outputs, and their real confounds and maps."""

import re
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from rest2task_app.bids.confounds import read_confounds
from rest2task_app.bids.datasets import Datasets, subjects
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.participants import read_column
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import Space, choose_space
from rest2task_app.bids.statmaps import choose_contrasts, find_map_files, maps_in, repeats
from rest2task_app.errors import InputError
from rest2task_app.settings import Denoising
from rest2task_app.signal.confounds import COMPCOR, REGRESSORS, plan_cleaning
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import read_map
from rest2task_app.signal.motion import DISPLACEMENT, MOTION, displacement_of
from tests.support import SHARED, maps_of, needs_shared, rest2task

pytestmark = needs_shared
LAYOUTS = SHARED / "real" / "layouts"
EVERYTHING = Filters((), (), {})
MNI = "MNI152NLin2009cAsym"
CONFOUNDS = {
    "ds001734": "sub-001/func/sub-001_task-MGT_run-01_bold_confounds.tsv",
    "ds002790": "sub-0001/func/sub-0001_task-restingstate_acq-seq_desc-confounds_regressors.tsv",
    "ds005165": "sub-01/ses-01/func/sub-01_ses-01_task-rest_run-2_desc-confounds_timeseries.tsv",
}


def clone(name, root):
    """The first person of a dataset as `datalad clone` leaves them: text files and dangling links."""
    listing = pd.read_csv(LAYOUTS / name / "listing.tsv", sep="\t").path
    person = min(path.split("/")[0] for path in listing if "/func/" in path)
    for path in listing[listing.str.match(f"{person}/.*func/|dataset_description")]:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if (saved := LAYOUTS / name / "files" / path).exists():
            shutil.copyfile(saved, root / path)
        else:
            (root / path).symlink_to("../../.git/annex/objects/absent")
    raw = LAYOUTS / name / "raw"
    return SubjectFiles.read(Datasets(root, raw if raw.exists() else None), person[4:])


@pytest.mark.parametrize(
    ("name", "tasks", "option", "space", "ending"),
    [
        ("ds001734", ("MGT",), None, MNI, f"_bold_space-{MNI}_preproc.nii.gz"),
        ("ds002790", (), None, MNI, f"_space-{MNI}_desc-preproc_bold.nii.gz"),
        ("ds005165", (), None, MNI, f"_space-{MNI}_desc-preproc_bold.nii.gz"),
        ("ds005165", ("train",), None, MNI, f"_space-{MNI}_desc-preproc_bold.nii.gz"),
        ("ds000224", (), MNI, f"{MNI}:res-2", f"_space-{MNI}_res-2_desc-preproc_bold.nii.gz"),
        ("ds000224", (), "fsLR", "fsLR:den-91k", "_space-fsLR_den-91k_bold.dtseries.nii"),
        (
            "nibabies_cohort",
            (),
            None,
            "MNIInfant:cohort-1",
            "_space-MNIInfant_cohort-1_desc-preproc_bold.nii.gz",
        ),
        (
            "nibabies_cohort",
            (),
            "MNIInfant+1",
            "MNIInfant:cohort-1",
            "_space-MNIInfant_cohort-1_desc-preproc_bold.nii.gz",
        ),
    ],
)
def test_each_run_is_found_once_with_its_own_files(name, tasks, option, space, ending, tmp_path):
    person = clone(name, tmp_path)
    images = person.images(Filters(tasks, (), {}))
    chosen = choose_space(map(Space.of, images), option, name)
    runs = person.runs(images, chosen)
    expected = list(tmp_path.rglob(f"*_task-{tasks[0] if tasks else 'rest'}*{ending}"))
    assert str(chosen) == space
    assert expected and sorted(run.bold.path for run in runs) == sorted(expected)
    for run in runs:
        stem = run.bold.path.name.removesuffix(ending)
        assert re.fullmatch(f"{stem}_(bold_confounds|desc-confounds_\\w+).tsv", run.confounds.name)
        if "dtseries" in ending:
            assert run.mask is None
        else:
            assert run.mask.name == re.sub(
                "preproc_bold", "brain_mask", run.bold.path.name
            ).replace("_preproc.", "_brainmask.")


def test_two_standard_spaces_need_the_option(tmp_path):
    images = clone("ds000224", tmp_path).images(EVERYTHING)
    with pytest.raises(
        InputError, match=f"{MNI}:volume, fsLR:grayordinates, fsaverage5:surface. Choose one"
    ):
        choose_space(map(Space.of, images), None, tmp_path)


def test_the_minimal_level_is_named(tmp_path):
    clone("ds004215", tmp_path / "prep")
    result = rest2task(
        tmp_path / "prep", tmp_path / "out", "participant", "--steps", "prepare", status=65
    )
    assert "sub-ON01016" in result.err and "--level minimal" in result.err


@pytest.mark.parametrize("name", CONFOUNDS)
def test_a_fetched_run_works_and_an_unfetched_one_is_named(name, tmp_path):
    """The real names, sidecars and confounds, with planted images."""
    person = clone(name, root := tmp_path / "prep")
    confounds, rng = root / CONFOUNDS[name], np.random.default_rng(0)
    task, number = re.search(r"task-(\w+?)_(?:run-(\d+))?", confounds.name).groups()
    (choice := tmp_path / "filter.json").write_text(
        f'{{"bold": {{"run": {int(number) if number else "null"}}}}}'
    )
    runs = person.runs(person.images(Filters((task,), (), {})), Space(MNI, "volume"))
    run = next(run for run in runs if run.confounds == confounds)
    pattern = rng.normal(size=(6, 6, 6)).astype(np.float32)
    nib.Nifti1Image(pattern, np.eye(4)).to_filename(group := tmp_path / "hand.nii.gz")
    words = [root, tmp_path / "out", "participant", "--group-map", group, "--task-id", task]
    words += ["--bids-filter-file", choice, "-d", f"raw={LAYOUTS / name / 'raw'}"]
    assert f"datalad get {run.bold.path}" in rest2task(*words, status=65).err

    frames = len(confounds.read_text().splitlines()) - 1
    bold = 1000 + pattern[..., None] * rng.normal(size=frames) + rng.normal(size=(6, 6, 6, frames))
    for path, values in ((run.bold.path, bold), (run.mask, np.ones((6, 6, 6)))):
        path.unlink()
        nib.Nifti1Image(values, np.eye(4)).to_filename(path)
    rest2task(*words)
    (tailored,) = maps_of(tmp_path / "out", desc="tailored").values()
    assert np.corrcoef(tailored.ravel(), pattern.ravel())[0, 1] > 0.8


def real_confounds(name, strategy):
    path = LAYOUTS / name / "files" / CONFOUNDS[name]
    table, chosen = pd.read_csv(path, sep="\t"), REGRESSORS[strategy]
    return table, read_confounds(path, len(table), chosen.columns, combined_compcor=True)


@pytest.mark.parametrize("name", CONFOUNDS)
def test_displacement_from_motion_is_fmripreps(name):
    _, columns = real_confounds(name, "acompcor")
    frames = len(columns[DISPLACEMENT])
    derived = displacement_of({key: columns[key] for key in MOTION}, frames)
    np.testing.assert_allclose(derived[1:], columns[DISPLACEMENT][1:], atol=1e-4)


@pytest.mark.parametrize(("name", "tr"), [("ds002790", 2.0), ("ds005165", 1.75)])
def test_derived_regressors_span_fmripreps_own(name, tr):
    table, columns = real_confounds(name, "36P")
    design = plan_cleaning(columns, len(table), tr, Denoising("36P")).design
    theirs = table.filter(
        regex=r"^(trans|rot|csf(?!_wm)|white_matter|global_signal|cosine)"
    ).fillna(0)
    assert theirs.shape[1] > 36
    scaled = design / np.linalg.norm(design, axis=0)
    residual = theirs - scaled @ np.linalg.lstsq(scaled, theirs, rcond=None)[0]
    assert (residual.std() / theirs.std()).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "pattern", "first"),
    [
        ("ds001734", "aCompCor{:02d}", 0),
        ("ds002790", "a_comp_cor_{:02d}", 0),
        (
            "ds005165",
            "a_comp_cor_{:02d}",
            82,
        ),  # 0 to 10 are of the CSF, and 11 to 81 of white matter
    ],
)
def test_acompcor_takes_the_components_of_the_combined_mask(name, pattern, first):
    table, columns = real_confounds(name, "acompcor")
    for rank, component in enumerate(COMPCOR):
        np.testing.assert_allclose(columns[component], table[pattern.format(first + rank)])


def test_fmriprep_1_1_flags_its_first_frame():
    table, columns = real_confounds("ds001734", "gsr")
    np.testing.assert_allclose(columns["rot_z"], table.RotZ)
    np.testing.assert_allclose(columns["white_matter"], table.WhiteMatter)
    assert np.flatnonzero(~plan_cleaning(columns, len(table), 1, Denoising()).steady).tolist() == [
        0
    ]


def test_a_real_participants_table_keeps_its_leading_zeros(tmp_path):
    datasets = Datasets(tmp_path, LAYOUTS / "ds002790" / "raw")
    assert read_column(datasets, "sex", ["0001", "0002", "1"]).values == {"0001": "M", "0002": "F"}


def test_the_named_maps_of_mdtb_are_contrasts_with_two_repeats():
    root = SHARED / "real" / "mdtb24"
    people = [
        [found for file in find_map_files(root, label, EVERYTHING) for found in maps_in(file)]
        for label in subjects(root)
    ]
    contrasts = choose_contrasts(([found.contrast for found in maps] for maps in people), [])
    assert (len(people), len(contrasts)) == (24, 4)
    for contrast in contrasts:
        first, second = repeats(people[0], contrast, Space.of(people[0][0].file))
        image = nib.load(second.file.path)
        names = [re.sub(r"[\W_]", "", name) for name in image.header.get_axis(0).name]
        expected = image.get_fdata(dtype=np.float32)[names.index(contrast.name)]
        values = read_map(second.file.path, second.row, open_image(first.file.path).grid)
        np.testing.assert_array_equal(values, np.where(expected == 0, np.nan, expected))
