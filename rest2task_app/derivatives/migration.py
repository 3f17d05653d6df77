"""Give a record to an output folder of format 1, which has none. No result is changed."""

import re
from collections import defaultdict
from contextlib import suppress

from rest2task_app.bids.datasets import subjects
from rest2task_app.bids.held_out import HeldOut, find_held_out
from rest2task_app.bids.names import sidecar_of
from rest2task_app.bids.spaces import Space
from rest2task_app.derivatives import columns, evaluation, group_report, models
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.tables import read_group_table
from rest2task_app.errors import InputError
from rest2task_app.models.bundle import CARD, load_bundle
from rest2task_app.reports.content import GroupContent
from rest2task_app.stats.summary import RETEST, Summary

DESIGNS_ONLY = b"<!-- rest2task: first-level models only -->\n"
SUMMARY = ("people", "metrics", "overall", "comparisons", "motion")


def migrate(outputs: Outputs) -> None:
    """Enter a folder's models, reports, evaluation and analyses in its record."""
    record = outputs.record
    for card in outputs.models.glob(f"*/{CARD}"):
        with suppress(InputError):  # a damaged model is not worth keeping
            models.record_model(outputs, card.parent, load_bundle(card))
    for page in outputs.root.glob("sub-*.html"):
        if page.read_bytes().endswith(DESIGNS_ONLY):
            record.add(f"{page.stem}/designs", files=[page])

    text = outputs.citation.read_text("utf-8") if outputs.citation.exists() else ""
    unmarked = re.sub(r"<!--.*-->\n", "", text)
    paragraph, *sections = re.split(r"\n+(?=## (?:Traits|Fusion)\n)", unmarked)
    record.add("methods", text=f"{paragraph.strip()}\n" if text else "")
    excluded = defaultdict(list)
    if (outputs.group / "exclusions.tsv").exists():
        for label, reason in read_group_table(outputs, "exclusions").to_numpy():
            start = reason.partition(": ")[0]
            name = start if start in columns.ANALYSIS_TABLES else "training"
            excluded[name].append([label, reason.removeprefix(f"{name}: ")])
    record.add("exclusions", excluded=excluded["training"])

    held_out = [m for label in subjects(outputs.root) for m in find_held_out(outputs.root, label)]
    if all((outputs.group / f"{name}.tsv").exists() for name in SUMMARY):
        _evaluation(outputs, held_out)
    for name, tables in columns.ANALYSIS_TABLES.items():
        files = [outputs.group / f"{table}.tsv" for table in tables]
        if all(path.exists() for path in files):
            rows = read_group_table(outputs, name)
            files += [outputs.group / name / file for file in rows["file"].dropna().unique()]
            files += [*map(sidecar_of, files), *outputs.group.glob(f"{name}/provenance.json")]
            uses = [m.map_file.path for m in held_out if m.method in set(rows["maps"])]
            section = "".join(s.strip() for s in sections if s.lower().startswith(f"## {name}"))
            notes = {"excluded": excluded[name], "simulated": outputs.simulated}
            record.add(name, "", files, uses, methods_text=section, **notes)
    outputs.mark_format()


def _evaluation(outputs: Outputs, held_out: list[HeldOut]) -> None:
    """The tables are all there. Example maps and matrices were only in the page, which is kept."""
    summary = Summary(**{name: read_group_table(outputs, name) for name in SUMMARY})
    scores = summary.people
    scored = set(zip(scores["participant_id"], scores["method"], strict=True))
    maps = [m.map_file for m in held_out if (f"sub-{m.subject}", m.method) in scored]
    tables = [p for name in (*SUMMARY, "folds", "curves") for p in outputs.group.glob(f"{name}.*")]
    evaluation.record_evaluation(outputs, scores, [*tables, *(map_file.path for map_file in maps)])
    if not maps:
        return
    sample = scores[["participant_id", "session_id", "minutes", "mean_fd", "coverage"]]
    has_curves = (outputs.group / "curves.tsv").exists()
    content = GroupContent(
        grid=group_report.grid_of_maps([maps[0].path]),
        space=Space.of(maps[0].file),
        contrasts=sorted({map_file.contrast for map_file in maps}),
        methods=[method for method in scores["method"].unique() if method != RETEST],
        simulated=outputs.simulated,
        scheme="",
        sample=sample.drop_duplicates(),
        summary=summary,
        curves=read_group_table(outputs, "curves") if has_curves else None,
    )
    group_report.record_training(outputs, content)
