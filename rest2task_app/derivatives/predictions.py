"""Write a session's predicted maps and their uncertainty, with provenance."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.names import output_path, sidecar_of, with_sidecars
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import write_map
from rest2task_app.derivatives.folder import GENERATED_BY, Outputs
from rest2task_app.derivatives.superseding import is_held_out
from rest2task_app.runtime.digest import checksum
from rest2task_app.runtime.parts import present_parts
from rest2task_app.settings import SEEDED
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.lesion import LesionMask
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.sessions import Session

PREDICTED = "Activation predicted from other runs than the task's; not a measurement."
UNCERTAINTY = (
    "Standard deviation of the difference between the prediction and one new measured run. "
    "The prediction plus and minus 1.645 of it is a 90% interval."
)
NETWORK = (
    "A resting network that was grown from seeds; not a task activation. Each value is the z score "
    "of a location's correlation with the network."
)
RESAMPLED = "Standard deviation of the network's map over resamples of the rest."


@dataclass(frozen=True)
class Destination:
    """Where one method's maps of one session go."""

    outputs: Outputs
    session: Session
    space: Space
    grid: Grid
    desc: str

    def path(self, contrast: Contrast) -> Path:
        whose = {"subject": self.session.subject, "session": self.session.label}
        what = {"task": contrast.task, "contrast": contrast.name, "stat": contrast.stat}
        kind = {"desc": self.desc, "suffix": "statmap", "extension": self.grid.extension}
        where = self.space.on(self.grid).entities
        return output_path(self.outputs.root, **whose, **what, **kind, **where)

    def sidecar(self, contrast: Contrast) -> dict[str, Any]:
        """Read the sidecar of a map that is there already, or return nothing."""
        path = self.path(contrast)
        return read_json(sidecar_of(path)) if path.exists() and sidecar_of(path).exists() else {}

    def read(self, contrast: Contrast) -> Array:
        """Read a map that is there already. It is NaN where it is absent or has no value."""
        if not self.sidecar(contrast):
            return np.full(self.grid.size, np.nan, np.float32)
        image = open_image(self.path(contrast))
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
        """Write each row of contrasts x locations that has values. `extras` adds to its sidecar."""
        meanings = (NETWORK, RESAMPLED) if self.desc == SEEDED else (PREDICTED, UNCERTAINTY)
        for at, contrast in enumerate(contrasts):
            if np.isnan(maps[at]).all() or self.is_measured(contrast):
                continue
            about = sidecar | (extras[at] if extras else {})
            if sd is not None:
                spread = np.where(np.isnan(maps[at]), np.nan, sd[at])
                self.write_one(sd_of(contrast), spread, {"Description": meanings[1], **about})
            self.write_one(contrast, maps[at], {"Description": meanings[0], **about})

    def is_measured(self, contrast: Contrast) -> bool:
        """Whether a map would be predicted from the very runs that measure it."""
        return self.desc != SEEDED and self.session.measures(contrast)

    def write_one(self, contrast: Contrast, values: Array, sidecar: dict[str, Any]) -> None:
        write_map(self.path(contrast), self.grid, values, contrast.name, sidecar)

    @property
    def result(self) -> str:
        """The name of these maps in the record."""
        return result_name(self.path(Contrast("any", "any", "z")))

    def files(self, contrasts: Sequence[Contrast]) -> list[Path]:
        """List the maps, uncertainty maps and sidecars that some contrasts can have."""
        maps = [self.path(kind) for contrast in contrasts for kind in (contrast, sd_of(contrast))]
        return with_sidecars(maps)

    @contextmanager
    def recording(
        self, key: str, contrasts: Sequence[Contrast], uses: Sequence[str] = (), **inputs: str
    ) -> Iterator[None]:
        """Enter the maps that the block writes in the record, in place of any from other inputs."""
        self.outputs.record.begin(self.result, key, self.files(contrasts), uses, inputs)
        yield
        self.outputs.record.finish(self.result)

    def held_out(self) -> dict[str, Any] | None:
        """Read a sidecar of the out-of-fold maps that an evaluation left here, if it did."""
        record = self.outputs.record
        result = record.get(self.result)
        files = record.files(self.result) if result and is_held_out(result) else []
        return next((read_json(path) for path in files if path.suffix == ".json"), None)

    def provenance(self, coverage: float) -> dict[str, Any]:
        """Say what the session's maps are made from and how, as a sidecar does."""
        uri, session = self.outputs.uri, self.session
        files = [run.files for run in session.runs]
        sources = [path for run in files for path in (run.bold.path, run.mask, run.confounds)]
        sources += [path for lesion in session.lesions for path in lesion.files]
        upstream = session.denoised_upstream
        return {
            "Sources": [uri(part) for path in sources if path for part in present_parts(path)],
            **GENERATED_BY,
            "Denoising": "done upstream" if upstream else asdict(session.runs[0].denoising),
            "UsableMinutes": round(session.minutes, 2),
            "Coverage": round(coverage, 4),
            "Resampled": [uri(path) for path in session.resampled(self.grid)],
            "RunsLeftOut": {uri(path): reason for path, reason in session.left_out.items()},
        }


def result_name(path: Path) -> str:
    """Name the result that a predicted map belongs to: one method's maps of a session in a space."""
    subject, *parts, _ = path.name.split("_")
    shared = (part for part in parts if not part.startswith(("task-", "contrast-", "stat-")))
    return f"{subject}/{'_'.join(shared)}"


def sd_of(contrast: Contrast) -> Contrast:
    """Return the contrast under which a prediction's uncertainty is written."""
    return replace(contrast, stat="sd")


def rest_digest(fingerprints: Array, lesions: Sequence[LesionMask] = ()) -> str:
    """Name the runs and lesion masks that stored maps came from, alike in every version."""
    masks = "".join(sorted(str(checksum(lesion.path)) for lesion in lesions))
    return hashlib.sha256(np.sort(fingerprints).tobytes()).hexdigest()[:16] + masks
