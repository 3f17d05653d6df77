"""Images that are stored as two files: GIFTI's hemispheres, and .img with .hdr.

The first file stands for the whole image everywhere: in listings, messages and cache keys.
"""

import os
import re
from pathlib import Path

GIFTI = re.compile(r"(?<!\.surf)\.gii(\.gz)?$")  # of values; a mesh is a file by itself
PAIR = re.compile(r"\.(img|hdr)(?=(\.gz)?$)")
# As BIDS, Workbench, FreeSurfer and nilearn name the hemispheres; the surest spelling first.
SIDES = (("hemi-L", "hemi-R"), ("L", "R"), ("lh", "rh"), ("LH", "RH"), ("left", "right"))


def parts_of(path: Path) -> tuple[Path, ...]:
    """List the files of the image that a path belongs to: left then right, or data then header."""
    if PAIR.search(path.name):
        return tuple(path.with_name(PAIR.sub(end, path.name)) for end in (".img", ".hdr"))
    if found := _side_in(path.name):
        (start, end), sides = found
        return tuple(path.with_name(path.name[:start] + side + path.name[end:]) for side in sides)
    return (path,)


def present_parts(path: Path) -> list[Path]:
    """List a file, and those that are there of the other of its pair and SPM's .mat."""
    parts = (*parts_of(path), *([affine_file(path)] if PAIR.search(path.name) else []))
    return [part for part in parts if part == path or part.exists()]


def affine_file(path: Path) -> Path:
    """Name the .mat in which SPM keeps the affine of an .img and .hdr in Analyze format."""
    return path.with_name(PAIR.sub(".mat", path.name).removesuffix(".gz"))


def is_second_part(path: Path) -> bool:
    """Whether a listing should pass a file over, as the first of its pair stands for it."""
    first = parts_of(path)[0]
    return first != path and os.path.lexists(first)


def without_side(name: str) -> str:
    """Return a GIFTI file's name without its hemisphere."""
    found = _side_in(name)
    return name[: found[0][0]] + name[found[0][1] :] if found else name


def _side_in(name: str) -> tuple[tuple[int, int], tuple[str, str]] | None:
    """Find the last word of a GIFTI file's name that tells its hemisphere, and both such words."""
    for sides in SIDES if GIFTI.search(name) else ():
        if words := list(re.finditer(rf"(?<![^\W_])({'|'.join(sides)})(?![^\W_])", name)):
            return words[-1].span(), sides
    return None
