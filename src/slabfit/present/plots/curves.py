"""The functions that a fit learns: smooths, the variance and the error density."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import norm

from slabfit.base.arrays import Floats
from slabfit.models.errors.protocols import DensityDraws
from slabfit.models.errors.variance_spline import VarianceSplineDraws
from slabfit.models.observations.description import ResidualWords
from slabfit.present import findings
from slabfit.present.plots.style import BLUE, GREY, ORANGE, colours, legend, literal, rule
from slabfit.sampler.setting import spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from slabfit.results.result import Result

POINTS = 200
MOST_DOTS = 3000


def residual_words(fit: "Result") -> ResidualWords:
    """Of a fit that has residuals."""
    words = fit.description.residuals
    assert words is not None
    return words


def smooths(fit: "Result") -> list[str]:
    """What has a curve to draw: those that were `found`, then the other numeric columns of `s(.)`."""
    return list(dict.fromkeys([*found(fit), *fit.design.curves]))


def found(fit: "Result") -> list[str]:
    """The arguments of the formula's smooths, then the candidates that are curved."""
    table = findings.curves(fit)
    curved = list(table.index[table["shape"] == "curved"].get_level_values(-1).unique()) if len(table) else []
    return [term.name for term in fit.samples.smooths] + curved if fit.design.has_rows else curved


def _fitted_values(fit: "Result", name: str) -> Floats | None:
    """Of the column that a curve is in, if the fit has kept them."""
    design = fit.samples
    if not design.has_rows:
        return None
    if name not in design.curves:
        return design.rows.smooths[[term.name for term in design.smooths].index(name)]
    line = np.array(design.curves[name][:1])
    return design.rows.candidates.take(line)[0] if design.markers[0].holds(line) else None


def variance_column(fit: "Result") -> list[str]:
    """The column that the variance is a spline in, if there is one."""
    return [noise.z for noise in fit.posterior.noise.factors if isinstance(noise, VarianceSplineDraws)]


def learned_law(fit: "Result") -> DensityDraws | None:
    """The errors' law, unless it is normal."""
    return fit.posterior.noise.law.independent_law


def smooth(fit: "Result", ax: "Axes", term: str | None = None) -> None:
    """One smooth, by default the first, with partial residuals if there is one Gaussian response."""
    names = smooths(fit)
    responses = fit.design.responses
    name = names[0] if term is None else term
    z = _fitted_values(fit, name)
    curve = fit.smooth(name, at=None if z is None else np.linspace(z.min(), z.max(), POINTS))
    at = curve.index.to_numpy()
    if len(responses) == 1:
        if z is not None and residual_words(fit).additive:
            _dots(ax, z, np.interp(z, at, curve["mean"]) + np.asarray(fit.residuals()))
        elif z is not None:
            _rug(ax, z)
        _band(ax, at, curve, BLUE)
    else:
        shades = zip(responses, colours(len(responses)), strict=True)
        lines = [_band(ax, at, curve[response], shade) for response, shade in shades]
        legend(ax, lines, [literal(response) for response in responses])
    rule(ax)
    whose = literal(fit.description.link) if len(responses) == 1 or fit.description.ratio else "each response"
    others = f" (the first of {len(names):,} curves; see term=)" * (term is None and len(names) > 1)
    ax.set(xlabel=literal(name) + others, ylabel=f"Effect on {whose}")


def variance(fit: "Result", ax: "Axes") -> None:
    """The error variance along its column."""
    (name,) = variance_column(fit)
    z = fit.samples.rows.table[name].to_numpy(float)
    at = np.linspace(z.min(), z.max(), POINTS)
    _band(ax, at, fit.variance(at=at), BLUE)
    _rug(ax, z)
    ax.set(xlabel=literal(name), ylabel="Error variance", ylim=(0, None))


def density(fit: "Result", ax: "Axes") -> None:
    """The error density over the residuals, beside the normal density of the same variance."""
    weights = fit.samples.rows.weights
    errors = np.asarray(fit.residuals()) * (1.0 if weights is None else np.sqrt(weights))
    # Heavy tails would squeeze the body of the density into a line.
    edge = min(1.15 * np.abs(errors).max(), 2.5 * np.quantile(np.abs(errors), 0.9))
    at = np.linspace(-edge, edge, POINTS + 1)
    counts, bins = np.histogram(errors, int(np.clip(1.5 * len(errors) ** 0.5, 8, 60)), (-edge, edge))
    bars = ax.stairs(counts / (len(errors) * np.diff(bins)), bins, fill=True, color=GREY, alpha=0.35)
    line = _band(ax, at, fit.error_density(at=at), BLUE)
    (normal,) = ax.plot(at, norm.pdf(at, scale=np.sqrt(np.mean(errors**2))), "--", color=ORANGE, linewidth=1.2)
    legend(ax, [line, normal, bars], ["Fitted", "Normal", "Residuals"])
    beyond = len(errors) - counts.sum()
    ax.set(xlabel="Error" + f" (residuals beyond the axis: {beyond:,})" * bool(beyond), ylabel="Density")


def _band(ax: "Axes", at: Floats, curve: pd.DataFrame, colour: str) -> "Line2D":
    ax.fill_between(at, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
    return ax.plot(at, curve["mean"].to_numpy(), color=colour, linewidth=1.8)[0]


def _rug(ax: "Axes", z: Floats) -> None:
    ax.vlines(np.sort(z)[spaced(len(z), 300)], 0, 0.025, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.6)


def _dots(ax: "Axes", x: Floats, y: Floats) -> None:
    shown = np.argsort(x)[spaced(len(x), MOST_DOTS)]
    ax.scatter(x[shown], y[shown], s=9, color=GREY, alpha=0.6, linewidths=0, rasterized=len(x) > 500)
