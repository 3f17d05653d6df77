"""Draw the sketch of the default method, on a line through one area. Its curves are not data."""

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rest2task_app.arrays import Array
from testdata.tutorials import DOCS

POSITION = np.linspace(-40, 40, 161)  # mm
SHIFT, GAIN, WEIGHT = 7.0, 0.3, 0.8
GROUP, PARTICIPANT, VIEW = "#555555", "#c2410c", "#1d4ed8"
STYLE = {"font.size": 11, "svg.fonttype": "none", "svg.hashsalt": "ensemble"}


def bump(centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((POSITION - centre) / width) ** 2)


def label(axes: Axes, title: str, caption: str) -> None:
    axes.set_title(title, loc="left", weight="bold", fontsize=12)
    axes.text(0, -0.04, caption, transform=axes.transAxes, va="top")
    axes.set(xticks=[], yticks=[], ylim=(-0.15, 1.85), facecolor="#f6f6f4")
    axes.spines[:].set_visible(False)


def draw() -> Figure:
    figure = Figure(figsize=(9.6, 3.7))
    figure.subplots_adjust(left=0.01, right=0.99, bottom=0.24, top=0.91, wspace=0.16)
    rest, views, prediction = figure.subplots(1, 3)
    group_map = bump(0, 12)
    shift_view, gain_view = -SHIFT * np.gradient(group_map, POSITION), GAIN * group_map

    rest.plot(POSITION, bump(0, 9), "--", color=GROUP, label="a network of the group")
    rest.plot(POSITION, (1 + GAIN) * bump(SHIFT, 9), color=PARTICIPANT, label="the participant's")
    rest.legend(loc="upper left", frameon=False)
    label(
        rest,
        "1. Compare the rest",
        "Here, the participant's network\nis displaced (a shift),\nand is stronger (a gain).",
    )

    for level, view, name in ((1.3, shift_view, "shift view"), (0.45, gain_view, "gain view")):
        views.fill_between(POSITION, level, level + view, color=VIEW, alpha=0.2, linewidth=0)
        views.plot(POSITION, level + view, color=VIEW)
        views.text(POSITION[0], level + 0.2, name, color=VIEW)
    views.text(POSITION[0], 0.05, "and the other views")
    label(
        views,
        "2. Make views",
        "Each view shows how the group's\ntask map would change if it\ndiffered in the same way.",
    )

    predicted = group_map + WEIGHT * (shift_view + gain_view)
    prediction.plot(POSITION, group_map, "--", color=GROUP, label="the group's task map")
    prediction.plot(POSITION, predicted, color=PARTICIPANT, label="the prediction")
    prediction.legend(loc="upper left", frameon=False)
    label(
        prediction,
        "3. Add up the views",
        "Each view has a weight, learned\nfrom participants who had both\nrest and task scans.",
    )

    for axes in (rest, views):
        axes.annotate(
            "",
            (1.15, 0.5),
            (1.01, 0.5),
            "axes fraction",
            arrowprops={"arrowstyle": "-|>", "color": GROUP},
        )
    return figure


if __name__ == "__main__":
    with rc_context(STYLE):
        draw().savefig(DOCS / "pictures/ensemble.svg", metadata={"Date": None})
