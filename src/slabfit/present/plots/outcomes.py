"""Fitted probabilities, counts and survival beside what was observed."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from slabfit.models.observations.description import equal_bins
from slabfit.present.plots.style import BLUE, GREY, PALETTE, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

MOST_BINS, LEAST_IN_BIN = 10, 15
RISK_NAMES = {1: ["All rows"], 2: ["Lower risk", "Higher risk"], 3: ["Low risk", "Middle", "High risk"]}


def calibration(fit: "Result", ax: "Axes") -> None:
    """Rows in groups by their fitted mean: the observed mean, with its 95% interval, against the fitted one."""
    *parts, bounded = fit.observation.calibration(fit)
    fitted, events, trials = (part[parts[2] > 0] for part in parts)
    group = equal_bins(fitted, trials, int(np.clip(trials.sum() // LEAST_IN_BIN, 2, MOST_BINS)))
    size = np.bincount(group, trials)
    seen = np.bincount(group, events)
    expected = np.bincount(group, fitted * trials) / size
    observed = seen / size
    if bounded:
        lower, upper = stats.beta.ppf([[0.025], [0.975]], seen + 0.5, size - seen + 0.5)
    else:
        error = 1.96 * np.sqrt(np.bincount(group, trials * (events / trials - fitted) ** 2)) / size
        lower = np.maximum(observed - error, 0)
        upper = observed + error
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
    ax.vlines(expected, np.minimum(lower, observed), np.maximum(upper, observed), color=BLUE, linewidth=1.2)
    ax.scatter(expected, observed, s=26, color=BLUE, zorder=3)
    what = ("probability", "share of events") if bounded else ("count", "mean count")
    ax.set(xlabel=f"Fitted {what[0]}, by group of rows", ylabel=f"Observed {what[1]}")


def roc(fit: "Result", ax: "Axes") -> None:
    """The share of the events above a fitted probability against that of the others, on the fitted rows."""
    fitted, events, trials, _ = fit.observation.calibration(fit)
    place = np.unique(-fitted, return_inverse=True)[1]
    hits, alarms = (
        np.append(0, np.cumsum(np.bincount(place, part))) / part.sum() for part in (events, trials - events)
    )
    ax.plot((0, 1), (0, 1), color=GREY, linewidth=0.8)
    ax.plot(alarms, hits, color=BLUE, linewidth=1.8)
    ax.text(1, 0.02, f"Area {np.trapezoid(hits, alarms):.2f}, on the fitted rows", ha="right", va="bottom")
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def survival(fit: "Result", ax: "Axes") -> None:
    """Rows in thirds by their fitted risk: each third's Kaplan-Meier curve, and what the model expects of it."""
    lines = []
    for group, shade in zip(fit.observation.risk_groups(fit), PALETTE, strict=False):
        lines += ax.step(group.times, group.observed, where="post", color=shade, linewidth=1.2)
        ax.plot(group.grid, group.expected, "--", color=shade, linewidth=1)
    legend(ax, lines, RISK_NAMES[len(lines)])
    ax.set(xlabel="Time (solid: observed; dashed: the model)", ylabel="Share without an event", ylim=(0, 1.02))
