"""Reading new rows as the fitted rows were read."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.intake import Call
from slabfit.data.design.layout import Layout
from slabfit.data.design.subjects import carried_on
from slabfit.data.read import matching, plink
from slabfit.data.read.cells import as_labels, as_text, is_factor, is_text, require_numbers
from slabfit.data.read.covariates import join_covariates
from slabfit.data.read.formats import as_table
from slabfit.data.read.genotypes.opening import genotypes, is_genotypes
from slabfit.data.read.levels import require_one_spelling
from slabfit.data.read.outcomes import like_outcome
from slabfit.data.read.sources import Source, is_matrix
from slabfit.data.read.table import Table


def open_new(
    call: Call, new: Any, candidates: Any, covariates: Any, layout: Layout, fitted: pd.DataFrame
) -> tuple[Table, Source, Ints]:
    """The new table, the source of its candidates, and the source's row for each of the table's."""
    if candidates is None and (is_matrix(new) or is_genotypes(new)):
        new, candidates = None, new
    if is_genotypes(candidates):
        candidates = genotypes(candidates)
        if new is None:
            new = candidates.ids.frame
            call = replace(call, match=None)
    ids = matching.id_columns(call.match)
    texts = [*ids, *call.labels, *layout.levels, *(name for name in fitted if is_factor(fitted[name]))]
    expected = [*call.required, *ids, *layout.columns[:1000]]
    namer = matching.phenotype_namer(candidates)
    table = plink.decoded(as_table({} if new is None else new, "the new data", expected, texts, namer))
    table, _, unmatched = join_covariates(table, covariates, call.match, texts)
    if unmatched.any():
        raise InputError(f"The covariates have no match for {table.row(int(unmatched.argmax()))}. Add or remove it.")
    if absent := [name for name in call.covariates if not table.has(name)]:
        raise InputError(f"The new data lack the covariate {absent[0]!r}. Give covariates= (--covariates) too.")
    for by, values in call.subjects.items():
        table = carried_on(table, by, values) if table.has(by) else table
    source = table if candidates is None else matching.open_source(candidates, table, call.match, texts)
    if table.frame.shape == (0, 0) and candidates is not None:
        index = source.frame.index if isinstance(source, Table) else pd.RangeIndex(len(source))
        table = Table.of(pd.DataFrame(index=index), "the new data")
        candidates = None
    if len(table) == 0:
        raise InputError("The new data have no rows.")
    if candidates is None:
        return table, source, np.arange(len(table))
    rows = matching.match_rows(table, source, None if is_matrix(candidates) else call.match, candidates)
    if (rows < 0).any():
        raise InputError(f"The candidates have no match for {table.row(int(np.argmin(rows)))}. Add or remove it.")
    return table, source, rows


def named_columns(call: Call, table: Table, fitted: pd.DataFrame, required: Collection[str]) -> pd.DataFrame:
    """Those of the call's columns that the table has, in the types of the `fitted` table."""
    columns = {}
    labels = call.labels
    complete = call.required
    for name in (name for name in call.columns if name in required or table.has(name)):
        if name == call.outcome and is_factor(fitted[name]):
            columns[name] = like_outcome(table.named(name), fitted[name])
        else:
            columns[name] = _like(table.named(name), fitted[name], table, label=name in labels)
        if name in complete and (empty := columns[name].isna()).any():
            raise InputError(f"{name!r} is empty in {table.row(int(empty.argmax()))}. Fill it, or remove the row.")
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _like(column: pd.Series, fitted: pd.Series, table: Table, *, label: bool) -> pd.Series:
    if is_factor(fitted):
        known = fitted.drop_duplicates()
        require_one_spelling(column.name, as_text(column).dropna().unique(), as_text(known).dropna())
        return _respell(as_text(column), known) if is_text(fitted) else _like_categories(column, fitted)
    if label:
        values = as_labels(as_text(column) if is_factor(column) else column, table, dates=fitted.dtype.kind == "M")
        # A new label such as "new" among numbers must not hide the known ones beside it.
        return _respell(values, fitted.drop_duplicates()) if is_text(values) else values
    values = require_numbers(column, table)
    if (values.dtype.kind == "M") != (fitted.dtype.kind == "M") and values.notna().any():
        kind = "dates" if fitted.dtype.kind == "M" else "numbers"
        raise InputError(f"Column {column.name!r} held {kind} in the fit. Give it {kind} in the new data too.")
    return values


def _respell(texts: pd.Series, known: pd.Series) -> pd.Series:
    """Text as the `known` values that are spelt the same, where there are any."""
    values = dict(zip(as_text(known), known.tolist(), strict=True))
    return pd.Series([values.get(text, text) for text in texts], name=texts.name, dtype=object)


def _like_categories(column: pd.Series, fitted: pd.Series) -> pd.Series:
    """The fit's categories, then any new ones, in the new column's own order if it has one."""
    known = pd.Series(fitted.cat.categories)
    values = _respell(as_text(column), known)
    own = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
    further = values if own is None else _respell(as_text(pd.Series(own)), known)
    categories = list(dict.fromkeys([*known.tolist(), *further.dropna()]))
    ordered = fitted.cat.ordered and (own is not None or len(categories) == len(known))
    return pd.Series(pd.Categorical(values, categories=categories, ordered=ordered), name=column.name)
