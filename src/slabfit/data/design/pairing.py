"""Pairing the rows of summary statistics with the variants of a panel or of a matrix of correlations."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from slabfit.base.output import input_files
from slabfit.base.wording import counted
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.design.summary.matrix import pair_with_matrix, without_partner
from slabfit.data.design.summary.panel import pair_with_panel
from slabfit.data.design.summary.rows import LocusRows
from slabfit.data.read.genotypes.opening import genotypes, is_genotypes, is_prefix
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.summary.correlations import read_correlations

ROUGH = 0.5
"""A z-score that rounding can have moved so far is worth a note, if the table is more than an example."""
LEAST_VARIANTS = 10


class Pairing(NamedTuple):
    """The variants that have both a statistic and correlations, in the correlations' order."""

    table: pd.DataFrame
    """As `statistics_parts` gives it, under distinct names and counting the panel's alleles. A panel's genotypes also
    give `panel frequency` and `panel spread`."""
    spectrum: Spectrum
    samples: int | None
    """Of a panel's genotypes."""
    dropped: pd.DataFrame
    notes: list[str]
    files: tuple[Path, ...]


def pair(stats: Any, ld: Any, columns: Any, region: Any) -> Pairing:
    """The arguments are those of `fit_summary`."""
    region = None if region is None else Region.parse(region)
    if ld is None:
        rows = LocusRows(stats, columns, region, "the statistics")
        table, spectrum = without_partner(rows)
        samples = None
        notes = []
        files = input_files(stats)
    elif is_genotypes(ld) or is_prefix(ld):
        rows = LocusRows(stats, columns, region, "the panel")
        panel = genotypes(ld, region)
        table, spectrum = pair_with_panel(rows, panel)
        samples = len(panel)
        notes = list(panel.notes)
        files = input_files(stats) + panel.files
    else:
        rows = LocusRows(stats, columns, region, "the matrix")
        table, spectrum = pair_with_matrix(rows, read_correlations(ld))
        samples = None
        notes = []
        files = input_files(stats, ld)
    notes += [*rows.notes, *rows.reading.notes, *_rounding_notes(table)]
    return Pairing(table, spectrum, samples, rows.dropped(table), notes, files)


def _rounding_notes(table: pd.DataFrame) -> list[str]:
    notes = []
    if refined := int(table["refined"].sum()):
        notes.append(
            f"The statistics of {counted(refined, 'variant')} are rounded coarsely, so their z-scores come from a "
            "more precise column, such as the p-value."
        )
    doubt = table["z doubt"].iloc[table["z"].abs().argmax()]
    if doubt > ROUGH and len(table) >= LEAST_VARIANTS:
        notes.append(
            f"The statistics are rounded so coarsely that the strongest z-score may be wrong by {doubt:.1f}. Give them "
            "with more digits, or with their p-values."
        )
    return notes
