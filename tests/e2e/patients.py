"""What the tests of the participant level share: a person's files, and ways to change them."""

import json

import nibabel as nib
import numpy as np

from tests.support import rest2task


def predict(folder, output, *options, label="a", **checks):
    return rest2task(
        folder, output, "participant", "--participant-label", label, *options, **checks
    )


def file_of(folder, ending, label="a"):
    (path,) = folder.glob(f"sub-{label}/**/*{ending}")
    return path


def change_run(folder, change, label="a"):
    """`change` takes and returns the run's 4D array."""
    image = nib.load(path := file_of(folder, "bold.nii.gz", label))
    nib.Nifti1Image(change(image.get_fdata(dtype=np.float32)), image.affine).to_filename(path)


def sidecar(output, contrast="story", label="a", space="MNI*"):
    path = file_of(output, f"space-{space}_contrast-{contrast}_stat-z_*.json", label)
    return json.loads(path.read_text(), parse_constant=_refuse)


def levels(output, contrast="story", label="a"):
    checks = sidecar(output, contrast, label)["Verdict"]["Checks"]
    return {name: check["Level"] for name, check in checks.items()}


def volume(population, values):
    return np.asarray(population.grid.image(values).dataobj)


def near(population, centre, radius):
    return np.linalg.norm(population.grid.geometry.points - centre, axis=1) < radius


def states(folder):
    """When each visible file was last written."""
    files = (p for p in folder.rglob("*") if p.is_file() and ".cache" not in p.parts)
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in files}


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")
