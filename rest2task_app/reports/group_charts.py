"""The charts of an evaluation. `methods` gives the order and so the colours."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from rest2task_app.arrays import Array
from rest2task_app.reports.charts import BLUE, GREY, WIDTH, chart
from rest2task_app.reports.page import method_name
from rest2task_app.settings import BASELINE
from rest2task_app.stats.scores import DICE, DICE_FRACTIONS
from rest2task_app.stats.summary import RETEST

PALETTE = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SCORES = {"r": "r", "individual_r": "Individual r"}
MOVED_IN = {"mean_fd": "at rest", "task_fd": "in the task"}
VARIED = {"people": "Training participants", "minutes": "Minutes of rest"}
MATRICES_ACROSS = 4
MANY_DOTS = 300


def colour_of(method: str, methods: Sequence[str]) -> str:
    return {BASELINE: GREY, RETEST: "#111111"}.get(method, PALETTE[methods.index(method) % 6])


def dot_style(count: int, alpha: float) -> dict[str, Any]:
    """Draw many participants smaller and fainter, and as pixels, which keeps the file small."""
    if count <= MANY_DOTS:
        return {"alpha": alpha, "mew": 0, "ms": 7}
    return {"alpha": alpha / 2, "mew": 0, "ms": 3, "rasterized": True}


def solid(legend: Legend) -> None:
    """Make a legend's dots plain to see, however faint they are in the chart."""
    for dot in legend.get_lines():
        dot.set(alpha=1, ms=10, rasterized=False)


@chart
def comparison(overall: pd.DataFrame, people: pd.DataFrame, methods: Sequence[str]) -> Figure:
    figure = Figure((WIDTH, 1 + 0.42 * len(methods)))
    overall, rng = overall.set_index("method"), np.random.default_rng(0)
    for axes, (score, name) in zip(figure.subplots(1, 2, sharey=True), SCORES.items(), strict=True):
        for at, method in enumerate(methods):
            row, colour = overall.loc[method], colour_of(method, methods)
            scores = people[people["method"] == method].groupby("participant_id")[score].mean()
            jitter = rng.uniform(-0.25, 0.25, len(scores))
            axes.plot(scores, at + jitter, ".", color=colour, **dot_style(len(scores), 0.3))
            axes.plot([row[f"{score}_low"], row[f"{score}_high"]], [at, at], color=colour, lw=2.5)
            axes.plot(row[score], at, "o", color=colour, mec="white", ms=8, zorder=3)
        if BASELINE in overall.index:
            axes.axvline(overall.loc[BASELINE, score], color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=name, ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), map(method_name, methods))
        axes.locator_params("x", nbins=5)
    return figure


@chart
def dice_curves(rows: pd.DataFrame, methods: Sequence[str]) -> Figure:
    """From one row for each method."""
    figure = Figure((WIDTH, 2))
    axes, percent = figure.subplots(), 100 * DICE_FRACTIONS
    for _, row in rows.iterrows():
        colour, style = colour_of(row["method"], methods), "--" if row["method"] == RETEST else "-"
        mean, low, high = (
            row[[d + end for d in DICE]].to_numpy(float) for end in ("", "_low", "_high")
        )
        axes.plot(percent, mean, style, color=colour, label=method_name(row["method"]))
        axes.fill_between(percent, low, high, color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="Most active locations (%)", ylabel="Dice")
    figure.legend(loc="outside right upper")
    return figure


@chart
def correlation_matrices(matrices: dict[str, Array]) -> Figure:
    """Each method's matrix on one colour scale, then the first without its row and column means."""
    rows = math.ceil(len(matrices) / MATRICES_ACROSS)
    figure = Figure((WIDTH, 2 * rows))
    columns = min(len(matrices), MATRICES_ACROSS)
    halves = figure.add_gridspec(1, 2, width_ratios=(columns + 0.8, 1.6))
    shared, apart = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    row = [shared.add_subplot(rows, columns, at + 1) for at in range(len(matrices))]
    last = apart.add_subplot(rows, 1, 1)
    known = np.concatenate([matrix[np.isfinite(matrix)] for matrix in matrices.values()])
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    for axes, (method, matrix) in zip(row, matrices.items(), strict=True):
        image = _matrix(axes, matrix, method_name(method), cmap="viridis", vmin=low, vmax=high)
    row[0].set_ylabel("Measured in")
    shared.colorbar(image, ax=row, shrink=0.6 / rows, aspect=10, label="r")

    method, matrix = next(iter(matrices.items()))
    table = pd.DataFrame(matrix)
    table = table.sub(table.mean(axis=1), axis=0)
    centred = (table - table.mean()).to_numpy()
    limit = max(np.abs(np.nan_to_num(centred)).max(), 1e-3)
    title = f"{method_name(method)}, centred"
    image = _matrix(last, centred, title, cmap="RdBu_r", vmin=-limit, vmax=limit)
    apart.colorbar(image, shrink=0.6, aspect=10)
    return figure


def _matrix(axes: Axes, matrix: Array, title: str, **colours: Any) -> AxesImage:
    axes.set(title=title, xlabel="Predicted for", xticks=[], yticks=[], frame_on=False)
    return axes.imshow(matrix, interpolation="nearest", **colours)


@chart
def against_motion(people: pd.DataFrame, methods: Sequence[str], motion: str) -> Figure:
    """`motion` is one of the columns in `MOVED_IN`."""
    figure = Figure((WIDTH, 2.8))
    for axes, (score, name) in zip(figure.subplots(1, 2), SCORES.items(), strict=True):
        for method in methods:
            scores = people[people["method"] == method]
            scores = scores.groupby("participant_id")[[motion, score]].mean()
            style = dot_style(len(scores), 0.7) | {"color": colour_of(method, methods)}
            axes.plot(scores[motion], scores[score], ".", label=method_name(method), **style)
        axes.axvline(scores[motion].median(), color=GREY, lw=0.8, ls=":")
        axes.set(xlabel=f"Mean displacement {MOVED_IN[motion]} (mm)", ylabel=name)
        axes.locator_params("x", nbins=5)
    key = figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    solid(key)
    return figure


@chart
def learning_curve(rows: pd.DataFrame, varied: str) -> Figure:
    figure, rows = Figure((WIDTH, 2.5)), rows.sort_values("value")
    for axes, (score, name) in zip(figure.subplots(1, 2), SCORES.items(), strict=True):
        axes.plot(rows["value"], rows[score], "o-", color=BLUE)
        bounds = rows[f"{score}_low"], rows[f"{score}_high"]
        axes.fill_between(rows["value"], *bounds, color=BLUE, alpha=0.15, lw=0)
        is_wide = rows["value"].max() > 8 * rows["value"].min()  # the ticks would run together
        axes.set(
            xlabel=VARIED.get(varied, varied), ylabel=name, xscale="log" if is_wide else "linear"
        )
        axes.set_xticks(rows["value"], [f"{value:g}" for value in rows["value"]])
        axes.minorticks_off()
    return figure


@chart
def epochs(curve: Array) -> Figure:
    """From epochs x (training loss, validation score)."""
    figure = Figure((WIDTH, 2.3))
    names = ("Training loss", "Validation score")
    for axes, values, name in zip(figure.subplots(1, 2), curve.T, names, strict=True):
        known = np.flatnonzero(np.isfinite(values))
        axes.plot(1 + known, values[known], ".-", color=BLUE)
        axes.set(xlabel="Epoch", ylabel=name, visible=bool(len(known)))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
