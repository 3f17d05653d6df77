"""A compressed mosaic from a real scanner."""

import numpy as np
import pydicom
import pytest

from rest2task_app.adaptive.live.volumes import read_volume
from rest2task_app.errors import InputError
from testdata.shared import SHARED
from tests.support import needs_shared

pytestmark = needs_shared
MOSAIC = SHARED / "real" / "dicom" / "mosaic-jpeg-lossless.dcm"


def test_a_lossless_jpeg_mosaic_has_the_values_that_its_header_states():
    volume, header = read_volume(MOSAIC), pydicom.dcmread(MOSAIC)
    assert volume.values.shape == (86, 86, 36)
    assert volume.values.max() == header.LargestImagePixelValue
    below, above = volume.values[..., 17].ravel(), volume.values[..., 18].ravel()
    assert np.corrcoef(below, above)[0, 1] > 0.9


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.99])
def test_a_file_that_is_still_being_written_is_not_read(share, preallocated, tmp_path):
    whole = MOSAIC.read_bytes()
    part = whole[: int(share * len(whole))]
    (tmp_path / "part").write_bytes(part.ljust(len(whole), b"\0") if preallocated else part)
    with pytest.raises(InputError, match="not a complete"):
        read_volume(tmp_path / "part")


def test_a_compression_without_a_decoder_is_named(tmp_path):
    image = pydicom.dcmread(MOSAIC)
    image.file_meta.TransferSyntaxUID = pydicom.uid.MPEG2MPML
    image.save_as(tmp_path / "video")
    with pytest.raises(InputError, match="compressed as MPEG2"):
        read_volume(tmp_path / "video")
