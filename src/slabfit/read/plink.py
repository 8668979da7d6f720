"""The codes of PLINK's phenotype files."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from slabfit.exceptions import InputError
from slabfit.read.table import Header, Table, fold


def leading_columns(header: Header) -> int:
    """How many columns describe the samples, at the start of one of PLINK's tables; 0 in any other table."""
    names = [fold(name) for name in header.names[:6]]
    if names == ["fid", "iid", "pat", "mat", "sex", "phenotype"]:
        return 6
    return 2 if names[:2] == ["fid", "iid"] else int(names[:1] == ["iid"])


def decoded(table: Table, responses: Collection[str] = ()) -> Table:
    """One of PLINK's tables with -9 as an empty cell. A response that may hold its case codes is refused."""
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
    for name in responses if certain else ():
        if set(pd.to_numeric(table.named(name), errors="coerce").dropna()) == {0, 1, 2}:
            raise InputError(
                f"The response {name!r} holds 0, 1 and 2. To PLINK these are missing, control and case: if so, write "
                f"NA for 0. If they are counts, write I({name}) in the formula."
            )
    return table
