"""The ways in which a mismeasured covariate's true value may differ between groups.

Where the response has group effects, or errors that are correlated within groups, its slope comes mostly from contrasts
within groups. The measurement error is a larger share of those than of the covariate's whole variance, so the slope is
corrected in full only if the true value has group effects too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.data.read.cells import as_text


@dataclass(frozen=True)
class GroupTerm:
    """One effect for each of the `levels` groups of `by`: an intercept, or the slope of a centred and scaled column."""

    by: str
    levels: int
    number: int | None
    """The random-effect term that has these groups, or None if they are the errors', with these `labels`."""
    labels: tuple[str, ...] = ()
    column: int | None = None
    """A slope's place among that term's columns."""
    column_name: str = ""
    centre: float = 0.0
    scale: float = 1.0

    def level(self, rows: Rows) -> Ints:
        """Each row's group, or -1 for one that the fit has not seen."""
        if self.number is not None:
            return rows.groups[self.number].level
        if self.by not in rows.table:
            return np.full(len(rows), -1)
        return pd.Index(self.labels).get_indexer(_labels(rows, self.by)).astype(np.int64)

    def values(self, rows: Rows) -> Floats:
        """What the effect multiplies in each row."""
        if self.number is None or self.column is None:
            return np.ones(len(rows))
        return (rows.groups[self.number].values[:, self.column] - self.centre) / self.scale


@dataclass(frozen=True)
class GroupTermDraws:
    """One term's `effects`, (D, levels), on the true value of covariate number `covariate`, and their `sd`, (D,)."""

    term: GroupTerm
    covariate: int
    effects: np.ndarray
    sd: Floats

    def name(self, covariates: Sequence[str]) -> str:
        """That of its standard deviation."""
        slope = self.term.column_name and f":{self.term.column_name}"
        return f"sd(true {covariates[self.covariate]}{slope}|{self.term.by})"

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        """(draws, n): zero for a new group."""
        level = self.term.level(rows)
        return self.effects[draws[:, None], level] * (self.term.values(rows) * (level >= 0))

    def variance(self, rows: Rows, draws: Ints) -> Floats:
        """(draws, n): zero for a known group."""
        return np.outer(self.sd[draws], self.term.values(rows) * (self.term.level(rows) < 0)) ** 2


def group_terms(design: Design, by: str | None) -> tuple[GroupTerm, ...]:
    """An intercept for each grouping of the random effects and for the errors' groups `by`, and each random slope."""
    rows = design.rows
    found = {}
    for term in _offered(design, by):
        if 1 < term.levels < len(rows):
            found.setdefault((pd.factorize(term.level(rows))[0].tobytes(), term.column_name), term)
    return tuple(found.values())


def _offered(design: Design, by: str | None) -> Iterator[GroupTerm]:
    observed = {name for spec in design.measured for covariate in spec.covariates for name in covariate.columns}
    for number, (spec, group) in enumerate(zip(design.groups, design.rows.groups, strict=True)):
        yield GroupTerm(spec.name, len(spec.levels), number)
        for j, (name, values) in enumerate(zip(spec.columns, group.values.T, strict=True)):
            # A covariate must not explain its own true value.
            if np.ptp(values) > 0 and observed.isdisjoint(spec.effects.sources[j]):
                yield GroupTerm(spec.name, len(spec.levels), number, (), j, name, values.mean(), values.std())
    if by is not None:
        labels = tuple(sorted(_labels(design.rows, by).unique()))
        yield GroupTerm(by, len(labels), None, labels)


def _labels(rows: Rows, by: str) -> pd.Series:
    return as_text(rows.table[by]).fillna("")
