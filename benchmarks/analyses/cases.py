"""The figures of docs/validation/analyses.md: `python -m benchmarks analyses [CASE ...]`.

These cases run the command. Those on simulated arrays are in nulls.py and iva.py, and those on people
who have only rest in rest_only.py.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.analyses import iva as analyses_iva
from benchmarks.analyses import nulls as analyses_nulls
from benchmarks.analyses import rest_only
from benchmarks.cohorts import Cohorts
from benchmarks.meter import measure
from benchmarks.running import run_cases
from rest2task_app.bids.statmaps import write_map
from rest2task_app.signal.images import open_image
from testdata.shared import SHARED, script

CROWD = 1000


def group(source: Path, output: Path, options: str, *more: object) -> None:
    common = ("--no-reports", "--nprocs", 1, "--device", "cpu")
    usage = measure("rest2task_app", source, output, "group", *options.split(), *more, *common)
    print(f"  {options}: {usage}", flush=True)


def table(output: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(output / "group" / f"{name}.tsv", sep="\t")


def first_metric(output: Path) -> pd.DataFrame:
    rows = table(output, "traits").query("metric in ('r', 'auroc')")
    return rows[["trait", "maps", "contrast", "metric", "value", "p", "p_corrected"]]


def fusions(output: Path) -> pd.DataFrame:
    rows = table(output, "fusion").assign(found=lambda own: own["p_corrected"] < 0.05)
    keys = ["fusion", "maps", "reference"]
    chosen = table(output, "fusion_orders").query("chosen == 1").fillna("").set_index(keys)
    counts = rows.fillna({"reference": ""}).groupby(keys)["found"].agg(["size", "sum"])
    return counts.set_axis(["profiles", "differing"], axis=1).join(chosen.drop(columns="chosen"))


def cohort(work: Path) -> pd.DataFrame:
    """200 people from the independent simulator, with default options."""
    folder, output = work / "sim200", work / "sim200-output"
    if not (folder / "truth" / "truth.npz").exists():
        script("cohort/make_cohort.py", folder, "--subjects", 200)
    for options in (
        *["--steps train evaluate"] * (not (output / "group" / "folds.tsv").exists()),
        "--steps traits --traits ability",
        "--steps traits --traits group",
        "--steps traits --traits ability unrelated",
        "--steps fuse --fusion iva tiva --traits ability unrelated --group-column group",
    ):
        group(folder / "fmriprep", output, options, "-d", f"statmaps={folder / 'statmaps'}")
    print(fusions(output).to_string(), table(output, "traits_comparisons").to_string(), sep="\n")
    return first_metric(output)


def ten_scores(work: Path) -> pd.DataFrame:
    """Time tIVA with default options on 60 people's measured and predicted maps.

    Half of the scores follow a pattern in the maps, so their tests run all their permutations.
    """
    folder, output, rng = work / "sim60", work / "sim60-output", np.random.default_rng(0)
    maps = "-d", f"statmaps={folder / 'statmaps'}"
    if not (output / "group" / "folds.tsv").exists():
        script("cohort/make_cohort.py", folder, "--subjects", 60, "--mm", 8)
        group(folder / "fmriprep", output, "--steps evaluate", *maps)
    path = folder / "fmriprep" / "participants.tsv"
    people = pd.read_csv(path, sep="\t")
    first_maps = (
        min((folder / "statmaps" / who).rglob("*.nii.gz")) for who in people["participant_id"]
    )
    values = np.vstack([open_image(first).read() for first in first_maps])
    pattern = np.linalg.svd(values - values.mean(0), full_matrices=False)[0][:, 0]
    scores = {
        f"score{n}": rng.standard_normal(60) + (n < 5) * pattern / pattern.std() for n in range(10)
    }
    people.assign(**scores).to_csv(path, sep="\t", index=False)
    options = f"--steps fuse --fusion tiva --group-column group --traits {' '.join(scores)}"
    group(folder / "fmriprep", output, options, *maps)
    return table(output, "fusion").groupby(["reference", "maps"])["similarity_p"].min().unstack()


def real(work: Path) -> pd.DataFrame:
    """mdtb24 has maps and no rest. hcp30 has no traits."""
    mdtb, hcp, output = work / "mdtb24-output", Cohorts(work).folder("hcp30"), work / "hcp30-output"
    options = "--steps traits fuse --traits age sex --fusion iva tiva --group-column sex"
    group(SHARED / "real" / "mdtb24", mdtb, options)
    group(hcp / "rest", output, "--steps evaluate fuse", "-d", f"statmaps={hcp / 'statmaps'}")
    print(fusions(mdtb).to_string(), fusions(output).to_string(), sep="\n")
    return first_metric(mdtb)


def crowd(work: Path) -> pd.DataFrame:
    """Memory for 1,000 people with two maps of noise at 2 mm."""
    root, rng = work / "crowd", np.random.default_rng(0)
    mask = open_image(next((SHARED / "real" / "templates").glob("*mask.nii.gz")))
    grid, labels = mask.grid.subset(mask.read()[0] > 0), [f"sub-{n}" for n in range(CROWD)]
    for label in labels:
        for name in "ab":
            stem = f"{label}_task-t_space-MNI152NLin2009cAsym_contrast-{name}_stat-z_statmap.nii.gz"
            values = rng.standard_normal(grid.size, np.float32)
            write_map(root / "maps" / label / "func" / stem, grid, values, name, {})
    columns = pd.DataFrame({"participant_id": labels, "score": rng.standard_normal(CROWD)})
    columns.to_csv(root / "maps" / "participants.tsv", sep="\t", index=False)
    print(f"  {grid.size} voxels; the maps take {8e-9 * CROWD * grid.size:.1f} GB")
    group(root / "maps", root / "output", "--steps traits fuse --traits score --components 10")
    found = first_metric(root / "output")
    shutil.rmtree(root)
    return found


CASES = {
    case.__name__: case
    for case in (
        cohort,
        ten_scores,
        real,
        crowd,
        rest_only.rest_only,
        rest_only.rest_only_nulls,
        rest_only.five_hundred,
        rest_only.five_thousand,
        rest_only.many_locations,
        analyses_nulls.trait_nulls,
        analyses_nulls.tiva_nulls,
        analyses_iva.rival,
    )
}


def main() -> None:
    run_cases("analyses", __doc__, CASES)
