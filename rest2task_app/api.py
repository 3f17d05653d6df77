"""Train, load and predict from Python, on BIDS folders or with `RestToTask` on arrays and images.

Keywords are the options of the `rest2task` command, and are checked as they are. See
docs/guide/python.md. docs/reference/api.md is generated from the docstrings.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import pandas as pd

from rest2task_app.arguments import to_settings
from rest2task_app.bids import sidecars
from rest2task_app.bids.names import BidsFile, find, sidecar_of, uncertainty_of
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.predicted_maps import read_predictions
from rest2task_app.errors import InputError, ResourceError, UsageError
from rest2task_app.estimator import RestToTask
from rest2task_app.models.bundle import CARD, load_bundle
from rest2task_app.models.card import Card, Score
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Settings
from rest2task_app.signal.matrices import Hemispheres
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.map_array import Maps, read_array
from rest2task_app.study.map_sets import survey_maps
from rest2task_app.workflows.run import run

__all__ = ["Maps", "Model", "Prediction", "RestToTask", "load", "load_maps", "train"]
__all__ += ["InputError", "ResourceError", "UsageError"]

Folder = str | os.PathLike[str]
COMMAND_ONLY = ("steps", "model", "group_map", "function", "dry_run", "verbose")
CHOOSING_MAPS = (
    *("participant_label", "session_label", "bids_filter_file", "derivatives", "manifest"),
    *("space", "contrast", "nprocs"),
)


@dataclass(frozen=True)
class Prediction:
    """One predicted map of one session. Its files are read when they are asked for.

    Attributes
    ----------
    subject, session, task, contrast, space
        Which map it is, by the labels in its file name.
    path
        Its file.
    """

    subject: str
    session: str | None
    task: str
    contrast: str
    space: str
    path: Path = field(repr=False)

    @property
    def image(self) -> Any:
        """The map as a nibabel image, NaN where there is no signal. A surface has `left` and `right`."""
        return _load(self.path)

    @property
    def sd(self) -> Any:
        """The standard deviation of its error against one measured run, as a nibabel image."""
        return _load(uncertainty_of(self.path))

    @property
    def sidecar(self) -> dict[str, Any]:
        """Its sources, model, verdict and laterality."""
        return sidecars.read_json(sidecar_of(self.path))


@dataclass(frozen=True)
class Model:
    """A trained model, as `train` and `load` return it.

    Attributes
    ----------
    path
        Its folder.
    card
        Its `model.json`, with the keys as attributes.
    """

    path: Path
    card: Card = field(repr=False)

    @property
    def scores(self) -> pd.DataFrame:
        """Cross-validated scores by method and contrast; no rows if it was never evaluated."""
        scores = self.card.cross_validation.scores if self.card.cross_validation else []
        return pd.DataFrame([s.model_dump() for s in scores], columns=list(Score.model_fields))

    def predict(self, bids_dir: Folder, output_dir: Folder, **options: Any) -> list[Prediction]:
        """Run the participant level, and return a map for each session, contrast and space.

        The arguments are those of `train`. If somebody is refused, the others' maps are written
        before `InputError` is raised.
        """
        settings = _settings(bids_dir, output_dir, "participant", options, model=self.path)
        if load(self.path).card.id != self.card.id:
            raise UsageError(f"{self.path} now holds another model. Load it again.")
        run(settings)
        written = (
            _prediction(file)
            for subject in Inputs.of(settings.inputs).labels()
            for file in find(settings.output_dir / f"sub-{subject}", r"_statmap\..*[gn]ii")
            if file.get("desc") == self.card.method and file.get("stat") != "sd"
        )
        return [p for p in written if self._made(p, settings)]

    def _made(self, prediction: Prediction, settings: Settings) -> bool:
        """The folder may hold other sessions and other models' maps as well."""
        if settings.inputs.sessions and prediction.session not in settings.inputs.sessions:
            return False
        about = prediction.sidecar
        return bool(about["OutOfFold"] or about["Model"]["Id"] == self.card.id)


def train(
    bids_dir: Folder,
    output_dir: Folder,
    *,
    method: str = "ensemble",
    evaluate: bool = True,
    **options: Any,
) -> Model:
    """Run the group level for one method, and return its model.

    Parameters
    ----------
    bids_dir
        fMRIPrep's or XCP-D's output, or the folder of a manifest's data.
    output_dir
        Where the model, the maps and the report go.
    method
        One name, as `--method` takes it.
    evaluate
        Whether to cross-validate as well.
    **options
        The command's options, with underscores, such as `folds=3` or `derivatives={"raw": "study"}`.
        `None` and `False` leave an option out, and an empty list is refused.
    """
    if not isinstance(method, str):
        raise UsageError("train takes one method. Call it once for each.")
    steps = ["train", "evaluate"] if evaluate else ["train"]
    settings = _settings(bids_dir, output_dir, "group", options, method=method, steps=steps)
    run(settings)
    return load(settings.output_dir / "models" / method)


def load(folder: Folder) -> Model:
    """Open a model's folder, such as OUTPUT_DIR/models/ensemble, and check that it is whole."""
    path = Path(folder).expanduser().absolute()
    return Model(path.parent if path.name == CARD else path, load_bundle(path).card)


def load_maps(
    bids_dir: Folder,
    output_dir: Folder,
    *,
    maps: str | None = None,
    least_share: float = 1.0,
    **options: Any,
) -> Maps:
    """Read the maps that `traits` and `fuse` would, as one array. Nothing is written.

    Runs and sessions are averaged, and participants who lack a contrast are left out. Reading takes
    twice the array's memory, so choose a `contrast` in a large study.

    Parameters
    ----------
    bids_dir
        The dataset, as for `train`.
    output_dir
        The folder that holds the predicted maps.
    maps
        `measured`, `tailored`, `seeded` or a method. It is needed only where there are several.
    least_share
        The share of participants who must have a value at a location. Below 1, the gaps are NaN.
    **options
        Any of `participant_label`, `session_label`, `bids_filter_file`, `derivatives`, `manifest`,
        `space`, `contrast` and `nprocs`.
    """
    if idle := sorted(options.keys() - CHOOSING_MAPS):
        raise UsageError(f"{', '.join(idle)}: load_maps takes only {', '.join(CHOOSING_MAPS)}.")
    if not 0 <= least_share <= 1:
        raise UsageError(f"least_share is {least_share}. Give a share from 0 to 1.")
    settings = _settings(bids_dir, output_dir, "group", options, steps="tables", maps=maps)
    inputs = Inputs.of(settings.inputs)
    outputs = Outputs(settings.output_dir, inputs.datasets)
    outputs.check()
    with Pool(settings.resources) as pool:
        predictions = read_predictions(inputs, outputs, pool)
        survey = survey_maps(inputs, outputs.root, predictions, settings.analysis)
        if len(survey.sets) > 1:
            names = ", ".join(map_set.name for map_set in survey.sets)
            raise UsageError(f"There are several kinds of map: {names}. Name one as maps.")
        return read_array(pool, survey.sets[0], survey.excluded, least_share)


def _settings(
    bids_dir: Folder, output_dir: Folder, level: str, options: dict[str, Any], **fixed: Any
) -> Settings:
    if refused := [name for name in COMMAND_ONLY if name in options]:
        raise UsageError(f"{', '.join(refused)}: this is an option of the command only.")
    return to_settings(bids_dir, output_dir, level, **options, **fixed)


def _load(path: Path) -> Any:
    return Hemispheres.load(path) if path.suffix == ".gii" else nib.load(path)


def _prediction(file: BidsFile) -> Prediction:
    subject, task, contrast, space = (
        str(file.get(name)) for name in ("subject", "task", "contrast", "space")
    )
    return Prediction(subject, file.get("session"), task, contrast, space, file.path)
