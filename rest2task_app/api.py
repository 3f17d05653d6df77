"""Train, load and predict from Python. See docs/api.md.

Keywords are the options of the `rest2task` command and go through its parser, so a call is
checked as the command is, and writes the same files.
"""

import argparse
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import nibabel as nib
import pandas as pd

from rest2task_app.bids.datasets import locate, subjects
from rest2task_app.bids.names import BidsFile, find
from rest2task_app.bids.sidecars import read_json
from rest2task_app.cli.parser import build_parser
from rest2task_app.errors import InputError, ResourceError, UsageError
from rest2task_app.models.bundle import CARD, load_bundle
from rest2task_app.models.card import Card, Score
from rest2task_app.options import to_settings
from rest2task_app.settings import Settings
from rest2task_app.workflows.run import run

__all__ = ["InputError", "Model", "Prediction", "ResourceError", "UsageError", "load", "train"]

Folder = str | os.PathLike[str]
COMMAND_ONLY = (
    "steps",
    "model",
    "group_map",
    "dry_run",
    "verbose",
    "help",
    "version",
    "bids_exec_spec",
)


@dataclass(frozen=True)
class Prediction:
    """One predicted map of one visit. Its files are read when they are asked for."""

    subject: str
    session: str | None
    task: str
    contrast: str
    space: str
    path: Path = field(repr=False)

    @property
    def image(self) -> Any:
        """The map, as a nibabel image."""
        return nib.load(self.path)

    @property
    def sd(self) -> Any:
        """The standard deviation of its error against one measured run, as a nibabel image."""
        start, _, end = self.path.name.rpartition("_stat-")
        return nib.load(self.path.with_name(f"{start}_stat-sd_{end.partition('_')[2]}"))

    @property
    def sidecar(self) -> dict[str, Any]:
        """Its sources, model, verdict and laterality."""
        return read_json(self.path.with_name(f"{self.path.name.partition('.')[0]}.json"))


@dataclass(frozen=True)
class Model:
    """A trained model's folder, and what its `model.json` says."""

    path: Path
    card: Card = field(repr=False)

    @property
    def scores(self) -> pd.DataFrame:
        """Cross-validated scores by method and contrast; no rows if it was never evaluated."""
        scores = self.card.cross_validation.scores if self.card.cross_validation else []
        return pd.DataFrame([s.model_dump() for s in scores], columns=list(Score.model_fields))

    def predict(self, bids_dir: Folder, output_dir: Folder, **options: Any) -> list[Prediction]:
        """Run the participant level, and return the maps of the people and sessions asked for."""
        settings = _settings(bids_dir, output_dir, "participant", options, model=self.path)
        if load(self.path).card.id != self.card.id:
            raise UsageError(f"{self.path} now holds another model. Load it again.")
        run(settings)
        found = (
            _prediction(file)
            for subject in subjects(locate(settings).preprocessed, settings.participants)
            for file in find(settings.output_dir / f"sub-{subject}", r"_statmap\..*nii")
            if file.get("desc") == self.card.method and file.get("stat") != "sd"
        )
        return [p for p in found if self._made(p, settings)]

    def _made(self, prediction: Prediction, settings: Settings) -> bool:
        """The folder may hold other sessions and other models' maps as well."""
        if settings.sessions and prediction.session not in settings.sessions:
            return False
        about = prediction.sidecar
        return bool(about["OutOfFold"] or about["Model"]["Id"] == self.card.id)


def train(
    bids_dir: Folder,
    output_dir: Folder,
    *,
    method: str = Settings.methods[0],
    evaluate: bool = True,
    **options: Any,
) -> Model:
    """Run the group level for one method, cross-validate it unless told not to, and return it."""
    if not isinstance(method, str):
        raise UsageError("train takes one method. Call it once for each.")
    steps = ["train", "evaluate"] if evaluate else ["train"]
    run(settings := _settings(bids_dir, output_dir, "group", options, method=method, steps=steps))
    return load(settings.output_dir / "models" / method)


def load(folder: Folder) -> Model:
    """Open a model's folder, such as OUTPUT_DIR/models/ensemble, and check that it is whole."""
    path = Path(folder).expanduser().absolute()
    return Model(path.parent if path.name == CARD else path, load_bundle(path).card)


def _settings(
    bids_dir: Folder, output_dir: Folder, level: str, options: dict[str, Any], **fixed: Any
) -> Settings:
    if refused := [name for name in COMMAND_ONLY if name in options]:
        raise UsageError(f"{', '.join(refused)}: this is an option of the command only.")
    folders = [str(Path(folder).expanduser().absolute()) for folder in (bids_dir, output_dir)]
    words = [word for name, value in (options | fixed).items() for word in _option(name, value)]
    return to_settings(_raising(build_parser()).parse_args([*folders, level, *words]))


def _raising(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """argparse ends the process on a wrong call, even with `exit_on_error=False`."""

    def error(message: str) -> NoReturn:
        raise UsageError(message)

    parser.error = error  # type: ignore[method-assign]
    return parser


def _option(name: str, value: Any) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, Mapping):
        yield from (f"{flag}={key}={item}" for key, item in value.items())
    elif pd.api.types.is_list_like(value):
        if not (items := list(value)):  # no labels would mean everybody
            raise UsageError(f"{name} is empty. Give a value, or leave it out.")
        yield from (f"{flag}={_word(item)}" for item in items)
    elif value is True:
        yield flag
    elif value is not None and value is not False:
        yield f"{flag}={_word(value)}"


def _word(value: Any) -> str:
    """With a leading ~ expanded, as a shell would have done."""
    return os.path.expanduser(str(value))  # noqa: PTH111 - not every value is a path


def _prediction(file: BidsFile) -> Prediction:
    subject, task, contrast, space = (
        str(file.get(name)) for name in ("subject", "task", "contrast", "space")
    )
    return Prediction(subject, file.get("session"), task, contrast, space, file.path)
