"""The report's plots, as images that live inside the page."""

import base64
import io
import warnings
from typing import TYPE_CHECKING

from slabfit.present.plots import plot

if TYPE_CHECKING:
    from slabfit.results.result import Result

WIDTH = 5.2
"""In inches: narrow enough that the labels stay legible on a phone."""
HEIGHTS = {"pip": 3.5, "graph": 4.2, "heatmap": 4.2}
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "slabfit", "font.size": 10.5}
"""Text is left to the browser, which has fonts for every script. A fixed salt keeps the file the same."""


def image(fit: "Result", kind: str, term: str | None = None) -> str:
    """One plot as a data address. The user's Matplotlib style plays no part, and no window opens."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((WIDTH, HEIGHTS.get(kind, 3.1)), layout="constrained")
        ax = plot(fit, kind, figure.add_subplot(), term)
        if kind == "forest":
            figure.set_figheight(1.1 + 0.22 * len(ax.get_yticks()))
        content = io.BytesIO()
        figure.savefig(content, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
