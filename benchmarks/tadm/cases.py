"""The figures of docs/validation/neural.md: `python -m benchmarks tadm [CASE ...]`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.cases import scored
from benchmarks.accuracy.experiments import Data
from benchmarks.cohorts import Cohorts
from benchmarks.meter import measure
from benchmarks.running import run_cases
from benchmarks.tadm import costs, experiments
from testdata.shared import script

STAGES = ("tadm", "tadmcgan")
UNGUARDED = "[tadm]\nshrink = false\n[tadmcgan.refiner]\nremainder = false\n"


def evaluated(
    cohorts: Cohorts, name: str, label: str, *options: object, methods: Sequence[str] = STAGES
) -> pd.DataFrame:
    """Run the group level on one core, and score its files with the independent scorer."""
    output, maps = cohorts.work / f"{name}-{label}", cohorts.folder(name) / "statmaps"
    shutil.rmtree(output, ignore_errors=True)
    command = (cohorts.rest(name), output, "group", "-d", f"statmaps={maps}", "--nprocs", 1)
    print(name, label, measure("rest2task_app", *command, "--method", *methods, *options))
    return scores(cohorts, name, output, methods)


def scores(cohorts: Cohorts, name: str, output: Path, methods: Sequence[str]) -> pd.DataFrame:
    overall = pd.read_csv(output / "group" / "overall.tsv", sep="\t", index_col="method")
    rows = {
        k: row for method in methods for k, row in scored(cohorts, name, output, method).items()
    }
    return pd.DataFrame(rows).T.join(overall.filter(regex="individual_r_|coverage_90"))


def paper(cohorts: Cohorts) -> pd.DataFrame:
    """The default preset on real people, and the same without shrinkage and remainder."""
    shared = ("-w", cohorts.work / "cache", "--no-reports")
    (config := cohorts.work / "unguarded.toml").write_text(UNGUARDED)
    return pd.concat(
        {
            "default": evaluated(cohorts, "hcp30", "paper", *shared, methods=(*STAGES, "ensemble")),
            "unguarded": evaluated(cohorts, "hcp30", "unguarded", *shared, "--config", config),
        }
    )


def quick(cohorts: Cohorts) -> pd.DataFrame:
    return evaluated(cohorts, "hcp30", "quick", "--preset", "quick", "--folds", 3)


def shared_encoder(cohorts: Cohorts) -> pd.DataFrame:
    """Train the quick encoder on everybody's rest, or on each fold's training people's alone."""
    data = Data.read(cohorts, "hcp30")
    tadm = {"method": "tadm", "preset": "quick"}
    shared = data.cross_validate(data.fit(**tadm))
    return pd.DataFrame({"shared": shared, "in fold": data.cross_validate(None, **tadm)}).T


def null(cohorts: Cohorts) -> pd.DataFrame:
    """25 people at 8 mm, so that each of five folds trains on 20."""
    name = "small-null"
    script("cohort/make_cohort.py", cohorts.work / name, "--subjects", 25, "--mm", 8, "--null")
    return evaluated(cohorts, name, "quick", "--preset", "quick", "--no-reports")


CASES = {
    case.__name__: case
    for case in (
        paper,
        quick,
        shared_encoder,
        null,
        experiments.spectra,
        costs.regressions,
        costs.person,
    )
}


def main() -> None:
    run_cases("tadm", __doc__, CASES, Cohorts)
