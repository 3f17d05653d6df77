"""What a manifest's column names and file names mean."""

import pytest

from rest2task_app.bids.datasets import Manifest
from rest2task_app.bids.manifest import listed_maps
from rest2task_app.bids.manifest_rows import read_rows


def listed_map(root, name, stat=""):
    (root / name).touch()
    (path := root / "manifest.csv").write_text(
        f"subject,statmap,contrast,stat\n01,{name},a/b,{stat}"
    )
    return listed_maps(Manifest(path, root), "01")[0]


NAMES = {
    "z": ["cope1_zstat1.nii", "zfstat1.nii", "con_0001_z.nii", "scope1.nii", "01_con_vs_inc.nii"],
    "t": ["tstat1_std.nii.gz", "sub01_spmT_0001.nii", "wspmT_0001.nii", "cope2_tstat1.nii"],
    "effect": ["01_cope8.nii.gz", "cope1_mni.nii.gz", "wcon_0001.nii", "01_s6wcon_0001.nii"],
    "beta": ["01_pe3.nii.gz", "swbeta_0002.nii"],
}


@pytest.mark.parametrize("stat", NAMES)
def test_a_word_in_a_maps_name_tells_its_statistic(stat, tmp_path):
    for number, name in enumerate(NAMES[stat]):
        (root := tmp_path / str(number)).mkdir()
        file = listed_map(root, name)
        assert (file.get("stat"), file.fault) == (stat, None), name


@pytest.mark.parametrize(
    ("name", "stat"),
    [("01_varcope1.nii", "variance"), ("wspmF_0001.nii", "F"), ("fstat1.nii", "F")],
)
def test_a_map_of_another_statistic_is_refused_unless_its_row_states_one(name, stat, tmp_path):
    assert f"holds the statistic '{stat}'" in listed_map(tmp_path, name).fault
    (tmp_path / "stated").mkdir()
    assert listed_map(tmp_path / "stated", name, "z").fault is None


def only_row(tmp_path, text):
    (path := tmp_path / "manifest.csv").write_text(text)
    (row,) = read_rows(path)
    return row


@pytest.mark.parametrize("title", ["Participant manifest", "Study 7, one row per participant"])
@pytest.mark.parametrize("label", ["subject", "eid"])
def test_a_title_is_not_taken_for_the_header(tmp_path, title, label):
    row = only_row(tmp_path, f"{title}\n{label},bold,tr\n01,a.nii,2\n")
    assert (row.subject, row.tr) == ("01", 2)


def test_a_trait_is_not_taken_for_a_task_map(tmp_path):
    row = only_row(tmp_path, "subject,MAP_mmHg,map_hand\n01,93.5,a.nii\n")
    assert row.maps == (("a.nii", "hand"),)


@pytest.mark.parametrize(
    ("name", "cell"), [("TR (s)", "0.8"), ("Repetition time [sec]", "0.8"), ("tr_ms", "800")]
)
def test_the_tr_column_may_name_its_unit(tmp_path, name, cell):
    assert only_row(tmp_path, f"subject,bold,{name},TRs\n01,a.nii,{cell},300\n").tr == 0.8
