"""What all charts share. A chart is an image, so text in it can never become markup."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure

from rest2task_app.reports.painting import data_uri

P = ParamSpec("P")
BLUE, GREY, RED = "#0b6aa8", "#6b7280", "#c2381f"
WIDTH = 8  # inches; at the full width of a narrow window, text is still 11 pixels high
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rest2task",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def chart(draw: Callable[P, Figure]) -> Callable[P, str]:
    """Make a function that draws a figure return it as a data URI."""

    @wraps(draw)
    def rendered(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(STYLE):
            figure, file = draw(*args, **kwargs), io.BytesIO()
            figure.savefig(file, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
        return data_uri(file.getvalue(), "svg+xml")

    return rendered
