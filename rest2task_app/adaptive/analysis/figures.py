"""The charts of the group report."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.networks import BASELINE, OTHERS
from rest2task_app.arrays import Array
from rest2task_app.reports.charts import BLUE, GREY, chart

MOST_TASKS = 40
MOST_CONTRASTS = 80
LONGEST_NAME = 32


@chart
def tasks_chart(group: Group, frequency: Array) -> Figure:
    """Plot each task's estimate beside how often it was chosen, the best at the top."""
    order = np.argsort(group.belief.mean)[-MOST_TASKS:]
    rows, figure = np.arange(len(order)), Figure((9, 1 + 0.22 * len(order)))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for estimate in group.subjects.values():
        left.plot(estimate[order], rows, ".", color=GREY, alpha=0.45, markersize=4)
    left.errorbar(group.belief.mean[order], rows, xerr=group.belief.sd[order], fmt="o", color=BLUE)
    left.set_yticks(rows, [_label(group.space.names[task]) for task in order])
    left.set_xlabel("Target contrast (% signal change)")
    right.barh(rows, 100 * np.nan_to_num(frequency[order]), color=BLUE)
    right.set_xlabel("Chosen after the first blocks (%)")
    return figure


@chart
def space_chart(group: Group) -> Figure:
    """Plot the estimate along the only axis, or over the first two."""
    space, belief, figure = group.space, group.belief, Figure((4.2, 3))
    axes, first = figure.subplots(), space.coordinates[:, 0]
    if len(space.axes) == 1:
        order = np.argsort(first)
        mean, sd = belief.mean[order], belief.sd[order]
        axes.plot(first[group.blocks["task"]], group.blocks["contrast"], ".", color=GREY, alpha=0.3)
        axes.fill_between(first[order], mean - sd, mean + sd, color=BLUE, alpha=0.25, linewidth=0)
        axes.plot(first[order], mean, color=BLUE)
        axes.set_ylabel("Target contrast (%)")
    else:
        dots = axes.scatter(first, space.coordinates[:, 1], 160, belief.mean)
        figure.colorbar(dots, label="Target contrast (%)")
        axes.set(ylabel=_label(space.axes[1]))
        axes.margins(0.12)
    axes.set_xlabel(_label(space.axes[0]))
    return figure


@chart
def distance_chart(distances: pd.DataFrame) -> Figure:
    """Plot how far each block's task lay from the one before."""
    figure = Figure((4.2, 3))
    axes, mean, sd = figure.subplots(), distances["distance"], distances["distance_sd"]
    axes.fill_between(distances["block"], mean - sd, mean + sd, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(distances["block"], mean, "o-", color=BLUE, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Block", ylabel="Distance from the task before", ylim=(0, None))
    return figure


@chart
def networks_chart(contrasts: pd.DataFrame, group: Group) -> Figure:
    """Plot each contrast between networks over the tasks, of which the group's best comes first."""
    tasks = [group.space.names[at] for at in np.argsort(-group.belief.mean)[:MOST_TASKS]]
    names, values = [], []
    for network, of_network in contrasts.groupby("network", sort=False):
        for (kind, versus), part in of_network.groupby(
            ["comparison", "versus"], sort=False, dropna=False
        ):
            against = {OTHERS: "all others", BASELINE: "baseline"}.get(kind) or _label(versus)
            names.append(f"{_label(network)} > {against}")
            values.append(part.set_index("task")["mean"][tasks].to_numpy())
    names, values = names[:MOST_CONTRASTS], values[:MOST_CONTRASTS]
    figure, limit = Figure((9, 2 + 0.22 * len(names))), np.abs(values).max() or 1
    axes = figure.subplots()
    image = axes.imshow(
        values, "RdBu_r", aspect="auto", interpolation="none", vmin=-limit, vmax=limit
    )
    axes.set_yticks(range(len(names)), names)
    axes.set_xticks(range(len(tasks)), map(_label, tasks), rotation=40, ha="right")
    figure.colorbar(image, label="Contrast (% signal change)")
    return figure


def _label(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:LONGEST_NAME]
