"""Analyze 7.5 headers, as SPM2 wrote them, with the affine in a .mat file beside them."""

from pathlib import Path

import nibabel as nib
import numpy as np
import scipy

from rest2task_app.errors import InputError
from rest2task_app.runtime.parts import affine_file
from rest2task_app.signal.formats.base import opened

FROM_ONE = nib.affines.from_matvec(np.eye(3), [1, 1, 1])  # MATLAB counts voxels from 1


def analyze_header(path: Path, start: bytes) -> nib.Nifti1Header:
    """Make a NIfTI header from the bytes at the start of an Analyze .hdr, and from its .mat.

    Only the variable `mat` says which side is left. SPM99's `M` depends on each site's defaults.
    """
    mat, affine = affine_file(path), None
    if mat != path and mat.exists():
        with opened(mat) as stream:
            try:
                affine = scipy.io.loadmat(stream).get("mat")
            except (scipy.io.matlab.MatReadError, NotImplementedError, TypeError) as error:
                raise ValueError(error) from error
    if affine is None or affine.shape[:2] != (4, 4):
        raise InputError(
            f"{path} is in Analyze 7.5 format, which is not read without SPM's .mat file and its "
            "variable 'mat', as nothing else says which side is left. Copy that file, or convert "
            "the image to NIfTI with the tool that wrote it, and check left and right."
        )
    old = nib.Spm2AnalyzeHeader(start[: nib.AnalyzeHeader.sizeof_hdr], check=False)
    header = nib.Nifti1Header(endianness=old.endianness)
    for field in ("dim", "datatype", "bitpix", "vox_offset", "descrip"):
        header[field] = old[field]
    header.set_slope_inter(*old.get_slope_inter())
    header.set_sform(np.atleast_3d(affine)[..., 0] @ FROM_ONE, code="aligned")
    return header
