"""Write simulated people as fMRIPrep would, with their task maps."""

import zlib
from collections.abc import Collection, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.runtime.atomic import write_json
from rest2task_app.signal.confounds import GLOBAL, TISSUE
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.motion import DISPLACEMENT, MOTION, displacement_of
from rest2task_app.simulate.population import CONTRASTS, Person, Population, slow_series

SPACE = "space-MNI152NLin2009cAsym"
GENERATOR = "rest2task-demo"
TR = 1.5


def write_study(
    root: Path,
    population: Population,
    labels: Sequence[str],
    frames: int = 240,
    repeats: int = 2,
    mirrored: Collection[str] = (),
) -> dict[str, Person]:
    """Write `root/fmriprep`, and `root/statmaps` with `repeats` runs of each contrast.

    A label always stands for the same person of a population. Their truths are returned.
    """
    describe(root / "fmriprep")
    if repeats:
        describe(root / "statmaps")
    people = {}
    for label in labels:
        rng = np.random.default_rng([population.seed, zlib.crc32(label.encode())])
        people[label] = person = population.person(rng, label in mirrored)
        stem = root / "fmriprep" / f"sub-{label}" / "func" / f"sub-{label}_task-rest"
        write_run(stem, population, population.rest(person, rng, frames, TR), rng)
        for run in range(1, repeats + 1):
            for (task, contrast), values in zip(
                CONTRASTS, population.measure(person, rng), strict=True
            ):
                name = f"sub-{label}_task-{task}_run-{run}_{SPACE}_contrast-{contrast}_stat-z_statmap.nii.gz"
                save(
                    root / "statmaps" / f"sub-{label}" / "func" / name,
                    population.grid,
                    values.astype(np.float32),
                )
    return people


def write_run(stem: Path, population: Population, signal: Array, rng: np.random.Generator) -> None:
    """Add motion, physiology and a non-steady frame, and write the run with its companions."""
    frames = len(signal)
    steps = rng.normal(0, 0.012 * rng.lognormal(0, 0.4), (frames, 6))
    steps[rng.random(frames) < 0.02] *= 15
    nuisance = np.column_stack([steps.cumsum(0), slow_series(rng, frames, 2, TR)])
    table = pd.DataFrame(nuisance / [1, 1, 1, 50, 50, 50, 1, 1], columns=[*MOTION, *TISSUE])
    moved = displacement_of({name: table[name].to_numpy() for name in MOTION}, frames)
    signal = signal + 0.5 * (nuisance / nuisance.std(0)) @ population.noise(rng, 8, 15)
    signal += 4 * np.outer(moved > 0.5, population.noise(rng, 1, 10))
    signal[0] += 20
    table[GLOBAL[0]] = signal.mean(1)
    table[DISPLACEMENT] = np.concatenate([[np.nan], moved[1:]])
    table["non_steady_state_outlier00"] = (np.arange(frames) == 0).astype(int)

    bold = np.rint(1000 + 10 * signal).astype(np.int16)
    save(Path(f"{stem}_{SPACE}_desc-preproc_bold.nii.gz"), population.grid, bold)
    save(
        Path(f"{stem}_{SPACE}_desc-brain_mask.nii.gz"),
        population.grid,
        np.ones(population.grid.size, np.uint8),
    )
    write_json(
        Path(f"{stem}_{SPACE}_desc-preproc_bold.json"),
        {"RepetitionTime": TR, "SkullStripped": True},
    )
    table.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False, na_rep="n/a")


def save(path: Path, grid: VolumeGrid, values: Array) -> None:
    """Write a map, or frames x locations, in its own data type."""
    volume = np.zeros((grid.positions, *values.shape[:-1]), values.dtype, order="F")
    volume[grid.index] = values.T
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(
        volume.reshape(grid.shape + values.shape[:-1], order="F"), grid.affine
    ).to_filename(path)


def describe(folder: Path, kind: str = "derivative") -> None:
    about = {"Name": f"Simulated {folder.name}", "BIDSVersion": "1.10.0", "DatasetType": kind}
    write_json(
        folder / "dataset_description.json",
        about | {"GeneratedBy": [{"Name": GENERATOR}], "Simulated": True},
    )


def is_simulation(root: Path) -> bool:
    """Whether `write_study` made a folder."""
    path = root / "fmriprep" / "dataset_description.json"
    return path.exists() and GENERATOR in path.read_text()
