"""The group report's sections on traits and fusion."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from rest2task_app.reports import analysis_charts as charts
from rest2task_app.reports.content import AnalysisContent
from rest2task_app.reports.dots import Axis
from rest2task_app.reports.findings import ALPHA
from rest2task_app.reports.findings.fusion import ANALYSIS, analysis_name
from rest2task_app.reports.findings.traits import trait_name
from rest2task_app.reports.layout import Layout
from rest2task_app.reports.painting import Picture, Scale, picture
from rest2task_app.stats.fusion import STABLE
from rest2task_app.stats.summary import ALL

# Every map is a file as well.
MOST_WEIGHTS = 6  # maps of one trait
MOST_COMPONENT_MAPS = 24  # of one analysis
MOST_CONTRASTS = 6  # of one component
SHOWN_FREE = 3  # components without a reference or a group difference
Draw = Callable[[str, str], Picture]  # from a title and a file


def analysis_section(content: AnalysisContent) -> dict[str, Any]:
    """Gather what `traits.html` or `fusion.html` shows."""
    layout = Layout.of(content.grid, content.space)
    panels = layout.overview()

    def draw(title: str, file: str) -> Picture:
        values = content.read_map(file)
        return picture(title, values, Scale.of("signed", values), panels)

    tables = {name: _labelled(table) for name, table in content.tables.items()}
    results = _traits(tables, draw) if content.name == "traits" else _fusion(tables, draw)
    return results | {"note": layout.note, "alpha": ALPHA}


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
        tested = rows[rows["metric"] == metrics[0]]
        mapped = tested.dropna(subset="file")
        best = mapped.nlargest(MOST_WEIGHTS, "value")
        comparisons = compared[(compared["trait"] == name) & (compared["level"] == level)]
        by_set = rows.groupby(["maps", "part"], sort=False)
        traits.append(
            {
                "name": trait_name(name, level),
                "metrics": metrics,
                "is_predicted": (tested["p_corrected"] < ALPHA).any(),
                "axis": Axis.around(tested["value"], chance=0.5 if metrics[0] == "auroc" else 0),
                "rows": [scores.to_dict("records") for _, scores in by_set],
                "comparisons": comparisons.to_dict("records"),
                "pictures": [draw(f"{r.maps}, {r.part}", r.file) for r in best.itertuples()],
                "maps": len(mapped),
            }
        )
    return {"traits": traits}


def _fusion(tables: Mapping[str, pd.DataFrame], draw: Draw) -> dict[str, Any]:
    table = tables["fusion"]
    orders, profiles = (
        tables[f"fusion_{name}"].groupby(ANALYSIS) for name in ("orders", "profiles")
    )
    analyses = []
    for key, rows in table.groupby(ANALYSIS, sort=False):
        shown = [_component(part, profiles.get_group(key), draw) for part in _shown(rows)]
        analyses.append(
            {
                "name": analysis_name(*key),
                "first": rows.iloc[0],
                "differing": rows.loc[rows["p_corrected"] < ALPHA, "component"].nunique(),
                "orders": orders.get_group(key).to_dict("records"),
                "rows": rows.to_dict("records"),
                "shown": shown,
            }
        )
    guided = table[(table["fusion"] == "iva") & (table["network"] != "")]
    similarity = guided.pivot_table(
        "similarity", ["maps", "part", "reference"], "network", sort=False
    )
    return {"analyses": analyses, "similarity": similarity.sort_index(), "stable": STABLE}


def _shown(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Components in which the groups differ, then the guided ones, then the largest others."""
    components = [component for _, component in rows.groupby("component")]
    differing = [component for component in components if (component["p_corrected"] < ALPHA).any()]
    guided = (rows.drop_duplicates("component")["network"] != "").sum()
    chosen = [
        *sorted(differing, key=lambda component: component["p"].min()),
        *components[: guided + SHOWN_FREE],
    ]
    distinct = {component["component"].iloc[0]: component for component in chosen}
    maps_each = min(len(components[0]), MOST_CONTRASTS)
    return list(distinct.values())[: MOST_COMPONENT_MAPS // maps_each]


def _component(rows: pd.DataFrame, profiles: pd.DataFrame, draw: Draw) -> dict[str, Any]:
    """Of many contrasts, only those in which the groups differ most are drawn."""
    first, drawn = rows.iloc[0], rows.sort_values("p", kind="stable")[:MOST_CONTRASTS].sort_index()
    is_drawn = (profiles["component"] == first["component"]) & profiles["part"].isin(drawn["part"])
    return {
        "first": first,
        "differs": (rows["p_corrected"] < ALPHA).any(),
        "contrasts": len(rows),
        "rows": drawn.to_dict("records"),
        "pictures": [draw(row.part, row.file) for row in drawn.itertuples()],
        "unguided": [
            draw(f"{row['part']}, unguided", row["unguided_file"])
            for row in drawn.to_dict("records")
            if pd.notna(row.get("unguided_file"))
        ],
        "profiles": charts.profiles(profiles[is_drawn]),
    }
