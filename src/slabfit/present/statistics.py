"""What the summary and the report say of a fit to summary statistics, and of no other."""

from typing import Any

from slabfit.base.wording import counted
from slabfit.data.design.locus import PER_ALLELE, PER_ALLELE_IN_SD, STANDARDISED
from slabfit.models.observations.summary.check_dropped import SIGNIFICANT
from slabfit.present.page import Section
from slabfit.present.text import label, probability
from slabfit.results.summary_result import SummaryResult

MOST_ROWS = 5
"""Of a table in the summary."""
EFFECTS = {
    PER_ALLELE: "the effect of one copy of the effect allele, in the statistics' units",
    PER_ALLELE_IN_SD: "the effect of one copy of the effect allele, in the trait's standard deviations",
    STANDARDISED: "the standardised effect, in standard deviations of trait and genotype",
}


def extent(fit: SummaryResult) -> str:
    """Such as "summary statistics of 10,000 samples, 200 variants"."""
    locus = fit.design
    return f"summary statistics of {counted(round(locus.size), 'sample')}, {counted(len(locus.sd), 'variant')}"


def effect_meaning(fit: SummaryResult) -> str:
    """What a coefficient is."""
    meaning = EFFECTS[fit.design.effects]
    return meaning if fit.variants is None else meaning.replace("effect allele", "first allele")


def allowance(fit: SummaryResult) -> str:
    """How far the correlations were trusted."""
    if (mismatch := fit.noise.mismatch) is None:
        return "Taken as the study's own (mismatch=False)"
    size = "unknown size" if fit.design.panel is None else counted(fit.design.panel, "sample")
    return f"From a panel of {size}; the statistics' variance is multiplied by {mismatch.inflation:.2f}"


def outliers(fit: SummaryResult) -> list[tuple[str, float, str, str]]:
    """The likely ones, the furthest out first: name, probability, z, and the z that its neighbours predict."""
    table = fit.statistics.assign(chance=fit.outliers)[fit.outliers > 0.5]
    order = (table["z"] - table["expected"]).abs().sort_values(ascending=False, kind="stable").index
    return [(label(row[0]), row[4], f"{row[1]:z.1f}", f"{row[3]:z.1f}") for row in table.loc[order].itertuples()]


def outlier_section(fit: SummaryResult) -> Section:
    """For the summary. It is empty if there are none."""
    found = outliers(fit)
    rows = [(name, probability(chance), *scores) for name, chance, *scores in found[:MOST_ROWS]]
    more = [f"{len(found) - len(rows):,} more above 0.5 in fit.outliers."] * (len(found) > len(rows))
    gloss = "statistics that disagree with their neighbours', and were discounted"
    return Section("Outliers", gloss, ("variant", "probability", "z", "expected z"), "<>>>", rows, more)


def dropped_signals(fit: SummaryResult) -> list[tuple[str, str, str]]:
    """The significant variants that were left out, the strongest first: name, z and reason."""
    if (dropped := fit.design.dropped) is None:
        return []
    rows = dropped[dropped["z"].abs() >= SIGNIFICANT].itertuples()
    return [(label(name), f"{z:.1f}", reason) for name, z, reason in rows]


def dropped_section(fit: SummaryResult) -> Section:
    """For the summary. It is empty if there are none."""
    rows = dropped_signals(fit)[:MOST_ROWS]
    rest = len(fit.dropped) - len(rows) if rows else 0
    more = [f"{rest:,} more in fit.dropped."] if rest else []
    gloss = "associated variants that could not be used"
    return Section("Left out", gloss, ("variant", "z", "reason"), "<><", rows, more)


def report_contents(fit: SummaryResult) -> dict[str, Any]:
    """For the report's templates."""
    if fit.noise.mismatch is None:
        assumption = "It takes the correlations between the variants to be exactly those in the study."
    else:
        assumption = "It allows the correlations between the variants to differ somewhat from those in the study."
    tables = {"outliers": outliers(fit), "dropped": dropped_signals(fit)}
    return {"effect": effect_meaning(fit), "assumption": assumption, **tables}
