"""Properties of file pairing, for any mix of entities, padding and order."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.names import parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.sidecars import inherited
from rest2task_app.bids.spaces import Space, check_named_space
from rest2task_app.bids.statmaps import Contrast, MapFile, choose_contrasts, of_session, repeats
from rest2task_app.errors import InputError
from rest2task_app.settings import InputSettings
from tests.e2e.inputs.folders import write_json
from tests.support import rest2task

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
NOWHERE = Datasets(Path("/no/such/dataset"))
MNI = Space("MNI", "volume")


def optional(*values):
    return st.sampled_from([None, *values])


acquisitions = st.tuples(
    optional("1", "01", "pre"),
    st.sampled_from(["rest", "REST", "restingstate", "motor"]),
    optional("mb", "mb4"),
    optional("AP", "PA"),
    optional(0, 1, 2, 10, 11),
)


def stem(acquisition, width=1):
    *labels, run = acquisition
    pairs = zip(
        ("ses", "task", "acq", "dir", "run"),
        (*labels, None if run is None else f"{run:0{width}}"),
        strict=True,
    )
    return "_".join(["sub-01", *(f"{key}-{value}" for key, value in pairs if value)])


@seeded
@given(
    st.lists(acquisitions, min_size=1, max_size=6, unique=True), st.randoms(use_true_random=False)
)
def test_each_rest_run_is_found_once_with_its_own_files(chosen, random):
    names, expected = [], set()
    for acquisition in chosen:
        bold, mask, table = (stem(acquisition, random.randint(1, 3)) for _ in range(3))
        res = random.choice(["", "_res-2", "_res-02"])
        own = (
            f"{bold}_space-MNI{res}_desc-preproc_bold.nii.gz",
            f"{mask}_space-MNI{res}_desc-brain_mask.nii.gz",
            table
            + random.choice(
                [
                    "_bold_confounds.tsv",
                    "_desc-confounds_regressors.tsv",
                    "_desc-confounds_timeseries.tsv",
                ]
            ),
        )
        others = [
            f"{bold}_echo-1_space-MNI{res}_desc-preproc_bold.nii.gz",
            f"{bold}_part-phase_space-MNI{res}_desc-preproc_bold.nii.gz",
            f"{bold}_space-MNI{res}_desc-smoothAROMAnonaggr_bold.nii.gz",
            f"{bold}_space-MNI6{res}_desc-preproc_bold.nii.gz",
            f"{bold}_space-MNI_den-91k_bold.dtseries.nii",
            f"{mask}_space-MNI_res-1_desc-brain_mask.nii.gz",
            f"{mask}_space-T1w_desc-brain_mask.nii.gz",
            f"{mask}_desc-brain_mask.nii.gz",
            own[0].removesuffix(".gz"),
        ]
        names += [*own, *random.sample(others, random.randint(0, len(others)))]
        expected |= {own} if acquisition[1] != "motor" else set()
    random.shuffle(names)
    person = SubjectFiles(NOWHERE, "01", tuple(parse(Path(name)) for name in names))
    runs = person.runs(person.images(Filters((), (), {})), MNI)
    found = [(run.bold.path.name, run.mask.name, run.confounds.name) for run in runs]
    assert sorted(found) == sorted(expected)


@seeded
@given(acquisitions, acquisitions, st.integers(1, 3))
def test_acquisitions_are_equal_only_if_their_entities_are(first, second, width):
    a, b = parse(Path(f"{stem(first)}_bold.nii")), parse(Path(f"{stem(second, width)}_bold.nii"))
    assert (a.acquisition == b.acquisition) == (first == second)


@seeded
@given(
    st.sets(st.tuples(optional("1", "2"), optional(1, 2, 10)), min_size=1),
    st.sampled_from(["1", "2"]),
    st.randoms(use_true_random=False),
)
def test_repeats_are_a_sessions_own_and_independent(present, session, random):
    contrast = Contrast("motor", "hand", "z")
    maps = {
        MapFile(parse(Path(f"{stem((ses, 'motor', None, None, run))}_statmap.nii")), 0, contrast): (
            ses,
            run,
        )
        for ses, run in random.sample(sorted(present, key=str), len(present))
    }
    source = session if any(ses for ses, _ in present) else None
    runs = {run for ses, run in present if ses == source}
    expected = [(source, run) for run in sorted(runs - {None}) or runs]
    assert [maps[m] for m in repeats(of_session(list(maps), session), contrast, MNI)] == expected


@seeded
@given(st.lists(st.sets(st.sampled_from(["z", "t", "effect"]), min_size=1), min_size=1, max_size=8))
def test_one_kind_of_statistic_serves_everybody(people):
    (chosen,) = choose_contrasts([[Contrast("a", "b", stat) for stat in own] for own in people], [])
    counts = {stat: sum(stat in own for own in people) for stat in ("z", "t", "effect")}
    assert 2 * counts[chosen.stat] > max(counts.values())
    assert chosen.stat == "z" or 2 * counts["z"] <= len(people)


@pytest.mark.parametrize(
    ("name", "entity", "value"),
    [
        ("sub-01_task-a_contrast-go_left_stat-z_statmap.nii.gz", "contrast", "go_left"),
        ("sub-01_task-a_contrast-2-back_stat-z_statmap.nii.gz", "contrast", "2-back"),
        ("task-a_contrast-hand.nii.gz", "contrast", "hand"),
        ("sub-01_contrast-0.5p_stat-z_statmap.dscalar.nii", "extension", ".dscalar.nii"),
        ("sub-007_task-rest_space-MNIInfant+1_bold.nii", "cohort", "1"),
        ("sub-007_task-rest_space-MNIInfant+1_bold.nii", "subject", "007"),
        ("no entities", "subject", None),
    ],
)
def test_entities(name, entity, value):
    assert parse(Path("/sub-x/ses-y", name)).get(entity) == value


def test_a_file_named_for_another_space_or_cohort_is_refused():
    space = Space("MNIInfant", "volume", "1")
    for name in ("atlas.nii", "space-MNIInfant+1_dseg.nii", "tpl-MNIInfant_res-02_dseg.nii"):
        check_named_space(Path(name), space)
    for name in ("tpl-MNIInfant_cohort-2_dseg.nii", "sub-01_space-T1w_mask.nii"):
        with pytest.raises(InputError, match="Transform it"):
            check_named_space(Path(name), space)


def test_the_nearest_and_most_specific_sidecar_comes_last(tmp_path):
    applying = ["bold.json", "task-rest_bold.json", "sub-01/sub-01_bold.json"]
    applying += ["sub-01/ses-1/func/sub-01_ses-1_task-rest_run-01_bold.json"]
    others = ["task-resting_bold.json", "task-rest_acq-b_bold.json", "task-rest_notbold.json"]
    for name in (*applying, *others, applying[-1].replace("run-01", "run-10")):
        write_json(tmp_path / name, {})
    run = parse(Path("sub-01_ses-1_task-rest_run-1_space-MNI_desc-preproc_bold.nii.gz"))
    assert inherited(run, [tmp_path], "bold", ".json") == [tmp_path / name for name in applying]


def filters_of(path):
    return Filters.of(InputSettings(path, filter_file=path))


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ({"datatype": "func", "suffix": "bold", "run": "01"}, [0]),
        ({"run": [1, 10]}, [0, 1]),
        ({"session": "01"}, [0]),
        ({"direction": None}, [1, 2]),
        ({"direction": "<Query.NONE: 1>"}, [1, 2]),
        ({"run": "*"}, [0, 1]),
        ({"extension": "nii.gz", "direction": ["PA", None]}, [1, 2]),
    ],
)
def test_filters(query, kept, tmp_path):
    stems = ("ses-01_task-rest_dir-AP_run-1", "ses-1_task-rest_run-10", "task-rest")
    filters = filters_of(write_json(tmp_path / "filter.json", {"bold": query, "fmap": {}}))
    files = [parse(Path(f"sub-01_{name}_bold.nii.gz")) for name in stems]
    assert [at for at, file in enumerate(files) if filters.keeps(file, "bold")] == kept


@pytest.mark.parametrize("content", [{"BOLD": {}}, {"session": "1"}, {"bold": {"ses": "1"}}, []])
def test_a_filter_that_would_select_nothing_it_names_is_refused(content, tmp_path):
    with pytest.raises(InputError, match=r"filter\.json"):
        filters_of(write_json(tmp_path / "filter.json", content))


def test_the_example_filter_picks_a_variant_of_each_kind():
    filters = filters_of(Path(__file__).parents[2] / "data" / "bids_filter.json")
    names = [
        f"task-{task}_{rest}"
        for task in ("rest", "motor")
        for rest in ("dir-AP", "rec-nordic_dir-AP", "dir-PA")
    ]
    files = tuple(
        parse(Path(f"sub-01_{name}_space-MNI_desc-preproc_bold.nii.gz")) for name in names
    )
    person = SubjectFiles(NOWHERE, "01", files)
    assert person.images(filters) == [files[0]]
    assert person.images(filters, inputs=False) == [files[3], files[5]]


def test_one_person_is_found_without_entering_the_others_folders(patients, tmp_path, monkeypatch):
    for number in range(5000):
        (patients / f"sub-{number:04d}").mkdir()
    touched = []
    for name in ("scandir", "listdir", "stat", "lstat"):
        call = getattr(os, name)
        monkeypatch.setattr(
            os,
            name,
            lambda path=".", *a, call=call, **k: touched.append(str(path)) or call(path, *a, **k),
        )
    options = [
        "--participant-label",
        "a",
        "--steps",
        "prepare",
        "--dry-run",
        "-d",
        f"statmaps={patients}",
    ]
    result = rest2task(patients, tmp_path / "out", "participant", *options)
    assert "Usable: 1 participant" in result.out
    prefix = str(patients / "sub-")
    assert {
        path.removeprefix(prefix).split("/")[0] for path in touched if path.startswith(prefix)
    } == {"a"}
