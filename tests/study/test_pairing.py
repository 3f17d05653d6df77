"""Which task maps each visit gets, and who is left out of a study."""

import logging
import shutil

import numpy as np
import pytest

from rest2task_app.arguments import to_settings
from rest2task_app.bids.grouping import Grouping
from rest2task_app.cli.parser import parse_arguments
from rest2task_app.errors import InputError
from rest2task_app.runtime.pool import Pool
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.study import SPACE
from rest2task_app.study.folds import grouped
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.pairing import pair_maps, survey_with_maps
from rest2task_app.study.survey import on_lattice
from tests.e2e.inputs import folders
from tests.e2e.inputs.folders import OTHER_SPACE, RestRun, edit_image, load, write_json
from tests.support import maps_of, table, train

PEOPLE = ("01", "02", "03")


def copy_people(study, root, labels):
    for name in ("fmriprep", "statmaps"):
        for label in labels:
            shutil.copytree(study / name / f"sub-{label}", root / name / f"sub-{label}")
        shutil.copy(study / name / "dataset_description.json", root / name)
    return root


@pytest.fixture
def root(study, tmp_path):
    return copy_people(study, tmp_path, PEOPLE)


def surveyed(root, *options):
    """The study as training would start with it, its grid, and its fold groups."""
    words = [root / "fmriprep", root / "out", "group", "-d", f"statmaps={root / 'statmaps'}"]
    settings = to_settings(**parse_arguments([*map(str, (*words, *options)), "--nprocs", "1"]))
    inputs = Inputs.of(settings.inputs)
    with Pool(settings.resources) as pool:
        study, maps = survey_with_maps(inputs, pool, root / "out", settings.first_level, None, None)
    study = pair_maps(inputs, study, maps, settings.train.contrasts, ())
    grouping = Grouping.read(
        inputs.datasets, inputs.labels(), (), settings.evaluate.fold_groups, None
    )
    study = on_lattice(grouped(study, grouping))
    return study, study.lattice, study.groups


def measured(root, *options, grid=None):
    """Visits x contrasts x repeats x locations."""
    study, own, _ = surveyed(root, *options)
    assert study.excluded == []
    return np.array(
        [
            [[read_map(m.file.path, m.row, grid or own) for m in runs] for runs in visit.maps]
            for visit in study.sessions
        ]
    )


@pytest.fixture(scope="module")
def clean_maps(study, tmp_path_factory):
    maps = measured(copy_people(study, tmp_path_factory.mktemp("maps"), PEOPLE))
    assert maps.shape[:3] == (3, 3, 2)
    return maps


def files(root, pattern="", label="*"):
    paths = sorted((root / "statmaps").glob(f"sub-{label}/func/*.gz"))
    return [path for path in paths if pattern in path.name]


def each(root, template, pattern="", label="*", decoy=False):
    """Move maps to the names of a template, or put other values under those names."""
    for path in files(root, pattern, label):
        entities = dict(part.split("-") for part in path.name.split("_")[:-1])
        target = root / "statmaps" / (template.format(**entities) + "_statmap.nii.gz")
        target.parent.mkdir(parents=True, exist_ok=True)
        if decoy:
            edit_image(shutil.copy(path, target), np.negative)
        else:
            path.rename(target)


RUN = "sub-{sub}_task-{task}_run-{run}"
PLAIN = f"sub-{{sub}}/func/{RUN}_{SPACE}_contrast-{{contrast}}_stat-z"


def fitlins(root):
    each(
        root,
        f"node-subject/sub-{{sub}}/sub-{{sub}}_{SPACE}_contrast-{{contrast}}_stat-z",
        decoy=True,
    )
    each(root, f"node-runLevel/sub-{{sub}}/{RUN}_{SPACE}_contrast-{{contrast}}_stat-z")


def nilearn(root):
    each(root, f"sub-{{sub}}/{RUN}_{SPACE}_stat-rsquared", decoy=True)
    each(root, f"sub-{{sub}}/{RUN}_contrast-{{contrast}}_stat-z")


def loose_in_the_root(root):
    each(root, f"{RUN}_{SPACE}_contrast-{{contrast}}_stat-z")


def halfpipe(root):
    stem = f"sub-{{sub}}/func/task-{{task}}/{RUN}_feature-"
    each(root, stem + "seedCorr_seed-pcc_stat-z", decoy=True)
    each(root, stem + "glm_taskcontrast-{contrast}_stat-effect", decoy=True)
    each(root, stem + "glm_taskcontrast-{contrast}_stat-z")


def other_statistics_spaces_and_predictions_beside(root):
    for old, new in [("stat-z", f"stat-{s}") for s in ("t", "effect", "variance", "p")] + [
        ("stat-z", "stat-z_desc-ensemble"),
        (SPACE, "space-T1w"),
        (SPACE, f"{SPACE}_res-1"),
        ("_run-{run}", ""),
        ("func/", "func/._"),
        ("func/sub-{sub}", "func/sub-99"),
    ]:
        each(root, "held/" + PLAIN.replace(old, new), decoy=True)
    shutil.copytree(root / "statmaps" / "held", root / "statmaps", dirs_exist_ok=True)
    for path in files(root, "stat-t_"):
        folders.unfetch(path)


def one_person_reoriented_and_one_finer(root):
    for path in files(root, label="02"):
        folders.reorient(path)
    for path in files(root, label="03")[:3]:
        folders.refine(path)


def nan_outside_the_brain(root):
    for path in files(root):
        edit_image(path, lambda values: np.where(values == 0, np.nan, values))


def runs_in_two_spaces(root):
    for label in PEOPLE:
        RestRun(root / "fmriprep", label).copy(
            *OTHER_SPACE, RestRun(root / "fmriprep", label).files[:3]
        )


@pytest.mark.parametrize(
    "change",
    [
        fitlins,
        nilearn,
        loose_in_the_root,
        halfpipe,
        other_statistics_spaces_and_predictions_beside,
        one_person_reoriented_and_one_finer,
        nan_outside_the_brain,
        runs_in_two_spaces,
    ],
)
def test_the_same_maps_are_read(change, root, clean_maps):
    change(root)
    np.testing.assert_allclose(measured(root), clean_maps, atol=1e-5)


def test_resampled_files_are_listed_and_logged(root, caplog):
    moved = [RestRun(root / "fmriprep", "02").mask, files(root, label="02")[0]]
    for path in moved:
        folders.reorient(path)
    with caplog.at_level(logging.WARNING):
        study, grid, _ = surveyed(root)
    assert [visit.resampled(grid) for visit in study.sessions] == [[], moved, []]
    assert "2 files are resampled" in caplog.text


def test_a_missing_contrast_is_logged(root, caplog):
    copy = root / "fmriprep" / "sub-04" / "func"
    copy.mkdir(parents=True)
    for path in RestRun(root / "fmriprep", "01").files:
        shutil.copy(path, copy / path.name.replace("sub-01", "sub-04"))
    each(root, PLAIN.replace("{sub}", "04"), "motor", "01", decoy=True)
    assert [len(own) for own in surveyed(root)[0].sessions[3].maps] == [0, 0, 2]
    assert "sub-04 has no map of emotion/faces (stat-z), language/story" in caplog.text


def test_maps_without_a_space_need_the_option_if_runs_have_two(root, clean_maps):
    runs_in_two_spaces(root)
    nilearn(root)
    with pytest.raises(InputError, match=r"MNI152NLin2009cAsym.*MNI152NLin6Asym.*--space"):
        surveyed(root)
    np.testing.assert_allclose(measured(root, "--space", "MNI152NLin2009cAsym"), clean_maps)


def test_a_filter_settles_two_analyses(root, clean_maps):
    each(root, "held/" + PLAIN + "_desc-other", decoy=True)
    shutil.copytree(root / "statmaps" / "held", root / "statmaps", dirs_exist_ok=True)
    assert "'statmap' entry in --bids-filter-file" in train(root, root / "out", status=65).err
    choice = write_json(root / "filter.json", {"statmap": {"desc": None}, "t1w": {"run": 1}})
    np.testing.assert_allclose(measured(root, "--bids-filter-file", choice), clean_maps)


def only_t(root):
    each(root, PLAIN.replace("stat-z", "stat-t"), label="02")
    return "(stat-z)", "Compute such maps"


def another_space(root):
    each(root, PLAIN.replace(*OTHER_SPACE), label="02")
    return "MNI152NLin6Asym", "Compute such maps"


def no_space_and_other_voxels(root):
    folders.refine(files(root, label="02")[0])
    each(root, PLAIN.replace(f"_{SPACE}", ""), label="02")
    return files(root, label="02")[0], "names no space", f"add {SPACE}"


def unfetched(root):
    folders.unfetch(path := files(root, label="02")[1])
    return f"datalad get {path}", "never fetched"


def truncated(root):
    folders.truncate(path := files(root, label="02")[1])
    return path, "truncated"


def unnamed_contrast(root):
    each(root, PLAIN.replace("_contrast-{contrast}", ""), "motor", "02")
    return files(root, "motor", "02")[0], "contrast-NAME"


def no_maps(root):
    shutil.rmtree(root / "statmaps" / "sub-02")
    return "no task map", "statmaps folder"


@pytest.mark.parametrize(
    "change",
    [
        only_t,
        another_space,
        no_space_and_other_voxels,
        unfetched,
        truncated,
        unnamed_contrast,
        no_maps,
    ],
)
def test_the_dry_run_lists_who_lacks_usable_maps(change, root):
    words = change(root)
    listing = train(root, root / "out", "--dry-run", status=65).out  # two people are too few
    (line,) = [line for line in listing.splitlines() if "sub-02" in line]
    assert [word for word in words if str(word) not in line] == [], line
    assert [visit.subject for visit in surveyed(root)[0].sessions] == ["01", "03"]


def test_a_visit_gets_the_maps_of_its_own_session(root):
    run = RestRun(root / "fmriprep", "01")
    for session in "123":
        run.into_session(session)
    shutil.rmtree(run.folder)
    name = f"_task-{{task}}_{SPACE}_contrast-{{contrast}}_stat-z"
    each(root, "sub-01/sub-01" + name, label="01", decoy=True)
    each(root, "sub-01/ses-{run}/func/sub-01_ses-{run}" + name, label="01")
    study = surveyed(root)[0]
    for visit, session in zip(study.sessions, "12", strict=False):
        assert [[m.file.get("session") for m in own] for own in visit.maps] == [[session]] * 3
    assert [(e.subject, e.session) for e in study.excluded] == [("01", "3")]


def test_no_map_comes_from_the_input_run(root):
    for label in PEOPLE:
        RestRun(root / "fmriprep", label).rename("task-rest", "task-motor_run-01")
    each(root, PLAIN.replace("_run-{run}", ""), "motor", decoy=True)
    for visit in surveyed(root, "--task-id", "motor")[0].sessions:
        runs = [[m.file.get("run") for m in own] for own in visit.maps]
        assert runs == [["1", "2"], ["1", "2"], ["2"]]


@pytest.mark.parametrize("name", ["participants.tsv", "phenotype/kin.tsv"])
def test_fold_groups_are_text_and_unmatched_labels_are_listed(name, root, caplog):
    (path := root / "raw" / name).parent.mkdir(parents=True)
    path.write_bytes(
        b"\xef\xbb\xbfparticipant_id\t family \r\nsub-01\t007\r\n\r\n02 \t7\r\n3\t7\r\n"
    )
    study, _, groups = surveyed(root, "-d", f"raw={root / 'raw'}", "--fold-groups", "family")
    assert groups == {"01": "007", "02": "7"}
    assert [(e.subject, str(path) in e.reason) for e in study.excluded] == [("03", True)]
    assert "no row for sub-03. Its unmatched labels are 3" in caplog.text


@pytest.fixture(scope="module")
def messy(study, tmp_path_factory):
    """Ten people in five families, most with a flaw; only sub-01 has a fourth contrast."""
    labels = [f"{number:02d}" for number in range(1, 11)]
    root = copy_people(study, tmp_path_factory.mktemp("messy"), labels)
    each(root, PLAIN.replace("{contrast}", "rare"), "motor", "01", decoy=True)
    for path in files(root, "motor", "02"):
        path.unlink()
    edit_image(
        RestRun(root / "fmriprep", "03").bold, lambda v: v * (np.arange(v.shape[2]) > 4)[:, None]
    )
    for path in files(root, label="04"):
        edit_image(path, lambda values: np.where(np.arange(values.shape[2]) > 12, np.nan, values))
    folders.unfetch(RestRun(root / "fmriprep", "08").bold)
    edit_image(RestRun(root / "fmriprep", "09").bold, np.ones_like)
    edit_image(files(root, label="10")[0], np.zeros_like)
    rows = [f"sub-{label}\tF{int(label) % 5}\n" for label in labels]
    (root / "fmriprep" / "participants.tsv").write_text(
        "".join(["participant_id\tfamily\n", *rows])
    )
    train(root, root / "out", "--folds", 2, "--fold-groups", "family")
    return root / "out"


def test_unusable_people_are_listed_and_get_no_map(messy):
    reasons = table(messy, "exclusions").set_index("participant_id").reason
    assert list(reasons.index) == ["sub-08", "sub-09", "sub-10"]
    for (label, reason), word in zip(
        reasons.items(), ("datalad get", "constant", "empty"), strict=True
    ):
        assert word in reason and f"{label}_task-" in reason
        assert not (messy / label).exists()


def test_flawed_people_stay_and_families_share_a_fold(messy):
    folds = table(messy, "folds").set_index("participant_id").fold
    assert len(folds) == 7
    assert (folds["sub-01"], folds["sub-02"]) == (folds["sub-06"], folds["sub-07"])
    scores = table(messy, "metrics").query("method == 'ensemble'").set_index("contrast")
    assert scores.n.to_dict() == {"faces": 7, "story": 7, "hand": 6}
    assert (scores.r > 0.5).all()


def test_one_persons_own_contrast_is_not_handed_to_the_others(messy):
    assert len(maps_of(messy, "05")) == 3


def test_one_persons_dropout_does_not_shrink_the_mask(messy, study):
    brain = load(RestRun(study / "fmriprep", "01").mask) > 0
    whole, holed = (next(iter(maps_of(messy, label).values())) for label in ("06", "03"))
    np.testing.assert_array_equal(np.isfinite(whole) & (whole != 0), brain)
    np.testing.assert_array_equal(np.isnan(holed), brain & (np.arange(brain.shape[2]) <= 4))
