"""The report of one person: a summary, the maps, and the data that they came from."""

from collections import defaultdict
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from rest2task_app.reports import viewer
from rest2task_app.reports.content import ParticipantContent
from rest2task_app.reports.designs import DesignView
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.page import render
from rest2task_app.reports.participant_maps import SessionDrawing
from rest2task_app.reports.participant_summary import Side, measured_sides, summarise
from rest2task_app.reports.planning import PlanDrawing
from rest2task_app.stats.scores import Z_90

MOST_BYTES = 9_800_000  # so that a report can be mailed; the viewer takes what the rest leaves
VIEWER_DATA = "<!--viewer's data-->"  # no user's text can spell this, since that is escaped


def participant_report(content: ParticipantContent) -> str:
    """Render a subject's page."""
    sessions, layouts, plans = [], list[dict[str, Any]](), []
    for number, session in enumerate(content.sessions, 1):
        grid, space, plan = content.grid, content.space, session.plan
        assert grid and space
        if plan:
            drawing = PlanDrawing.of(plan, content, session.masked)
            plans.append(drawing.view(session.label, number))
            layout = drawing.layout.showing(plan.head.frame.origins(grid), grid.size)
        else:
            layout = Layout.of(grid, space)
        if (packed := viewer.layout_data(layout, grid, content.atlas)) not in layouts:
            layouts.append(packed)
        sessions.append(SessionDrawing(content, grid, layout, layouts.index(packed)).view(session))
    for number, (label, plan) in enumerate(content.measured_plans.items(), 1):
        plans.append(PlanDrawing.of(plan, content).view(label, number))
    measured = measured_sides(content)
    page = render(
        "participant.html",
        script="viewer.js" if sessions else None,
        content=content,
        summaries=summarise(content),
        advice=_advice(content),
        sessions=sessions,
        plans=plans,
        measured=[(name, Side.of(name, sidecar), sidecar) for name, sidecar in measured.items()],
        designs=[DesignView.of(design) for design in content.designs],
        methods_text=content.methods_text,
        footer=f"{content.label} · {content.date}",
        z_90=Z_90,
    )
    contrasts = [drawn["viewed"] for session in sessions for drawn in session["maps"]]
    data = viewer.viewer_data(layouts, contrasts, room=MOST_BYTES - len(page.encode()))
    return page.replace(VIEWER_DATA, htmlsafe_json_dumps(data))


def _advice(content: ParticipantContent) -> dict[tuple[str, str], list[str]]:
    """List the sessions by their verdict's level and first words, for the head of each printed page."""
    sessions = defaultdict(list)
    for session in content.sessions:
        sessions[str(session.verdict.level), session.verdict.advice].append(session.label)
    return sessions
