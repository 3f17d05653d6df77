"""The names of what an adaptive run leaves."""

from dataclasses import dataclass
from pathlib import Path

from rest2task_app import __version__
from rest2task_app.bids.datasets import DESCRIPTION, description
from rest2task_app.bids.names import output_path
from rest2task_app.runtime.atomic import write_json, write_text

NAME = "rest2task-adaptive"
LIVE = "live"
IGNORED = (LIVE, "group", "*.html", "*_timeseries.*", "*_tasks.*")


@dataclass(frozen=True)
class RunFiles:
    root: Path
    subject: str
    session: str | None
    task: str
    run: int

    @property
    def name(self) -> str:
        return self.events.name.removesuffix("_events.tsv")

    @property
    def live(self) -> Path:
        """The folder of the log, which the stimulus client reads and writes too."""
        return self.root / LIVE / self.name

    @property
    def log(self) -> Path:
        return self.live / "log.jsonl"

    @property
    def page(self) -> Path:
        """The operator's page as it was at the end."""
        return self.live / "operator.html"

    @property
    def layout(self) -> Path:
        return self.live / "layout.safetensors"

    @property
    def events(self) -> Path:
        return self._func("events", ".tsv")

    @property
    def series(self) -> Path:
        return self._func("timeseries", ".tsv", "networks")

    @property
    def estimate(self) -> Path:
        return self._func("tasks", ".tsv", "estimate")

    @property
    def bold(self) -> Path:
        return self._func("bold", ".nii", "preproc")

    @property
    def networks(self) -> Path:
        return self.live / "networks.nii.gz"

    def describe(self) -> None:
        if not description(self.root):
            about = {
                "Name": "Runs whose tasks were chosen during the scan",
                "BIDSVersion": "1.10.0",
                "DatasetType": "derivative",
                "GeneratedBy": [{"Name": NAME, "Version": __version__}],
            }
            write_text(self.root / ".bidsignore", "\n".join(IGNORED) + "\n")
            write_json(self.root / DESCRIPTION, about)

    def _func(self, suffix: str, extension: str, desc: str | None = None) -> Path:
        run = {"subject": self.subject, "session": self.session, "task": self.task, "run": self.run}
        return output_path(self.root, **run, desc=desc, suffix=suffix, extension=extension)


@dataclass(frozen=True)
class GroupFiles:
    root: Path
    task: str

    @property
    def report(self) -> Path:
        return self.root / f"task-{self.task}_group.html"

    def table(self, name: str) -> Path:
        return self.root / "group" / f"task-{self.task}_{name}.tsv"

    def map(self, test: str, stat: str) -> Path:
        name = f"task-{self.task}_stat-{stat}_desc-{test.replace('_', '')}_statmap.nii.gz"
        return self.root / "group" / name

    def clear_maps(self) -> None:
        """Those of an earlier analysis would pass for this one's, if this one makes none."""
        for path in (self.root / "group").glob(self.map("*", "*").name.replace(".nii.gz", ".*")):
            path.unlink()


def logs(root: Path) -> list[Path]:
    """List the logs of all runs in a folder."""
    return sorted(root.glob(f"{LIVE}/*/log.jsonl"))
