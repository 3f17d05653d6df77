"""CIFTI-2 headers, parsed and built once for each axis: a dense one takes as long as its data."""

import io
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import nibabel as nib
from nibabel import cifti2
from nibabel.cifti2.parse_cifti2 import Cifti2Extension, Cifti2Parser
from nibabel.volumeutils import native_code

from rest2task_app.arrays import Array

PLACEHOLDER = "<MapName>map</MapName>"


def pieces_of(xml: bytes) -> list[bytes]:
    """Split a CIFTI header.

    A header for each axis alone. A study's files differ in their frames, names and provenance,
    but share the piece that is slow to parse.
    """
    root = ElementTree.fromstring(xml)
    pieces: dict[int, bytes] = {}
    for axis in root.iterfind("Matrix/MatrixIndicesMap"):
        dimensions = axis.get("AppliesToMatrixDimension", "").split(",")
        axis.set("AppliesToMatrixDimension", "0")
        alone = ElementTree.Element(root.tag, root.attrib)
        ElementTree.SubElement(alone, "Matrix").append(axis)
        pieces |= dict.fromkeys(map(int, dimensions), ElementTree.tostring(alone))
    return [pieces[dimension] for dimension in sorted(pieces)]


@lru_cache(maxsize=32)
def axis_of(piece: bytes) -> Any:
    """Parse one axis from its piece of a CIFTI header."""
    parser = Cifti2Parser()
    parser.parse(string=piece)
    declared = (model.index_count for axis in parser.header.matrix for model in axis.brain_models)
    if sum(map(abs, declared)) > len(piece):
        raise ValueError("its CIFTI header declares more grayordinates than it lists")
    return parser.header.get_axis(0)


def xml_of(axis: cifti2.BrainModelAxis | cifti2.ParcelsAxis) -> bytes:
    """Return the header of a file that has one map on an axis."""
    return bytes(cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["map"]), axis)).to_xml())


def cifti_bytes(xml: bytes, values: Array, name: str, intent: str) -> bytes:
    """Encode a file of one named map, from a header made by `xml_of`."""
    image = nib.Nifti2Image(values.reshape(1, 1, 1, 1, 1, -1), None)
    image.header.set_intent(intent, name=intent)
    named = xml.replace(PLACEHOLDER.encode(), f"<MapName>{escape(name)}</MapName>".encode(), 1)
    image.header.extensions.append(Cifti2Extension.from_bytes(named))
    return bytes(image.to_bytes())


def extension_of(content: bytes, header: nib.Nifti2Header) -> bytes:
    """Find the XML among the bytes that lie between a NIfTI header and its data."""
    swapped = header.endianness != native_code
    extensions = nib.nifti1.Nifti1Extensions.from_fileobj(
        io.BytesIO(content[4:]), len(content) - 4, swapped
    )
    return b"".join(
        extension.content for extension in extensions if extension.code == Cifti2Extension.code
    )
