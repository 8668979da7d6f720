"""Plots of pairs: the errors' graph, and heat maps."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.models.draws.effects import mean_effects
from slabfit.models.errors.covariance import CovarianceDraws
from slabfit.present.findings import is_shared
from slabfit.present.plots.style import BLUE, GREY, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

MOST_ROWS = 18
MOST_TICKS = 25


def _covariance(fit: "Result") -> CovarianceDraws | None:
    found = (noise for noise in fit.posterior.noise.factors if isinstance(noise, CovarianceDraws))
    return next((noise for noise in found if noise.correlated), None)


def has_graph(fit: "Result") -> bool:
    """Whether the errors have a sparse precision matrix."""
    return (noise := _covariance(fit)) is not None and noise.edges is not None


def graph(fit: "Result", ax: "Axes") -> None:
    """The variables on a circle, with each edge as strong as it is probable."""
    edges = fit.edges()
    count = len(edges)
    chance = edges.to_numpy()
    angles = np.pi / 2 - 2 * np.pi * np.arange(count) / count
    x = np.cos(angles)
    y = np.sin(angles)
    for j, k in np.argwhere(np.triu(chance, 1) >= 0.1):
        value = chance[j, k]
        colour, dashes = (BLUE, "-") if value > 0.5 else (GREY, "--")
        ax.plot(x[[j, k]], y[[j, k]], dashes, color=colour, linewidth=0.4 + 1.8 * value, alpha=0.2 + 0.8 * value)
    ax.scatter(x, y, s=min(70, 1500 / count), color="white", edgecolors=BLUE, linewidths=1.5, zorder=3)
    for name, across, up, angle in zip(edges.index, x, y, np.degrees(angles), strict=True):
        left = across < -1e-9
        radial = count > 12
        ax.text(
            1.1 * across,
            1.1 * up,
            literal(name, 18),
            ha="center" if abs(across) < 1e-9 and not radial else "right" if left else "left",
            va="center" if radial or abs(across) > 1e-9 else "bottom" if up > 0 else "top",
            rotation=(angle + 180 * left) * radial,
            rotation_mode="anchor",
            fontsize=min(9, 400 / count),
        )
    ax.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect="equal", xticks=[], yticks=[])
    ax.set_xlabel("Probability of an edge: solid above 0.5, dashed from 0.1", fontsize="small")
    ax.spines[:].set_visible(False)


def has_heatmap(fit: "Result") -> bool:
    """Whether there is a matrix to show."""
    return bool(fit.posterior.theta.nnz) or _covariance(fit) is not None


def heatmap(fit: "Result", ax: "Axes") -> None:
    """Probabilities by candidate and response; else the errors' correlations; else the candidates'."""
    if len(fit.design.responses) > 1 and fit.posterior.theta.nnz:
        leaders = np.flatnonzero(fit.posterior.units.leads(len(fit.design.candidates)))
        rows = leaders[order := np.argsort(-fit.column_pip_any[leaders], kind="stable")[:MOST_ROWS]]
        names = [fit.design.candidates[j] for j in rows]
        chance = pd.DataFrame(fit.column_pip[:, rows].T, names, fit.design.responses)
        if is_shared(fit):
            chance *= fit.affected().reindex(names, fill_value=False).to_numpy()
        _cells(ax, chance.set_axis(fit.unit_names[order]), "Probability of an effect", signed=False)
    elif _covariance(fit) is not None:
        covariance = fit.covariance()
        sd = np.sqrt(np.diag(covariance))
        _cells(ax, covariance / np.outer(sd, sd), "Correlation of the errors", signed=True)
    else:
        _cells(ax, _correlations(fit), "Correlation of the likeliest candidates", signed=True)


def _correlations(fit: "Result") -> pd.DataFrame:
    # A saved fit keeps only the candidates that were ever included.
    design = fit.design
    units = fit.posterior.units
    theta = fit.posterior.theta
    visited = np.unique(units.leaders(len(design.candidates))[theta.indices])
    top = np.sort(visited[np.argsort(-fit.column_pip[0, visited], kind="stable")[:MOST_ROWS]])
    values = design.unit_vectors(units, top, mean_effects(theta))
    names = pd.Index([units.name(j, design.candidates) for j in top.tolist()])
    return pd.DataFrame(values @ values.T, names, names)


def _cells(ax: "Axes", values: pd.DataFrame, meaning: str, signed: bool) -> None:
    shades = "RdBu_r" if signed else "Blues"
    image = ax.imshow(values, shades, vmin=-int(signed), vmax=1, aspect="auto", interpolation="none")
    ax.figure.colorbar(image, ax=ax, label=meaning)
    for axis, names, turn in ((ax.xaxis, values.columns, 90), (ax.yaxis, values.index, 0)):
        ticks = range(0, len(names), -(-len(names) // MOST_TICKS))
        labels = [literal(names[j], 20) for j in ticks]
        axis.set_ticks(ticks, labels, fontsize=8, rotation=turn * (sum(map(len, labels)) > 36))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
