"""`rest2task-adaptive analyze`: the tables, maps and report of a study."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rest2task_app.adaptive.analysis import figures, networks
from rest2task_app.adaptive.analysis.findings import ALPHA, findings
from rest2task_app.adaptive.analysis.group import Group, distances, frequencies
from rest2task_app.adaptive.analysis.mixed import mixed_models
from rest2task_app.adaptive.analysis.projection import SIMILARITY, Projection, back_project
from rest2task_app.adaptive.analysis.runs import Run, read_runs
from rest2task_app.adaptive.live.results import axis_columns, task_table
from rest2task_app.bids.adaptive import NAME, GroupFiles
from rest2task_app.bids.datasets import check_owner
from rest2task_app.bids.statmaps import write_map
from rest2task_app.bids.tables import write_table
from rest2task_app.errors import InputError, UsageError
from rest2task_app.reports.page import render
from rest2task_app.reports.painting import Picture, Scale, picture
from rest2task_app.reports.panels import NONE
from rest2task_app.reports.slices import Box
from rest2task_app.runtime.atomic import write_text

log = logging.getLogger(__name__)
COLUMNS = {
    "task": "The task's name",
    "mean": "The Gaussian process' estimate of the target contrast, in percent signal change",
    "sd": "Its posterior standard deviation, joined with the standard error between people",
    "frequency": "The task's share of the blocks after the burn-in, in the runs that sought this contrast",
    "blocks": "Measured blocks",
    "participant_id": "The participant",
    "run": "The run's name",
    "included": "Whether the run is analysed: enough blocks were measured, and --exclude-motion did not leave it out",
    "ended": "Whether the loop saw the run to its end",
    "mean_fd": "Mean framewise displacement, in mm",
    "motion_outlier": "Whether Grubbs' test, repeated at a level of 0.05, finds mean_fd too high for these runs",
    "block": "The block's number, from 1",
    "distance": "Mean Euclidean distance from the task before, in the axes' units",
    "distance_sd": "Its standard deviation over runs",
    "runs": "Runs that have this block",
    "term": "The term that is tested; each axis runs from -1 to 1",
    "coefficient": "Its fixed effect, in percent signal change",
    "chi2": "Likelihood ratio statistic, with 1 degree of freedom",
    "p": "Its p value for this number of people, not corrected over the terms",
    "test": "similarity: to the other people's estimate. beyond_expected: that, less the one to the expected values",
    "network": "The network",
    "region": "The whole network, or one of its clusters with its centre in the space of the maps",
    "z": "Fisher's z of a voxel's own response with the target contrast, averaged over voxels, runs and people",
    "t": "Student's t over people, allowing for their being in each other's reference",
    "p_corrected": "Two-sided, corrected over the regions by the maximum t of sign flips",
}
MAPS = {
    "z": "Mean over people of Fisher's z, of the voxel's own response with the target contrast",
    "t": COLUMNS["t"],
    "logp": "-log10 of the two-sided p, corrected over voxels by the maximum t of sign flips",
}


@dataclass(frozen=True)
class Request:
    runs_dir: Path
    output_dir: Path
    participant_label: Sequence[str] = ()
    task_id: str | None = None
    pool: Sequence[str] = ()  # the labels of further experiments
    exclude_motion: bool = False
    permutations: int = 1024
    random_seed: int = 0


def analyze(request: Request) -> None:
    """Analyse a study's runs, and write its tables, maps and report."""
    if request.pool and request.task_id in (None, *request.pool):
        raise UsageError(
            "--pool needs --task-id, to name the experiment whose contrast is analysed. "
            "Do not list that experiment under --pool too."
        )
    all_runs = read_runs(request.runs_dir, request.participant_label, request.task_id, request.pool)
    runs = _included(all_runs, request)
    target, labels = runs[0].networks, [runs[0].files.task, *sorted(request.pool)]
    files = GroupFiles(request.output_dir, "+".join(labels))
    check_owner(files.root, NAME)
    seen = [(run.subject, run.contrast(target.target, target.controls)) for run in runs]
    group = Group.of(runs[0].measured.history.space, seen)
    projection = back_project(runs, group, request.permutations, request.random_seed)
    tables = _tables(all_runs, runs, group, projection)
    contrasts = networks.network_contrasts(runs)
    files.clear_maps()
    for name, table in tables.items():
        write_table(files.table(name), table, COLUMNS | axis_columns(group.space))
    write_table(files.table("networks"), contrasts, networks.COLUMNS)
    if projection:
        _write_maps(files, projection)
    page = render(
        "adaptive_group.html",
        contrast=target.label,
        labels=labels,
        simulated=any(run.measured.history.simulated for run in runs),
        group=group,
        alpha=ALPHA,
        findings=findings(group, projection, tables),
        tables={name: table.to_dict("records") for name, table in tables.items()},
        projection=projection,
        pictures=_pictures(projection) if projection else [],
        tasks_chart=figures.tasks_chart(group, frequencies(_seeking(runs))),
        networks_chart=figures.networks_chart(contrasts, group),
        space_chart=figures.space_chart(group),
        distance_chart=figures.distance_chart(tables["distances"]),
    )
    write_text(files.report, page)
    print(f"Best task of the group: {group.space.names[group.belief.best]}\nReport: {files.report}")


def _included(all_runs: list[Run], request: Request) -> list[Run]:
    """Choose the runs to analyse. The first is of the experiment whose contrast is used."""
    for run in (run for run in all_runs if run.motion_outlier):
        fate = "left out" if request.exclude_motion else "kept; --exclude-motion would leave it out"
        log.warning(
            "%s has far more head motion than the other runs. It is %s.", run.files.name, fate
        )
    runs = [r for r in all_runs if r.usable and not (request.exclude_motion and r.motion_outlier)]
    if lost := {r.files.task for r in all_runs if r.usable} - {r.files.task for r in runs}:
        raise InputError(
            f"Every run of task {min(lost)} has far more head motion than the others. Analyse the "
            "experiments separately, or drop --exclude-motion."
        )
    return runs


def _seeking(runs: list[Run]) -> list[Run]:
    """Keep the runs that sought the first one's contrast. The search of the others went elsewhere."""
    return [run for run in runs if run.networks.label == runs[0].networks.label]


def _tables(
    all_runs: list[Run], runs: list[Run], group: Group, projection: Projection | None
) -> dict[str, pd.DataFrame]:
    space, belief = group.space, group.belief
    counts = np.bincount(group.blocks["task"], minlength=len(space))
    tasks = task_table(
        space, mean=belief.mean, sd=belief.sd, frequency=frequencies(_seeking(runs)), blocks=counts
    )
    subjects = (
        task_table(space, participant_id=name, mean=estimate)
        for name, estimate in group.subjects.items()
    )
    return {
        "tasks": tasks.sort_values("mean", ascending=False),
        "people": pd.concat(subjects),
        "distances": distances(_seeking(runs)),
        "mixed": mixed_models(group),
        "regions": (projection or Projection([], None, {}, 0)).table(),
        "runs": pd.DataFrame(_about(run, run in runs) for run in all_runs),
    }


def _about(run: Run, included: bool) -> dict[str, object]:
    return {
        "participant_id": run.subject,
        "run": run.files.name,
        "included": included,
        "ended": run.measured.history.ended,
        "blocks": len(run.measured.observations),
        "mean_fd": run.mean_fd,
        "motion_outlier": run.motion_outlier,
    }


def _write_maps(files: GroupFiles, projection: Projection) -> None:
    if not (grid := projection.grid):
        return
    for name, test in projection.tests.items():
        for stat, values in zip(MAPS, (test.mean, test.t, -np.log10(test.p)), strict=True):
            about = {"Description": MAPS[stat], "Permutations": projection.permutations}
            write_map(files.map(name, stat), grid, values[-grid.size :], name, about)


def _pictures(projection: Projection) -> list[Picture]:
    if not (grid := projection.grid):
        return []
    test, index = projection.tests[SIMILARITY], np.full(grid.positions, NONE)
    index[grid.index] = np.arange(grid.size)
    z, significant = test.mean[-grid.size :], test.p[-grid.size :] < ALPHA
    box = Box.of(index.reshape(grid.shape, order="F"), grid.affine, None)
    panels, scale = box.axial(8, np.ones(grid.size, bool)), Scale.of("signed", z)
    title = f"Voxels with a corrected p below {ALPHA}: {significant.sum():,}"
    return [
        picture("Mean z", z, scale, panels),
        picture(title, z * significant, scale, box.axial(8, significant) or panels),
    ]
