"""What the summary and the report say of a fit to summary statistics."""

import pandas as pd

from slabfit.base.wording import counted
from slabfit.data.design.locus import PER_ALLELE, PER_ALLELE_IN_SD, STANDARDISED, Locus
from slabfit.models.observations.description import Description, Listing
from slabfit.models.observations.summary.check_dropped import SIGNIFICANT
from slabfit.models.observations.summary.mismatch import Mismatch

EFFECTS = {
    PER_ALLELE: "the effect of one copy of the effect allele, in the statistics' units",
    PER_ALLELE_IN_SD: "the effect of one copy of the effect allele, in the trait's standard deviations",
    STANDARDISED: "the standardised effect, in standard deviations of trait and genotype",
}


def describe(
    locus: Locus, mismatch: Mismatch | None, detectable: float | None, statistics: pd.DataFrame
) -> Description:
    """`statistics` has each variant's `z`, its `expected` one, and its probability of being an `outlier`."""
    if mismatch is None:
        allowance = "Taken as the study's own (mismatch=False)"
        assumption = "It takes the correlations between the variants to be exactly those in the study."
    else:
        size = "unknown size" if locus.panel is None else counted(locus.panel, "sample")
        allowance = f"From a panel of {size}; the statistics' variance is multiplied by {mismatch.inflation:.2f}"
        assumption = "It allows the correlations between the variants to differ somewhat from those in the study."
    settings = {"Correlations": allowance}
    if detectable is not None:
        settings["Power"] = f"A further signal would need a z-score of about {detectable:.1f} to show"
    return describe_locus(
        locus, settings, f"The model takes the effects to add up. {assumption}", _outliers(statistics)
    )


def describe_locus(locus: Locus, settings: dict[str, str], assumption: str, *listings: Listing) -> Description:
    """With or without correlations."""
    effect = effect_of(locus.effects, locus.variants is not None)
    return Description(
        extent=f"summary statistics of {counted(locus.sample_count, 'sample')}, {counted(len(locus.sd), 'variant')}",
        settings=settings,
        link=locus.responses[0],
        effect=effect,
        explanation=effect,
        assumption=assumption,
        listings=(*listings, _dropped(locus.dropped)),
    )


def effect_of(effects: str, shows_alleles: bool) -> str:
    """What a coefficient is."""
    return EFFECTS[effects].replace("effect allele", "first allele") if shows_alleles else EFFECTS[effects]


def _outliers(statistics: pd.DataFrame) -> Listing:
    """The likely ones, the furthest out first."""
    table = statistics[statistics["outlier"] > 0.5]
    order = (table["z"] - table["expected"]).abs().sort_values(ascending=False, kind="stable").index
    cells = table.loc[order, ["outlier", "z", "expected"]].itertuples()
    rows = [(name, chance, f"{z:z.1f}", f"{expected:z.1f}") for name, chance, z, expected in cells]
    return Listing(
        title="Outliers",
        gloss="statistics that disagree with their neighbours', and were discounted",
        heading="Statistics that disagree with their neighbours'",
        explanation="Variants that are inherited together should show much the same association. These do not, so the "
        "analysis discounted them. A z-score of the opposite sign to the expected one often means that the two alleles "
        "were mixed up.",
        header=("variant", "probability", "z", "expected z"),
        align="<>>>",
        rows=rows,
        total=len(rows),
        source="above 0.5 in fit.outliers",
    )


def _dropped(dropped: pd.DataFrame | None) -> Listing:
    """The significant ones, the strongest first."""
    strong = () if dropped is None else dropped[dropped["z"].abs() >= SIGNIFICANT].itertuples()
    return Listing(
        title="Left out",
        gloss="associated variants that could not be used",
        heading="Associated variants that were left out",
        explanation="The analysis could not use these. If one of them has an effect, its neighbours take its place in "
        "the findings.",
        header=("variant", "z", "reason"),
        align="<><",
        rows=[(name, f"{z:.1f}", reason) for name, z, reason in strong],
        total=0 if dropped is None else len(dropped),
        source="in fit.dropped",
    )
