"""What the performance cases share: a work folder, and timed calls of the command."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from benchmarks.meter import Usage, measure

Figures: TypeAlias = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Bench:
    work: Path
    repeats: int  # of the commands that take seconds

    def output(self, name: str) -> Path:
        return self.work / "runs" / name

    def fresh(self, name: str) -> Path:
        shutil.rmtree(folder := self.output(name), ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def repeated(self, label: str, run: Callable[[], Usage]) -> Usage:
        """Return the run of median time."""
        usages = sorted((run() for _ in range(self.repeats)), key=lambda usage: usage.cpu_seconds)
        return shown(label, usages[len(usages) // 2])


def rest2task(
    *arguments: object,
    cores: int = 1,
    reports: bool = False,
    source: Path | None = None,
    module: str = "rest2task_app",
) -> Usage:
    """Run the command, from this checkout or from the package in a `source` folder."""
    options = ("--device", "cpu", "--nprocs", cores, *([] if reports else ["--no-reports"]))
    return measure(module, *arguments, *options, cores=cores, folder=source)


def group_arguments(
    study: Path, output: Path, rest: str = "fmriprep", maps: str = "statmaps"
) -> tuple[object, ...]:
    return study / rest, output, "group", "-d", f"statmaps={study / maps}"


def preload(*folders: Path) -> None:
    """Read the input once, so that neither side of a ratio pays for fetching it for the other."""
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            while file.read(2**20):
                pass


def ratio(first: Usage, second: Usage) -> float:
    return first.cpu_seconds / second.cpu_seconds


def shown(label: str, usage: Usage) -> Usage:
    print(f"  {label}: {usage}", flush=True)
    return usage
