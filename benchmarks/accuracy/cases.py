"""The figures of docs/validation/results.md: `python -m benchmarks accuracy [CASE ...]`.

These cases run the command and score its files with the independent scorer. Those that take a
method apart are in ablation.py and experiments.py.
"""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.accuracy import experiments
from benchmarks.accuracy.ablation import ablation, cells
from benchmarks.accuracy.halves import halves
from benchmarks.cohorts import REAL, Cohorts
from benchmarks.running import run_cases
from rest2task_app.cli.main import main as rest2task
from testdata.shared import script


def run(*arguments: object) -> None:
    if status := rest2task([*map(str, arguments), "--no-reports"]):
        raise SystemExit(status)


def group(cohorts: Cohorts, name: str, *options: object) -> Path:
    output, maps = cohorts.work / f"{name}-output", cohorts.folder(name) / "statmaps"
    run(cohorts.rest(name), output, "group", "-d", f"statmaps={maps}", *options)
    return output


def scored(cohorts: Cohorts, name: str, output: Path, method: str) -> dict[str, dict[str, float]]:
    return json.loads(script("cohort/score.py", cohorts.folder(name), output, method))


def headline(cohorts: Cohorts) -> pd.DataFrame:
    """Each method on each cohort, with default options."""
    rows = {}
    for name in ("mdtb", "hcp30", "simulated", "null", "cifti"):
        output = group(cohorts, name, "--method", "ensemble", "conntask")
        overall = pd.read_csv(output / "group" / "overall.tsv", sep="\t", index_col="method")
        for method in ("ensemble", "conntask"):
            for label, figures in scored(cohorts, name, output, method).items():
                rows[name, label] = figures | {"coverage_90": overall["coverage_90"].get(label)}
    return pd.DataFrame(rows).T


def curves(cohorts: Cohorts) -> pd.DataFrame:
    """Accuracy against training size and rest length."""
    outputs = {name: group(cohorts, name, "--curves") for name in ("hcp30", "simulated")}
    return pd.concat(
        {name: pd.read_csv(out / "group/curves.tsv", sep="\t") for name, out in outputs.items()}
    )


def tailoring(cohorts: Cohorts) -> pd.DataFrame:
    """For each fifth of a real cohort, tailor the mean map of the other four fifths."""
    rows = {}
    for name in REAL:
        output, truth = cohorts.work / f"{name}-tailored", cohorts.folder(name) / "truth/truth.npz"
        shutil.rmtree(output, ignore_errors=True)
        people = np.load(truth)["subjects"]
        folds = pd.Series(
            np.arange(len(people)) % 5, pd.Index(people, name="participant_id"), name="fold"
        )
        for fold in range(5):
            maps = _mean_maps(cohorts, name, folds.index[folds != fold])
            labels = folds.index[folds == fold]
            run(
                cohorts.rest(name),
                output,
                "participant",
                "--participant-label",
                *labels,
                "--group-map",
                *maps,
            )
        (output / "group").mkdir()
        folds.to_csv(output / "group" / "folds.tsv", sep="\t")
        rows |= {
            (name, label): row for label, row in scored(cohorts, name, output, "tailored").items()
        }
    return pd.DataFrame(rows).T


def _mean_maps(cohorts: Cohorts, name: str, people: pd.Index) -> list[Path]:
    by_name: dict[str, list[Path]] = {}
    for person in people:
        for path in (cohorts.folder(name) / "statmaps" / person / "func").iterdir():
            parts = (part for part in path.name.split("_") if not part.startswith(("sub-", "run-")))
            by_name.setdefault("_".join(parts), []).append(path)
    for file, paths in by_name.items():
        maps = np.ma.masked_invalid([nib.load(path).get_fdata() for path in paths])
        first, mean = nib.load(paths[0]), maps.mean(0).filled(np.nan)
        if isinstance(first, nib.Cifti2Image):
            nib.save(nib.Cifti2Image(mean, first.header, first.nifti_header), cohorts.work / file)
        else:
            nib.save(nib.Nifti1Image(mean, first.affine), cohorts.work / file)
    return [cohorts.work / file for file in by_name]


CASES = {
    case.__name__: case
    for case in (
        headline,
        tailoring,
        halves,
        curves,
        ablation,
        cells,
        experiments.shared_basis,
        experiments.adaptation,
    )
}


def main() -> None:
    run_cases("accuracy", __doc__, CASES, Cohorts)
