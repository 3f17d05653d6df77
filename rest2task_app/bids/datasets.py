"""Which folders hold the preprocessed runs, the raw dataset and the task maps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rest2task_app.bids import names, sidecars
from rest2task_app.errors import InputError, UsageError
from rest2task_app.settings import InputSettings

DESCRIPTION = "dataset_description.json"
PREPROCESSORS = (("fmriprep", "nibabies"), ("xcp",))  # in order of preference


@dataclass(frozen=True)
class Manifest:
    """The table that lists the files of a dataset that is not in BIDS."""

    path: Path
    root: Path  # BIDS_DIR
    participants: tuple[str, ...] = ()  # whose files are looked at; none: everybody's
    space: str | None = None  # of `--space`, for the rows that state none


@dataclass(frozen=True)
class Datasets:
    """The input folders of a call."""

    preprocessed: Path
    raw: Path | None = None
    statmaps: Path | None = None
    manifest: Manifest | None = field(default=None, repr=False)  # other rows change no result

    @property
    def runs_source(self) -> Path:
        """The folder or the manifest that the runs are found by."""
        return self.manifest.path if self.manifest else self.preprocessed

    @property
    def maps_source(self) -> Path:
        """The folder or the manifest that given task maps are found by."""
        return self.statmaps or self.runs_source

    @property
    def by_name(self) -> dict[str, Path]:
        runs = "data" if self.manifest else "fmriprep"
        named = {runs: self.preprocessed, "raw": self.raw, "statmaps": self.statmaps}
        return {name: root for name, root in named.items() if root}

    @property
    def metadata_roots(self) -> tuple[Path, ...]:
        """Where sidecars and events are sought; later ones win."""
        return (self.raw, self.preprocessed) if self.raw else (self.preprocessed,)

    @property
    def simulated(self) -> bool:
        return any(_simulated(root) for root in self.by_name.values())


def locate(settings: InputSettings, written: Iterable[Path] = ()) -> Datasets:
    """Find the input folders, and refuse those to be `written` that lie inside one."""
    given = {name: path.resolve() for name, path in settings.derivatives}
    root = settings.bids_dir.resolve()
    for folder in (root, *given.values()):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. Check the path, and any container mounts.")
    if table := settings.manifest:
        table = table.parent.resolve() / table.name
        manifest = Manifest(table, root, settings.participants, settings.space)
        datasets = Datasets(root, given.get("raw"), given.get("statmaps"), manifest)
    else:
        preprocessed = given.get("fmriprep") or _preprocessed(root)
        raw = given.get("raw") or _raw(root, preprocessed)
        datasets = Datasets(preprocessed, raw, given.get("statmaps"))
    for folder in written:
        _check_apart(folder.resolve(), root, datasets)
    return datasets


def check_owner(root: Path, tool: str) -> None:
    """Refuse an output folder that belongs to another tool."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. OUTPUT_DIR must be a folder.")
    if description(root) and tool not in generators(root):
        raise UsageError(f"{root} already holds another dataset. Choose a new OUTPUT_DIR.")


def subjects(root: Path, wanted: Iterable[str] = ()) -> list[str]:
    """List participant labels that have a folder. With `wanted`, no other folder is listed."""
    if labels := sorted(set(wanted)):
        return [label for label in labels if subject_folders(root, label)]
    folders = [*root.glob("sub-*/"), *root.glob("node-*/sub-*/")]
    return sorted({folder.name.removeprefix("sub-") for folder in folders})


def subject_folders(root: Path, label: str) -> list[Path]:
    """List a subject's folders. FitLins has one under each of its nodes."""
    nodes = names.children(root, "node-")
    return [folder for parent in (root, *nodes) if (folder := parent / f"sub-{label}").is_dir()]


def description(root: Path) -> dict[str, Any]:
    """Read a folder's `dataset_description.json`, or return nothing."""
    return sidecars.read_json(root / DESCRIPTION) if (root / DESCRIPTION).exists() else {}


def generators(root: Path) -> list[str]:
    """The names of the tools that wrote a dataset, in lower case."""
    about = description(root)
    entries = about.get("GeneratedBy") or about.get("PipelineDescription") or []
    listed = entries if isinstance(entries, list) else [entries]
    return [str(entry.get("Name", "")).lower() for entry in listed if isinstance(entry, dict)]


def _made_by(root: Path, tools: tuple[str, ...]) -> bool:
    """Only the first entry counts: XCP-D and others go on to list the fMRIPrep that they read."""
    try:
        return any(name.startswith(tools) for name in generators(root)[:1])
    except InputError:  # another tool's folder, whose description need not be sound
        return False


def _is_output_of(folder: Path, tools: tuple[str, ...]) -> bool:
    """A folder's name decides, unless its description names a preprocessor."""
    if _made_by(folder, sum(PREPROCESSORS, ())):
        return _made_by(folder, tools)
    return folder.name.lower().startswith(tools)


def _simulated(root: Path) -> bool:
    about = description(root)
    named = str(about.get("Name", "")).lower().startswith("simulated")
    real = any(name.startswith(sum(PREPROCESSORS, ())) for name in generators(root))
    return about.get("Simulated") is True or (named and bool(generators(root)) and not real)


def _preprocessed(root: Path) -> Path:
    """Raw datasets also name their generators, so only a preprocessor's name counts."""
    derived = description(root).get("DatasetType") == "derivative"
    if (derived or _made_by(root, sum(PREPROCESSORS, ()))) and subjects(root):
        return root
    nested = [
        *root.glob("derivatives/*/"),
        *root.glob("derivatives/*/fmriprep/"),
        *root.glob("fmriprep/"),
    ]
    for tools in PREPROCESSORS:
        candidates = [f for f in sorted(nested) if _is_output_of(f, tools) and subjects(f)]
        if len(candidates) > 1:
            raise InputError(
                f"{root} has several preprocessed datasets: {', '.join(map(str, candidates))}. "
                "Choose one with -d fmriprep=DIR."
            )
        if candidates:
            return candidates[0]
    return root


def _raw(root: Path, preprocessed: Path) -> Path | None:
    given = root if root != preprocessed else None
    if given and ((given / DESCRIPTION).exists() or subjects(given)):
        return given
    above = [parent.parent for parent in preprocessed.parents[:2] if parent.name == "derivatives"]
    nearby = (*above, preprocessed / "sourcedata" / "raw")
    return next((folder for folder in nearby if (folder / DESCRIPTION).exists()), given)


def _check_apart(folder: Path, root: Path, datasets: Datasets) -> None:
    """Inputs are never written to; only their `derivatives` folder may take the output."""
    for source in (root, *datasets.by_name.values()):
        written_here = source == datasets.statmaps and "rest2task" in generators(source)
        allowed = written_here or source / "derivatives" in folder.parents or not subjects(source)
        if folder.is_relative_to(source) and not allowed:
            raise UsageError(
                f"{folder} lies in the input dataset {source}, which is never written to. "
                f"Choose a folder elsewhere, such as {source.parent / 'rest2task'}."
            )
