"""The report's plots, as images that live inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from slabfit.present.plots import plot
from slabfit.present.plots.style import OWN_FIGURE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from slabfit.results.result import Result

WIDTH = 5.2
"""In inches: narrow enough that the labels stay legible on a phone."""
HEIGHT = 3.1
HEIGHTS = {"pip": 3.5, "graph": 4.2, "heatmap": 4.2}
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "slabfit", "font.size": 10.5}
"""Text is left to the browser, which has fonts for every script. A fixed salt keeps the file the same."""


def image(fit: "Result", kind: str, term: str | None = None) -> str:
    """One of a fit's plots, as `drawn` gives it."""

    def draw(ax: "Axes") -> None:
        plot(fit, kind, ax, term)
        if kind == "forest":
            cast("Figure", ax.figure).set_figheight(1.1 + 0.22 * len(ax.get_yticks()))

    return drawn(draw, HEIGHTS.get(kind, HEIGHT))


def drawn(draw: Callable[["Axes"], None], height: float = HEIGHT) -> str:
    """A plot as a data address. The user's Matplotlib style plays no part, and no window opens."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((WIDTH, height), layout="constrained", gid=OWN_FIGURE)
        draw(figure.add_subplot())
        content = io.BytesIO()
        figure.savefig(content, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
