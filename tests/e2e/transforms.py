"""A planted transform between a T1w image and the template, written as ANTs writes one."""

import h5py
import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

TEMPLATE = "MNI152NLin2009cAsym"
TRANSFORM = f"from-{TEMPLATE}_to-T1w_mode-image_xfm.h5"
LPS = np.array([-1, -1, 1])
MATRIX = Rotation.from_euler("xyz", (10, -6, 14), degrees=True).as_matrix() * (1.1, 0.9, 1)
CENTRE, SHIFT = np.array([3.0, 9, -4]), np.array([12.0, -7, 5])
SHEAR = np.array([(0, 0.12, 0), (0, 0, -0.08), (0.1, 0, 0)])
REFERENCE = nib.affines.from_matvec(np.diag([-5.0, 5, 5]), (120, -150, -110))


def write_transform(path, matrix=MATRIX, shift=SHIFT, shear=SHEAR, size=41):
    """As ANTs writes an inverse composite: in LPS, the field first, so that it is applied last."""
    origin = np.full(3, -5.0 * (size - 1))
    points = origin + 10 * np.indices((size,) * 3).reshape(3, -1, order="F").T
    field = [*[size] * 3, *origin, *[10] * 3, *np.eye(3).ravel()], (points @ shear.T).ravel()
    parts = {
        "Composite": None,
        "DisplacementField": field,
        "Affine": (CENTRE, [*matrix.ravel(), *shift]),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for at, (kind, numbers) in enumerate(parts.items()):
            group = file.create_group(f"TransformGroup/{at}")
            group["TransformType"] = [f"{kind}Transform_double_3_3".encode()]
            if numbers:
                group["TransformFixedParameters"] = np.array(numbers[0], float)
                group["TransformParameters"] = np.array(numbers[1], float)


def in_template(voxels):
    """Where the planted transform takes the reference's voxels, by ITK's definition."""
    moved = (nib.affines.apply_affine(REFERENCE, voxels) * LPS - CENTRE) @ MATRIX.T + CENTRE + SHIFT
    return (moved + moved @ SHEAR.T) * LPS


def write_anatomy(folder, prefix="sub-a", **planted):
    write_transform(transform := folder / f"{prefix}_{TRANSFORM}", **planted)
    image = folder / f"{prefix}_desc-preproc_T1w.nii.gz"
    nib.Nifti1Image(np.ones((48, 56, 46), np.uint8), REFERENCE).to_filename(image)
    return transform, image
