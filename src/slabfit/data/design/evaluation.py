"""Evaluating a formula's expressions on a table, through formulaic, with what the fitted rows taught it."""

import math
import warnings
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from slabfit.base import limits
from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.candidates import RowNamer
from slabfit.data.design.layout import require_levels
from slabfit.data.design.learned import Learned
from slabfit.data.design.ranks import rank_normal
from slabfit.data.formula.expression import COLUMN_ROLES, MATHEMATICAL, Expression, Role, alias, aliases, spell
from slabfit.data.formula.terms import Linear
from slabfit.data.read.cells import is_factor


def _function(name: str) -> Any:
    if (name := name.removeprefix("np.")) == "pi" or name in MATHEMATICAL:
        return getattr(np, name)
    if name == "rank_normal":
        return rank_normal
    root, _, member = name.partition(".")
    return attrgetter(member)(TRANSFORMS[root]) if member else TRANSFORMS[root]


def _operand(column: pd.Series, role: Role) -> pd.Series:
    """Text as categories, so that it cannot be repeated by `*`; dates in days; other numbers as float64."""
    if is_factor(column):
        return column.astype("category").cat.remove_unused_categories()
    if role is Role.LABEL:
        return column
    if column.dtype.kind in "Mm":
        return (column - pd.Timestamp(0) if column.dtype.kind == "M" else column) / pd.Timedelta(days=1)
    return column.astype(np.float64)


def _scope(expressions: Iterable[Expression], table: pd.DataFrame) -> dict[str, Any]:
    """What each alias in the expressions stands for."""
    scope = {}
    for role, name in {pair for expression in expressions for pair in aliases(expression.code)}:
        if role in COLUMN_ROLES:
            scope[alias(role, name)] = _operand(table[name], role)
        else:
            scope[alias(role, name)] = name if role is Role.TEXT else _function(name)
    return scope


@contextmanager
def _evaluating(what: str) -> Generator[None]:
    """Turn whatever the user's expression raises into a refusal."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        raise InputError(f"Cannot compute {what}: {spell(str(error.__cause__ or error))}") from error


def _evaluate(expression: Expression, scope: dict[str, Any], state: dict[str, Any]) -> tuple[Any, bool]:
    """Its value, and whether `C()` marks it as a factor. What its transforms learn is kept in `state`."""
    with _evaluating(expression.name):
        value = scope[expression.code] if expression.bare else stateful_eval(expression.code, scope, {}, state, None)
    kind = getattr(getattr(value, "__formulaic_metadata__", None), "kind", None)
    return getattr(value, "__wrapped__", value), kind is Factor.Kind.CATEGORICAL


def _require_finite(values: Floats, names: tuple[str, ...], row: RowNamer) -> None:
    if not np.isfinite(values).all():
        i, j = np.argwhere(~np.isfinite(values))[0]
        what = "infinite" if np.isinf(values[i, j]) else "not a number"
        raise InputError(f"{names[j]!r} is {what} in {row(int(i))}. Correct the value, or leave the row out.")


class Variable:
    """An expression that gives one number a row."""

    def __init__(self, expression: Expression, purpose: str, learned: Learned) -> None:
        self.expression = expression
        self.purpose = purpose
        self._learned = learned

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> Floats:
        """(n,): NaN where a column is empty or absent. The first call fixes what transforms learn."""
        name = self.expression.name
        columns = list(self.expression.columns)
        result = np.full(len(table), np.nan)
        if not len(rows := np.flatnonzero(table.reindex(columns=columns).notna().all(axis="columns"))):
            return result
        scope = _scope([self.expression], table if len(rows) == len(table) else table.iloc[rows])
        transforms = dict(self._learned.transforms)
        values = np.asarray(_evaluate(self.expression, scope, transforms)[0])
        self._learned.absorb(transforms)
        if values.dtype.kind not in "biuf" or values.shape != rows.shape:
            example = f", but it has {values[0]!r} in {row(int(rows[0]))}" if values.shape == rows.shape else ""
            raise InputError(f"{name!r} must be one number a row to be {self.purpose}{example}.")
        result[rows] = values
        _require_finite(result[rows, None], (name,), lambda i: row(int(rows[i])))
        return result


class LinearColumns:
    """The columns of ordinary terms, with levels and transforms fixed by the table that it is made from."""

    def __init__(self, linear: Linear, table: pd.DataFrame, learned: Learned) -> None:
        self._linear = linear
        self._spec: Any = None
        self._levels: dict[Expression, pd.Index] = {}
        self.names: tuple[str, ...] = ("Intercept",) * linear.intercept
        self.terms: tuple[str, ...] = self.names
        self.sources: tuple[set[str], ...] = (set(),) * linear.intercept
        """For each column, those of the table that it is computed from."""
        if linear.products:
            self._learn(table, learned)

    def __call__(self, table: pd.DataFrame, row: RowNamer) -> Floats:
        """(n, columns). No row is dropped, and an unseen level is refused."""
        scope = _scope(self._linear.expressions, table)
        if self._spec is None:
            values = np.ones((len(table), len(self.names)))
            for j, expression in enumerate(self._linear.expressions, start=self._linear.intercept):
                with _evaluating(expression.name):
                    values[:, j] = scope[expression.code]
            _require_finite(values, self.names, row)
            return values
        for expression, levels in self._levels.items():
            values = pd.Series(_evaluate(expression, scope, self._spec.transform_state)[0])
            if (unseen := ~values.isin(levels).to_numpy()).any():
                raise InputError(
                    f"{expression.name!r} has the level {values[unseen].tolist()[0]!r} in {row(int(unseen.argmax()))}, "
                    f"which the fit does not know. Its levels are {levels[:10].tolist()}."
                )
        values = np.array(self._materialise(self._spec, scope, len(table)), dtype=np.float64, order="C")
        _require_finite(values, self.names, row)
        return values

    def _learn(self, table: pd.DataFrame, learned: Learned) -> None:
        if learned.final:
            table = table.iloc[:0]  # A template's mean need be none of a factor's levels.
        scope = _scope(self._linear.expressions, table)
        if not learned.final:
            self._require_room(scope, len(table))
        if all(len(p) == 1 and p[0].bare and not is_factor(scope[p[0].code]) for p in self._linear.products):
            # Columns of numbers are their own terms. formulaic's time grows with the square of their count.
            self.names = self.terms = (*self.names, *(expression.name for expression in self._linear.expressions))
            self.sources += tuple(set(expression.columns) for expression in self._linear.expressions)
            return
        terms: Any = [Term([Factor("1", eval_method="literal")])] * self._linear.intercept
        terms += [Term([Factor(e.code, eval_method="python") for e in p]) for p in self._linear.products]
        factors = {code: (Factor.Kind.CATEGORICAL, {"categories": list(own)}) for code, own in learned.levels.items()}
        known: dict[str, Any] = {"transform_state": dict(learned.transforms), "encoder_state": factors}
        spec: Any = ModelSpec.from_spec(terms, na_action="ignore", output="numpy", **known)
        self._spec = self._materialise(spec, scope, len(table)).model_spec
        learned.absorb(self._spec.transform_state)
        self.names = tuple(map(spell, self._spec.column_names))
        owners = [term for term, _, columns in self._spec.structure for _ in columns]
        self.terms = tuple(":".join(spell(f.expr) for f in t.factors) if t.degree else "Intercept" for t in owners)
        self.sources = tuple({name for f in t.factors for name in Expression(f.expr).columns} for t in owners)
        for expression in self._linear.expressions:
            if "categories" in (state := self._spec.encoder_state.get(expression.code, (None, {}))[1]):
                self._levels[expression] = learned.levels[expression.code] = pd.Index(state["categories"])

    def _require_room(self, scope: dict[str, Any], n: int) -> None:
        """Refuse terms with too many columns before any is built."""
        widths = {}
        for expression in dict.fromkeys(self._linear.expressions):
            value, categorical = _evaluate(expression, scope, {})
            if isinstance(value, dict) or np.ndim(value) == 2:
                widths[expression] = len(value) if isinstance(value, dict) else np.shape(value)[1]
            elif categorical or is_factor(pd.Series(value)):
                widths[expression] = pd.Series(value).nunique()
                require_levels(expression.columns[0], widths[expression])
                if widths[expression] == 1 and self._linear.intercept:
                    raise InputError(f"{expression.name!r} has only one level in the fitted rows. Remove it.")
        width = sum(math.prod(widths.get(e, 1) for e in product) for product in self._linear.products)
        if width > limits.NAMED_COLUMNS:
            raise InputError(
                f"The named terms have {width:,} columns, more than the limit of {limits.NAMED_COLUMNS:,}. "
                "Make a large factor a random effect, or use fewer interactions."
            )
        require_memory(4 * 8 * n * width, "the named terms")

    @staticmethod
    def _materialise(spec: ModelSpec, scope: dict[str, Any], n: int) -> Any:
        with _evaluating("the named terms"), warnings.catch_warnings():
            # Unseen levels are refused by name, which says more than formulaic's warning.
            warnings.simplefilter("ignore", DataMismatchWarning)
            return spec.get_model_matrix(pd.DataFrame(index=pd.RangeIndex(n)), context=scope)
