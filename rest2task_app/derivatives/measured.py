"""Fit the models of a visit's tasks, and write the maps and designs that are not there yet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rest2task_app import __version__
from rest2task_app.bids.measured import STATS, record_of, sidecar_of
from rest2task_app.bids.names import as_label, parse
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.derivatives.folder import NAME, write_map
from rest2task_app.runtime.atomic import write_json, write_with_sidecar
from rest2task_app.signal.glm import Estimate, fit_run, fixed_effects, read_smoothed
from rest2task_app.study.dataset import Job
from rest2task_app.study.task_runs import RunModel, TaskModel, usual_lattice

MEANINGS = {
    "z": "The contrast's t statistic, as a z score.",
    "effect": "The contrast's effect, in percent of the mean signal.",
    "variance": "The variance of the contrast's effect.",
}
Fits = dict[RunModel, dict[str, Estimate]]


def measure(job: Job, person: SubjectFiles, tasks: Sequence[TaskModel]) -> None:
    """Every run is fitted before anything is written, so a refused visit gets no map."""
    due = [task for task in tasks if task.runs and not _resume(job, task)]
    fits = {run: _fit(task, run) for task in due for run in task.runs}
    for task in filter(lambda task: task.runs, tasks):
        _remove_outdated(task, person)
    for task in due:
        about = _task_sidecar(job, task)
        for run in task.runs:
            _write_design(job, task, run, about)
        for label, name, runs, estimate in _estimates(task, fits):
            sidecar = about | _map_sidecar(job, name, runs, estimate)
            for stat in STATS:
                stem, values = (
                    task.names.statmap(label, as_label(name), stat),
                    getattr(estimate, stat),
                )
                write_map(
                    stem, estimate.grid, values, name, {"Description": MEANINGS[stat]} | sidecar
                )


def _outputs(task: TaskModel) -> list[Path]:
    return [*task.maps(), *(task.names.design(run.label) for run in task.runs)]


def _resume(job: Job, task: TaskModel) -> bool:
    """Whether all outputs are there, from these inputs. The participant level then claims them."""
    records = {path: record_of(parse(path)) if path.exists() else {} for path in _outputs(task)}
    if {record.get("Digest") for record in records.values()} != {task.key}:
        return False
    for path, record in records.items():
        if job.settings.level == "participant" and record["AnalysisLevel"] == "group":
            write_json(sidecar_of(path), record | {"AnalysisLevel": "participant"})
    return True


def _fit(task: TaskModel, run: RunModel) -> dict[str, Estimate]:
    fwhm = task.recipe.settings.smoothing_fwhm
    grid, series, usable = read_smoothed(run.image, run.files.mask, run.kept, fwhm)
    return fit_run(grid, series, usable, run.design, run.contrasts)


def _estimates(task: TaskModel, fits: Fits) -> Iterator[tuple[str, str, list[RunModel], Estimate]]:
    """Each contrast of each run and pool, from the runs that have it."""
    for label, runs in task.groups.items():
        lattice = usual_lattice(runs).grid
        for name in dict.fromkeys(name for run in runs for name in run.contrasts):
            own = [run for run in runs if name in run.contrasts]
            yield label, name, own, fixed_effects([fits[run][name] for run in own], lattice)


def _remove_outdated(task: TaskModel, person: SubjectFiles) -> None:
    """Remove this step's earlier outputs of a task, but for runs that were only filtered out."""
    current = set(_outputs(task))
    chosen = [*task.left_out, *(run.files.bold for run in task.runs)]
    series = {f.acquisition for f in person.files if f.get("suffix") == "bold"}
    others = series - {file.acquisition for file in chosen}
    for file in task.names.present():
        record = {} if file.path in current else record_of(file)
        if record and not (
            file.acquisition in others and record["FirstLevel"] == task.recipe.about
        ):
            file.path.unlink()
            sidecar_of(file.path).unlink()


def _task_sidecar(job: Job, task: TaskModel) -> dict[str, Any]:
    return {
        "GeneratedBy": {"Name": NAME, "Version": __version__},
        "AnalysisLevel": job.settings.level,
        "FirstLevel": task.recipe.about,
        "RunsLeftOut": {job.outputs.uri(run.path): why for run, why in task.left_out.items()},
        "Digest": task.key,
    }


def _map_sidecar(
    job: Job, name: str, runs: Sequence[RunModel], estimate: Estimate
) -> dict[str, Any]:
    uri, lattice_id = job.outputs.uri, estimate.grid.lattice_id
    return {
        "Sources": list(dict.fromkeys(uri(path) for run in runs for path in run.sources)),
        "Contrast": name,
        "DegreesOfFreedom": estimate.dof,
        "NuisanceRegressors": list(dict.fromkeys(name for run in runs for name in run.nuisance)),
        "Resampled": [uri(r.image.path) for r in runs if r.image.grid.lattice_id != lattice_id],
    }


def _write_design(job: Job, task: TaskModel, run: RunModel, about: dict[str, Any]) -> None:
    matrix, path = run.design.matrix, task.names.design(run.label)
    sidecar = {name: {"Description": _meaning(run, name)} for name in matrix} | about
    sidecar |= {
        "Sources": [job.outputs.uri(source) for source in run.sources],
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
