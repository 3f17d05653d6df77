"""A CIFTI run is read again instead of being copied into the cache, and that changes no map."""

import shutil
from collections import Counter

import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

from rest2task_app.simulate.study import TR
from tests.e2e.inputs.folders import load, save_cifti
from tests.e2e.runtime.helpers import LABELS, OPTIONS, assert_same_maps, entries
from tests.support import rest2task, train


def as_cifti(study, root, silent=0):
    """The brain's voxels as grayordinates, of which the first have no signal in anybody."""
    shutil.copytree(study, root)
    mask = nib.load(min(root.rglob("*_mask.nii.gz")))
    inside = mask.get_fdata() > 0
    axis = cifti2.BrainModelAxis.from_mask(inside, "thalamus_left", mask.affine)
    for path in sorted(root.rglob("*.nii.gz")):
        values = np.atleast_2d(load(path)[inside].T)
        name = path.name.replace("MNI152NLin2009cAsym", "fsLR").replace("_desc-preproc", "")
        if "_bold." in name:
            values[:, :silent] = 0
            rows = cifti2.SeriesAxis(0, TR, len(values))
            save_cifti(path.with_name(name.replace("nii.gz", "dtseries.nii")), values, rows, axis)
        elif "_statmap." in name:
            rows = cifti2.ScalarAxis(["map"])
            save_cifti(path.with_name(name.replace("nii.gz", "dscalar.nii")), values, rows, axis)
        path.unlink()
    return root


@pytest.mark.parametrize(("silent", "readings"), [(0, 2), (1, 3)])
def test_a_run_is_read_for_the_sample_and_for_its_features(
    small, tmp_path, reads, silent, readings
):
    """Where the mask is not the whole file, the networks need a reading of their own."""
    study = as_cifti(small, tmp_path / "study", silent)
    train(study, direct := tmp_path / "direct", *OPTIONS, "--work-dir", tmp_path / "work")
    assert list(Counter(reads).values()) == [readings] * len(LABELS)

    train(study, uncached := tmp_path / "uncached", *OPTIONS, "--cache-gb", 0)
    assert_same_maps(uncached, direct)

    reads.clear()
    rest2task(
        study / "fmriprep", prepared := tmp_path / "prepared", "participant", "--steps", "prepare"
    )
    train(study, prepared, *OPTIONS)
    assert list(Counter(reads).values()) == [1] * len(LABELS)
    assert_same_maps(prepared, direct)
    assert not entries(prepared, "intact") + entries(prepared, "components")
