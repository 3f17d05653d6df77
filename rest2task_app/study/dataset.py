"""What every step needs to know about one call. It is small, so it travels to workers."""

from dataclasses import dataclass

from rest2task_app.bids.datasets import Datasets, locate
from rest2task_app.bids.filters import Filters
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.runtime.cache import GB, Cache
from rest2task_app.settings import Settings


@dataclass(frozen=True)
class Job:
    settings: Settings
    datasets: Datasets
    filters: Filters

    @classmethod
    def of(cls, settings: Settings) -> "Job":
        job = cls(settings, locate(settings), Filters.of(settings))
        job.outputs.check()
        return job

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.settings.output_dir, self.datasets)

    @property
    def cache(self) -> Cache:
        return Cache(self.settings.cache_dir, self.settings.resources.cache_gb * GB)


@dataclass(frozen=True)
class Exclusion:
    """A person, or one of their sessions, that cannot be used."""

    subject: str
    session: str | None
    reason: str

    def __str__(self) -> str:
        return f"{session_label(self.subject, self.session)}: {self.reason}"


def session_label(subject: str, session: str | None) -> str:
    return f"sub-{subject}" + (f" ses-{session}" if session else "")
