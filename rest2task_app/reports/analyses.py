"""The group report's sections on traits and fusion."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from rest2task_app.reports import analysis_charts as charts
from rest2task_app.reports import page
from rest2task_app.reports.cohort import CohortContent, cohort_section
from rest2task_app.reports.content import AnalysisContent
from rest2task_app.reports.findings.fusion import fusion_findings
from rest2task_app.reports.findings.traits import trait_findings
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.painting import Picture, Scale, picture
from rest2task_app.stats.fusion import STABLE
from rest2task_app.stats.summary import ALL

MOST_PICTURES = 24  # of one trait or one fusion; every map is a file as well
SHOWN_FREE = 3  # components without a reference or a group difference
ANALYSIS = ["fusion", "maps", "reference"]
Draw = Callable[[str, str], Picture]  # from a title and a file


def section(content: AnalysisContent | CohortContent) -> Markup:
    """Render the part of the group report on one analysis, or on the cohort."""
    if isinstance(content, CohortContent):
        return cohort_section(content)
    layout = Layout.of(content.grid, content.space)
    panels = layout.overview()

    def draw(title: str, file: str) -> Picture:
        values = content.read_map(file)
        return picture(title, values, Scale.of("signed", values), panels)

    tables = {name: _labelled(table) for name, table in content.tables.items()}
    results = _traits(tables, draw) if content.name == "traits" else _fusion(tables, draw)
    summary = (trait_findings if content.name == "traits" else fusion_findings)(content.tables)
    shown = {"content": content, "note": layout.note, "conclusions": summary}
    return Markup(page.render(f"{content.name}.html", **shown, **results))


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    """With `part` for the contrast, and empty text for what does not apply, so that rows group."""
    table = table.fillna(dict.fromkeys(("level", "reference", "network", "task", "contrast"), ""))
    if "task" not in table:
        return table
    names = {("", ""): "", (ALL, ALL): "all contrasts"}
    keys = zip(table["task"], table["contrast"], strict=True)
    return table.assign(part=[names.get(key, "/".join(key)) for key in keys])


def _traits(tables: Mapping[str, pd.DataFrame], draw: Draw) -> dict[str, Any]:
    traits, compared = [], tables["traits_comparisons"]
    for (name, level), rows in tables["traits"].groupby(["trait", "level"], sort=False):
        metrics = rows["metric"].unique().tolist()
        first = rows[rows["metric"] == metrics[0]]
        mapped = first.dropna(subset="file").nlargest(MOST_PICTURES, "value").sort_index()
        tests = compared[(compared["trait"] == name) & (compared["level"] == level)]
        by_set = rows.groupby(["maps", "part"], sort=False)
        trait = {"name": f"{name} = {level}" if level else name, "metrics": metrics}
        trait["chart"] = charts.trait_scores(first)
        trait["rows"] = [scores.to_dict("records") for _, scores in by_set]
        trait["comparisons"] = tests.to_dict("records")
        trait["pictures"] = [draw(f"{r.maps}, {r.part}", r.file) for r in mapped.itertuples()]
        traits.append(trait)
    return {"traits": traits}


def _fusion(tables: Mapping[str, pd.DataFrame], draw: Draw) -> dict[str, Any]:
    table = tables["fusion"]
    orders, profiles = (
        tables[f"fusion_{name}"].groupby(ANALYSIS) for name in ("orders", "profiles")
    )
    analyses = [
        {
            "first": rows.iloc[0],
            "orders": orders.get_group(key).to_dict("records"),
            "rows": rows.to_dict("records"),
            "shown": [_component(part, profiles.get_group(key), draw) for part in _shown(rows)],
        }
        for key, rows in table.groupby(ANALYSIS, sort=False)
    ]
    guided = table[(table["fusion"] == "iva") & (table["network"] != "")]
    similarity = guided.pivot_table(
        "similarity", ["maps", "part", "reference"], "network", sort=False
    )
    return {"analyses": analyses, "similarity": similarity.sort_index(), "stable": STABLE}


def _shown(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Components in which the groups differ, then the guided ones, then the largest others."""
    components = [component for _, component in rows.groupby("component")]
    differing = [component for component in components if (component["p_corrected"] < 0.05).any()]
    guided = (rows.drop_duplicates("component")["network"] != "").sum()
    chosen = [
        *sorted(differing, key=lambda component: component["p"].min()),
        *components[: guided + SHOWN_FREE],
    ]
    distinct = {component["component"].iloc[0]: component for component in chosen}
    return list(distinct.values())[: max(MOST_PICTURES // len(components[0]), 1)]


def _component(rows: pd.DataFrame, profiles: pd.DataFrame, draw: Draw) -> dict[str, Any]:
    first = rows.iloc[0]
    return {
        "first": first,
        "rows": rows.to_dict("records"),
        "pictures": [draw(row.part, row.file) for row in rows.itertuples()],
        "unguided": [
            draw(f"{row['part']}, unguided", row["unguided_file"])
            for row in rows.to_dict("records")
            if pd.notna(row.get("unguided_file"))
        ],
        "profiles": charts.profiles(profiles[profiles["component"] == first["component"]]),
    }
