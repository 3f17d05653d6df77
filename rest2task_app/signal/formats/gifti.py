"""GIFTI files of values, one for each hemisphere. They are read an array at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from nibabel.gifti import GiftiDataArray
from nibabel.gifti.parse_gifti_fast import read_data_block
from nibabel.nifti1 import intent_codes

from rest2task_app.arrays import Array
from rest2task_app.errors import InputError
from rest2task_app.runtime.digest import digest
from rest2task_app.signal import fsaverage
from rest2task_app.signal.formats.base import DAMAGE, STATISTICS, Image, check_limits, opened
from rest2task_app.signal.grid import SurfaceGrid

# Names of meshes that can have as many vertices as one of fsaverage's.
OTHER_MESHES = re.compile(r"(?i)fs_?LR|onavg|civet|fsaverage_?sym|dhcp")


@dataclass(frozen=True)
class Hemisphere:
    """What one file holds, apart from its values."""

    path: Path | None  # None for a hemisphere that a mask leaves out, which is 0
    vertices: int
    frames: int
    names: list[str]  # of its arrays
    labels: dict[int, str]
    intent: str
    structure: str  # such as CortexLeft, where the file says

    def read(self, into: Array, vertices: Array, frames: Array) -> None:
        """Fill frames x vertices. An array holds one frame, or is a matrix of vertices x frames."""
        if self.path is None or not len(frames):
            into[:] = 0
            return
        start = 0
        for element in _elements(self.path, "DataArray"):
            shape = _shape(element)
            low, high = np.searchsorted(frames, [start, start + shape[1]])
            if low < high:
                values = _values(self.path, element).reshape(shape)
                into[low:high] = values[vertices].T[frames[low:high] - start]
            if (start := start + shape[1]) > frames[-1]:
                break


@dataclass(frozen=True)
class GiftiImage(Image):
    """Both hemispheres as one image, under the left one's path."""

    left: Hemisphere
    right: Hemisphere

    @property
    def names(self) -> list[str]:
        return self.left.names if len(self.left.names) == self.frames else []

    @property
    def statistic(self) -> str | None:
        return STATISTICS.get(self.left.intent)

    def _read(self, positions: Array, frames: Array) -> Array:
        matrix = np.empty((len(frames), len(positions)), np.float32)
        split = np.searchsorted(positions, self.left.vertices)
        self.left.read(matrix[:, :split], positions[:split], frames)
        self.right.read(matrix[:, split:], positions[split:] - self.left.vertices, frames)
        return matrix

    def read_labels(self) -> tuple[Array, dict[int, str]]:
        """Where both hemispheres count their parcels from 1, the right's come after the left's."""
        labels = super().read_labels()[0].clip(0)
        left, right = np.split(labels, [self.left.vertices])
        offset = int(left.max()) if np.intersect1d(left[left > 0], right).size else 0
        right[right > 0] += offset
        names = {key + offset: name for key, name in self.right.labels.items() if key > 0}
        return labels, names | {k: name for k, name in self.left.labels.items() if k and k in left}


def open_gifti(parts: Sequence[Path]) -> GiftiImage:
    """Check the left and the right file of an image. One that is absent counts as 0."""
    halves = {part: _scan(part, digest(part)) for part in parts if part.exists()}
    path, first = next(iter(halves.items()))
    if len(parts) == 1:
        raise InputError(
            f"{path} names no hemisphere. Give a file for each, with names that differ only in "
            "hemi-L and hemi-R."
        )
    left, right = (halves.get(part, replace(first, path=None)) for part in parts)
    counts = left.vertices, right.vertices
    if (left.structure, right.structure) == ("CortexRight", "CortexLeft"):
        raise InputError(
            f"{path} says that it holds the right hemisphere, and {parts[1].name} the left. "
            "Find out which is true, and correct the names or AnatomicalStructurePrimary."
        )
    if left.frames != right.frames:
        raise InputError(
            f"{path} has {left.frames} frames, and {parts[1].name} has {right.frames}. "
            "Give both hemispheres of one run, untrimmed."
        )
    check_limits(path, left.frames, sum(counts))
    is_fsaverage = counts[0] == counts[1] and counts[0] in fsaverage.NAMES
    is_fsaverage = is_fsaverage and not OTHER_MESHES.search(path.name)
    grid = SurfaceGrid(np.arange(sum(counts)), counts, is_fsaverage)
    return GiftiImage(path, grid, left.frames, left, right)


@lru_cache(maxsize=1024)
def _scan(path: Path, state: str) -> Hemisphere:
    """GIFTI has no header apart from its data, so a file is gone through once in each `state`."""
    shapes, names, intents, labels, structure = [], [], [], {}, ""
    try:
        for element in _elements(path, "DataArray", "Label", "MD"):
            if element.tag == "MD":
                if element.findtext("Name") == "AnatomicalStructurePrimary":
                    structure = element.findtext("Value") or ""
            elif element.tag == "Label":
                labels[int(element.get("Key") or element.get("Index") or 0)] = element.text or ""
            else:
                shapes.append(_shape(element))
                names.append(element.findtext("MetaData/MD[Name='Name']/Value") or "")
                intents.append(intent_codes.label[element.get("Intent", 0)])
    except (LookupError, ValueError) as error:
        raise _damaged(path, error) from error
    if {"pointset", "triangle"} & set(intents):
        raise InputError(f"{path} is a mesh, and holds no values. Give the .func.gii file.")
    if "node index" in intents:
        raise InputError(
            f"{path} is sparse GIFTI, which is not read. Write every vertex, as AFNI's "
            "ConvertDset -pad_to_node does, without the list of nodes."
        )
    check_limits(path, frames := sum(shape[1] for shape in shapes), max(shapes or [(0, 0)])[0])
    if len({vertices for vertices, _ in shapes}) > 1:
        raise _damaged(path, "its arrays differ in length")
    return Hemisphere(path, shapes[0][0], frames, names, labels, intents[0], structure)


def _elements(path: Path, *tags: str) -> Iterator[ElementTree.Element]:
    with opened(path) as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag in tags:
                yield element
            if element.tag == "DataArray":
                element.clear()


def _shape(array: ElementTree.Element) -> tuple[int, int]:
    """Vertices and frames."""
    return int(array.attrib["Dim0"]), int(array.get("Dim1", 1))


def _values(path: Path, element: ElementTree.Element) -> Array:
    try:
        array = GiftiDataArray(
            datatype=element.attrib["DataType"],
            encoding=element.attrib["Encoding"],
            endian=element.get("Endian", "LittleEndian"),
            ordering=element.get("ArrayIndexingOrder", "RowMajorOrder"),
            ext_fname=element.get("ExternalFileName", ""),
            ext_offset=int(element.get("ExternalFileOffset") or 0),
        )
        array.dims = list(_shape(element))
        return np.asarray(read_data_block(array, path, element.findtext("Data") or "", False))
    except DAMAGE as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"{path} is damaged or cannot be read ({reason}). "
        "Copy it again, or rerun the tool that wrote it."
    )
