"""Real runs, against nilearn's FirstLevelModel with the same settings."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tests.e2e.glm.lab import nilearn_model, with_derivatives
from tests.support import SHARED, needs_shared

HAXBY = SHARED / "real" / "haxby"
TASK = "sub-01_task-objectviewing"
RUNS = [f"{TASK}_run-{run:02d}" for run in range(1, 13)]

pytestmark = pytest.mark.filterwarnings("ignore:.*(mask|contrast given)")


@needs_shared
@pytest.mark.parametrize("acquisition", ["1slice", "25mm"])
def test_face_and_house_maps_are_nilearns(lab, acquisition):
    mask, space = HAXBY / "masks" / f"acq-{acquisition}_brain.nii.gz", "space-T1w"
    shutil.copy(HAXBY / "task-objectviewing_bold.json", lab.raw)
    for run in RUNS:
        bold = lab.bold(run, space)
        shutil.copy(HAXBY / f"{run.replace('_run', f'_acq-{acquisition}_run')}_bold.nii.gz", bold)
        shutil.copy(mask, str(bold).replace("preproc_bold", "brain_mask"))
        shutil.copy(HAXBY / lab.events(run).name, lab.events(run))
        shutil.copy(HAXBY / lab.confounds(run).name, lab.confounds(run))
    lab.glm()

    inside, lowest = nib.load(mask).get_fdata() > 0, 1
    for name, runs in {TASK: RUNS, **{run: [run] for run in RUNS[::4]}}.items():
        model = nilearn_model(2.5, mask).fit(
            [
                nib.Nifti1Image((i := nib.load(lab.bold(r, space))).get_fdata(), i.affine)
                for r in runs
            ],
            [pd.read_csv(lab.events(run), sep="\t") for run in runs],
            [with_derivatives(pd.read_csv(lab.confounds(run), sep="\t")) for run in runs],
        )
        for contrast in ("face", "house"):
            theirs = model.compute_contrast([contrast] * len(runs)).get_fdata()[inside]
            ours = lab.map(name, contrast, space=space)[inside]
            lowest = np.minimum(lowest, np.corrcoef(ours, theirs)[0, 1])
            assert ours.std() == pytest.approx(theirs.std(), rel=0.01)
    print(f"lowest r, {acquisition}: {lowest:.5f}")
    assert lowest > 0.999
