"""A file that a manifest lists, whose entities come from its row and not from its name."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from rest2task_app.bids.names import BidsFile, as_label
from rest2task_app.errors import InputError
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.images import Image, open_image

LEAST_TILT = 0.05  # degrees; less is rounding in a header


@dataclass(frozen=True)
class ListedFile(BidsFile):
    """A run, task map or lesion mask of a manifest. A fault in its row refuses only who uses it."""

    manifest: Path
    line: int
    fault: str | None = None
    tr: float | None = None  # this and the next two are a run's
    mask: Path | None = None
    confounds: Path | None = None

    @property
    def order(self) -> list[tuple[str, str]]:
        """Files that no label tells apart are sorted by path, so the order of rows has no effect."""
        if self.get("run") or self.get("acquisition"):
            return super().order
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(self.path))
        return [*super().order, ("path", padded)]

    def within(self, other: BidsFile) -> bool:
        """No listed file sums up others: a map without a label is one more repeat."""
        return self.acquisition == other.acquisition

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the row in any refusal."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.manifest}, line {self.line}: {error}") from error

    def open(self, one_sided: bool = False) -> Image:
        """Read the header, and refuse a faulty row, or a volume that cannot be in a template."""
        with self.blamed():
            if self.fault:
                raise InputError(self.fault)
            image = open_image(self.path, one_sided)
            if self.get("space") and isinstance(image.grid, VolumeGrid):
                tilt = np.degrees(nib.affines.obliquity(image.grid.affine)).max()
                if tilt > LEAST_TILT:
                    raise InputError(
                        f"{self.path} has voxels that are tilted by {tilt:.1f} degrees, as a "
                        f"scanner's are, so it is in native space and not in {self.get('space')}. "
                        "Transform it first, and list the result."
                    )
        return image

    def check_contrasts(self, labels: Sequence[str], maps: int) -> None:
        """Refuse a file whose maps are not all named, or lack the contrast that its row chooses."""
        contrast = as_label(self.get("contrast") or "")
        with self.blamed():
            if len(labels) != maps or not all(labels):
                raise InputError(
                    f"{self.path} holds {maps} map(s) without a name for each. Give a file with "
                    "one map, and its TASK/NAME in a column 'contrast'."
                )
            if contrast and contrast not in labels:
                raise InputError(
                    f"{self.path} has no map named {contrast}, only {', '.join(labels)}. Name one "
                    "of those as the contrast, or none for all."
                )
