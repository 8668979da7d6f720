"""Which candidates are in, and by how much."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.present import findings
from slabfit.present.plots.style import BLUE, GREY, colours, literal
from slabfit.present.text import probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

MOST_ROWS = 16
MOST_EFFECTS = 24
"""Rows of a forest plot, with the columns inside groups."""
MOST_STEMS = 1000
MOST_LABELS = 10


def pip(fit: "Result", ax: "Axes") -> None:
    """Each unit's probability: bars for a few, stems in the input's order for many."""
    several = len(fit.design.responses) > 1
    values = findings.by_unit(fit, any_response=several)
    values.index = values.index.astype(str)
    shades = _shades(findings.credible_sets(fit), several)
    title = "Probability of an effect" + " on any response" * several
    key = " (credible sets in colour)" * bool(shades)
    if len(values) <= MOST_ROWS:
        ax.barh(range(len(values)), values, 0.7, color=[shades.get(name, GREY) for name in values.index])
        ax.set_yticks(range(len(values)), [literal(name) for name in values.index])
        ax.set(xlim=(0, 1), ylim=(len(values) - 0.4, -0.6), xlabel=title + key)
    else:
        _stems(ax, values, shades)
        ax.set(xlabel=f"Candidate, in the input's order{key}", ylabel=title.replace(" on ", "\non "))


def _shades(sets: list[findings.CredibleSet], several: bool) -> dict[str, str]:
    """A colour for each set. If they are too many, or overlap across responses, one colour for all."""
    shades = [BLUE] * len(sets) if several else colours(len(sets))
    return {name: shade for found, shade in zip(sets, shades, strict=True) for name in found.members}


def _stems(ax: "Axes", values: pd.Series, shades: dict[str, str]) -> None:
    count = len(values)
    heights = values.to_numpy()
    # The rest would be lost in the axis line. The likeliest come last, so that they are drawn on top.
    shown = np.argsort(heights, kind="stable")[-MOST_STEMS:]
    shown = shown[heights[shown] >= 0.002]
    inks = [shades.get(name, GREY) for name in values.index[shown]]
    ax.vlines(shown + 1, 0, heights[shown], colors=inks, linewidth=1, rasterized=len(shown) > 200)
    ax.scatter(
        shown + 1,
        heights[shown],
        s=3 + 22 * heights[shown],
        c=inks,
        linewidths=0,
        clip_on=False,
        rasterized=len(shown) > 200,
    )
    ax.set(xlim=(1 - 0.02 * count, 1.02 * count), ylim=(0, 1.02))
    ax.locator_params(axis="x", nbins=6, integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    named = np.sort([j for j in shown[-MOST_LABELS:] if heights[j] >= 0.1]).astype(int)
    left, right = ax.get_xlim()
    for j, place in zip(named, _spread((named + 1 - left) / (right - left), 0.065), strict=True):
        ax.annotate(
            literal(values.index[j], 20),
            (j + 1, heights[j]),
            (place, 1.07),
            textcoords="axes fraction",
            rotation=40,
            rotation_mode="anchor",
            fontsize="small",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "relpos": (0, 0), "patchA": None},
        )


def _spread(places: Floats, gap: float) -> Floats:
    """Increasing places, moved to be at least `gap` apart and clear of the right edge."""
    steps = gap * np.arange(len(places))
    return np.minimum(np.maximum.accumulate(places - steps), 0.97 - gap * len(places)) + steps


def has_effects(fit: "Result") -> bool:
    """Whether a forest plot would have a row."""
    return bool(fit.posterior.named_names) or findings.likeliest(fit, MOST_ROWS)["mean_in"].notna().any()


def forest(fit: "Result", ax: "Axes") -> None:
    """The likeliest candidates' effects or, if none has an estimate, the named terms'."""
    top = findings.likeliest(fit, MOST_ROWS).dropna(subset="mean_in").head(MOST_EFFECTS)
    if not len(top):
        named = findings.named_terms(fit)
        slopes = named[~findings.is_intercept(named)]
        _intervals(ax, (slopes if len(slopes) else named).head(MOST_ROWS), ["mean", "lower", "upper"], 1.0)
        on = "" if fit.description.ratio is None else f" on {fit.description.link}"
        ax.set_xlabel(f"Effect of one unit{on}, with 95% interval")
        return
    design = fit.design
    several = top.index.nlevels > 1
    # Candidates come in any units, so only effects per standard deviation can share an axis.
    places = pd.Index(design.candidates).get_indexer(top.index.get_level_values(-1))
    scale = findings.typical_change(fit, places)
    if several:
        spread = pd.Series(np.resize(fit.description.response_sd, len(design.responses)), design.responses)
        scale = scale / spread[top.index.get_level_values(0)].to_numpy()
    _intervals(ax, top, ["mean_in", "lower_in", "upper_in"], scale)
    unit = (
        "in standard deviations of the response"
        if several and not fit.description.ratio
        else f"on {literal(fit.description.link)}"
    )
    levels = " or of a level" * bool((findings.typical_change(fit, places) != design.sd[places]).any())
    ax.set_xlabel(f"Effect of one standard deviation{levels}, if included,\n{unit} (95% interval)")
    side = ax.secondary_yaxis("right")
    side.set_yticks(range(len(top)), [probability(value) for value in top["pip"]])
    side.set_ylabel("Probability")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)


def _intervals(ax: "Axes", rows: pd.DataFrame, columns: list[str], scale: Floats | float) -> None:
    mean, lower, upper = rows[columns].to_numpy().T * scale
    places = np.arange(len(rows))
    shades = [GREY if value <= 0.5 else BLUE for value in rows["pip"]]
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.hlines(places, lower, upper, colors=shades, linewidth=2)
    ax.scatter(mean, places, s=32, c=shades, zorder=3)
    ax.set_yticks(places, [literal(key, 28 // rows.index.nlevels) for key in rows.index])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=5)
