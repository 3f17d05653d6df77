"""Motion files of other tools, CompCor components, and XCP-D's displacement."""

import json

import numpy as np
import pandas as pd
import pytest

from rest2task_app.bids.confounds import read_censoring, read_confounds
from rest2task_app.errors import InputError
from rest2task_app.signal.confounds import COMPCOR
from rest2task_app.signal.motion import MOTION

MM, RADIANS = np.split(np.random.default_rng(0).normal(0, 0.01, (8, 6)), 2, axis=1)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("prefiltered_func_data_mcf.par", [RADIANS, MM]),
        ("Movement_Regressors.txt", [MM, np.degrees(RADIANS), MM, MM]),
        ("Movement_Regressors_dt.txt", [MM, np.degrees(RADIANS), MM, MM]),
        ("rp_rest.txt", [MM, RADIANS]),
    ],
)
def test_motion_files_come_in_mm_and_radians(name, columns, tmp_path):
    np.savetxt(tmp_path / name, np.hstack(columns), delimiter="  ", newline="  \r\n")
    read = read_confounds(tmp_path / name, 8, (*MOTION, "csf"))
    np.testing.assert_allclose(np.stack([read[n] for n in MOTION], 1), np.hstack([MM, RADIANS]))
    assert "csf" not in read


def test_a_table_of_motion_alone_is_read_as_a_motion_file(tmp_path):
    table = pd.DataFrame(np.hstack([MM, RADIANS]), columns=MOTION)
    table.to_csv(path := tmp_path / "motion.csv", index=False)
    read = read_confounds(path, 8, (*MOTION, "white_matter", "csf"))
    pd.testing.assert_frame_equal(pd.DataFrame(read), table, check_like=True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("motion.txt", "0 0 0 0 0 0\n" * 8, "does not tell their order and units"),
        ("mc.par", "0 0 0 0 0 0\n" * 7, "7 rows, but its run has 8 frames"),
        ("mc.par", "0 0 0\n" * 8, "does not have 6 finite numbers"),
        ("mc.par", "0 0 0 0 0 0\n" * 7 + "0 0", "is not rows of numbers"),
    ],
)
def test_a_faulty_motion_file_is_refused_by_its_cause(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_confounds(tmp_path / name, 8, MOTION)


@pytest.fixture
def components(tmp_path):
    """A table whose components 0 to 8 start with their own number."""
    table = pd.DataFrame({f"a_comp_cor_{k:02d}": k + np.arange(8.0) for k in range(9)})
    table.to_csv(path := tmp_path / "confounds.tsv", sep="\t", index=False)
    return path


def test_too_few_combined_components_are_not_filled_up_from_other_masks(components):
    masks = {f"a_comp_cor_{k:02d}": {"Mask": "combined" if k > 5 else "CSF"} for k in range(9)}
    components.with_suffix(".json").write_text(json.dumps(masks))
    read = read_confounds(components, 8, COMPCOR, combined_compcor=True)
    assert [values[0] for values in read.values()] == [6, 7, 8]
    as_earlier_models = read_confounds(components, 8, COMPCOR)
    assert [values[0] for values in as_earlier_models.values()] == [0, 1, 2, 3, 4]


def test_components_of_unknown_masks_are_refused(components):
    with pytest.raises(InputError, match=r"no confounds\.json beside it"):
        read_confounds(components, 8, COMPCOR, combined_compcor=True)


def test_xcp_ds_filtered_displacement_is_preferred(tmp_path):
    path = tmp_path / "motion.tsv"
    path.write_text("framewise_displacement\tframewise_displacement_filtered\n" + "0.7\t0.1\n" * 3)
    assert read_censoring(path, None, 3, 0.8)[1].tolist() == [0, 0.1, 0.1]
