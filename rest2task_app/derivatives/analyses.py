"""Write what an analysis found, keep it through later calls, and retire it with its maps."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rest2task_app import __version__
from rest2task_app.arrays import Array
from rest2task_app.bids.held_out import HeldOut, find_held_out
from rest2task_app.bids.names import as_label
from rest2task_app.bids.sidecars import read_json
from rest2task_app.bids.statmaps import Contrast
from rest2task_app.bids.tables import write_table
from rest2task_app.derivatives.folder import NAME, map_path, write_map
from rest2task_app.derivatives.tables import exclusion_table, write_exclusions
from rest2task_app.reports import sections
from rest2task_app.runtime.atomic import replacing, write_json, write_text
from rest2task_app.runtime.files import read_text
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.map_matrix import MapMatrix
from rest2task_app.study.map_sets import Survey

Maps = dict[str, tuple[Array, dict[str, Any]]]  # by the name of the file, with the sidecar
RECORD = "provenance.json"
OUTDATED = "outdated"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame
    meanings: Mapping[str, str]  # of its columns


@dataclass(frozen=True)
class Findings:
    name: str  # traits or fusion: of the first table, the folder of maps and the report's section
    tables: dict[str, Table]
    maps: Maps
    excluded: Sequence[Exclusion]
    methods: str  # Markdown
    conclusions: Sequence[str]


def add_map(
    maps: Maps,
    library: MapMatrix,
    contrast: Contrast,
    entities: Mapping[str, str | None],
    suffix: str,
    content: tuple[Array, dict[str, Any]],
) -> str:
    """Give a map a file name of its own, even where two names have the same letters and digits."""
    space = [library.space.entities] if library.space.template else []
    own = [f"{key}-{as_label(value)[:60] or 'unnamed'}" for key, value in entities.items() if value]
    stem = "_".join([f"task-{contrast.task}", *space, f"contrast-{contrast.name}", *own])
    taken, number = set(map(str.lower, maps)), 1
    while (
        name := f"{stem}{f'_copy-{number}' * (number > 1)}_{suffix}{library.grid.extension}"
    ).lower() in taken:
        number += 1
    maps[name] = content
    return name


def publish(job: Job, survey: Survey, library: MapMatrix, findings: Findings, html: str) -> None:
    """Replace the analysis's earlier results. The report never shows other ones than the tables."""
    name, outputs = findings.name, job.outputs
    outputs.describe()
    _set_section(job, name, "", "")
    for path in _files(job, name):
        path.unlink(missing_ok=True)
    folder, about = outputs.group / name, {"GeneratedBy": {"Name": NAME, "Version": __version__}}
    tables = {outputs.group / f"{table}.tsv": rows for table, rows in findings.tables.items()}
    stems = {folder / file.partition(".")[0]: own for file, own in findings.maps.items()}
    files = [*tables, *(map_path(stem, library.grid) for stem in stems)]
    files += [path.with_suffix(".json") for path in (*tables, *stems)]
    record = {
        "Files": [path.relative_to(outputs.group).as_posix() for path in files],
        "Predictions": _state(survey.predictions),
    }
    write_json(folder / RECORD, about | {"RandomSeed": job.settings.seed} | record)
    for stem, (values, sidecar) in stems.items():
        write_map(stem, library.grid, values, stem.name, sidecar | about)
    for path, table in tables.items():
        write_table(path, table.rows, table.meanings)
    write_exclusions(job, exclusion_table(findings.excluded), name)

    if not outputs.citation.exists():
        write_text(outputs.citation, sections.OPENING)
    if html and not sections.has_room(_text(outputs.report())):
        from rest2task_app.reports.analyses import empty_report

        write_text(outputs.report(), empty_report(job.datasets.simulated))
    _set_section(job, name, html, findings.methods)
    print(*findings.conclusions, sep="\n")


def write_keeping_findings(path: Path, text: str) -> None:
    """Write a new report or methods text, with the analyses' sections of the one that is there."""
    write_text(path, sections.carried(_text(path), text))


def retire_outdated(job: Job) -> None:
    """After an evaluation: set aside the results that came from maps which it has replaced."""
    group = job.outputs.group
    for name in sections.NAMES:
        used = _record(job, name).get("Predictions", {})
        now = {person: _state(find_held_out(job.outputs.root, person))[person] for person in used}
        if all(set(own) <= set(now[person]) for person, own in used.items()):
            continue
        notice = (
            f"The {name} results came from out-of-fold maps that a later evaluation replaced. They "
            f"were moved to group/{OUTDATED}/. Run the step again."
        )
        log.warning(notice)
        _set_section(job, name, sections.notice(name, notice), "")
        write_exclusions(job, exclusion_table([]), name)
        for path in filter(Path.exists, _files(job, name)):
            with replacing(group / OUTDATED / path.relative_to(group)) as partial:
                partial.write_bytes(path.read_bytes())
            path.unlink()


def _set_section(job: Job, name: str, html: str, markdown: str) -> None:
    for path, section in ((job.outputs.report(), html), (job.outputs.citation, markdown)):
        if (text := _text(path)) and (new := sections.replaced(text, name, section)) != text:
            write_text(path, new)


def _text(path: Path) -> str:
    return read_text(path, 2**31) if path.exists() and path.stat().st_size else ""


def _record(job: Job, name: str) -> dict[str, Any]:
    path = job.outputs.group / name / RECORD
    return read_json(path) if path.exists() else {}


def _files(job: Job, name: str) -> list[Path]:
    """What the analysis wrote last time, its record last. A user's own files are not among them."""
    group, listed = job.outputs.group, set(_record(job, name).get("Files", ()))
    present = sorted([*group.glob(f"{name}*.*"), *group.glob(f"{name}/*")])
    return [p for p in present if p.relative_to(group).as_posix() in listed] + [
        group / name / RECORD
    ]


def _state(predictions: Sequence[HeldOut]) -> dict[str, list[str]]:
    """For each person, the start of each map's digest."""
    state = defaultdict(list)
    for own in predictions:
        state[str(own.found.file.get("subject"))].append(own.digest[:8])
    return state
