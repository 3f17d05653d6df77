"""A simulated head and its networks, for a rehearsal without anybody's images."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.special import expit

from rest2task_app.adaptive.config import Experiment
from rest2task_app.adaptive.live.preparation import Paths
from rest2task_app.adaptive.live.volumes import NIFTI, SIMULATED, read_volume
from rest2task_app.arrays import Array
from rest2task_app.errors import UsageError
from rest2task_app.runtime.atomic import write_bytes

RADII = (68.0, 84.0, 56.0)  # mm; as in the paper's scans, the slab cuts the head's top and bottom
FOLDS = 24  # waves that give the tissue its pattern


@dataclass(frozen=True)
class Phantom:
    shape: tuple[int, int, int] = (64, 64, 35)
    mm: float = 3.0

    @property
    def affine(self) -> Array:
        return np.asarray(
            from_matvec(self.mm * np.eye(3), -self.mm * (np.array(self.shape) - 1) / 2)
        )

    @property
    def points(self) -> Array:
        return np.asarray(apply_affine(self.affine, np.moveaxis(np.indices(self.shape), 0, -1)))

    def tissue(self, points: Array) -> Array:
        """The brightness anywhere, so that the head can move without interpolation."""
        rng = np.random.default_rng(0)
        waves = rng.normal(0, 0.6 / self.mm, (3, FOLDS)).astype(np.float32)
        phases = rng.uniform(0, 2 * np.pi, FOLDS).astype(np.float32)
        folds = np.cos(points.astype(np.float32) @ waves + phases).mean(-1)
        depth = (1 - np.linalg.norm(points / RADII, axis=-1)) * np.mean(RADII)
        return np.asarray(800 * (1 + 0.7 * folds) * expit(2.5 * depth / self.mm), np.float32)

    def network(self, at: int, count: int) -> Array:
        """A ball in each hemisphere."""
        angle = 2 * np.pi * at / count
        centre = np.array([30, 40 * np.cos(angle), 22 * np.sin(angle)])
        mirrored = np.concatenate([np.abs(self.points[..., :1]), self.points[..., 1:]], -1)
        return np.asarray(np.linalg.norm(mirrored - centre, axis=-1) < 14)

    def write(self, experiment: Experiment, paths: Paths) -> None:
        """Make the images that an experiment names."""
        networks = experiment.networks
        if networks.transform or experiment.warm_start:
            raise UsageError(
                f"{paths.experiment} names a transform or predicted maps, which --phantom cannot "
                "make. Rehearse on the person's images, or take those keys out of a copy."
            )
        images = {experiment.scan.reference: self.tissue(self.points)}
        for at, name in enumerate(networks.maps.values()):
            images[name] = self.network(at, len(networks.maps)) * (abs(networks.threshold or 0) + 1)
        for path in map(paths, images):
            _check_free(path, paths.experiment.parent)
        for name, values in images.items():
            content = simulated_nifti(values.astype(np.float32), self.affine)
            write_bytes(paths(name), gzip.compress(content, 1) if name.endswith(".gz") else content)


def simulated_nifti(values: Array, affine: Array) -> bytes:
    """Encode a volume as a NIfTI file whose header says that it is simulated."""
    image = nib.Nifti1Image(values, affine)
    image.header["descrip"] = SIMULATED
    return bytes(image.to_bytes())


def _check_free(path: Path, folder: Path) -> None:
    inside = path.resolve().is_relative_to(folder.resolve())
    if not (inside and path.name.endswith(NIFTI)) or (
        path.exists() and not read_volume(path).simulated
    ):
        raise UsageError(
            f"--phantom cannot write {path}: it makes only new NIfTI files within {folder}. "
            "Give the experiment relative paths, and choose an empty OUTPUT_DIR."
        )
