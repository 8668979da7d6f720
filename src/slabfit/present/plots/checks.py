"""Plots that check the run and the model."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from slabfit.base.arrays import Floats
from slabfit.models.errors.protocols import DensityDraws
from slabfit.present.autocorrelation import autocorrelation, sequence_of
from slabfit.present.plots.curves import learned_law, residual_words
from slabfit.present.plots.style import BLUE, GREY, ORANGE, PALETTE, colours, legend, literal, rule
from slabfit.sampler.setting import spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

MOST_LANES = 6
MOST_POINTS = 500
"""Of one line, and of either tail of a quantile plot."""


def _draws(fit: "Result") -> dict[str, Floats]:
    posterior = fit.posterior
    responses = fit.design.responses
    named = {
        name + f"[{response}]" * (len(responses) > 1): posterior.named[:, r, j]
        for j, name in enumerate(posterior.named_names)
        for r, response in enumerate(responses)
    }
    return named | posterior.nuisance


def parameters(fit: "Result") -> list[str]:
    """What can be traced: nuisance parameters, the fewest effective draws first, then named terms."""
    ess = {name: value for name, value in fit.posterior.ess.items() if np.isfinite(value)}
    return sorted(_draws(fit), key=lambda name: ess.get(name, np.inf))


def trace(fit: "Result", ax: "Axes", term: str | None = None) -> None:
    """Each chain's draws of one parameter or, in a lane each, of those that mix worst."""
    draws = _draws(fit)
    names = parameters(fit)[:MOST_LANES] if term is None else [term]
    for lane, name in enumerate(names):
        chains = draws[name].reshape(fit.posterior.chains, -1)
        shown = spaced(chains.shape[1], MOST_POINTS)
        values = chains[:, shown]
        if term is None:
            spread = np.ptp(values)
            values = 0.85 * ((values - values.min()) / spread - 0.5 if spread else 0 * values) - lane
        for chain, line in enumerate(values):
            ax.plot(shown + 1, line, color=PALETTE[chain % len(PALETTE)], linewidth=0.5, alpha=0.7)
    if term is None:
        ax.set_yticks(-np.arange(len(names)), [literal(name, 22) for name in names])
    else:
        ax.set_ylabel(literal(term))
    ax.set_xlabel("Draw (a colour for each chain)")
    ax.margins(x=0.01, y=0.03)


def _by_response(values: object) -> Floats:
    """(R, n), from a Series or a frame."""
    return np.atleast_2d(np.asarray(values, float).T)


def residuals(fit: "Result", ax: "Axes") -> None:
    """Whitened residuals against fitted values."""
    responses = fit.design.responses
    fitted = _by_response(fit.fitted())
    if len(responses) > 1:
        y = fit.samples.rows.y
        fitted = (fitted - np.nanmean(y, axis=0)[:, None]) / np.nanstd(y, axis=0)[:, None]
    white = _by_response(fit.residuals("whitened"))
    size = float(np.clip(6000 / white.size, 3, 16))
    dots = [
        ax.scatter(x, y, s=size, color=shade, alpha=0.6, linewidths=0, rasterized=white.size > 500)
        for x, y, shade in zip(fitted, white, colours(len(responses)), strict=True)
    ]
    legend(ax, dots, [literal(name) for name in responses], markerscale=(30 / size) ** 0.5)
    rule(ax)
    words = residual_words(fit)
    whose = literal(words.fitted) if len(responses) == 1 else "value, in standard deviations of its response"
    ax.set(xlabel=f"Fitted {whose}", ylabel=words.name)


def qq(fit: "Result", ax: "Axes") -> None:
    """Whitened residuals against the quantiles of the fitted error law, with a pointwise 95% band."""
    white = np.asarray(fit.residuals("whitened"), float).ravel()
    white = np.sort(white[np.isfinite(white)])
    count = len(white)
    law = learned_law(fit)
    tail = np.arange(min(count, MOST_POINTS // 2))
    shown = np.unique(np.concatenate((tail, spaced(count, MOST_POINTS), count - 1 - tail)))
    # An order statistic of uniform draws has a beta law.
    levels = stats.beta.ppf([[0.025], [0.5], [0.975]], shown + 1, count - shown)
    quantiles = stats.norm.ppf(levels) if law is None else _quantiles(law, levels)
    expected = quantiles[1]
    # Residuals are smaller than errors, much so with many terms: a normal law is compared in shape alone.
    free_scale = law is None and residual_words(fit).additive
    lower, middle, upper = quantiles * (np.sqrt(np.mean(white**2)) if free_scale else 1.0)
    ax.plot(expected, middle, color=GREY, linewidth=0.8)
    ax.scatter(expected, white[shown], s=12, color=BLUE, linewidths=0, zorder=3)
    # The band of a heavy tail is far wider than the data.
    ax.set_ylim(1.15 * np.array(ax.get_ylim()))
    ax.fill_between(expected, lower, upper, color=GREY, alpha=0.2, linewidth=0)
    name = "normal" if law is None else "fitted error"
    ax.set(xlabel=f"Quantile of the {name} law", ylabel=residual_words(fit).name)


def _quantiles(noise: DensityDraws, levels: Floats) -> Floats:
    """Quantiles of the posterior mean law, on the scale of the whitened residuals."""
    law = noise.law
    draws = spaced(len(noise.typical), 100)
    which, component = np.nonzero(law.weight[draws])
    cells = draws[which], component
    x = np.sinh(np.linspace(-12, 0, 400))
    z = (x * noise.typical.mean() + np.multiply.outer((-1, 1), law.location[cells])[..., None]) / law.scale[cells][
        :, None
    ]
    parts = stats.norm.cdf(z) if law.df is None else stats.t.cdf(z, law.df[cells[0], None])
    below = law.weight[cells] @ parts.mean(axis=0) / len(draws)
    return np.sign(0.5 - levels) * np.interp(np.minimum(levels, 1 - levels), below, x)


def has_series(fit: "Result") -> bool:
    """Whether any row follows another in its group."""
    return bool(np.isfinite(sequence_of(fit).series.lags).any())


def acf(fit: "Result", ax: "Axes") -> None:
    """The residuals' autocorrelation within groups, in time order, with the 95% band of independent ones."""
    sequence = sequence_of(fit)
    responses = fit.design.responses
    if len(responses) > 1:
        names = [literal(name) for name in responses]
        values = _by_response(fit.residuals())
        shades = colours(len(names))
    else:
        kinds = ["whitened"] + ["raw"] * any(model.role == "correlation" for model in fit.errors)
        names = [kind.capitalize() for kind in kinds]
        shades = (BLUE, ORANGE)[: len(kinds)]
        values = np.vstack([_by_response(fit.residuals(kind)) for kind in kinds])
    found = [autocorrelation(row, sequence.series) for row in values]
    dots = []
    for (lags, correlation, _), shade in zip(found, shades, strict=True):
        dots += ax.plot(lags, correlation, "o-", color=shade, markersize=4, linewidth=0.8)
    lags, _, pairs = max(found, key=lambda one: one.pairs.sum())
    limit = np.minimum(1.96 / np.sqrt(pairs), 1)
    ax.bar(
        lags,
        2 * limit,
        np.diff(lags, prepend=0).min(initial=lags.max(initial=1)),
        -limit,
        color=GREY,
        alpha=0.2,
    )
    ax.use_sticky_edges = False
    legend(ax, dots, names)
    rule(ax)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    within = "" if sequence.by is None else f", within {literal(sequence.by)}"
    order = "the rows' order" if sequence.time is None else f"steps of {literal(sequence.time)}"
    ax.set(xlabel=f"Lag, in {order}{within}", ylabel="Autocorrelation of residuals")
