"""Probabilities along the genome."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.present import findings
from slabfit.present.plots.style import GREY, PALETTE, colours, legend, literal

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
            start, end = int(members["position"].min()), int(members["position"].max())
            found.append(Region(str(members["chromosome"].iloc[0]), max(start - FLANK, 1), end + FLANK))
    return list(map(str, found[:MOST_LOCI]))


def locus(fit: "Result", ax: "Axes", term: str | None = None) -> None:
    """One region, with each credible set in a colour. `term` is a region or a variant; by default the strongest."""
    variants, term = placed(fit), term or loci(fit)[0]
    if variants.empty:
        if term:
            raise InputError("This fit's variants have no positions, so the locus plot shows all. Leave out term=.")
        _dots(fit, ax, fit.pip.to_frame(), np.arange(1.0, len(fit.pip) + 1))
        ax.set_xlabel("Variant, in the input's order")
        return
    if term in variants.index:
        chromosome, position = variants.loc[term, ["chromosome", "position"]]
        term = f"{chromosome}:{max(position - FLANK, 1)}-{position + FLANK}"
    region = Region.parse(term)
    variants = variants[region.require(variants, "the fit")]
    _dots(fit, ax, variants, variants["position"].to_numpy() / 1e6)
    lost = pd.Index([name for own in _sets(fit, variants)[0] for name in own]).difference(placed(fit).index)
    note = f"\n(without {counted(len(lost), 'member')} of unknown position)" * bool(len(lost))
    ax.set(xlabel=f"Position on chromosome {literal(_short(region.chromosome))} (Mb){note}")


def scanned_locus(variants: pd.DataFrame, ax: "Axes") -> None:
    """A job's rows of a scan's `pip`, on one chromosome and with known positions."""
    variants = variants.reset_index(drop=True)
    sets = [own.sort_values("pip", ascending=False, kind="stable") for _, own in variants.groupby("credible_set")]
    members, places = [own["candidate"].tolist() for own in sets], [own.index.to_numpy() for own in sets]
    odd = variants["outlier"].to_numpy() > 0.5 if "outlier" in variants else None
    _draw(ax, variants["position"].to_numpy(float) / 1e6, variants["pip"].to_numpy(), members, places, odd)
    ax.set(xlabel=f"Position on chromosome {literal(_short(variants['chromosome'][0]))} (Mb)")
    ax.spines[["top", "right"]].set_visible(False)


def outlying(fit: "Result") -> pd.Series:
    """By variant, if the model has outliers: whether its statistic is likely to be one."""
    return fit.observation.candidate_columns(fit).reindex(columns=["outlier"])["outlier"] > 0.5


def _dots(fit: "Result", ax: "Axes", variants: pd.DataFrame, where: Floats) -> None:
    odd = outlying(fit).reindex(variants.index, fill_value=False).to_numpy(bool)
    _draw(ax, where, variants["pip"].to_numpy(), *_sets(fit, variants), odd)


def _draw(
    ax: "Axes", where: Floats, heights: Floats, members: list[list[str]], sets: list[np.ndarray], odd: np.ndarray | None
) -> None:
    """Each set has its `members`' names, and their places. `odd` marks the outliers."""
    shown = _thinned(heights)
    ax.scatter(where[shown], heights[shown], s=12, c=GREY, linewidths=0, clip_on=False, rasterized=len(shown) > 500)
    handles = [
        ax.scatter(where[at], heights[at], s=34, c=shade, edgecolors="white", linewidths=0.5, clip_on=False, zorder=3)
        for at, shade in zip(sets, colours(len(sets)), strict=True)
    ]
    labels = [literal(own[0], 18) + f" and {len(own) - 1:,} more" * (len(own) > 1) for own in members]
    if odd is not None and odd.any():
        crosses = ax.scatter(where[odd], heights[odd], s=30, c="black", marker="x", linewidths=1, zorder=4)
        keyed = len(sets) < len(PALETTE)
        handles, labels = [*handles * keyed, crosses], [*labels * keyed, counted(int(odd.sum()), "outlier")]
    legend(ax, handles, labels, least=1)
    ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    ax.locator_params(axis="x", nbins=6)
    _probability_axis(ax)


def manhattan(fit: "Result", ax: "Axes") -> None:
    """The chromosomes side by side, with the credible sets in colour."""
    variants = placed(fit)
    codes, names = pd.factorize(variants["chromosome"])
    ends = variants["position"].groupby(codes).agg(["min", "max"]).to_numpy(float)
    order = sorted(range(len(names)), key=lambda code: _rank(names[code]))
    spans = (ends[:, 1] - ends[:, 0])[order]
    widths = spans + max(spans.sum(), 1) * 0.2 / len(names)
    starts, turn = np.empty(len(names)), np.argsort(order)
    starts[order] = np.cumsum(widths) - (widths + spans) / 2
    where, heights = variants["position"].to_numpy() + (starts - ends[:, 0])[codes], variants["pip"].to_numpy()
    shown = _thinned(heights)
    shades = np.array(SHADES)[turn[codes[shown]] % 2]
    ax.scatter(where[shown], heights[shown], s=9, c=shades, linewidths=0, clip_on=False, rasterized=True)
    members, sets = _sets(fit, variants)
    handles = [
        ax.scatter(where[at], heights[at], s=22, c=shade, linewidths=0, clip_on=False, zorder=3)
        for at, shade in zip(sets, colours(len(sets)), strict=True)
    ]
    legend(ax, handles, [literal(own[0], 18) for own in members], least=1)
    ticks, labels, last = [], [], -np.inf
    for code, middle in zip(order, np.cumsum(widths) - widths / 2, strict=True):
        if middle - last > widths.sum() * 0.022 * len(name := literal(_short(names[code]), 6)):
            ticks, labels, last = [*ticks, middle], [*labels, name], middle
    ax.set_xticks(ticks, labels, fontsize="small")
    unplaced = len(fit.design.candidates) - len(variants)
    note = f" (without {counted(unplaced, 'variant')} of unknown position)" * bool(unplaced)
    ax.set(xlim=(0, widths.sum()), xlabel=f"Chromosome{note}")
    _probability_axis(ax)


def _sets(fit: "Result", variants: pd.DataFrame) -> tuple[list[list[str]], list[np.ndarray]]:
    """The credible sets that have members among `variants`, and the places of those."""
    sets = [found.columns for found in findings.credible_sets(fit) if variants.index.isin(found.columns).any()]
    return sets, [np.flatnonzero(variants.index.isin(members)) for members in sets]


def _thinned(heights: Floats) -> np.ndarray:
    """The likeliest, and enough of the rest to show where there are variants."""
    even = np.linspace(0, len(heights) - 1, MOST_POINTS).astype(int)
    return np.union1d(even, np.argsort(heights, kind="stable")[-MOST_POINTS:])


def _probability_axis(ax: "Axes") -> None:
    ax.set(ylim=(-0.03, 1.03), ylabel="Probability of an effect")


def _short(chromosome: object) -> str:
    return re.sub(r"(?i)^chr(?=.)", "", str(chromosome))


def _rank(chromosome: object) -> tuple[int, str]:
    key = chromosome_key(chromosome)
    return (int(key), "") if key.isdecimal() else (10**9 + (key not in ("X", "Y")), key)
