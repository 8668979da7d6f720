"""From the small table of named columns to `Rows`, alike for the fitted rows and for new ones."""

from functools import cached_property

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.bends import Bends, Bent
from slabfit.data.design.candidates import RowNamer
from slabfit.data.design.evaluation import LinearColumns, Variable
from slabfit.data.design.learned import Learned
from slabfit.data.design.pairs import Paired, Pairs
from slabfit.data.design.responses import Responses
from slabfit.data.design.rows import Crossed, Filled, GroupRows, Matrix, MeasuredRows, Rows
from slabfit.data.formula.expression import Expression
from slabfit.data.formula.terms import Formula, Linear, Measured, Product, Random
from slabfit.data.read.cells import as_text


class Grouping:
    """One random-effect term."""

    def __init__(self, term: Random, table: pd.DataFrame, learned: Learned) -> None:
        self.by = term.by
        self.name = ":".join(term.by)
        self.effects = LinearColumns(term.effects, table, learned)
        self.columns = self.effects.names
        self._keys = self._key(table).unique().sort_values()

    @cached_property
    def levels(self) -> pd.Index:
        """The groups' labels. Those of `a:b` are joined by colons."""
        if len(self.by) == 1:
            return pd.Index(self._keys.tolist(), name=self.by[0])
        parts = [as_text(pd.Series(self._keys.get_level_values(j))) for j in range(len(self.by))]
        return pd.Index([":".join(map(str, key)) for key in zip(*parts, strict=True)], name=self.name)

    def _key(self, table: pd.DataFrame) -> pd.Index:
        return pd.Index(table[self.by[0]]) if len(self.by) == 1 else pd.MultiIndex.from_frame(table[list(self.by)])

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> GroupRows:
        values = self.effects(table, row)
        if not all(column in table for column in self.by):
            return GroupRows(np.full(len(table), -1), len(self._keys) + np.arange(len(table)), values)
        key = self._key(table)
        level = self._keys.get_indexer(key).astype(np.int64)
        label = level.copy()
        label[level < 0] = len(self._keys) + pd.factorize(key[level < 0].to_numpy())[0]
        return GroupRows(level, label, values)


class Measurement:
    """One `me()` term."""

    def __init__(self, term: Measured, learned: Learned) -> None:
        self._cov = term.cov
        self._covariates = [Variable(covariate, "in me()", learned) for covariate in term.covariates]
        self._sd = [Variable(sd, "an sd in me()", learned) if isinstance(sd, Expression) else sd for sd in term.sd]

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> MeasuredRows:
        values = np.column_stack([covariate(table, row) for covariate in self._covariates])
        if self._cov:
            return MeasuredRows(values, np.array([self._cov]))
        columns = [sd(table, row) if isinstance(sd, Variable) else np.array([sd]) for sd in self._sd]
        sd = np.column_stack(np.broadcast_arrays(*columns))
        if (sd < 0).any():
            raise InputError(f"The sd in me() is negative in {row(int(np.argwhere(sd < 0)[0, 0]))}. Correct it.")
        return MeasuredRows(values, sd[:, :, None] ** 2 * np.eye(sd.shape[1]))


class Multiplier:
    """What multiplies the candidates in `.:time`: a number, or a factor of two levels, centred."""

    def __init__(self, product: Product, table: pd.DataFrame, row: RowNamer, learned: Learned) -> None:
        self._columns = LinearColumns(Linear(True, (product,)), table, learned)
        if len(self._columns.names) != 2:
            name = ":".join(expression.name for expression in product)
            raise InputError(f"In .:{name}, {name!r} must be a number or have two levels. Code it as numbers.")
        self.name = self._columns.names[1]
        if not learned.final:
            values = self._columns(table, row)[:, 1]
            learned.multipliers[self.name] = (float(values[0] + (values - values[0]).mean()), float(values.std()))
        self._centre, self.sd = learned.multipliers[self.name]

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> Floats:
        return self._columns(table, row)[:, 1] - self._centre


class Encoder:
    """What the formula learns from the fitted rows. The same table always gives the same encoder."""

    pairs: Pairs | None = None
    bends: Bends | None = None

    def __init__(
        self, formula: Formula, table: pd.DataFrame, weights: str | None, row: RowNamer, learned: Learned
    ) -> None:
        self.formula = formula
        self.weights = weights
        self.learned = learned
        self.named = LinearColumns(formula.named, table, learned)
        self.groupings = [Grouping(term, table, learned) for term in formula.random]
        self.multipliers = [Multiplier(product, table, row, learned) if product else None for product in formula.dots]
        self.responses = Responses(formula, table, row, learned)
        self._offsets = [Variable(offset, "an offset", learned) for offset in formula.offsets]
        self._smooths = [Variable(smooth.argument, "in s()", learned) for smooth in formula.smooths]
        self._measurements = [Measurement(term, learned) for term in formula.measured]

    def rows(self, table: pd.DataFrame, index: pd.Index, base: Filled, mean: Floats, row: RowNamer) -> Rows:
        """Encode a table, the fitted one first. `base` is the columns of `.`; `mean`, their fitted means."""
        candidates: Matrix = base
        if any(self.multipliers):
            origin = mean if self.formula.named.intercept else np.zeros_like(mean)
            candidates = Crossed(base, origin, tuple(m(table, row) if m else None for m in self.multipliers))
        if self.pairs:
            weighted = self.learned.weighted_mean
            candidates = Paired(candidates, mean if weighted is None else weighted, self.pairs)
        if self.bends:
            candidates = Bent(candidates, self.bends)
        y, trials, spells = self.responses(table, row)
        return Rows(
            index=index,
            y=y,
            named=self.named(table, row),
            weights=self._weights(table, row),
            table=table,
            smooths=tuple(smooth(table, row) for smooth in self._smooths),
            groups=tuple(grouping(table, row) for grouping in self.groupings),
            measured=tuple(measurement(table, row) for measurement in self._measurements),
            candidates=candidates,
            offset=np.sum([offset(table, row) for offset in self._offsets], axis=0) if self._offsets else None,
            trials=trials,
            spells=spells,
        )

    def _weights(self, table: pd.DataFrame, row: RowNamer) -> Floats | None:
        if self.weights is None or self.weights not in table:
            return None
        weights = Variable(Expression.column(self.weights), "the weights", self.learned)(table, row)
        if (weights <= 0).any():
            i = int(np.argmax(weights <= 0))
            raise InputError(
                f"The weight {self.weights!r} is {weights[i]:g} in {row(i)}. A weight is a precision, so it "
                "cannot be negative; and a row of weight zero is left out of a fit and cannot be predicted."
            )
        return weights
