"""One volume as a scanner exports it: NIfTI, or a Siemens mosaic or enhanced DICOM file."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.pixels import get_decoder
from pydicom.uid import UID

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import check_present
from rest2task_app.signal.formats.nifti import NiftiImage
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.images import open_image

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "The DICOM readers are highly experimental")
    from nibabel.nicom import dicomwrappers

NIFTI = (".nii", ".nii.gz")
SIMULATED = b"simulated by rest2task"  # the description in the header of a rehearsal's volumes
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


@dataclass(frozen=True, eq=False)
class Volume:
    values: Array  # x, y, z
    affine: Array
    number: int | None = None  # this and the series are known only from DICOM
    series: str = ""
    simulated: bool = False

    @property
    def grid(self) -> VolumeGrid:
        return VolumeGrid(np.arange(self.values.size), self.values.shape, self.affine)


def read_volume(path: Path) -> Volume:
    """Read one exported volume, as NIfTI or DICOM by its name."""
    return _nifti(path) if path.name.lower().endswith(NIFTI) else _dicom(path)


def _nifti(path: Path) -> Volume:
    image = open_image(path)
    if not isinstance(image.grid, VolumeGrid) or image.frames != 1:
        raise InputError(
            f"{path} holds {image.frames} frames of {image.grid}, where one volume is needed. "
            "Extract that volume."
        )
    values = image.read()[0].reshape(image.grid.shape, order="F")
    simulated = isinstance(image, NiftiImage) and image.header["descrip"].item() == SIMULATED
    return Volume(np.where(np.isfinite(values), values, 0), image.grid.affine, simulated=simulated)


def _dicom(path: Path) -> Volume:
    check_present(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            image = dicomwrappers.wrapper_from_file(str(path))  # pydicom's messages need text
            _check_decodable(path, image.dcm_data.file_meta.TransferSyntaxUID)
            values, affine = image.get_data().astype(np.float32), LPS_TO_RAS @ image.affine
            number, series = int(image.instance_number), str(image.get("SeriesInstanceUID"))
    except InputError:
        raise
    except Exception as error:  # what a cut file raises depends on where it was cut
        raise InputError(
            f"{path} is not a complete NIfTI or DICOM volume ({error}). Export or copy it again."
        ) from error
    if values.ndim != 3:
        raise InputError(
            f"{path} holds an image of {values.ndim} dimensions, where one volume is needed. "
            "Export mosaic or enhanced DICOM, with one file for each volume."
        )
    return Volume(values, affine, number, series)


def _check_decodable(path: Path, syntax: UID) -> None:
    with suppress(NotImplementedError):
        if get_decoder(syntax).is_available:
            return
    raise InputError(
        f"{path} is compressed as {syntax.name}, which cannot be decoded. "
        "Export it uncompressed, or as lossless JPEG."
    )
