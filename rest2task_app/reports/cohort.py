"""The group report's section on a cohort: the spread of quality, and who stands out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rest2task_app.reports.charts import BLUE, GREY, RED, WIDTH, chart
from rest2task_app.reports.findings.cohort import map_name
from rest2task_app.stats.verdict import LEVELS
from rest2task_app.study.quality import CHECK, FAR_OUT, INDEX, MEASURES, SIDE, fence

BINS = 30
ACROSS = 3  # histograms in a row
AMBER = "#e69f00"
SIDES = ("left", "bilateral", "right", "undetermined")
LABELS = {
    "usable_minutes": "Usable minutes",
    "motion": "Mean displacement (mm)",
    "coverage": "Coverage",
    "networks": "Resting networks (r)",
    "distance": "Distance from training (SD)",
}


@dataclass(frozen=True)
class CohortContent:
    """What the `tables` step left."""

    quality: pd.DataFrame
    simulated: bool
    exclusions: Sequence[Sequence[str]]
    methods_text: str

    name: ClassVar[str] = "cohort"


def cohort_section(content: CohortContent) -> dict[str, Any]:
    """Gather what `cohort.html` shows."""
    quality = content.quality
    measured = [name for name in MEASURES if quality[name].count()]
    is_poor = quality["verdict"] == "poor"
    notable = pd.concat([quality[is_poor], quality[~is_poor & quality["stands_out"].notna()]])
    return {
        "labels": {name: LABELS[name] for name in measured},
        "chart": _spread(quality[measured]) if measured else None,
        "quantiles": quality[measured].astype(float).quantile([0, 0.25, 0.5, 0.75, 1]),
        "far_out": FAR_OUT,
        "checks": {
            name.removeprefix(CHECK).replace("_", " "): _counts(quality[name], LEVELS)
            for name in quality
            if name.startswith(CHECK) and quality[name].count()
        },
        "sides": {
            map_name(name): (_counts(quality[name], SIDES), _quartiles(quality, name))
            for name in quality
            if name.startswith(SIDE) and quality[name].count()
        },
        "notable": notable.to_dict("records"),
    }


def _quartiles(quality: pd.DataFrame, side: str) -> list[float]:
    """Return the median and the quartiles of the index that belongs to a column of sides."""
    indices = quality[INDEX + side.removeprefix(SIDE)].astype(float)
    return list(indices.quantile([0.5, 0.25, 0.75]))


def _counts(column: pd.Series, values: Sequence[str]) -> list[int]:
    return [int((column == value).sum()) for value in values]


@chart
def _spread(measures: pd.DataFrame) -> Figure:
    """A histogram of each measure, with the verdict's bounds and the cohort's fence."""
    rows = math.ceil(len(measures.columns) / ACROSS)
    figure = Figure((WIDTH, 1.9 * rows))
    for at, (name, column) in enumerate(measures.items()):
        axes = figure.add_subplot(rows, ACROSS, at + 1)
        values, rule = column.dropna().astype(float), MEASURES[name]
        margin = max(0.05 * np.ptp(values), 0.05 * abs(rule.good - rule.fair))
        span = values.min() - margin, values.max() + margin
        axes.hist(values, BINS, range=span, color=BLUE)
        lines = (rule.good, AMBER, "-"), (rule.fair, RED, "-"), (fence(values, rule), GREY, ":")
        for bound, colour, style in lines:
            axes.axvline(bound, color=colour, ls=style, lw=1)
        axes.set(xlabel=LABELS[name], xlim=span, yscale="symlog" if len(values) > 200 else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set_ylabel("" if at % ACROSS else "Sessions")
        if axes.get_yscale() == "linear":
            axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        else:  # in place of powers of ten, whose exponents are tiny
            axes.yaxis.set_major_formatter("{x:,.0f}")
    return figure
