"""The output folder is a BIDS derivative whose provenance can be followed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tests.support import rest2task, train


@pytest.fixture(scope="module")
def output(study, newcomers, trained, tmp_path_factory):
    """Both levels, with their reports."""
    root = tmp_path_factory.mktemp("derivative")
    train(
        study,
        root,
        "--folds",
        3,
        "-w",
        shutil.copytree(
            trained / ".cache", tmp_path_factory.mktemp("work") / "rest2task_cache"
        ).parent,
        reports=True,
    )
    rest2task(newcomers / "fmriprep", root, "participant", "--participant-label", "a", reports=True)
    return root


def test_the_bids_validator_finds_no_error(output):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    run = subprocess.run([validator, output, "--json"], capture_output=True, text=True)
    issues = json.loads(run.stdout)["issues"]["issues"]
    assert [issue for issue in issues if issue["severity"] == "error"] == []
    assert run.returncode == 0


def test_every_source_of_every_map_exists(output):
    links = json.loads((output / "dataset_description.json").read_text())["DatasetLinks"]
    maps = list(output.glob("sub-*/func/*_statmap.nii.gz"))
    assert len(maps) == 15 * 12 + 6
    for path in maps:
        sidecar = json.loads(path.with_name(path.name.replace(".nii.gz", ".json")).read_text())
        assert sidecar["Model"]["Simulated"] is True
        assert len(sidecar["Sources"]) == 3
        for source in sidecar["Sources"]:
            _, dataset, relative = source.split(":")
            assert (output / links[dataset] / relative).is_file()


def test_maps_are_float32_and_zero_outside_the_mask(output, newcomers):
    name = "sub-a_task-motor_space-MNI152NLin2009cAsym_contrast-hand_stat-z_desc-ensemble_statmap"
    image = nib.load(output / "sub-a" / "func" / f"{name}.nii.gz")
    mask = nib.load(next(newcomers.glob("fmriprep/sub-a/func/*mask.nii.gz")))
    assert image.get_data_dtype() == np.float32
    np.testing.assert_array_equal(image.affine, mask.affine)
    np.testing.assert_array_equal(image.get_fdata() != 0, mask.get_fdata() > 0)


def test_every_column_is_described(output):
    tables = sorted((output / "group").glob("*.tsv"))
    assert {"folds", "exclusions", "metrics", "people"} <= {path.stem for path in tables}
    for path in tables:
        described = json.loads(path.with_suffix(".json").read_text())
        assert list(described) == path.read_text().splitlines()[0].split("\t")


def test_the_methods_paragraph_cites_what_was_used(output):
    paragraph, references = (output / "logs" / "CITATION.md").read_text().split("## References")
    assert "above 0.5 mm" in paragraph
    assert "Zheng" in references
    assert "Tavor" not in references


def test_inputs_and_other_tools_folders_are_never_written_to(study, model, patients, tmp_path):
    before = sorted(patients.rglob("*"))
    for target in (patients, patients / "out", study / "statmaps"):
        rest2task(patients, target, "participant", "--model", model, status=2)
    rest2task(patients, tmp_path / "out", "participant", "--model", model, "-w", patients, status=2)
    assert sorted(patients.rglob("*")) == before
