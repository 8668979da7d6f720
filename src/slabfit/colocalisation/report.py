"""A colocalisation as a summary and as a report."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from slabfit.base.output import atomic
from slabfit.base.version import __version__
from slabfit.base.wording import counted
from slabfit.colocalisation.hypotheses import HYPOTHESES, Colocalisation, with_other_prior
from slabfit.colocalisation.sides import Side, TraitSignals
from slabfit.present.figures import drawn
from slabfit.present.page import Section
from slabfit.present.plots.locus import MEGABASE, log10_p, position_axis, stacked
from slabfit.present.plots.style import BLUE, GREY, ORANGE, PALETTE, literal
from slabfit.present.report import render
from slabfit.present.summary import Summary, as_summary
from slabfit.present.text import probability
from slabfit.results.credible import COVERAGE
from slabfit.results.signals import REST

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHARED = 0.8
"""The probability from which a pair is called shared, or distinct."""
SUMMARY_ROWS, REPORT_ROWS, PLOTS = 10, 40, 6
WORTH_A_PLOT = 0.2
MEANINGS = ("Neither", "Only the first", "Only the second", "Two variants", "One shared variant")
COLOURS = (GREY, PALETTE[5], PALETTE[4], PALETTE[3], PALETTE[2])
DIRECTIONS = {1: "same", -1: "opposite"}
Row = dict[Any, Any]


def summarise(found: Colocalisation) -> Summary:
    """The likeliest pairs."""
    shown = _notable(found.table)
    rows = [
        [_signal(row, "a"), _signal(row, "b"), probability(row["H3"]), probability(row["H4"]), *_if_shared(row)]
        for row in shown[:SUMMARY_ROWS]
    ]
    header = ["first", "second", "H3", "H4", "variant", "direction"]
    title = f"{found.a.title} and {found.b.title}"
    sections = [
        Section("Colocalisation", title, sentences=[_verdict(found), *_cautions(found.table)]),
        Section("Pairs of signals", "H3 is for two variants, and H4 for one shared variant", header, "<<>><<", rows),
        Section("No answer", sentences=[_unanswered(row) for row in _without_answer(found.table)[:SUMMARY_ROWS]]),
    ]
    return as_summary(sections)


def write_report(found: Colocalisation, path: str | os.PathLike[str]) -> None:
    """Write the report, whole or not at all."""
    pairs = _notable(found.table)
    plotted = [row for row in pairs[:PLOTS] if row is pairs[0] or row["H4"] > WORTH_A_PLOT or row["H3"] > SHARED]
    contents = {
        "found": found,
        "verdict": _verdict(found),
        "cautions": _cautions(found.table),
        "pairs": pairs[:REPORT_ROWS],
        "plots": [
            (row, drawn(partial(_loci, found, row), 4.2), drawn(partial(_prior, found, row), 2.6)) for row in plotted
        ],
        "unanswered": list(map(_unanswered, _without_answer(found.table))),
        "most": REPORT_ROWS,
        "signal": _signal,
        "if_shared": _if_shared,
        "least_prior": partial(_least_prior, found.priors.p12),
        "version": __version__,
    }
    with atomic(path, (*found.a.files, *found.b.files)) as partial_file:
        partial_file.write_text(render("colocalisation.html", contents), "utf-8")


def _notable(table: pd.DataFrame) -> list[Row]:
    """The pairs in which both traits may have an effect; or else the first."""
    answered = table[table["H4"].notna()]
    notable = answered[answered["H3"] + answered["H4"] > WORTH_A_PLOT]
    return (notable if len(notable) else answered.head(1)).to_dict("records")


def _without_answer(table: pd.DataFrame) -> list[Row]:
    """The pairs that lack one because of a credible set. A `rest` is often spread thinly over a whole locus."""
    is_lost = [(table[f"lacking_{side}"] > 0.5) & (table[f"signal_{side}"] != REST) for side in "ab"]
    is_set_pair = (table["signal_a"] != REST) & (table["signal_b"] != REST)
    is_one_locus = "job_a" not in table
    return table[(is_lost[0] | is_lost[1]) & (is_set_pair | is_one_locus)].to_dict("records")


def _unanswered(row: Row) -> str:
    return f"{_signal(row, 'a')} and {_signal(row, 'b')}: {row['reason']}"


def _verdict(found: Colocalisation) -> str:
    table = found.table
    shared = int((table["H4"] > SHARED).sum())
    distinct = int((table["H3"] > SHARED).sum())
    return (
        f"Of {counted(len(table), 'pair')} of signals, {shared:,} {'shares' if shared == 1 else 'share'} a variant and "
        f"{distinct:,} {'has' if distinct == 1 else 'have'} two distinct ones, with a chance above {SHARED:.0%}."
    )


def _cautions(table: pd.DataFrame) -> list[str]:
    if doubtful := int((~table["converged"]).sum()):
        return [f"Do not rely on the {counted(doubtful, 'pair')} marked *: a fit had not converged."]
    return []


def _signal(row: Row, side: str) -> str:
    """Such as "MARK3 rs1 (rest)"."""
    job = row.get(f"job_{side}")
    text = row[f"lead_{side}"] if pd.isna(job) else f"{job} {row[f'lead_{side}']}"
    if row[f"signal_{side}"] == REST:
        text += " (rest)"
    return text if row["converged"] or side == "a" else f"{text} *"


def _if_shared(row: Row) -> tuple[str, str]:
    """The variant and the direction, unless sharing is too unlikely for them to mean anything."""
    if row["H4"] < WORTH_A_PLOT:
        return "", ""
    return row["variant"], DIRECTIONS.get(row["direction"], "unknown")


def _least_prior(p12: float, row: Row) -> float:
    """The p12 at which H4 is `SHARED`."""
    others = sum(row[name] for name in HYPOTHESES[:-1])
    return p12 * SHARED / (1 - SHARED) * others / max(row["H4"], 1e-300)


def _loci(found: Colocalisation, row: Row, ax: "Axes") -> None:
    axes = stacked(ax, [1, 1], own=1)
    traits = [found.a.named(row.get("job_a")), found.b.named(row.get("job_b"))]
    is_placed = all(trait.variants["position"].notna().any() for trait in traits)
    for own, side, trait, letter, colour in zip(axes, (found.a, found.b), traits, "ab", (BLUE, ORANGE), strict=True):
        if is_placed:
            where = trait.variants["position"].to_numpy(float, na_value=np.nan) / MEGABASE
        else:
            places = traits[0].variants.index.get_indexer(trait.variants.index)
            where = np.where(places < 0, np.nan, places + 1.0)
        _locus(own, side, trait, trait.names.index(row[f"signal_{letter}"]), where, colour)
    if is_placed:
        position_axis(axes[1], traits[0].variants["chromosome"].iloc[0])
    else:
        axes[1].set_xlabel("Variant, in the first trait's order")


def _locus(ax: "Axes", side: Side, trait: TraitSignals, signal: int, where: np.ndarray, colour: str) -> None:
    logs = trait.log_factors[:, signal]
    heights = log10_p(trait.statistics)
    ax.set_ylabel("$-\\log_{10}\\,p$" if heights is not None else "$\\log_{10}$ Bayes factor")
    if heights is None:
        heights = logs / np.log(10)
    order = np.argsort(-logs, kind="stable")
    lead = order[0]
    # On a side that holds several chromosomes, only the lead's is drawn.
    chromosomes = trait.variants["chromosome"].fillna("").to_numpy()
    where = np.where(chromosomes == chromosomes[lead], where, np.nan)
    members = order[: np.searchsorted(np.cumsum(softmax(logs)[order]), COVERAGE) + 1]
    ax.scatter(where, heights, s=9, c=GREY, alpha=0.6, linewidths=0, rasterized=True)
    ax.scatter(where[members], heights[members], s=20, c=colour, linewidths=0, rasterized=len(members) > 500)
    ax.scatter(where[lead], heights[lead], s=42, c=colour, marker="D", edgecolors="black", linewidths=0.7)
    title = f"{literal(trait.job or side.title, 34)}: {literal(trait.variants.index[lead], 24)}"
    ax.set_title(title, loc="left", fontsize="medium")
    ax.margins(y=0.1)


def _prior(found: Colocalisation, row: Row, ax: "Axes") -> None:
    p1, p2, p12 = found.priors
    grid = np.geomspace(min(p1 * p2, p12), max(min(p1, p2), p12), 100)
    chances = with_other_prior(np.array([row[name] for name in HYPOTHESES]), grid / p12)
    for meaning, own, colour in zip(MEANINGS, chances.T, COLOURS, strict=True):
        if own.max() > 0.01:
            ax.plot(grid, own, color=colour, label=meaning, linewidth=2)
    ax.axvline(p12, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel="Prior chance that a variant affects both (p12)", ylabel="Chance")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small", borderaxespad=0.2)
    ax.spines[["top", "right"]].set_visible(False)
