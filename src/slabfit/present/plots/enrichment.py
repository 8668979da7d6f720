"""What a scan learned of its annotations."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.present.plots.style import BLUE, GREY, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def enrichment_plot(table: pd.DataFrame, ax: "Axes") -> None:
    """Rows of `Scan.enrichment`. Those whose interval holds 1 are grey."""
    places = np.arange(len(table))
    shades = np.where((table["lower"] > 1) | (table["upper"] < 1), BLUE, GREY).tolist()
    ax.axvline(1, color=GREY, linewidth=0.8, zorder=0)
    ax.hlines(places, table["lower"], table["upper"], colors=shades, linewidth=2)
    ax.scatter(table["mean"], places, c=shades, zorder=3)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.set_yticks(places, [literal(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel("Ratio of prior odds")
    ax.spines[["top", "right"]].set_visible(False)
