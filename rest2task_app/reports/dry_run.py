"""What a run would use and leave out, as text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rest2task_app.bids.names import BidsFile, as_label
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import Contrast, MapFile, choose_contrasts
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import Study, common_contrasts

if TYPE_CHECKING:
    from rest2task_app.study.task_runs import TaskSession
    from rest2task_app.workflows.glm import Outline


def describe_study(study: Study) -> str:
    people = len({visit.subject for visit in study.visits})
    lines = [f"Space: {study.space} ({study.space.kind})"]
    if study.contrasts:
        lines.append("Contrasts: " + ", ".join(f"{c} (stat-{c.stat})" for c in study.contrasts))
    lines += ["", f"Usable: {people} people, {len(study.visits)} visits"]
    lines += _aligned([_row(study, visit) for visit in study.visits])
    dropped = [
        f"{v}: {run.files.bold.path.name}: {run.left_out}"
        for v in study.visits
        for run in v.checked
        if run.left_out
    ]
    for title, entries in (
        ("Runs left out", dropped),
        ("People left out", list(map(str, study.excluded))),
    ):
        lines += ["", f"{title}: {len(entries)}", *entries]
    return "\n".join(lines)


def describe_task_runs(
    space: Space, outlines: Mapping[TaskSession, Outline], excluded: Sequence[Exclusion]
) -> str:
    people = len({visit.person.subject for visit in outlines})
    rows = [
        {
            "participant": str(visit),
            "usable minutes": f"{sum(outline.minutes.values()):.1f}",
            "task runs": " ".join(outline.minutes),
            "contrasts": " ".join(f"{task}/{as_label(name)}" for task, name in outline.contrasts),
        }
        for visit, outline in outlines.items()
    ]
    notes = [f"{visit}: {note}" for visit, outline in outlines.items() for note in outline.notes]
    lines = [f"Space of the task maps: {space if space.template else 'native'} ({space.kind})"]
    lines += ["", f"Usable: {people} people, {len(rows)} visits"]
    lines += _aligned(rows)
    for title, entries in (("Notes on runs", notes), ("People left out", list(map(str, excluded)))):
        lines += ["", f"{title}: {len(entries)}", *entries]
    return "\n".join(lines)


def pair_planned(
    job: Job, study: Study, files: Mapping[str, Sequence[BidsFile]], wanted: Sequence[Contrast]
) -> Study:
    """Give each visit the maps that the `glm` step would write, of which only the names exist."""
    found = {visit: _planned(visit, files[visit.subject]) for visit in study.visits}
    people: dict[str, set[Contrast]] = defaultdict(set)
    for visit, maps in found.items():
        people[visit.subject] |= {m.contrast for m in maps}
    available = people.values()
    contrasts = wanted or common_contrasts(
        choose_contrasts(available, job.settings.contrasts), available
    )

    def paired(visit: Session) -> Session | Exclusion:
        own = tuple(tuple(m for m in found[visit] if m.contrast == c) for c in contrasts)
        reason = "no wanted contrast is measured in another run than the input. Check --task-id."
        return replace(visit, maps=own) if any(own) else visit.excluded(reason)

    return replace(study.sifted(map(paired, study.visits)), contrasts=contrasts)


def _planned(visit: Session, files: Sequence[BidsFile]) -> list[MapFile]:
    maps = (
        MapFile(file, 0, Contrast(*(str(file.get(key)) for key in ("task", "contrast", "stat"))))
        for file in files
        if file.get("session") == visit.session
    )
    return [m for m in maps if not any(m.measured_in(run.files.bold) for run in visit.runs)]


def _aligned(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """The lines of a table, under its column names."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [[name, *(row.get(name, "") for row in rows)] for name in names]
    widths = [max(map(len, column)) for column in columns]
    return [" ".join(map(str.rjust, cells, widths)) for cells in zip(*columns, strict=True)]


def _row(study: Study, visit: Session) -> dict[str, str]:
    runs = " ".join(run.files.bold.acquisition_label for run in visit.runs)
    row = {"participant": str(visit), "usable minutes": f"{visit.minutes:.1f}", "runs": runs}
    if visit.maps:
        row["contrasts"] = " ".join(
            str(c) for c, own in zip(study.contrasts, visit.maps, strict=True) if own
        )
    return row
