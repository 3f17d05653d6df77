"""Write a visit's predicted maps and their uncertainty, with provenance."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app import __version__
from rest2task_app.arrays import Array
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.derivatives.folder import NAME, Outputs, map_path, read_sidecar, write_map
from rest2task_app.errors import InputError
from rest2task_app.runtime.cache import digest
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import open_image
from rest2task_app.study.dataset import Job
from rest2task_app.study.sessions import Session

PREDICTED = "Activation predicted from other runs than the task's; not a measurement."
UNCERTAINTY = (
    "Standard deviation of the difference between the prediction and one new measured run. "
    "The prediction plus and minus 1.645 of it is a 90% interval."
)


@dataclass(frozen=True)
class Destination:
    """Where one method's maps of one visit go."""

    outputs: Outputs
    visit: Session
    space: Space
    grid: Grid
    desc: str

    def stem(self, contrast: Contrast) -> Path:
        return self.outputs.statmap(
            self.visit.subject, self.visit.session, self.space, contrast, self.desc
        )

    def sidecar(self, contrast: Contrast) -> dict[str, Any]:
        """That of the map which is there already, or nothing."""
        return read_sidecar(self.stem(contrast), self.grid)

    def read(self, contrast: Contrast) -> Array:
        """A map that is there already, NaN where it is absent or has no value."""
        if not self.sidecar(contrast):
            return np.full(self.grid.size, np.nan, np.float32)
        image = open_image(map_path(self.stem(contrast), self.grid))
        values = image.read()
        known = np.isfinite(values[0]) & (values[0] != 0)
        taken, present = self.grid.take(np.where(known, values, 0), image.grid, known)
        return np.where(present, taken[0], np.nan)

    def write(
        self,
        contrasts: Sequence[Contrast],
        maps: Array,
        sd: Array | None,
        sidecar: dict[str, Any],
        extras: Sequence[dict[str, Any]] = (),
    ) -> None:
        """Write each contrast that has a prediction. `extras` adds to each one's sidecar."""
        for at, contrast in enumerate(contrasts):
            if np.isnan(maps[at]).all() or measured_in_input(self.visit, contrast):
                continue
            about = sidecar | (extras[at] if extras else {})
            if sd is not None:
                spread = np.where(np.isnan(maps[at]), np.nan, sd[at])
                self.write_one(sd_of(contrast), spread, {"Description": UNCERTAINTY, **about})
            self.write_one(contrast, maps[at], {"Description": PREDICTED, **about})

    def write_one(self, contrast: Contrast, values: Array, sidecar: dict[str, Any]) -> None:
        """A file that would come out the same is left alone."""
        about = sidecar | {"Digest": digest(values)}
        if self.sidecar(contrast) != about or not self._holds(contrast, values):
            write_map(self.stem(contrast), self.grid, values, contrast.name, about)

    def files(self, contrasts: Sequence[Contrast]) -> list[Path]:
        """The maps, uncertainty maps and sidecars that are there."""
        stems = [self.stem(kind) for contrast in contrasts for kind in (contrast, sd_of(contrast))]
        paths = [
            p for stem in stems for p in (map_path(stem, self.grid), stem.with_suffix(".json"))
        ]
        return [path for path in paths if path.exists()]

    def _holds(self, contrast: Contrast, values: Array) -> bool:
        try:
            there = self.read(contrast)
        except InputError:
            return False
        return np.array_equal(np.nan_to_num(there), np.nan_to_num(values).astype(np.float32))


def sd_of(contrast: Contrast) -> Contrast:
    return replace(contrast, stat="sd")


def measured_in_input(visit: Session, contrast: Contrast) -> bool:
    """Whether a contrast belongs to an input run's task, with no map from another run to show."""
    independent = any(found.contrast == contrast for own in visit.maps for found in own)
    return not independent and any(
        run.files.bold.get("task") == contrast.task for run in visit.runs
    )


def rest_digest(fingerprints: Array) -> str:
    """Tells whether stored maps came from the runs at hand. It is the same in every version."""
    return hashlib.sha256(np.sort(fingerprints).tobytes()).hexdigest()[:16]


def session_sidecar(job: Job, visit: Session, grid: Grid, coverage: float) -> dict[str, Any]:
    """What a prediction was made from, and how."""
    uri, runs = job.outputs.uri, visit.runs
    sources = [
        path
        for run in runs
        for path in (run.files.bold.path, run.files.mask, run.files.confounds)
        if path
    ]
    return {
        "Sources": [uri(path) for path in sources],
        "GeneratedBy": {"Name": NAME, "Version": __version__},
        "Denoising": "done upstream"
        if all(run.files.denoised for run in runs)
        else asdict(runs[0].denoising),
        "UsableMinutes": round(visit.minutes, 2),
        "Coverage": round(coverage, 4),
        "Resampled": [uri(path) for path in visit.resampled(grid)],
        "RunsLeftOut": {
            **{uri(run.files.bold.path): run.left_out for run in visit.checked if run.left_out},
            **{uri(path): "it exists only in another space" for path in visit.elsewhere},
        },
    }
