"""Names give the entities that pybids finds in them."""

import pytest
from bids.layout import parse_file_entities

from rest2task_app.bids.entities import entities_in


@pytest.mark.parametrize(
    "name",
    [
        "sub-01_ses-a+b_task-rest_acq-mb4_ce-gd_rec-x_dir-AP_run-007_echo-2_part-mag_bold.nii.gz",
        "sub-A1_task-rest_space-fsLR_den-91k_desc-denoised_bold.dtseries.nii",
        "sub-01_from-MNI152NLin6Asym_to-T1w_xfm.h5",
        "task-rest_bold.json",
        "notes",
    ],
)
def test_entities_are_those_of_pybids(name):
    assert entities_in(name) == parse_file_entities(f"/{name}")
