"""Further runs in one output folder lose nothing, and take nothing old for new."""

import json
import shutil

import numpy as np
import pytest

from rest2task_app.models.bundle import load_bundle
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import save, write_study
from tests.support import maps_of, rest2task, table, train

LABELS = [f"{number:02d}" for number in range(1, 9)]


@pytest.fixture(scope="module")
def tiny():
    return Population(mm=16, networks=8)


@pytest.fixture(scope="module")
def first(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    write_study(root, tiny, [*LABELS, "new"], frames=120)
    shutil.rmtree(root / "statmaps" / "sub-new")
    rows = "".join(f"sub-{label}\t{int(label) % 2}\n" for label in LABELS)
    (root / "fmriprep" / "participants.tsv").write_text(f"participant_id\tsite\n{rows}")
    train(root, root / "out", "--folds", 2)
    return root


@pytest.fixture
def out(first, request):
    return shutil.copytree(first / "out", first / request.node.name)


def clinic(first, root, names):
    """A dataset with the rest of some of the study's people, under new names."""
    shutil.copytree(first / "fmriprep", root, ignore=shutil.ignore_patterns("sub-*"))
    for label, name in names.items():
        folder = root.joinpath(*name.split("_"), "func")
        folder.mkdir(parents=True)
        for path in first.glob(f"fmriprep/sub-{label}/func/*"):
            shutil.copy(path, folder / path.name.replace(f"sub-{label}", name))
    return root


def sidecar(out, pattern):
    return json.loads(next(out.glob(f"{pattern}/func/*stat-z_desc-ensemble*.json")).read_text())


def test_a_stranger_with_a_study_persons_label_is_not_given_their_maps(first, out, tmp_path):
    folder = clinic(first, tmp_path / "clinic", {"new": "sub-01"})
    assert "another scan" in rest2task(folder, out, "participant", status=65).err
    np.testing.assert_equal(maps_of(out), maps_of(first / "out"))


def test_a_lesion_is_not_dropped_for_the_sake_of_held_out_maps(first, out, tiny, tmp_path):
    save(mask := tmp_path / "lesion.nii.gz", tiny.grid, np.uint8(np.arange(tiny.grid.size) < 9))
    options = ("--participant-label", "01", "--lesion-mask", mask)
    assert "lesion" in rest2task(first / "fmriprep", out, "participant", *options, status=65).err


def test_a_second_dataset_keeps_the_first_ones_sources_and_knows_its_people(first, out, tmp_path):
    folder = clinic(first, tmp_path / "clinic", {"new": "sub-x_ses-1", "02": "sub-x_ses-2"})
    rest2task(folder, out, "participant")
    links = json.loads((out / "dataset_description.json").read_text())["DatasetLinks"]
    for pattern, root in (("sub-01", first / "fmriprep"), ("sub-x/ses-1", folder)):
        _, name, relative = sidecar(out, pattern)["Sources"][0].split(":")
        assert (out / links[name] / relative).samefile(root / relative)
    assert sidecar(out, "sub-x/ses-1")["SeenInTraining"] is True


@pytest.mark.parametrize("step", ["evaluate", "adapt"])
def test_a_given_model_does_not_replace_a_studys_results(first, out, step):
    result = train(first, out, "--model", first / "out/models/ensemble", "--steps", step, status=2)
    assert "would replace" in result.err


def test_train_and_evaluate_can_be_two_calls(first, out):
    whole = load_bundle(first / "out/models/ensemble").card
    assert "up to date" in train(first, out, "--steps", "train").out
    assert load_bundle(out / "models/ensemble").card == whole
    shutil.rmtree(out / "models")
    train(first, out, "--steps", "train")
    assert load_bundle(out / "models/ensemble").card.cross_validation is None
    train(first, out, "--steps", "evaluate", "--folds", 2)
    assert load_bundle(out / "models/ensemble").card == whole


def test_the_latest_model_is_the_default(first, out):
    train(first, out, "--method", "conntask", "--folds", 2)
    rest2task(first / "fmriprep", out, "participant", "--participant-label", "new")
    assert (len(maps_of(out, "new", "conntask")), len(maps_of(out, "new"))) == (3, 0)


def test_a_model_still_learns_when_each_fold_trains_on_one_site(first, out):
    train(first, out, "--folds", 2, "--fold-groups", "site")
    assert table(out, "overall")["individual_r"][0] > 0.2


def test_folds_of_one_person_cannot_tell(first, out):
    assert "too few people" in train(first, out, "--folds", 8, "--site-column", "none").out
    assert load_bundle(out / "models/ensemble").card.cross_validation.finds_individual is None
