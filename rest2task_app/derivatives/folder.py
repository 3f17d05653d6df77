"""The names of outputs, and the files that make a folder a BIDS derivative."""

import itertools
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isal import igzip

from rest2task_app import __version__
from rest2task_app.arrays import Array
from rest2task_app.bids.datasets import DESCRIPTION, Datasets, description, generators
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.errors import UsageError
from rest2task_app.runtime.atomic import sweep, write_json, write_text, write_with_sidecar
from rest2task_app.signal.grid import Grid

NAME = "rest2task"
IGNORED = (
    "*.html",
    "*_statmap.*",
    "*_design.*",
    "*_peaks.*",
    "figures",
    "log",
    "logs",
    "group",
    "models",
)
README = """\
This dataset was written by rest2task, which predicts task-fMRI activation maps from resting fMRI.

- sub-*/: activation maps. `desc-` names the method that predicted a map, or is `measured` for a
  map computed from task runs. `stat-sd` is a prediction's uncertainty.
- sub-*.html and group.html: reports, which open offline in any browser.
- group/: the tables of an evaluation and of the analyses, each with a JSON file that describes
  its columns, and the analyses' maps.
- models/: trained models.
- logs/CITATION.md: a description of the methods, with references.
- .cache/, if present: intermediate data of each person. Delete it before sharing this folder.
"""


@dataclass(frozen=True)
class Outputs:
    root: Path
    datasets: Datasets

    @property
    def group(self) -> Path:
        return self.root / "group"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def citation(self) -> Path:
        return self.root / "logs" / "CITATION.md"

    def report(self, subject: str | None = None) -> Path:
        return self.root / (f"sub-{subject}.html" if subject else "group.html")

    def stem(self, subject: str, session: str | None, rest: str) -> Path:
        """A file of a visit, from the part of its name that follows the visit's own entities."""
        visit = session_parts(subject, session)
        return self.root.joinpath(*visit, "func", "_".join([*visit, rest]))

    def statmap(
        self,
        subject: str,
        session: str | None,
        space: Space,
        contrast: Contrast,
        desc: str,
        run: str = "",
    ) -> Path:
        """A map's path without its extension. `run` holds the entities that follow the task."""
        source = "_".join(filter(None, (f"task-{contrast.task}", run, space.entities)))
        return self.stem(
            subject,
            session,
            f"{source}_contrast-{contrast.name}_stat-{contrast.stat}_desc-{desc}_statmap",
        )

    def uri(self, path: Path) -> str:
        """A BIDS URI for a file of a known dataset; otherwise only its name."""
        absolute = path.parent.resolve() / path.name
        for name, root in self._roots:
            for spelling in (path, absolute):
                if spelling.is_relative_to(root):
                    return f"bids:{name}:{spelling.relative_to(root).as_posix()}"
        return path.name

    def check(self) -> None:
        check_owner(self.root, NAME)

    def describe(self) -> None:
        """Write the top-level files, keeping what earlier runs and the user put there."""
        self.check()
        earlier = description(self.root)
        links = self._links()
        about = {"Name": "Task activation maps predicted from rest", **earlier} | {
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": NAME, "Version": __version__}],
            "SourceDatasets": [{"URL": f"bids:{name}:"} for name in links],
            "DatasetLinks": links,
            "Simulated": bool(earlier.get("Simulated")) or self.datasets.simulated,
        }
        if about != earlier:
            write_json(self.root / DESCRIPTION, about)
        for name, text in (("README", README), (".bidsignore", "\n".join(IGNORED) + "\n")):
            if not (self.root / name).exists():
                write_text(self.root / name, text)

    @cached_property
    def _roots(self) -> list[tuple[str, Path]]:
        """Each dataset's name and folder, the innermost first."""
        links = self._links() | {"": "."}
        roots = ((name, (self.root / link).resolve()) for name, link in links.items())
        return sorted(roots, key=lambda item: -len(item[1].parts))

    def _links(self) -> dict[str, str]:
        """Relative paths of all source datasets. A name that earlier maps cite is never rebound."""
        links = dict(description(self.root).get("DatasetLinks", {}))
        for kind, root in self.datasets.by_name.items():
            link = Path(os.path.relpath(root, self.root.resolve())).as_posix()
            names = (f"{kind}{number if number > 1 else ''}" for number in itertools.count(1))
            links[next(name for name in names if links.get(name, link) == link)] = link
        return links


def check_owner(root: Path, tool: str) -> None:
    """Refuse an output folder that belongs to another tool."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. OUTPUT_DIR must be a folder.")
    if description(root) and tool not in generators(root):
        raise UsageError(f"{root} already holds another dataset. Choose a new OUTPUT_DIR.")


def session_parts(subject: str, session: str | None) -> list[str]:
    """A visit's folders, which also start its files' names."""
    return [f"sub-{subject}", *([f"ses-{session}"] if session else [])]


def map_path(stem: Path, grid: Grid) -> Path:
    return stem.with_name(stem.name + grid.extension)


def write_map(stem: Path, grid: Grid, values: Array, name: str, sidecar: dict[str, Any]) -> None:
    content, path = grid.encode(values, name), map_path(stem, grid)
    if path.suffix == ".gz":
        content = igzip.compress(content, compresslevel=1, mtime=0)
    sweep(stem.parent)
    write_with_sidecar(path, content, stem.with_suffix(".json"), sidecar)


def read_sidecar(stem: Path, grid: Grid) -> dict[str, Any]:
    """The sidecar of a finished map, or nothing."""
    sidecar = stem.with_suffix(".json")
    return read_json(sidecar) if sidecar.exists() and map_path(stem, grid).exists() else {}
