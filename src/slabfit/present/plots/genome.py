"""Probabilities along the genome."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.wording import counted, listing
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.present import findings
from slabfit.present.plots.style import colours, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result

FLANK = 1_000_000
"""Base pairs shown on either side of a credible set, in a fit of more than a locus."""
LOCUS = 20_000_000
"""Candidates that span no more than this are shown whole."""
MOST_POINTS = 4000
MOST_LOCI = 4
SHADES = ("#9aa0a8", "#c9cdd2")


def placed(fit: "Result") -> pd.DataFrame:
    """The candidates whose position is known: `chromosome`, `position` and `pip`."""
    if (variants := fit.variants) is None:
        return pd.DataFrame()
    known = variants["position"].notna() & variants["chromosome"].notna()
    chance = fit.pip_any if len(fit.design.responses) > 1 else fit.pip
    return variants.loc[known, ["chromosome", "position"]].astype({"position": np.int64}).assign(pip=chance[known])


def has_positions(fit: "Result") -> bool:
    """Whether any candidate has one."""
    return not placed(fit).empty


def has_locus(fit: "Result") -> bool:
    """Summary statistics are of one locus, even without positions."""
    return "locus" in fit.observation.plots or has_positions(fit)


def is_one_locus(fit: "Result") -> bool:
    """Whether one locus plot shows all the candidates."""
    if (variants := placed(fit)).empty:
        return has_locus(fit)
    return variants["chromosome"].nunique() == 1 and np.ptp(variants["position"]) <= LOCUS


def loci(fit: "Result") -> list[str]:
    """Regions worth a plot, the strongest first: round each credible set, or else round the likeliest variant."""
    if (variants := placed(fit)).empty:
        return [""] * has_locus(fit)
    found: list[Region] = []
    groups = [variants.index] if is_one_locus(fit) else [own.columns for own in findings.credible_sets(fit)]
    known = [members for group in groups if len(members := variants.loc[pd.Index(group).intersection(variants.index)])]
    for members in known or [variants.nlargest(1, "pip")]:
        members = members[members["chromosome"] == members["chromosome"].iloc[0]]
        if not any(region.holds(members).all() for region in found):
            start = int(members["position"].min())
            end = int(members["position"].max())
            found.append(Region(str(members["chromosome"].iloc[0]), max(start - FLANK, 1), end + FLANK))
    return list(map(str, found[:MOST_LOCI]))


def spelt(region: Region) -> str:
    """Such as "chr19:11,100,000-11,300,000", for a title."""
    start, end = region.ends
    return f"chr{short(region.chromosome)}:{start:,}\u2013{end:,}"


def named_responses(fit: "Result") -> list[str]:
    """Summary statistics, and a scan's jobs, only call theirs `trait`."""
    return [name for name in fit.design.responses if name != "trait"]


def title(fit: "Result") -> str:
    """Of a report."""
    variants = placed(fit)
    responses = named_responses(fit)
    if variants.empty or not is_one_locus(fit):
        return f"What explains {listing(responses, 4) if responses else 'the trait'}?"
    positions = variants["position"]
    where = spelt(Region(variants["chromosome"].iloc[0], int(positions.min()), int(positions.max())))
    return f"Which variants at {where} affect {listing(responses, 4) if responses else 'the trait'}?"


def outlying(fit: "Result") -> pd.Series:
    """By variant, if the model has outliers: whether its statistic is likely to be one."""
    return fit.observation.candidate_columns(fit).reindex(columns=["outlier"])["outlier"] > 0.5


def manhattan(fit: "Result", ax: "Axes") -> None:
    """The chromosomes side by side, with the credible sets in colour."""
    variants = placed(fit)
    codes, names = pd.factorize(variants["chromosome"])
    ends = variants["position"].groupby(codes).agg(["min", "max"]).to_numpy(float)
    order = sorted(range(len(names)), key=lambda code: _rank(names[code]))
    spans = (ends[:, 1] - ends[:, 0])[order]
    widths = spans + max(spans.sum(), 1) * 0.2 / len(names)
    starts = np.empty(len(names))
    turn = np.argsort(order)
    starts[order] = np.cumsum(widths) - (widths + spans) / 2
    where = variants["position"].to_numpy() + (starts - ends[:, 0])[codes]
    heights = variants["pip"].to_numpy()
    shown = thinned(heights)
    shades = np.array(SHADES)[turn[codes[shown]] % 2]
    ax.scatter(where[shown], heights[shown], s=9, c=shades, linewidths=0, clip_on=False, rasterized=True)
    members, sets = sets_among(fit, variants)
    handles = [
        ax.scatter(where[at], heights[at], s=22, c=shade, linewidths=0, clip_on=False, zorder=3)
        for at, shade in zip(sets, colours(len(sets)), strict=True)
    ]
    legend(ax, handles, [literal(own[0], 18) for own in members], least=1)
    ticks = []
    labels = []
    last = -np.inf
    for code, middle in zip(order, np.cumsum(widths) - widths / 2, strict=True):
        if middle - last > widths.sum() * 0.022 * len(name := literal(short(names[code]), 6)):
            ticks = [*ticks, middle]
            labels = [*labels, name]
            last = middle
    ax.set_xticks(ticks, labels, fontsize="small")
    unplaced = len(fit.design.candidates) - len(variants)
    note = f" (without {counted(unplaced, 'variant')} of unknown position)" * bool(unplaced)
    ax.set(xlim=(0, widths.sum()), xlabel=f"Chromosome{note}", ylim=(-0.03, 1.03), ylabel="Probability of an effect")


def sets_among(fit: "Result", variants: pd.DataFrame) -> tuple[list[list[str]], list[np.ndarray]]:
    """The credible sets that have members among `variants`, and the places of those."""
    sets = [found.columns for found in findings.credible_sets(fit) if variants.index.isin(found.columns).any()]
    return sets, [np.flatnonzero(variants.index.isin(members)) for members in sets]


def thinned(heights: Floats) -> np.ndarray:
    """The likeliest, and enough of the rest to show where there are variants."""
    even = np.linspace(0, len(heights) - 1, MOST_POINTS).astype(int)
    return np.union1d(even, np.argsort(heights, kind="stable")[-MOST_POINTS:])


def short(chromosome: object) -> str:
    """Its name without `chr`."""
    return re.sub(r"(?i)^chr(?=.)", "", str(chromosome))


def _rank(chromosome: object) -> tuple[int, str]:
    key = chromosome_key(chromosome)
    return (int(key), "") if key.isdecimal() else (10**9 + (key not in ("X", "Y")), key)
