"""The command of a benchmark that has several cases, each of which gives a table."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd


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
