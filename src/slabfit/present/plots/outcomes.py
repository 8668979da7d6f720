"""Fitted probabilities, counts and survival beside what was observed."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import Rows, Spells, pick_rows
from slabfit.models.draws.moments import kept_draws
from slabfit.models.observations.binomial import Binomial
from slabfit.models.observations.cox.family import Cox, spells_of
from slabfit.models.observations.cox.risk_sets import denominators, moments, risk_sets
from slabfit.models.observations.cox.survival import cumulative_hazards
from slabfit.models.observations.link.family import bounded_exp, frequencies
from slabfit.models.observations.link.prediction import predictor
from slabfit.present.plots.style import BLUE, GREY, PALETTE, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

MOST_BINS, LEAST_IN_BIN = 10, 15
CURVE_DRAWS, CURVE_ROWS, CURVE_TIMES = 50, 500, 150
RISK_NAMES = {1: ["All rows"], 2: ["Lower risk", "Higher risk"], 3: ["Low risk", "Middle", "High risk"]}


def is_binomial(fit: "Result") -> bool:
    """Whether it has a ROC curve."""
    return isinstance(fit.posterior.family, Binomial)


def is_cox(fit: "Result") -> bool:
    """Whether it has survival curves."""
    return isinstance(fit.posterior.family, Cox)


def has_calibration(fit: "Result") -> bool:
    """Whether it fits probabilities or counts."""
    return fit.posterior.family is not None and not is_cox(fit)


def _totals(fit: "Result") -> tuple[Floats, Floats]:
    """Each row's events and trials, with the rows that it stands for."""
    rows, family = fit.design.rows, fit.posterior.family
    events, trials = family.counts(rows) if isinstance(family, Binomial) else (rows.y[:, 0], np.ones(len(rows)))
    return events * frequencies(rows), trials * frequencies(rows)


def _bins(values: Floats, sizes: Floats, count: int) -> Ints:
    """Up to `count` groups of about equal total size, in order of the values. Equal values stay together."""
    _, which = np.unique(values.round(10), return_inverse=True)
    mass = np.bincount(which, sizes)
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    return np.unique(np.minimum(middles * count, count - 1).astype(np.int64), return_inverse=True)[1][which]


def calibration(fit: "Result", ax: "Axes") -> None:
    """Rows in groups by their fitted mean: the observed mean, with its 95% interval, against the fitted one."""
    events, trials = _totals(fit)
    fitted, events, trials = (part[trials > 0] for part in (np.asarray(fit.fitted()), events, trials))
    group = _bins(fitted, trials, int(np.clip(trials.sum() // LEAST_IN_BIN, 2, MOST_BINS)))
    size, seen = np.bincount(group, trials), np.bincount(group, events)
    expected, observed = np.bincount(group, fitted * trials) / size, seen / size
    if is_binomial(fit):
        lower, upper = stats.beta.ppf([[0.025], [0.975]], seen + 0.5, size - seen + 0.5)
    else:
        error = 1.96 * np.sqrt(np.bincount(group, trials * (events / trials - fitted) ** 2)) / size
        lower, upper = np.maximum(observed - error, 0), observed + error
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
    ax.vlines(expected, np.minimum(lower, observed), np.maximum(upper, observed), color=BLUE, linewidth=1.2)
    ax.scatter(expected, observed, s=26, color=BLUE, zorder=3)
    what = ("probability", "share of events") if is_binomial(fit) else ("count", "mean count")
    ax.set(xlabel=f"Fitted {what[0]}, by group of rows", ylabel=f"Observed {what[1]}")


def roc(fit: "Result", ax: "Axes") -> None:
    """The share of the events above a fitted probability against that of the others, on the fitted rows."""
    events, trials = _totals(fit)
    place = np.unique(-np.asarray(fit.fitted()), return_inverse=True)[1]
    hits, alarms = (
        np.append(0, np.cumsum(np.bincount(place, part))) / part.sum() for part in (events, trials - events)
    )
    ax.plot((0, 1), (0, 1), color=GREY, linewidth=0.8)
    ax.plot(alarms, hits, color=BLUE, linewidth=1.8)
    ax.text(1, 0.02, f"Area {np.trapezoid(hits, alarms):.2f}, on the fitted rows", ha="right", va="bottom")
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def survival(fit: "Result", ax: "Axes") -> None:
    """Rows in thirds by their fitted risk: each third's Kaplan-Meier curve, and what the model expects of it."""
    rows, family, posterior = fit.design.rows, fit.posterior.family, fit.posterior
    assert isinstance(family, Cox)
    spells, draws = spells_of(rows), kept_draws(posterior, CURVE_DRAWS)
    group, lines = _bins(np.asarray(fit.fitted()), frequencies(rows), 3), []
    origin = min(0.0, spells.stop.min()) if np.isinf(spells.start).any() else spells.start.min()
    for number, shade in enumerate(PALETTE[: group.max() + 1]):
        members = np.flatnonzero(group == number)
        times, alive = _kaplan_meier(family, pick_rows(rows, members))
        lines += ax.step([origin, *times], [1, *alive], where="post", color=shade, linewidth=1.2)
        some = pick_rows(
            rows,
            np.unique(np.random.default_rng(0).choice(members, CURVE_ROWS) if len(members) > CURVE_ROWS else members),
        )
        at, (strata, which) = (
            np.linspace(origin, times[-1], CURVE_TIMES),
            np.unique(spells_of(some).stratum, return_inverse=True),
        )
        hazards = cumulative_hazards(rows, posterior, family, draws, strata, at)
        curves = np.exp(-bounded_exp(predictor(posterior, some, draws))[..., None] * hazards[:, which]).mean(axis=0)
        ax.plot(at, np.average(curves, axis=0, weights=frequencies(some)), "--", color=shade, linewidth=1)
    legend(ax, lines, RISK_NAMES[len(lines)])
    ax.set(xlabel="Time (solid: observed; dashed: the model)", ylabel="Share without an event", ylim=(0, 1.02))


def _kaplan_meier(family: Cox, rows: Rows) -> tuple[Floats, Floats]:
    """Each time at which a row leaves, and the share left after it, over all strata."""
    own = spells_of(rows)
    times = np.unique(moments(stratum := np.zeros(len(rows), np.int64), own.stop))
    sets = risk_sets(times, Spells(own.start, own.stop, stratum), family.events(rows), frequencies(rows))
    others, dying = denominators(sets, sets.counts)
    return times.imag, np.cumprod(others / (others + dying))
