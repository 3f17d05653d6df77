"""What a run would use and leave out, as text."""

from collections.abc import Mapping, Sequence

from rest2task_app.bids.names import as_label
from rest2task_app.reports.wording import counted
from rest2task_app.study.first_level import FirstLevelPlan
from rest2task_app.study.map_sets import MapSurvey
from rest2task_app.study.origins import Predictions
from rest2task_app.study.phenotypes import Phenotypes
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import Study


def describe_study(study: Study) -> str:
    """List the sessions whose rest would be used, with their runs and contrasts."""
    lines = [f"Space: {study.space} ({study.space.kind})"]
    if study.contrasts:
        lines.append("Contrasts: " + ", ".join(f"{c} (stat-{c.stat})" for c in study.contrasts))
    lines += _usable(len(study.subjects), [_row(study, session) for session in study.sessions])
    runs = [f"{s}: {path.name}: {why}" for s in study.sessions for path, why in s.left_out.items()]
    lines += _listed("Runs left out", runs) + _listed("Participants left out", study.excluded)
    return "\n".join(lines)


def describe_first_level(plan: FirstLevelPlan) -> str:
    """List the sessions whose task runs would be modelled, with their contrasts."""
    space, outlines = plan.space, plan.outlines
    rows = []
    for session, outline in outlines.items():
        row = {
            "participant": str(session),
            "usable minutes": f"{sum(outline.minutes.values()):.1f}",
        }
        contrasts = " ".join(f"{task}/{as_label(name)}" for task, name in outline.contrasts)
        rows.append(row | {"task runs": " ".join(outline.minutes), "contrasts": contrasts})
    notes = [
        f"{session}: {note}" for session, outline in outlines.items() for note in outline.notes
    ]
    lines = [f"Space of the task maps: {space if space.template else 'native'} ({space.kind})"]
    lines += _usable(len({session.subject for session in outlines}), rows)
    lines += _listed("Notes on runs", notes) + _listed("Participants left out", plan.excluded)
    return "\n".join(lines)


def describe_maps(survey: MapSurvey, phenotypes: Phenotypes | None) -> str:
    """Count the subjects that a step would have, for each set of maps and each trait."""
    lines = [f"Space: {survey.space} ({survey.space.kind})"]
    phenotypes = phenotypes or Phenotypes([], None, [], None, [])
    for map_set in survey.sets:
        subjects = phenotypes.placed([maps.subject for maps in map_set.subjects])
        contrasts = ", ".join(map(str, map_set.contrasts))
        lines.append(f"{map_set.name}: {counted(len(subjects), 'participant')}; {contrasts}")
        lines += [f"  from {map_set.origin.name}"] if map_set.origin else []
        for trait in phenotypes.traits:
            with_trait = phenotypes.placed(subjects, trait)
            lines.append(f"  {trait}: {counted(len(with_trait), 'participant')}")
    return "\n".join(
        lines + _listed("Participants left out", [*survey.excluded, *phenotypes.unplaced])
    )


def describe_missing(study: Study, predictions: Predictions) -> str:
    """List the sessions that `--model` would predict before the maps are read."""
    chosen = predictions.chosen
    done = {m.subject for m in predictions.maps if chosen.get(m.method) == m.origin.key}
    return (
        "These participants would be predicted first. The model's maps are already there for "
        f"{counted(len(done - study.subjects), 'other')}.\n"
        f"{describe_study(study)}\n\n"
        "A dry run does not read the scans, so it cannot tell who would be left out for a poor "
        "verdict, or because the model was trained on them."
    )


def _listed(title: str, entries: Sequence[object]) -> list[str]:
    return ["", f"{title}: {len(entries)}", *map(str, entries)]


def _usable(subjects: int, rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Lay out a table of sessions, under its column names."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [[name, *(row.get(name, "") for row in rows)] for name in names]
    widths = [max(map(len, column)) for column in columns]
    table = (" ".join(map(str.rjust, cells, widths)) for cells in zip(*columns, strict=True))
    return [
        "",
        f"Usable: {counted(subjects, 'participant')}, {counted(len(rows), 'session')}",
        *table,
    ]


def _row(study: Study, session: Session) -> dict[str, str]:
    runs = " ".join(run.files.bold.acquisition_label for run in session.runs)
    row = {"participant": str(session), "usable minutes": f"{session.minutes:.1f}", "runs": runs}
    if session.maps:
        measured = zip(study.contrasts, session.maps, strict=True)
        row["contrasts"] = " ".join(str(contrast) for contrast, maps in measured if maps)
    return row
