"""One locus: each variant's own association, above its probability of an effect, above the genes."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.design.units import NO_UNITS
from slabfit.data.read.genes import Gene, read_genes
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.stack import batches
from slabfit.present.plots import genome
from slabfit.present.plots.style import BLUE, GREY, OWN_FIGURE, PALETTE, colours, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from slabfit.results.result import Result

LINKAGE = ("#c4c8ce", "#7fb8de", "#3d9970", "#f0a202", "#c1272d")
"""By fifths of r²: the order of hues that readers know from LocusZoom."""
LEAD = "#5e2a84"
GENOME_WIDE = -math.log10(5e-8)
MEGABASE = 1e6
MOST_LANES = 8
LETTER = 0.0125
"""About the width of a letter of a gene's name, as a share of the plot's."""
INCHES = (1.9, 1.3, 0.24)
"""The heights of the associations, of the probabilities, and of a lane of genes."""
MARGINS = 1.2


class Dots(NamedTuple):
    """The variants of a plot, (m,) each."""

    where: Floats
    names: pd.Index
    pip: Floats
    heights: Floats | None
    """-log10 p."""
    squares: Floats | None
    """r² with the lead."""
    outlying: Flags
    sets: list[tuple[str, int, Ints]]
    """Each one's likeliest member, its size, and its places."""


def locus(fit: "Result", ax: "Axes", term: str | None = None, genes: Any = None) -> None:
    """One region. `term` is a region or a variant; by default the strongest. `ax` becomes the probabilities' panel."""
    variants = genome.placed(fit)
    term = term or genome.loci(fit)[0]
    if variants.empty:
        if term or genes is not None:
            raise InputError("This fit's variants have no positions, so the locus plot takes neither term= nor genes=.")
        dots = _dots(fit, fit.pip.to_frame(), np.arange(1.0, len(fit.pip) + 1))
        _draw(ax, dots, "", [])[-1].set_xlabel("Variant, in the input's order")
        return
    if term in variants.index:
        chromosome, position = variants.loc[term, ["chromosome", "position"]]
        term = f"{chromosome}:{max(position - genome.FLANK, 1)}-{position + genome.FLANK}"
    region = Region.parse(term)
    variants = variants[region.require(variants, "the fit")]
    positions = variants["position"].to_numpy()
    dots = _dots(fit, variants, positions / MEGABASE)
    shown = Region(region.chromosome, int(positions.min()), int(positions.max()))
    lanes, hidden = ([], 0) if genes is None else _lanes(read_genes(genes, shown), shown, positions[_lead(dots)])
    title = ", ".join([*map(literal, genome.named_responses(fit)[:2]), literal(genome.spelt(shown), 60)])
    lowest = _draw(ax, dots, title, lanes)[-1]

    members = [name for own in genome.sets_among(fit, variants)[0] for name in own]
    lost = pd.Index(members).difference(genome.placed(fit).index)
    omitted = [f"{counted(len(lost), 'member')} of unknown position"] if len(lost) else []
    omitted += [counted(hidden, "further gene")] if hidden else []
    position_axis(lowest, region.chromosome, f"\n(without {' and '.join(omitted)})" if omitted else "")


def scanned_locus(variants: pd.DataFrame, ax: "Axes") -> None:
    """A job's rows of a scan's `pip`, on one chromosome and with known positions."""
    variants = variants.reset_index(drop=True)
    sets = [
        (own["candidate"][own["pip"].idxmax()], len(own), own.index.to_numpy())
        for _, own in variants.groupby("credible_set")
    ]
    outlying = variants.reindex(columns=["outlier"])["outlier"].to_numpy() > 0.5
    where = variants["position"].to_numpy(float) / MEGABASE
    names = pd.Index(variants["candidate"])
    dots = Dots(where, names, variants["pip"].to_numpy(), log10_p(variants), None, outlying, sets)
    position_axis(_draw(ax, dots, "", [])[-1], variants["chromosome"][0])


def log10_p(statistics: pd.DataFrame) -> Floats | None:
    """-log10 p from whichever of `p`, `z`, `beta` and `se` there are. A p-value too small for a float comes from z."""
    known = statistics.reindex(columns=["p", "z", "beta", "se"]).astype(float)
    z = known["z"].fillna(known["beta"] / known["se"]).abs().to_numpy()
    heights = -(log_ndtr(-z) + math.log(2)) / math.log(10)
    p = known["p"].to_numpy()
    heights[p > 0] = -np.log10(p[p > 0])
    return heights if np.isfinite(heights).any() else None


def stacked(ax: "Axes", heights: Sequence[float], own: int) -> list["Axes"]:
    """Panels that share an x axis, from the top, in the place of `ax`. That becomes number `own`."""
    figure = ax.figure
    place = ax.get_subplotspec()
    if place is None:
        box = ax.get_position()
        place = figure.add_gridspec(left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0]
    grid = place.subgridspec(len(heights), 1, height_ratios=heights)
    ax.set_subplotspec(grid[own])
    axes = [ax if k == own else figure.add_subplot(grid[k], sharex=ax) for k in range(len(heights))]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelbottom=panel is axes[-1])
    return axes


def position_axis(ax: "Axes", chromosome: object, note: str = "") -> None:
    """Label an axis of megabases."""
    ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    ax.locator_params(axis="x", nbins=6)
    on = "" if pd.isna(chromosome) else f" on chromosome {literal(genome.short(chromosome))}"
    ax.set_xlabel(f"Position{on} (Mb){note}")


def _dots(fit: "Result", variants: pd.DataFrame, where: Floats) -> Dots:
    members, places = genome.sets_among(fit, variants)
    sets = [(names[0], len(names), own) for names, own in zip(members, places, strict=True)]
    outlying = genome.outlying(fit).reindex(variants.index, fill_value=False).to_numpy(bool)
    dots = Dots(where, variants.index, variants["pip"].to_numpy(), _heights(fit, variants.index), None, outlying, sets)
    if dots.heights is None or not (fit.design.complete and fit.design.has_correlations):
        return dots
    columns = pd.Index(fit.design.candidates).get_indexer(variants.index)

    def vectors(some: Ints) -> Floats:
        return fit.design.unit_vectors(NO_UNITS, some, np.zeros(0))

    lead = vectors(columns[[_lead(dots)]])[0]
    return dots._replace(squares=np.concatenate([vectors(some) @ lead for some in batches(columns, len(lead))]) ** 2)


def _heights(fit: "Result", names: pd.Index) -> Floats | None:
    """With several responses, each variant's strongest."""
    try:
        statistics = fit.statistics
    except InputError:  # It was saved without them.
        return None
    if (heights := log10_p(statistics)) is None:
        return None
    return pd.Series(heights, statistics.index.get_level_values(-1)).groupby(level=0).max().reindex(names).to_numpy()


def _lead(dots: Dots) -> int:
    """The most strongly associated variant that is no outlier."""
    if dots.heights is None:
        return int(dots.pip.argmax())
    return int(np.lexsort((dots.pip, np.where(dots.outlying, -1, np.nan_to_num(dots.heights)).round(6)))[-1])


def _draw(ax: "Axes", dots: Dots, title: str, lanes: list[list[Gene]]) -> list["Axes"]:
    above = [] if dots.heights is None else [INCHES[0]]
    below = [INCHES[2] * len(lanes) + 0.1] if lanes else []
    heights = [*above, INCHES[1], *below]
    is_whole_figure = ax.figure.axes == [ax] and ax.figure.get_gid() == OWN_FIGURE
    if is_whole_figure:
        cast("Figure", ax.figure).set_figheight(max(sum(heights) + MARGINS, 3.1))
    axes = stacked(ax, heights, own=len(above))
    _probabilities(ax, dots)
    if dots.heights is not None:
        _associations(axes[0], dots, dots.heights)
    ax.margins(x=0.02)
    ax.set_xlim(ax.get_xlim())
    if lanes:
        _genes(axes[-1], lanes)
    axes[0].set_title(title, loc="left", fontsize="medium", pad=20 if title else 0)
    ax.figure.align_ylabels(axes)
    return axes


def _associations(ax: "Axes", dots: Dots, heights: Floats) -> None:
    shown = genome.thinned(np.nan_to_num(heights))
    many = len(shown) > 500
    if dots.squares is None:
        ax.scatter(dots.where[shown], heights[shown], s=11, c=GREY, linewidths=0, rasterized=many)
    else:
        bands = np.minimum(dots.squares * len(LINKAGE), len(LINKAGE) - 1).astype(int)
        handles = []
        for band, colour in enumerate(LINKAGE):
            own = shown[bands[shown] == band]
            size = 16 if band else 10
            handles.append(ax.scatter(dots.where[own], heights[own], s=size, c=colour, linewidths=0, rasterized=many))
        labels = ["r² < 0.2", "0.2\u20130.4", "0.4\u20130.6", "0.6\u20130.8", "> 0.8"]
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1, "frameon": False}
        ax.legend(handles, labels, ncols=5, fontsize="small", handletextpad=0, columnspacing=0.8, **place)
    lead = _lead(dots)
    point = dots.where[lead], heights[lead]
    ax.scatter(*point, s=40, c=LEAD, marker="D", edgecolors="white", linewidths=0.5, zorder=3)
    side = "left" if point[0] < (dots.where.min() + dots.where.max()) / 2 else "right"
    offset = (5 if side == "left" else -5, 4)
    ax.annotate(literal(dots.names[lead], 24), point, offset, textcoords="offset points", ha=side, fontsize="small")
    _crosses(ax, dots, heights)
    top = 1.15 * max(float(np.nanmax(heights)), 1.0)
    if top > GENOME_WIDE:
        ax.axhline(GENOME_WIDE, color=GREY, linewidth=0.7, linestyle="--", zorder=0)
    ax.set(ylim=(-0.03 * top, top), ylabel="$-\\log_{10}\\,p$")


def _probabilities(ax: "Axes", dots: Dots) -> None:
    shown = genome.thinned(dots.pip)
    ax.scatter(dots.where[shown], dots.pip[shown], s=10, c=GREY, linewidths=0, rasterized=len(shown) > 500)
    handles = [
        ax.scatter(dots.where[own], dots.pip[own], s=30, c=colour, edgecolors="white", linewidths=0.5, zorder=3)
        for (_, _, own), colour in zip(dots.sets, colours(len(dots.sets)), strict=True)
    ]
    labels = [literal(name, 18) + (f" and {size - 1:,} more" if size > 1 else "") for name, size, _ in dots.sets]
    if dots.outlying.any():
        if len(dots.sets) >= len(PALETTE):
            handles = []
            labels = []
        handles.append(_crosses(ax, dots, dots.pip))
        labels.append(counted(int(dots.outlying.sum()), "outlier"))
    legend(ax, handles, labels, least=1)
    top = float(np.clip(1.05 * dots.pip.max(), 0.05, 1))
    ax.set(ylim=(-0.05 * top, 1.06 * top), ylabel="Probability\nof an effect")


def _crosses(ax: "Axes", dots: Dots, heights: Floats) -> Any:
    own = dots.outlying
    return ax.scatter(dots.where[own], heights[own], s=30, c="black", marker="x", linewidths=1, zorder=4)


def _lanes(genes: list[Gene], region: Region, lead: float) -> tuple[list[list[Gene]], int]:
    """Rows of genes whose names do not collide, those nearest the lead first; and how many found no room."""
    if not genes:
        warnings.warn(f"No gene lies in {region}. Check the genes' genome build.", stacklevel=5)
    first, last = region.ends
    lanes: list[list[tuple[float, float, Gene]]] = []
    hidden = 0
    for gene in sorted(genes, key=lambda gene: max(gene.start - lead, lead - gene.end, 0)):
        half = LETTER * (last - first) * (len(_gene_label(gene)) + 1) / 2
        middle = _middle(gene, first, last)
        left = min(gene.start, middle - half)
        right = max(gene.end, middle + half)
        free = next((lane for lane in lanes if all(right < start or end < left for start, end, _ in lane)), None)
        if free is not None:
            free.append((left, right, gene))
        elif len(lanes) < MOST_LANES:
            lanes.append([(left, right, gene)])
        else:
            hidden += 1
    return [[gene for _, _, gene in lane] for lane in lanes], hidden


def _middle(gene: Gene, first: float, last: float) -> float:
    """Where its name goes, so that all of that shows."""
    half = min(LETTER * len(_gene_label(gene)), 1) * (last - first) / 2
    return float(np.clip((max(gene.start, first) + min(gene.end, last)) / 2, first + half, last - half))


def _gene_label(gene: Gene) -> str:
    name = literal(gene.name, 20)
    return {"+": f"{name}\u2192", "-": f"\u2190{name}"}.get(gene.strand, name)


def _genes(ax: "Axes", lanes: list[list[Gene]]) -> None:
    first, last = (MEGABASE * end for end in ax.get_xlim())
    thinnest = (last - first) / 500
    for row, lane in enumerate(lanes):
        for gene in lane:
            ax.hlines(row, gene.start / MEGABASE, gene.end / MEGABASE, color=BLUE, linewidth=1)
            spans = sorted(gene.exons) or [(gene.start, gene.end)]
            bars = [(start / MEGABASE, max(end - start, thinnest) / MEGABASE) for start, end in spans]
            ax.broken_barh(bars, (row - 0.13, 0.26), linewidth=0, color=BLUE)
            middle = _middle(gene, first, last) / MEGABASE
            ax.text(middle, row - 0.15, _gene_label(gene), ha="center", va="bottom", size="x-small", style="italic")
    ax.set(ylim=(len(lanes) - 0.6, -0.9), yticks=[])
    ax.spines["left"].set_visible(False)
