"""The motion parameters of FSL, HCP and SPM, whose files have no column names."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Arrays
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_text
from rest2task_app.signal.motion import MOTION


@dataclass(frozen=True)
class Layout:
    """How one tool writes its motion parameters. Translations are in mm."""

    tool: str
    name: str  # a pattern
    order: tuple[str, ...]
    radians: float = 1.0  # in one unit of its rotations
    widths: tuple[int, ...] = (6,)  # HCP's last six columns are derivatives


LAYOUTS = (
    Layout("FSL", r".*\.par", MOTION[3:] + MOTION[:3]),
    Layout("HCP", r".*Movement_Regressors.*\.txt", MOTION, np.pi / 180, (6, 12)),
    Layout("SPM", r"rp_.*\.txt", MOTION),
)


def read_motion_file(path: Path) -> Arrays | None:
    """Read the six parameters, in mm and radians. Return None for a table with column names.

    Only its name tells a file's order and units, so bare numbers under another name are refused.
    """
    layout = next((it for it in LAYOUTS if re.fullmatch(it.name, path.name, re.IGNORECASE)), None)
    if layout is None:
        if path.suffix != ".tsv" and _starts_with_numbers(path):
            raise InputError(
                f"{path} has no column names, and its name does not tell their order and units. "
                "Give FSL's *.par, HCP's Movement_Regressors.txt or SPM's rp_*.txt under that "
                f"name, or add a first line with fMRIPrep's names: {', '.join(MOTION)}."
            )
        return None
    remedy = f"Copy the file that {layout.tool} wrote again."
    try:
        values = np.loadtxt(io.StringIO(read_text(path)), ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is not rows of numbers ({error}). {remedy}") from error
    if values.shape[1] not in layout.widths or not np.isfinite(values).all():
        widths = " or ".join(map(str, layout.widths))
        raise InputError(f"{path} does not have {widths} finite numbers in each row. {remedy}")
    return {
        name: column * (layout.radians if name.startswith("rot") else 1)
        for name, column in zip(layout.order, values.T[:6], strict=True)
    }


def _starts_with_numbers(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.fullmatch(rb"\s*[-+.\d][-+.,\deE\s]*", stream.readline(4096)))
