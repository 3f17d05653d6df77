"""The charts of the traits and of the fusion."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rest2task_app.reports.charts import GREY, chart
from rest2task_app.reports.group_charts import PALETTE


@chart
def trait_scores(rows: pd.DataFrame) -> Figure:
    """From one row for each set of features. A filled dot is better than chance."""
    figure, kinds = Figure((9, 0.8 + 0.22 * len(rows))), rows["maps"].unique().tolist()
    axes, binary = figure.subplots(), rows["metric"].iloc[0] == "auroc"
    for at, row in enumerate(rows.itertuples()):
        colour = PALETTE[kinds.index(row.maps) % len(PALETTE)]
        axes.plot([0.5 * binary, row.value], [at, at], color=colour, lw=1)
        axes.plot(row.value, at, "o", color=colour, mfc=colour if row.p_corrected < 0.05 else "w")
    axes.axvline(0.5 * binary, color=GREY, lw=0.8, ls=":")
    axes.set(xlabel="AUROC" if binary else "r", ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), (rows["maps"] + ", " + rows["part"]).str.removesuffix(", "))
    return figure


@chart
def profiles(rows: pd.DataFrame) -> Figure:
    """One component's value in each person, by contrast and group, with each group's mean."""
    figure, rng = Figure((9, 1.8)), np.random.default_rng(0)
    axes, parts = figure.subplots(), rows["part"].unique().tolist()
    groups = list(rows.fillna({"group": "no group"}).groupby("group"))
    for at, (name, members) in enumerate(groups):
        place = members["part"].map(parts.index) + 0.25 * (at - (len(groups) - 1) / 2)
        spread = place + rng.uniform(-0.07, 0.07, len(members))
        label, many = (
            f" {name}",
            len(members) > 100,
        )  # a legend would skip a name that starts with _
        axes.plot(
            spread, members["value"], ".", c=PALETTE[at], alpha=0.5, label=label, rasterized=many
        )
        means = members["value"].groupby(place).mean()
        axes.hlines(means, means.index - 0.1, means.index + 0.1, color="k", lw=1.5)
    axes.set(ylabel="Profile", xlim=(-0.5, len(parts) - 0.5))
    axes.set_xticks(range(len(parts)), parts, rotation=90 * (len(parts) > 6))
    if len(groups) > 1:
        figure.legend(loc="outside right upper")
    return figure
