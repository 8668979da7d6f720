"""Telling the rows of several traits from those of one."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.read.cells import spelling
from slabfit.data.read.genotypes.variants import FIELDS
from slabfit.data.read.summary.columns import columns_argument, spare_columns, words
from slabfit.data.read.summary.fields import Fields

TRAIT, LABEL = "trait:", "label:"
"""The prefixes of the columns of `statistics_parts` that name each row's trait, and that might."""
_TRAIT = re.compile(
    r"(molecular )?(trait|phenotype|pheno|phenocode|phecode|endpoint|outcome|exposure|tissue|cell ?type)( id| name)?"
)
_GENE = re.compile(r"(gene|probe|protein|transcript|feature)( id| name| symbol)?|pid")
_OF_GENES = re.compile(r"\b(tss|slope)\b")
"""Only the results of many genes have such columns. Elsewhere a gene may be no more than the nearest."""
MOST_LABELS = 12
FEW_REPEATS, SOME_REPEATS, MANY_REPEATS = 3, 0.2, 0.5
"""A count, and shares of the variants. Sites of several alleles make fewer."""


def find_labels(fields: Fields, given: Mapping[str, str | None]) -> dict[str, str]:
    """From a sample of a table's rows: the columns that may tell traits apart, by their names in the parts."""
    if "trait" in given:
        return {TRAIT + fields.name("trait"): fields.name("trait")} if "trait" in fields else {}
    header = fields.table.header
    of_genes = any(_OF_GENES.search(" ".join(words(name))) for name in header.names)
    named = {}
    others = {}
    for name in [*spare_columns(header, fields.roles), *fields.roles.get("test", [])]:
        spaced = " ".join(words(name))
        column = fields.column(name)
        if _TRAIT.fullmatch(spaced) or (of_genes and _GENE.fullmatch(spaced)):
            named[TRAIT + name] = name
        elif _GENE.fullmatch(spaced) or _could_label(column):
            others[LABEL + name] = name
    texts_first = sorted(others.items(), key=lambda pair: fields.column(pair[1]).dtype.kind in "biu")
    return named | dict(texts_first[:MOST_LABELS])


def require_one_named_trait(rows: pd.DataFrame, origin: str) -> None:
    """Refuse rows of `statistics_parts` that a column gives to several traits."""
    for key in rows.columns:
        if key.startswith(TRAIT) and rows[key].nunique() > 1:
            raise _several(rows, key, origin)


def require_one_trait(rows: pd.DataFrame, origin: str) -> None:
    """The same, and refuse many variants that are listed again with other statistics."""
    require_one_named_trait(rows, origin)
    rows = rows[rows["z"].notna().to_numpy() & (rows.index.notna() | rows["position"].notna().to_numpy())]
    identity = rows[FIELDS].reset_index(names="name")
    variants = identity.groupby(list(identity.columns), dropna=False, sort=False).ngroup().to_numpy()
    distinct = ~pd.DataFrame({"variant": variants, "z": rows["z"].to_numpy()}).duplicated().to_numpy()
    rows = rows[distinct]
    variants = variants[distinct]
    counts = np.bincount(variants)
    if not (repeats := np.count_nonzero(counts > 1)):
        return
    is_common = repeats >= max(FEW_REPEATS, SOME_REPEATS * len(counts))
    labels = [key for key in rows.columns if key.startswith(LABEL)]
    for key in sorted(labels, key=lambda key: (not _is_gene(key), rows[key].nunique())):
        unexplained = pd.DataFrame({"variant": variants, "label": rows[key].to_numpy()}).duplicated().sum()
        if unexplained <= repeats // 20 and (is_common or _is_gene(key)):
            raise _several(rows, key, origin)
    if is_common and repeats >= MANY_REPEATS * len(counts):
        raise InputError(
            f"{origin} seems to hold several traits or analyses: {repeats:,} of {counted(len(counts), 'variant')} are "
            "listed again with other statistics. Keep the rows of one."
        )


def _is_gene(key: str) -> bool:
    return bool(_GENE.fullmatch(" ".join(words(key.removeprefix(LABEL)))))


def _could_label(column: pd.Series) -> bool:
    if column.dtype.kind == "f" or not all(map(pd.api.types.is_scalar, column.iloc[:20])):
        return False
    return 0 < 2 * column.nunique() <= len(column)


def _several(rows: pd.DataFrame, key: str, origin: str) -> InputError:
    name = key.partition(":")[2]
    values = rows[key].dropna().unique().tolist()
    message = (
        f"{origin} has the rows of {counted(len(values), 'trait')} here, by its column {name!r}: "
        f"{listing([spelling(value)[:40] for value in values])}. A fit is of one trait. Keep its rows, as in "
        f"stats[stats[{name!r}] == {values[0]!r}]."
    )
    if key.startswith(TRAIT):
        message += f" If the column is only an annotation, give {columns_argument(trait=None)}."
    return InputError(message)
