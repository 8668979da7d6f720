"""A study's plot: a panel for each model."""

import math

import pandas as pd
from matplotlib.figure import Figure

from slabfit.theory.studies.catalogue import STUDIES

AXES = {"n": "rows", "multiple": "smallest effect over the beta-min scale"}
LINES = {"papers": "o-", "default": "s--"}
COLOURS = ("#0072b2", "#d55e00", "#009e73")


def draw(name: str, table: pd.DataFrame) -> Figure:
    """Plot a study's first table, with bars of one standard error."""
    study = STUDIES[name]
    models = table["model"].unique()
    across = min(len(models), 3)
    down = math.ceil(len(models) / across)
    figure = Figure(figsize=(max(2.8 * across, 6), 2.1 * down + 1.2), layout="constrained")
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for panel, model in zip(panels, models, strict=False):
        for priors, rows in table[table["model"] == model].sort_values(study.across).groupby("priors"):
            for colour, (column, label) in zip(COLOURS, study.curves.items(), strict=False):
                x = rows[study.across]
                y = rows[column]
                error = rows[f"{column}_se"].fillna(0.0)
                style = {"color": colour, "markersize": 3, "linewidth": 1, "label": f"{label}, {priors}"}
                panel.errorbar(x, y, error, fmt=LINES[str(priors)], **style)
        panel.set_title(f"{model} ({_unconverged(table[table['model'] == model])})", fontsize=8)
        if study.across == "n":
            panel.set_xscale("log")
            panel.set_xticks(sizes := table["n"].unique(), [str(n) for n in sizes])
            panel.set_xticks([], minor=True)
        panel.set_yscale("log" if study.log and table[list(study.curves)].gt(0).any(axis=None) else "linear")
        panel.grid(alpha=0.3)
    for panel in panels[len(models) :]:
        panel.set_visible(False)
    for panel in panels[len(models) - across : len(models)]:
        panel.tick_params(labelbottom=True)
    figure.supxlabel(AXES[study.across], fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize=8)
    return figure


def _unconverged(rows: pd.DataFrame) -> str:
    return f"{rows['unconverged'].sum()} of {rows['fits'].sum()} unconverged"
