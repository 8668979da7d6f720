"""Colours and labels that the plots share."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from slabfit.present.text import label, shorten

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""From Okabe and Ito's palette, which stays distinct under the common colour blindnesses."""
BLUE, ORANGE = PALETTE[:2]
GREY = "#8a9099"
OWN_FIGURE = "slabfit"
"""The `gid` of a figure that the user did not make, and that a plot may therefore resize."""


def literal(key: Hashable, most: int = 28) -> str:
    """A name that Matplotlib prints as it is, rather than as mathematics."""
    parts = reversed(key) if isinstance(key, tuple) else (key,)
    return " on ".join(shorten(label(part), most) for part in parts).replace("$", r"\$")


def colours(count: int) -> Sequence[str]:
    """A colour for each of `count` things, or one for all if there are too many to tell apart."""
    return PALETTE[:count] if count <= len(PALETTE) else [BLUE] * count


def legend(
    ax: "Axes", handles: Sequence["Artist"], labels: Sequence[str], markerscale: float = 1.0, least: int = 2
) -> None:
    """A key above the Axes, where it hides nothing, if the handles have colours of their own."""
    if least <= len(handles) <= len(PALETTE):
        columns = max(1, 52 // (max(map(len, labels)) + 7))
        ax.legend(
            handles,
            labels,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            frameon=False,
            markerscale=markerscale,
            fontsize="small",
            borderaxespad=0.2,
        )


def rule(ax: "Axes", y: float = 0.0) -> None:
    """A quiet horizontal line behind the data."""
    ax.axhline(y, color=GREY, linewidth=0.8, zorder=0)
