"""Write the `glm` step's maps and designs, and remove those that they outdate."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rest2task_app.bids.measured import STATS, RunEntities, glm_sidecar
from rest2task_app.bids.names import parse, sidecar_of
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.statmaps import write_map
from rest2task_app.derivatives.folder import GENERATED_BY, Outputs
from rest2task_app.runtime.atomic import write_json, write_with_sidecar
from rest2task_app.signal.glm import Estimate
from rest2task_app.study.task_runs import RunModel, TaskModel

MEANINGS = {
    "z": "The contrast's t statistic, as a z score.",
    "effect": "The contrast's effect, in percent of the mean signal.",
    "variance": "The variance of the contrast's effect.",
}
# The entities of a run or pool, a contrast's name, the runs that have it, and its estimate.
Measurement = tuple[RunEntities, str, list[RunModel], Estimate]


def is_measured(outputs: Outputs, task: TaskModel, level: str) -> bool:
    """Whether a task's outputs are there, from these inputs. The participant level claims them."""
    result = outputs.record.current(_name(task), task.digest)
    if result and level == "participant" and result.notes["level"] == "group":
        for path in _files(task):
            write_json(sidecar_of(path), glm_sidecar(parse(path)) | {"AnalysisLevel": level})
        _record(outputs, task, level)
    return bool(result)


def write_task(
    outputs: Outputs, task: TaskModel, measurements: Iterable[Measurement], level: str
) -> None:
    """Write the designs and maps of one task of one session."""
    about = GENERATED_BY | {
        "AnalysisLevel": level,
        "FirstLevel": task.recipe.about,
        "RunsLeftOut": {outputs.uri(run.path): why for run, why in task.left_out.items()},
        "Digest": task.digest,
    }
    for run in task.runs:
        _write_design(outputs, task.names.design(run.entities), run, about)
    for entities, name, runs, estimate in measurements:
        sidecar, grid = about | _map_sidecar(outputs, name, runs, estimate), estimate.grid
        for stat in STATS:
            path, values = (
                task.names.statmap(entities, name, stat, grid.extension),
                getattr(estimate, stat),
            )
            write_map(path, grid, values, name, {"Description": MEANINGS[stat]} | sidecar)
    _record(outputs, task, level)


def remove_outdated(task: TaskModel, subject: SubjectFiles) -> None:
    """Remove this step's earlier outputs of a task, but for runs that were only filtered out."""
    current = set(_files(task))
    chosen = [*task.left_out, *(run.files.bold for run in task.runs)]
    series = {file.acquisition for file in subject.files if file.get("suffix") == "bold"}
    filtered_out = series - {file.acquisition for file in chosen}
    for file in task.names.present():
        about = {} if file.path in current else glm_sidecar(file)
        if about and not (
            file.acquisition in filtered_out and about["FirstLevel"] == task.recipe.about
        ):
            file.path.unlink()
            sidecar_of(file.path).unlink()


def _name(task: TaskModel) -> str:
    return f"sub-{task.names.subject}/{task.names.design(()).stem}"


def _files(task: TaskModel) -> list[Path]:
    return [*task.maps(), *(task.names.design(run.entities) for run in task.runs)]


def _record(outputs: Outputs, task: TaskModel, level: str) -> None:
    files = _files(task)
    outputs.record.add(_name(task), task.digest, [*files, *map(sidecar_of, files)], level=level)


def _map_sidecar(
    outputs: Outputs, name: str, runs: Sequence[RunModel], estimate: Estimate
) -> dict[str, Any]:
    uri, lattice_id = outputs.uri, estimate.grid.lattice_id
    return {
        "Sources": list(dict.fromkeys(uri(path) for run in runs for path in run.sources)),
        "Contrast": name,
        "DegreesOfFreedom": estimate.dof,
        "NuisanceRegressors": list(dict.fromkeys(name for run in runs for name in run.nuisance)),
        "Resampled": [uri(r.image.path) for r in runs if r.image.grid.lattice_id != lattice_id],
    }


def _write_design(outputs: Outputs, path: Path, run: RunModel, about: dict[str, Any]) -> None:
    matrix = run.design.matrix
    sidecar = {name: {"Description": _meaning(run, name)} for name in matrix} | about
    sidecar |= {
        "Sources": [outputs.uri(source) for source in run.sources],
        "StartTime": run.start,
        "FrameTimes": matrix.index.to_numpy().round(6).tolist(),
        "CensoredFrames": (~run.kept).nonzero()[0].tolist(),
        "NuisanceRegressors": run.nuisance,
        "Contrasts": {
            name: {term: float(w) for term, w in zip(matrix, weights, strict=True) if w}
            for name, weights in run.contrasts.items()
        },
        "Notes": run.notes,
    }
    text = matrix.to_csv(sep="\t", index=False, float_format="%.8g", lineterminator="\n")
    write_with_sidecar(path, text.encode(), sidecar_of(path), sidecar)


def _meaning(run: RunModel, name: str) -> str:
    if name in run.responses:
        response = run.responses[name]
        return (
            f"Events, convolved with the response '{response}'"
            if response
            else "Events, as they are"
        )
    if name.rpartition("_")[0] in run.responses:
        return "Events, convolved with a derivative of the response"
    return "A confound" if name in run.nuisance else "Drift, or the constant"
