"""A response that may be labels, such as yes and no, or the types of a tumour."""

import pandas as pd

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.read.cells import are_dates, as_text, is_written_number, require_numbers
from slabfit.data.read.levels import in_order
from slabfit.data.read.table import NUMBER, Table


def as_outcome(column: pd.Series, table: Table, classes: bool | None = None) -> pd.Series:
    """Numbers or, if it holds no number, categories. Letter case tells none apart.

    Categories keep their order, and text is sorted. Three ordered categories or more all stay, used or not, and even
    if they are numbers, unless `classes` is False. If it is True, words may stand among numbers.
    """
    if column.dtype.kind in "biufcMm":
        return require_numbers(column, table)
    text = as_text(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        spellings = _spellings(text)
        spellings = {key: spellings[key] for key in in_order(spellings)}
        ordered = False
    else:
        ordered = bool(column.cat.ordered)
        declared = _spellings(as_text(pd.Series(column.cat.categories)))
        if ordered and classes is not False and 2 < len(declared) <= limits.CLASSES:
            return _as_categories(text, declared, ordered)
        spellings = _spellings(as_text(column.drop_duplicates().sort_values()))
    labels = list(spellings.values())
    numbers = sum(NUMBER.fullmatch(label) is not None for label in labels)
    if numbers == len(labels) or (numbers and not classes) or set(spellings) <= {"true", "false"}:
        return require_numbers(column, table)
    if len(labels) > 2 and not classes and (sum(map(is_written_number, labels)) > len(labels) / 2 or are_dates(text)):
        return require_numbers(column, table)
    if len(labels) > limits.CLASSES:
        if any(character.isdigit() for label in labels for character in label):
            require_numbers(column, table)
        raise InputError(
            f"The response {column.name!r} has {len(labels):,} labels ({listing(labels)}), and should hold numbers or "
            f"up to {limits.CLASSES} labels. Correct the cells, merge some labels, or set one against the rest: "
            f'I(`{column.name}` == "{labels[-1]}").'
        )
    return _as_categories(text, spellings, ordered)


def _spellings(text: pd.Series) -> dict[str, str]:
    """The first spelling of each label, by its lower case."""
    spellings: dict[str, str] = {}
    for label in text.dropna().unique():
        spellings.setdefault(label.casefold(), label)
    return spellings


def _as_categories(text: pd.Series, spellings: dict[str, str], ordered: bool) -> pd.Series:
    cells = pd.Categorical(text.str.casefold().map(spellings), list(spellings.values()), ordered)
    return pd.Series(cells, index=text.index, name=text.name)


def like_outcome(column: pd.Series, fitted: pd.Series) -> pd.Series:
    """New cells as the categories that `as_outcome` gave. Any other is empty: a prediction does not read it."""
    labels = fitted.cat.categories
    spellings = {label.casefold(): label for label in labels}
    cells = [spellings.get(text.casefold()) if isinstance(text, str) else None for text in as_text(column)]
    return pd.Series(pd.Categorical(cells, categories=labels), name=column.name)
