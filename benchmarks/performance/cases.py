"""Measure the figures of docs/validation/performance.md. Run it on an idle machine."""

import argparse
import compileall
import platform
from importlib.metadata import version
from pathlib import Path

import psutil

import rest2task_app
from benchmarks.performance import comparisons, release, scaling
from benchmarks.performance.bench import Bench
from rest2task_app.runtime.pool import cores_given

CASES = (
    *(release.study, release.patient, comparisons.conntask),
    *(scaling.shape, scaling.people, scaling.biobank),
    *(comparisons.startup, comparisons.finding, comparisons.reading, comparisons.reading_float),
    *(comparisons.decompressing, comparisons.full_2mm, comparisons.predicting),
)


def main() -> None:
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)} (default: all)")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[1] / "work")
    parser.add_argument("--repeats", type=int, default=3, help="of the short commands")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(cases):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")

    # As pip does when it installs a package, so that no command is timed compiling.
    compileall.compile_dir(Path(rest2task_app.__file__).parent, quiet=1)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "nilearn", "isal"))
    memory = psutil.virtual_memory().total / 1e9
    print(
        f"{cores_given()} cores, {memory:.0f} GB, Python {platform.python_version()}, {libraries}"
    )
    for name in given.cases or cases:
        print(name, flush=True)
        for what, value in cases[name](Bench(given.work.absolute(), given.repeats)):
            print(f"  {what}: {value:.4g}", flush=True)
