"""A response that may be two labels, such as yes and no."""

import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.read.cells import as_text, require_numbers
from slabfit.data.read.levels import in_order
from slabfit.data.read.table import NUMBER, Table


def as_outcome(column: pd.Series, table: Table) -> pd.Series:
    """Numbers or, if it holds no number, one or two categories. Letter case tells none apart.

    Categories keep their order, and text is sorted.
    """
    if column.dtype.kind in "biufcMm":
        return require_numbers(column, table)
    text = as_text(column)
    categories = isinstance(column.dtype, pd.CategoricalDtype)
    found = (as_text(column.drop_duplicates().sort_values()) if categories else text).dropna().unique().tolist()
    spellings = {label.casefold(): label for label in reversed(found)}
    numbers = sum(NUMBER.fullmatch(label) is not None for label in spellings)
    if numbers or set(spellings) <= {"true", "false"}:
        return require_numbers(column, table)
    keys = list(dict.fromkeys(label.casefold() for label in found)) if categories else in_order(spellings)
    labels = [spellings[key] for key in keys]
    if len(labels) > 2 and not any(character.isdigit() for label in labels for character in label):
        raise InputError(
            f"The response {column.name!r} has {len(labels):,} labels ({listing(labels)}), and should hold numbers or "
            f'two labels. Correct the cells, or set one label against the rest: I(`{column.name}` == "{labels[-1]}").'
        )
    if len(labels) > 2:
        return require_numbers(column, table)
    cells = text.str.casefold().map(spellings)
    return pd.Series(pd.Categorical(cells, categories=labels), index=column.index, name=column.name)


def like_outcome(column: pd.Series, fitted: pd.Series) -> pd.Series:
    """New cells as the categories that `as_outcome` gave. Any other is empty: a prediction does not read it."""
    labels = fitted.cat.categories
    spellings = {label.casefold(): label for label in labels}
    cells = [spellings.get(text.casefold()) if isinstance(text, str) else None for text in as_text(column)]
    return pd.Series(pd.Categorical(cells, categories=labels), name=column.name)
