"""What is read and checked before a scan: the experiment, its images and the command line."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from pydantic import BaseModel
from scipy import ndimage
from scipy.spatial.transform import Rotation

from rest2task_app.adaptive import config
from rest2task_app.adaptive.live.motion import Realigner, sample, to_spline
from rest2task_app.adaptive.live.preparation import Paths, prepare
from rest2task_app.adaptive.live.volumes import Volume, read_volume
from rest2task_app.adaptive.simulation.phantom import Phantom
from rest2task_app.cli.adaptive import build_parser
from testdata import siemens
from tests.adaptive.bench import SMALL, Session, adaptive, experiment

ROOT = Path(__file__).parents[2]
SHIFT = np.array([15.0, -30, 7.5])  # from the scan's millimetres to the template's
ITK = """\
#Insight Transform File V1.0
#Transform 0
Transform: AffineTransform_double_3_3
Parameters: 1 0 0 0 1 0 0 0 1 {} {} {}
FixedParameters: 0 0 0
"""
PAPER = {"top": 'strategy = "paper"', "more": '[paper]\npilot = "pilot*.tsv"'}


def check(path, status=65):
    folders = (path.parent / "export", path.parent / "out")
    result = adaptive(
        "run", path, *folders, "--participant-label", "01", "--dry-run", status=status
    )
    assert not folders[1].exists()
    return result


def save(path, values, affine=SMALL.affine):
    nib.Nifti1Image(np.asarray(values, "f4"), affine).to_filename(path)


def to_template(folder):
    for at, name in enumerate("ab"):
        affine = SMALL.affine.copy()
        affine[:3, 3] += SHIFT
        save(folder / f"{name}.nii.gz", SMALL.network(at, 2), affine)


@pytest.mark.parametrize("name", ["tasks", "levels", "grid"])
def test_the_examples_have_sixteen_tasks_that_are_marked_as_illustrative(name):
    path = ROOT / "data" / "adaptive" / f"{name}.toml"
    assert len(config.read_experiment(path).space.build()) == 16
    assert "ILLUSTRATIVE" in path.read_text()


def test_a_file_from_notepad_reads_like_the_clean_one(tmp_path):
    path = experiment(tmp_path)
    clean = config.read_experiment(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert config.read_experiment(path) == clean


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"top": "stratgy = 'paper'"}, "stratgy is not a known key"),
        ({"top": "strategy = paper"}, "not valid TOML"),
        ({"top": "strategy = 'paper'"}, "needs a [paper] section"),
        ({"top": "label = 'n-back'"}, "only A to Z and digits"),
        ({"lead": 40}, "lead is 40 s"),
        ({"blocks": "'many'"}, "timing.blocks is 'many'"),
        ({"networks": "against = 'c'"}, "'c' is not one of the maps"),
        ({"networks": "transform = 'none.mat'"}, "none.mat does not exist"),
        ({"networks": "transform = 'experiment.toml'"}, "cannot be read as a transform"),
        ({"space": "grid = { level = [1, 1] }"}, "'level-1' appears 2 times"),
        ({"space": "grid = { onset = [1, 2] }"}, "needs another name"),
        ({"more": "[warm_start.maps]\nx = 'a'\ny = 'b'"}, "'x', which is not a task"),
        (PAPER, "pilot*.tsv does not exist"),
    ],
)
def test_a_faulty_experiment_is_refused(tmp_path, parts, said):
    error = check(experiment(tmp_path, **parts)).err
    assert said in error and str(tmp_path) in error


def test_networks_in_another_space_are_refused(tmp_path):
    path = experiment(tmp_path)
    save(tmp_path / "a.nii.gz", Phantom().network(0, 2), Phantom().affine)
    assert "not the voxels of the reference" in check(path).err
    save(tmp_path / "a.nii.gz", np.roll(SMALL.network(0, 2), 6, 1))
    assert "does not fit the reference" in check(path).err
    save(tmp_path / "a.nii.gz", SMALL.network(0, 2) * SMALL.points[..., 1])
    assert "Set threshold" in check(path).err
    save(tmp_path / "a.nii.gz", SMALL.network(1, 2))
    assert "same voxels as another network" in check(path).err


def test_a_network_may_be_stored_in_another_orientation(tmp_path):
    path = experiment(tmp_path)
    before = prepare(Paths(path, "01")).layout.members
    nib.load(tmp_path / "a.nii.gz").as_reoriented([[1, -1], [0, 1], [2, -1]]).to_filename(
        tmp_path / "turned.nii"
    )
    path.write_text(path.read_text().replace("a.nii.gz", "turned.nii"))
    assert np.array_equal(prepare(Paths(path, "01")).layout.members, before)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("itk.txt", ITK.format(*SHIFT * [-1, -1, 1])),  # ITK's axes run left and back
        ("flirt.mat", "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"),  # FLIRT's origin is the box's corner
    ],
)
def test_a_transform_brings_the_networks_to_the_scan(tmp_path, name, text):
    before = prepare(Paths(experiment(tmp_path), "01")).layout
    path = experiment(tmp_path, networks=f"transform = '{name}'")
    to_template(tmp_path)
    cropped = nib.load(tmp_path / "b.nii.gz").slicer[2:, 1:]  # only the first map's grid counts
    cropped.to_filename(tmp_path / "b.nii.gz")
    (tmp_path / name).write_text(text)
    after = prepare(Paths(path, "01")).layout
    assert np.array_equal(after.members, before.members)
    assert after.points == pytest.approx(before.points + SHIFT, abs=1e-3)


def test_transforms_are_chained_as_ants_does_it(tmp_path):
    before = prepare(Paths(experiment(tmp_path), "01")).layout
    path = experiment(tmp_path, networks="transform = ['mirror.txt', 'warp.h5']")
    to_template(tmp_path)
    (tmp_path / "mirror.txt").write_text(ITK.format(0, 0, 0).replace("ters: 1", "ters: -1"))
    with h5py.File(tmp_path / "warp.h5", "w") as file:
        file["TransformGroup/0/TransformType"] = [b"CompositeTransform_double_3_3"]
        group = file.create_group("TransformGroup/1")
        group["TransformType"] = [b"AffineTransform_double_3_3"]
        group["TransformParameters"] = [*np.eye(3).ravel(), *SHIFT * [-1, -1, 1]]
        group["TransformFixedParameters"] = np.zeros(3)
    after = prepare(Paths(path, "01")).layout
    assert after.points == pytest.approx(before.points * [-1, 1, 1] + SHIFT, abs=1e-3)


def test_a_transform_in_the_wrong_direction_is_refused(tmp_path):
    path = experiment(tmp_path, networks="transform = 'itk.txt'")
    to_template(tmp_path)
    (tmp_path / "itk.txt").write_text(ITK.format(*SHIFT * [1, 1, -1]))
    assert "leads from the maps to the scan" in check(path).err


def test_predicted_maps_choose_the_first_task(tmp_path):
    maps = "\n".join(f"level-{n} = 'z{n}.nii'" for n in (1, 2, 4))
    path = experiment(tmp_path, more=f"[warm_start.maps]\n{maps}")
    for n, (a, b) in {1: (5, 6), 2: (1, 0.5), 4: (2, -1)}.items():
        values = 0.1 + a * SMALL.network(0, 2) + b * SMALL.network(1, 2)
        values[tuple(np.argwhere(SMALL.network(0, 2))[0])] = np.nan
        save(tmp_path / f"z{n}.nii", values)
    with Session(path) as session:
        assert session.prepared.predicted == pytest.approx(
            [-1, 0.5, np.nan, 3, np.nan], nan_ok=True
        )
        assert session.message(1)["task"] == "level-4"


def test_the_published_rule_is_tuned_on_pilot_runs(tmp_path):
    path, rng = experiment(tmp_path, blocks=7, **PAPER), np.random.default_rng(0)
    for run in range(3):
        rows = [f"level-{n % 5 + 1}\t{rng.normal(np.sin(n % 5 + run), 0.2)}" for n in range(40)]
        text = "\r\n".join(["\ufefftrial_type\tcontrast", "instruction\tn/a", *rows])
        (tmp_path / f"pilot{run}.tsv").write_text(text, encoding="utf-8")
    with Session(path, contrasts=[-1, 0, 2, 0.5, -0.5]) as session:
        assert session.prepared.hyperparameters.noise_variance == pytest.approx(0.04, rel=0.3)
        assert session.finish()["task"].iloc[0] == "level-3"
        assert sorted(session.tasks[:5]) == [0, 1, 2, 3, 4] and session.tasks[5:] == [2, 2]
    (tmp_path / "pilot0.tsv").write_text("trial_type\tcontrast\nlevel-9\t1\n")
    result = adaptive(
        "run", path, tmp_path / "export", tmp_path / "new", "--participant-label", "01", status=65
    )
    assert "line 2: 'level-9' is not a task" in result.err


@pytest.mark.parametrize("write", [siemens.mosaic, siemens.enhanced])
def test_dicom_puts_each_voxel_where_nifti_has_it(tmp_path, write):
    values, affine = np.random.default_rng(0).integers(1, 999, (6, 8, 5)), np.diag([2.0, 3, 4, 1])
    affine[:3] = Rotation.from_euler("xz", [0.2, 0.1]).as_matrix() @ affine[:3]
    affine[:3, 3] = 5, -9, 20
    (tmp_path / "one").write_bytes(write(values, affine, 7))
    volume = read_volume(tmp_path / "one")
    at = apply_affine(np.linalg.inv(affine) @ volume.affine, volume.grid.voxels)
    assert at == pytest.approx(np.rint(at), abs=1e-3) and volume.number == 7
    assert np.array_equal(values[tuple(np.rint(at).astype(int).T)], volume.values.ravel("F"))


def test_a_mosaic_from_a_real_scanner_is_read(tmp_path):
    real = Path(nib.__file__).parent / "nicom/tests/data/siemens_dwi_0.dcm.gz"
    (tmp_path / "real.dcm").write_bytes(gzip.decompress(real.read_bytes()))
    volume = read_volume(tmp_path / "real.dcm")
    assert volume.values.shape == (128, 128, 48)
    assert volume.grid.zooms == pytest.approx([1.797, 1.797, 3], abs=1e-3)


def test_smoothing_has_the_width_that_was_asked_for():
    volume = Volume(np.random.default_rng(0).random((9, 12, 7)), np.diag([2.0, 3, 4, 1]))
    theirs = ndimage.gaussian_filter(
        volume.values, 5 / 2.3548 / np.array([2, 3, 4]), mode="nearest"
    )
    ours = sample(to_spline(volume, 5), volume.grid.voxels)
    assert ours == pytest.approx(theirs.ravel("F"), abs=1e-4)


@pytest.mark.parametrize("size", [0.1, 1, 3])
def test_known_motion_is_recovered(size):
    phantom, rng = Phantom(), np.random.default_rng(0)
    realigner = Realigner(Volume(phantom.tissue(phantom.points), phantom.affine))
    shift, angles = size * np.array([1, -0.7, 1.3]), size * np.array([0.02, -0.01, 0.015])
    back = (phantom.points - realigner.centre - shift) @ Rotation.from_euler(
        "xyz", angles
    ).as_matrix()
    moved = 1.1 * phantom.tissue(back + realigner.centre) + rng.normal(0, 10, phantom.shape)
    found, _ = realigner.estimate(Volume(moved, phantom.affine), np.zeros(6))
    assert found[:3] == pytest.approx(shift, abs=0.05) and found[3:] == pytest.approx(
        angles, abs=0.001
    )


def test_wrong_calls_get_status_2(tmp_path):
    path = experiment(tmp_path)
    for words, said in (
        (
            ("run", path, tmp_path / "none", tmp_path / "out", "--participant-label", 1),
            "not a folder",
        ),
        (("run", path, tmp_path, tmp_path / "out", "--participant-label", 1), "scanner's folder"),
        (("simulate", tmp_path, "--faults"), "--faults needs --scanner"),
        (("simulate", tmp_path, "--scanner", path, "--runs", 3), "does not go with"),
        (("simulate", path), "is a file"),
        (("simulate", tmp_path, "--runs", 0), "at least 1"),
        (("analyze", tmp_path / "none", tmp_path), "not a folder"),
    ):
        assert said in adaptive(*words, status=2).err


def test_a_phantom_never_replaces_a_real_image(tmp_path):
    path = experiment(tmp_path)
    save(tmp_path / "b.nii.gz", SMALL.network(1, 2))
    before = {p: p.read_bytes() for p in tmp_path.glob("*.gz")}
    assert (
        "b.nii.gz" in adaptive("simulate", tmp_path, "--scanner", path, "--phantom", status=2).err
    )
    assert all(p.read_bytes() == content for p, content in before.items())


def test_help_imports_nothing_heavy():
    code = "import sys, rest2task_app.cli.adaptive as c; c.build_parser().format_help(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"numpy", "pandas", "pydantic", "nibabel"} & set(done.stdout.split())


def first_cells(name):
    lines = (ROOT / "docs" / name).read_text().splitlines()
    return " ".join(line.split("|")[1] for line in lines if line.startswith("| `"))


def test_the_manual_lists_exactly_the_options():
    commands = build_parser()._subparsers._group_actions[0].choices
    page = (ROOT / "docs" / "guide" / "adaptive.md").read_text()
    for name, command in commands.items():
        section = page.partition(f"### `{name}`")[2].partition("\n#")[0]
        cells = " ".join(re.findall(r"^\| `-[^|]*", section, re.MULTILINE))
        flags = {flag for action in command._actions for flag in action.option_strings}
        spelled = {flag for flag in flags - {"-h", "--help"} if "_" not in flag}
        assert set(re.findall(r"`(--?[a-z-]+)", cells)) == spelled


def test_the_manual_lists_every_key():
    listed = set(re.findall(r"`\[?([a-z_]+)\]?`", first_cells("reference/adaptive-experiment.md")))
    sections = [
        c for c in vars(config).values() if isinstance(c, type) and issubclass(c, BaseModel)
    ]
    keys = {key for section in sections[1:] for key in section.model_fields}
    assert listed == keys
