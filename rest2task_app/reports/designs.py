"""First-level designs, as both reports show them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rest2task_app.reports.content import Design

if TYPE_CHECKING:  # matplotlib and nilearn take seconds to import, and most reports have no design
    from matplotlib.figure import Figure

MOST_REGRESSORS = 70  # beyond these their names would overlap
LONGEST_NAME = 26


@dataclass(frozen=True)
class DesignView:
    name: str
    frames: int
    regressors: int
    drawn: int
    image: str
    contrasts: dict[str, list[tuple[float, str]]]  # the weights that are not 0

    @classmethod
    def of(cls, design: Design) -> "DesignView":
        from rest2task_app.reports.charts import chart

        names = list(map(str, design.matrix.columns))
        contrasts = {
            name: [(float(weights[at]), names[at]) for at in np.flatnonzero(weights)]
            for name, weights in design.contrasts.items()
        }
        frames, regressors = design.matrix.shape
        drawn = min(regressors, MOST_REGRESSORS)
        return cls(design.name, frames, regressors, drawn, chart(_matrix)(design), contrasts)


def _matrix(design: Design) -> "Figure":
    from matplotlib.figure import Figure
    from nilearn.plotting import plot_design_matrix

    shown = design.matrix.iloc[:, :MOST_REGRESSORS]
    figure = Figure((8, 4))
    axes = plot_design_matrix(shown, axes=figure.subplots())
    names = ["".join(filter(str.isprintable, str(name))) for name in shown]  # as SVG requires
    labels, size = [name[:LONGEST_NAME] for name in names], 9 if len(names) <= 50 else 7
    axes.set_xticks(range(len(names)), labels, rotation=90, ha="center", size=size)
    axes.set(xlabel="", ylabel="Frame")
    return figure
