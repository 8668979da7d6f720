"""The bar chart that the timing benchmarks share."""

import numpy as np
from matplotlib.axes import Axes


def bars(axes: Axes, labels: list[str], series: dict[str, list[float | None]], unit: str) -> None:
    """Horizontal bars with their values: a group for each label, a colour for each series."""
    height = 0.8 / len(series)
    for k, (name, values) in enumerate(series.items()):
        drawn = axes.barh(np.arange(len(labels)) + k * height, np.array(values, dtype=float), height, label=name)
        axes.bar_label(drawn, fmt="%.3g", padding=3, fontsize=8)
    axes.set_yticks(np.arange(len(labels)) + (0.8 - height) / 2, labels)
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.margins(x=0.1)
    if len(series) > 1:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
