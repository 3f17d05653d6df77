"""Folders and maps of the tools that build on fMRIPrep."""

import json

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rest2task_app.bids.datasets import locate
from rest2task_app.bids.names import parse
from rest2task_app.bids.statmaps import check_map, maps_in
from rest2task_app.errors import InputError
from rest2task_app.settings import InputSettings
from rest2task_app.signal.grid import VolumeGrid

RUNS = VolumeGrid(np.arange(8), (2, 2, 2), np.diag([3.0, 3, 3, 1]))
TEMPLATE = nib.affines.from_matvec(2 * np.eye(3), [-96.5, -132.5, -78.5])
OBLIQUE = nib.affines.from_matvec(2 * Rotation.from_euler("x", 0.2).as_matrix(), [-96, -132, -78])


@pytest.mark.parametrize(
    ("folders", "chosen"),
    [
        ({"fmriprep": ["fMRIPrep"], "xcp_d": ["xcp_d", "fMRIPrep"]}, "fmriprep"),
        ({"preproc": ["fMRIPrep"], "fmriprep-denoised": ["XCP-D", "fMRIPrep"]}, "preproc"),
        ({"clean": ["xcp_d", "fMRIPrep"], "maps": ["FitLins", "fMRIPrep"]}, "clean"),
    ],
)
def test_the_first_generator_tells_whose_folder_it_is(folders, chosen, tmp_path):
    for name, tools in folders.items():
        (folder := tmp_path / "derivatives" / name).joinpath("sub-01").mkdir(parents=True)
        about = {"GeneratedBy": [{"Name": tool} for tool in tools]}
        (folder / "dataset_description.json").write_text(json.dumps(about))
    assert locate(InputSettings(tmp_path)).preprocessed.name == chosen


def halfpipe_map(folder, shape, affine):
    path = folder / "sub-01_task-wm_feature-glm_taskcontrast-load_stat-z_statmap.nii"
    nib.Nifti1Image(np.ones(shape, np.uint8), affine).to_filename(path)
    return maps_in(parse(path))[0]


def test_halfpipes_standard_maps_are_in_its_template_alone(tmp_path):
    map_file = halfpipe_map(tmp_path, (97, 115, 97), TEMPLATE)
    check_map(map_file, RUNS, "MNI152NLin2009cAsym")
    with pytest.raises(InputError, match="the runs are in MNI152NLin6Asym"):
        check_map(map_file, RUNS, "MNI152NLin6Asym")


@pytest.mark.parametrize(("shape", "affine"), [((96, 96, 60), TEMPLATE), ((97, 115, 97), OBLIQUE)])
def test_halfpipes_native_maps_are_refused(shape, affine, tmp_path):
    with pytest.raises(InputError, match="native space"):
        check_map(halfpipe_map(tmp_path, shape, affine), RUNS, "MNI152NLin2009cAsym")
