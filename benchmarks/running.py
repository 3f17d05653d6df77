"""The command of a benchmark that has several cases, each of which gives a table."""

import argparse
import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from rest2task_app.cli.main import main


def command(*words: object) -> None:
    """Run `rest2task` in this process, quietly and without reports."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = main([*map(str, words), "--no-reports", "--nprocs", "1"])
    assert status == 0, errors.getvalue()


def run_cases(
    name: str,
    about: str,
    cases: Mapping[str, Callable[[Any], pd.DataFrame]],
    opened: Callable[[Path], Any] = Path,
) -> None:
    """Each case is given its work folder, as `opened` makes it."""
    parser = argparse.ArgumentParser(description=about)
    known = ", ".join(cases)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {known} (default: all)")
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work" / name)
    given = parser.parse_args()
    if unknown := set(given.cases) - set(cases):
        parser.error(f"{', '.join(unknown)} is none of {known}")
    given.work.mkdir(parents=True, exist_ok=True)
    for chosen in given.cases or cases:
        print(f"\n{chosen}", flush=True)
        table = cases[chosen](opened(given.work.absolute()))
        print(table.to_string(float_format="{:.4f}".format), flush=True)
