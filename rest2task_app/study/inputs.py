"""The input folders of one call, and which of their subjects and files it selects."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids.datasets import Datasets, locate, subjects
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.manifest import listed_maps
from rest2task_app.bids.manifest_paths import listed_subjects
from rest2task_app.bids.manifest_runs import ListedSubject
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.statmaps import find_map_files
from rest2task_app.errors import InputError
from rest2task_app.settings import InputSettings


@dataclass(frozen=True)
class Inputs:
    """Where a call reads. It lists no file, so it is small enough to send to workers."""

    datasets: Datasets
    filters: Filters
    participants: tuple[str, ...]  # none: all
    space: str | None  # as `--space` gives it

    @classmethod
    def of(cls, settings: InputSettings, written: Iterable[Path] = ()) -> "Inputs":
        """Find the folders, and refuse those to be `written` that lie inside one."""
        datasets = locate(settings, written)
        return cls(datasets, Filters.of(settings), settings.participants, settings.space)

    def subjects(self) -> list[SubjectFiles]:
        """List each selected subject's preprocessed files. No other subject's folder is opened."""
        root = self.datasets.preprocessed
        if not (labels := sorted(set(self.participants) or self._with_runs())):
            raise InputError(
                f"{root} has no sub-* folder. Give fMRIPrep's output folder as BIDS_DIR, "
                "or name it with -d fmriprep=DIR."
            )
        return list(map(self.files_of, labels))

    def files_of(self, subject: str) -> SubjectFiles:
        """List one subject's preprocessed files, from their folder or the manifest."""
        kind = ListedSubject if self.datasets.manifest else SubjectFiles
        return kind.read(self.datasets, subject)

    def maps_of(self, subject: str, source: Path) -> list[BidsFile]:
        """Find a subject's selected task maps, in a folder or the manifest."""
        if (manifest := self.datasets.manifest) and source == manifest.path:
            return [m for m in listed_maps(manifest, subject) if self.filters.keeps(m, "statmap")]
        return find_map_files(source, subject, self.filters)

    def labels(self) -> list[str]:
        """List the selected subjects, with those who have task maps and no runs."""
        if self.participants:
            return sorted(set(self.participants))
        statmaps = self.datasets.statmaps
        return sorted({*self._with_runs(), *(subjects(statmaps) if statmaps else ())})

    def _with_runs(self) -> list[str]:
        manifest = self.datasets.manifest
        return listed_subjects(manifest) if manifest else subjects(self.datasets.preprocessed)


@dataclass(frozen=True)
class Exclusion:
    """A subject, or one of their sessions, that cannot be used."""

    subject: str
    session: str | None
    reason: str

    def __str__(self) -> str:
        return f"{session_label(self.subject, self.session)}: {self.reason}"


def session_label(subject: str, session: str | None) -> str:
    """Name a session as messages and reports do."""
    return f"sub-{subject}" + (f" ses-{session}" if session else "")
