"""Which sample each row is."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.data.read.cells import as_text
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.matching import NoMatchError, match_rows
from slabfit.data.read.sources import Source
from slabfit.data.read.table import Table, fold


@dataclass(frozen=True)
class Identities:
    """What tells the rows of the user's table apart. It is not saved with a fit."""

    table: Table
    """Only the columns that may hold IDs."""
    kept: Ints
    """The rows that are used."""
    match: str | None
    genotypes: Genotypes | None
    places: Ints
    """Each row's place among the samples of the candidates, or -1."""

    @classmethod
    def of(
        cls, table: Table, kept: Ints, match: str | None, labels: Collection[str], source: Source, places: Ints
    ) -> "Identities":
        """`labels` are further columns to keep."""
        columns = sorted(set(table.header.places(["FID", "IID", *[match] * bool(match), *labels])))
        names = [table.header.names[place] for place in columns]
        slim = Table.of(table.frame.iloc[:, columns].copy(), table.header.origin, names, indexed=table.indexed)
        return cls(slim, kept, match, source if isinstance(source, Genotypes) else None, places)

    def ids(self, by: str | None, *, numbered: bool) -> pd.DataFrame | None:
        """For every row, `IID` and any `FID`, as text. An index of whole numbers serves only if `numbered`."""
        table = self.table
        index = self.table.frame.index
        if name := next((name for name in (by, "IID", self.match) if name and table.has(name)), None):
            families = {"FID": as_text(table.named("FID"))} if fold(name) == "iid" and table.has("FID") else {}
            return pd.DataFrame(families | {"IID": as_text(table.named(name))})
        if self.genotypes is not None:
            return self.genotypes.samples.reindex(self.places).reset_index(drop=True)
        if table.indexed and index.nlevels <= 2 and (numbered or index.dtype.kind not in "iu"):
            levels = [as_text(pd.Series(index.get_level_values(j))) for j in range(index.nlevels)]
            return pd.DataFrame(dict(zip(["FID", "IID"][-len(levels) :], levels, strict=True)))
        return None


def locate(ours: pd.DataFrame | None, theirs: pd.DataFrame | None, count: int) -> Ints:
    """For each of our `count` samples, its place among theirs, or -1."""
    if ours is None or theirs is None:
        return np.full(count, -1)
    try:
        return match_rows(Table.of(ours, "the data"), Table.of(theirs, "K"), "IID", None, "kinship matrix")
    except NoMatchError:
        return np.full(count, -1)
