"""Simulated studies of HCP's shape: 91k grayordinates, long runs and many contrasts.

They come from the shared cohort's own recipe, which is given more contrasts and runs.
"""

import json
import runpy
from collections.abc import Mapping
from pathlib import Path

import nibabel as nib
import numpy as np

from rest2task_app.signal.grid import cifti_grid
from testdata.shared import SHARED

SPACE = "space-fsLR_den-91k"


def write_study(
    folder: Path,
    people: int,
    rests: Mapping[str, tuple[int, int]],
    maps: Mapping[str, int],
    every: int = 1,
) -> None:
    """Write datasets of the same people, each under its name.

    `rests` gives each one's runs and their frames, and `maps` each one's number of contrasts.
    With `every`, only one in so many grayordinates is kept, and it comes from a coarser source.
    """
    cohort, cifti = (
        runpy.run_path(str(SHARED / "cohort" / name)) for name in ("make_cohort.py", "to_cifti.py")
    )
    contrasts = [(f"t{at // 4}", f"c{at}") for at in range(max(maps.values()))]
    cohort["CONTRASTS"][:] = contrasts
    world = cohort["Population"](6 if every == 1 else 14, 0, cohort["Recipe"]())
    axis = nib.load(cifti["TEMPLATES"] / "ones_91k.dscalar.nii").header.get_axis(1)[::every]
    grid = cifti_grid(axis)
    sampler = cifti["sampler"](world.xyz, cifti["positions"](axis)).astype(np.float32)

    for number in range(1, people + 1):
        label = f"sub-{number:03d}"
        who = world.person(rng := np.random.default_rng([0, number]))
        for name, (runs, frames) in rests.items():
            (func := folder / name / label / "func").mkdir(parents=True)
            for run in (f"{label}_task-rest_run-{count + 1}" for count in range(runs)):
                bold, confounds = world.rest(who, rng, frames)
                rows = nib.cifti2.SeriesAxis(0, cohort["TR"], frames)
                image = nib.Cifti2Image((sampler @ bold.T.astype(np.float32)).T, (rows, axis))
                image.nifti_header.set_intent("ConnDenseSeries")
                image.to_filename(func / f"{run}_{SPACE}_bold.dtseries.nii")
                sidecar = json.dumps({"RepetitionTime": cohort["TR"]})
                (func / f"{run}_{SPACE}_bold.json").write_text(sidecar)
                table = func / f"{run}_desc-confounds_timeseries.tsv"
                confounds.to_csv(table, sep="\t", index=False, na_rep="n/a")
                table.with_suffix(".json").write_text("{}")
        repeats = [(sampler @ each.T.astype(np.float32)).T for each in world.task(who, rng)[1]]
        for name, count in maps.items():
            (func := folder / name / label / "func").mkdir(parents=True)
            for run, values in enumerate(repeats, 1):
                for (task, contrast), row in zip(contrasts[:count], values, strict=False):
                    stem = f"{label}_task-{task}_run-{run}_{SPACE}_contrast-{contrast}_stat-z"
                    (func / f"{stem}_statmap.dscalar.nii").write_bytes(grid.encode(row, "z")[0])

    for name in (*rests, *maps):
        about = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
        about["GeneratedBy"] = [{"Name": "make_cohort.py"}]
        (folder / name / "dataset_description.json").write_text(json.dumps(about))
