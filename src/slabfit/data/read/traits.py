"""Phenotype BED files, as tensorQTL and QTLtools read them: a trait in each row, with its position."""

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.genotypes.variants import Region
from slabfit.data.read.regions import CHROMOSOME, is_bed_header, spans
from slabfit.data.read.table import Table, fold

BED_NAMES = (*CHROMOSOME, "phenotype_id", "gene_id", "pid")
"""They show which line is the header, and their columns are text."""


def is_phenotype_bed(table: Table) -> bool:
    """Whether it opens with a chromosome, a start and an end, and goes on to a name and samples."""
    return len(table.header.names) > 4 and is_bed_header(table.header.names)


def read_phenotype_bed(table: Table, key: str) -> tuple[Table, list[Region | None]]:
    """The traits as columns, with the samples' IDs as an index named `key`; and where each trait lies."""
    names = table.header.names
    origin = table.header.origin
    # QTLtools has a group and a strand after the name.
    first = 6 if len(names) > 6 and fold(names[5]) in ("strand", "strd") else 4
    traits = as_text(table.column(3))
    if traits.hasnans:
        raise InputError(f"The trait in {table.row(int(traits.isna().argmax()))} has no name. Give it one.")
    if (repeated := traits.duplicated()).any():
        at = int(repeated.argmax())
        raise InputError(f"The trait {traits[at]!r} is listed again in {table.row(at)}. Rename or remove one.")
    values = np.array([require_numbers(table.column(place), table) for place in range(first, len(names))], dtype=float)
    frame = pd.DataFrame(values, pd.Index(names[first:], name=key), copy=False)
    return Table.of(frame, origin, traits.tolist(), indexed=True, notes=table.notes), spans(table)
