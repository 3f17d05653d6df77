"""The chart of a fusion's component."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rest2task_app.reports.charts import WIDTH, chart
from rest2task_app.reports.group_charts import PALETTE, dot_style, solid

LONGEST_NAME = 40  # of a contrast; a longer one would leave no room for the dots


@chart
def profiles(rows: pd.DataFrame) -> Figure:
    """One component's value in each participant, by contrast and group, with each group's mean."""
    parts, rng = rows["part"].unique().tolist(), np.random.default_rng(0)
    groups = list(rows.fillna({"group": "no group"}).groupby("group"))
    figure = Figure((WIDTH, 0.7 + 0.4 * len(parts)))
    axes, step = figure.subplots(), 0.8 / len(groups)
    for at, (name, members) in enumerate(groups):
        place = members["part"].map(parts.index) + step * (at - (len(groups) - 1) / 2)
        spread = place + step * rng.uniform(-0.25, 0.25, len(members))
        label = f" {name}"  # a legend would skip a name that starts with _
        style = dot_style(len(members), 0.6)
        axes.plot(members["value"], spread, ".", c=PALETTE[at], label=label, **style)
        means = members["value"].groupby(place).mean()
        axes.vlines(means, means.index - step / 2, means.index + step / 2, color="k", lw=1.5)
    axes.set(xlabel="How much of the component each participant has", ylim=(len(parts) - 0.5, -0.5))
    axes.set_yticks(range(len(parts)), [part[:LONGEST_NAME] for part in parts])
    if len(groups) > 1:
        solid(figure.legend(loc="outside right upper"))
    return figure
