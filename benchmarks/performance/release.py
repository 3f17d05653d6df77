"""This checkout against release 0.2.0, on a study of HCP's shape and on one patient."""

import shutil
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.meter import Usage
from benchmarks.performance import data
from benchmarks.performance.bench import (
    Bench,
    Figures,
    group_arguments,
    preload,
    ratio,
    rest2task,
    shown,
)


def study(bench: Bench) -> Figures:
    """This checkout runs before and after the release, as a machine's speed drifts."""
    people, versions = data.hcp_shaped(bench.work), _versions(bench)

    def run(name: str) -> Usage:
        arguments = group_arguments(people, bench.fresh(f"study-{name}"))
        preload(people)
        return shown(name, rest2task(*arguments, source=versions[name]))

    before, released, after = map(run, ("now", "0.2.0", "now"))
    yield "times faster", 2 * released.cpu_seconds / (before.cpu_seconds + after.cpu_seconds)
    for name in versions:
        output = bench.output(f"study-{name}")
        scores = pd.read_csv(output / "group" / "overall.tsv", sep="\t", index_col="method")
        for score in ("r", "individual_r", "coverage_90"):
            yield f"{name}: {score}", scores.loc["ensemble", score]
        for kind, pattern in (("cache", ".cache/needed/*"), ("output maps", "sub-*/func/*")):
            size = sum(path.stat().st_size for path in output.glob(pattern))
            yield f"{name}: {kind}, MB a person", size / data.HCP_PEOPLE / 1e6
        shutil.rmtree(output / ".cache")


def patient(bench: Bench) -> Figures:
    """Each version predicts with the model that it trained in `study`, and writes its report."""
    if not (bench.output("study-now") / "models").exists():
        list(study(bench))

    def predict(name: str, source: Path | None) -> Usage:
        model = bench.output(f"study-{name}") / "models" / "ensemble"
        places = data.hcp_shaped(bench.work) / "fmriprep", bench.fresh(f"patient-{name}")
        options = "--participant-label", "001", "--model", model
        preload(places[0] / "sub-001", model)
        return rest2task(*places, "participant", *options, reports=True, source=source)

    usages = [bench.repeated(v[0], partial(predict, *v)) for v in _versions(bench).items()]
    yield "times faster", ratio(*usages)


def _versions(bench: Bench) -> dict[str, Path | None]:
    return {"0.2.0": data.released(bench.work), "now": None}
