"""The conventions of PLINK's phenotype and covariate files."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.cells import EMPTY
from slabfit.data.read.table import NUMBER, Header, Table, fold

_CASES = "Read 0 as an empty cell, 1 as a control and 2 as a case, as PLINK does"
_FAM_COLUMNS = ("#FID", "IID", "PAT", "MAT", "SEX")

Namer = Callable[[Sequence[Sequence[str]]], list[str] | None]
"""From a file's first rows to its columns' names, if it has no header."""


def numbered_header(ids: Collection[str], prefix: str) -> Namer:
    """Names such as `PHENO1`, for a file with no header whose first or second column holds some of the `ids`."""

    def known(cells: Sequence[str]) -> int:
        return sum(cell in ids for cell in set(map(str.strip, cells)))

    def names(rows: Sequence[Sequence[str]]) -> list[str] | None:
        first = [cell.strip() for cell in rows[0]]
        hits = [known([row[place] for row in rows if len(row) > place]) for place in range(min(len(first) - 1, 2))]
        if not any(hits):
            return None
        lead = 1 + (hits[-1] >= hits[0] and len(hits) == 2)
        values = first[lead:]
        # A row of IDs is the header of a table that has the samples as its columns.
        if known(values) >= hits[lead - 1] or fold(first[lead - 1]) == "iid":
            return None
        if first[lead - 1] not in ids and not all(cell in EMPTY or NUMBER.fullmatch(cell) for cell in values):
            return None
        return [*(["#IID"] if lead == 1 else ["#FID", "IID"]), *(f"{prefix}{j + 1}" for j in range(len(values)))]

    return names


def is_sample_file(path: Path) -> bool:
    """Whether it is a `.fam` or a `.psam`, which may be compressed."""
    return path.name.lower().removesuffix(".gz").endswith((".fam", ".tfam", ".psam"))


def fam_header(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """The `Namer` of a sample file. The phenotypes start at the sixth column, and GEMMA allows several."""
    first = rows[0]
    if first[0].startswith("#") or "iid" in map(fold, first[:2]):
        return None
    return [*_FAM_COLUMNS, *(f"PHENO{j + 1}" for j in range(len(first) - len(_FAM_COLUMNS)))][: len(first)]


def leading_columns(header: Header) -> int:
    """How many columns describe the samples, at the start of one of PLINK's tables; 0 in any other table."""
    names = [fold(name) for name in header.names[:6]]
    if names == ["fid", "iid", "pat", "mat", "sex", "phenotype"]:
        return 6
    ids = 2 if names[:2] == ["fid", "iid"] else int(names[:1] == ["iid"])
    if ids and names[ids : ids + 2] == ["pat", "mat"]:
        return ids + 2
    return ids


def decoded(table: Table, responses: Collection[str] = (), cases: bool | None = None) -> Table:
    """One of PLINK's tables with -9 as an empty cell. For a response of 0, 1 and 2, `cases` must say what they are."""
    if table.header.find("IID") is None:
        return table
    # Other programs head a column IID too. There, -9 is a code only if no other value comes near it.
    certain, emptied = (lead := leading_columns(table.header)) > 1 or table.header.names[0] == "#IID", {}
    clear = (table.frame.min(numeric_only=True) > -9).reindex(table.frame.columns, fill_value=False).to_numpy()
    for place in (lead + np.flatnonzero(~clear[lead:])).tolist() if lead < 6 else (5,):
        numbers = np.asarray(pd.to_numeric(column := table.column(place), errors="coerce"), dtype=float)
        if (coded := numbers == -9).any() and (certain or not (numbers[~coded] <= -5).any()):
            emptied[place] = column.mask(coded)
    table = table.with_columns(emptied, "Read -9 as an empty cell, as PLINK does")
    table = _without_unknown_sex(table) if certain else table
    for name in responses if certain and cases is not False else ():
        numbers = pd.to_numeric(column := table.named(name), errors="coerce")
        if set(numbers.dropna()) == {0, 1, 2} and (place := table.header.find(name)) is not None:
            if cases is None:
                raise InputError(
                    f"The response {name!r} holds 0, 1 and 2. To PLINK these are missing, control and case: if so, say "
                    f'family="binomial". If they are numbers, say family="gaussian", or write I({name}) in the formula.'
                )
            table = table.with_columns({place: column.mask(numbers == 0)}, _CASES)
    return table


def _without_unknown_sex(table: Table) -> Table:
    """After the parents, `SEX` is 1, 2, or 0 if unknown. In other tables 0 may be a sex."""
    place = table.header.find("SEX")
    if place is None or table.header.find("MAT") != place - 1:
        return table
    column = table.column(place)
    codes = pd.to_numeric(column, errors="coerce")
    if set(codes.dropna()) != {0, 1, 2}:
        return table
    return table.with_columns({place: column.mask(codes == 0)}, "Read 0 as an unknown sex, as PLINK does")
