"""Positions and alleles, beside the tables of a fit to genotypes."""

import pandas as pd


def with_spans(sets: pd.DataFrame, columns: list[list[str]], variants: pd.DataFrame) -> pd.DataFrame:
    """Credible sets, with the `chromosome` of each one's likeliest member and the `start` and `end` of those on it.

    `columns` are each set's variants.
    """
    spans = []
    for members in columns:
        own = variants.loc[variants.index.intersection(members)]
        chromosome = variants["chromosome"].get(members[0])
        positions = own.loc[own["chromosome"] == chromosome, "position"]
        spans.append((chromosome, positions.min(), positions.max()))
    table = pd.DataFrame(spans, sets.index, pd.Index(["chromosome", "start", "end"]))
    return sets.join(table.astype({"start": "Int64", "end": "Int64"}))


def with_variants(table: pd.DataFrame, variants: pd.DataFrame | None) -> pd.DataFrame:
    """A table by candidate, or by (response, candidate), with each variant's fields. Other rows have none."""
    if variants is None:
        return table
    return pd.concat([table, variants.reindex(table.index.get_level_values(-1)).set_axis(table.index)], axis="columns")
