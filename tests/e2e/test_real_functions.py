"""Seeded maps of real people: parcels with a measured task, and one run as voxels and vertices."""

import json
import runpy

import nibabel as nib
import numpy as np
import pytest

from testdata.shared import SHARED, script
from tests.e2e.patients import file_of, sidecar
from tests.support import maps_of, needs_shared, rest2task

pytestmark = needs_shared


def volume_of(output, name):
    return nib.load(file_of(output, f"contrast-{name}_stat-z_*.nii.gz", "01")).get_fdata()


def r(first, second):
    both = np.isfinite(first + second) & (first != 0)
    return np.corrcoef(first[both], second[both])[0, 1]


def mapped(folder, *options, **change):
    runpy.run_path(str(SHARED / "real/lemon1/write_bids.py"))["write"](folder, **change)
    rest2task(folder / "volume", folder / "out", "participant", *options)
    return folder / "out"


@pytest.fixture(scope="module")
def lemon(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("lemon"))


@pytest.mark.slow
def test_parcels_agree_with_the_measured_language_task(tmp_path):
    script("real/hcp30/write_bids.py", tmp_path)
    rest2task(
        tmp_path / "rest", output := tmp_path / "out", "participant", "--function", "language"
    )
    measured = [nib.load(p).get_fdata()[0] for p in sorted(tmp_path.glob("statmaps/*/*/*storyVs*"))]
    seeded = [values[0] for values in maps_of(output, desc="seeded").values()]
    assert np.mean([r(*pair) for pair in zip(seeded, measured, strict=True)]) >= 0.4
    about = [json.loads(p.read_text()) for p in output.glob("sub-*/func/*stat-z*.json")]
    assert sum(one["Verdict"]["Level"] == "good" for one in about) >= 28


def test_hand_is_not_foot(lemon):
    hand, foot = (volume_of(lemon, name) for name in ("hand", "foot"))
    hand, foot = (values >= np.nanquantile(values[values != 0], 0.98) for values in (hand, foot))
    assert foot[hand].mean() <= 0.2


def test_a_mirrored_run_gives_the_mirrored_map_and_index(lemon, tmp_path):
    mirrored = mapped(tmp_path, "--function", "language", mirror=True)
    assert r(volume_of(mirrored, "language")[::-1], volume_of(lemon, "language")) > 0.99
    indices = [sidecar(each, "language", "01")["Laterality"]["Index"] for each in (lemon, mirrored)]
    assert indices[0] == pytest.approx(-indices[1], abs=0.02)


def test_the_surface_gives_the_index_of_the_volume(lemon, tmp_path):
    rest2task(lemon.with_name("surface"), tmp_path, "participant", "--function", "language")
    on_surface = json.loads(file_of(tmp_path, "hemi-L*stat-z*.json", "01").read_text())
    in_volume = sidecar(lemon, "language", "01")["Laterality"]["Index"]
    assert on_surface["Verdict"]["Level"] == "good"
    assert on_surface["Laterality"]["Index"] == pytest.approx(in_volume, abs=0.2)
