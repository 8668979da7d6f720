"""What a formula asks for."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from slabfit.data.formula.expression import Expression, Role, aliases

Product = tuple[Expression, ...]


@dataclass(frozen=True)
class Linear:
    """Ordinary terms: each a product of expressions."""

    intercept: bool
    products: tuple[Product, ...]

    @property
    def expressions(self) -> list[Expression]:
        """Every factor of every product."""
        return [expression for product in self.products for expression in product]


@dataclass(frozen=True)
class Smooth:
    """`s(z)`."""

    argument: Expression
    df: int | None
    penalty: bool

    @property
    def name(self) -> str:
        """The argument's."""
        return self.argument.name


@dataclass(frozen=True)
class Random:
    """`(1 + t | g)`."""

    effects: Linear
    by: tuple[str, ...]
    independent: bool = field(default=False, compare=False)
    """Whether it was written with `||`."""


@dataclass(frozen=True)
class Measured:
    """`me(w, ...)`, with either an `sd` for each covariate or their `cov`."""

    covariates: tuple[Expression, ...]
    sd: tuple[float | Expression, ...]
    cov: tuple[tuple[float, ...], ...]
    independent: bool

    @property
    def names(self) -> tuple[str, ...]:
        """The covariates'."""
        return tuple(covariate.name for covariate in self.covariates)


@dataclass(frozen=True)
class Compound:
    """`cbind(successes, failures)`, `Surv(time, event)` or `Surv(start, stop, event)`."""

    kind: str
    whole: Expression
    """The call, for its name and its columns. It is never evaluated."""
    parts: tuple[Expression, ...]


@dataclass(frozen=True)
class Offset:
    """`offset(log(t))`."""

    argument: Expression


@dataclass(frozen=True)
class Strata:
    """`strata(site, ...)`."""

    by: tuple[Expression, ...]


@dataclass(frozen=True)
class Formula:
    """A parsed formula."""

    text: str
    responses: tuple[Expression, ...]
    named: Linear
    dots: tuple[Product, ...]
    """What multiplies the candidates: `()` for `.` itself, which comes first, and `(time,)` for `.:time`."""
    removed: tuple[str, ...]
    """The columns after a minus sign."""
    smooths: tuple[Smooth, ...]
    random: tuple[Random, ...]
    measured: tuple[Measured, ...]
    self_crossed: tuple[str, ...]
    """What is crossed with itself, as in `x*x`."""
    pairs: bool
    """Whether the products of two candidates are candidates too: `.^2`."""
    curves: bool
    """Whether the candidates' bends are candidates too: `s(.)`."""
    compound: Compound | None
    """The one response, if it has several parts."""
    offsets: tuple[Expression, ...]
    strata: tuple[Expression, ...]

    @property
    def outcome(self) -> Expression | None:
        """The part of the response that may be two labels: the only response, or the event of `Surv`."""
        if self.compound is not None:
            return self.compound.parts[-1] if self.compound.kind == "Surv" else None
        return self.responses[0] if len(self.responses) == 1 else None

    @property
    def predictors(self) -> list[Expression]:
        """Every expression on the right of `~`."""
        found = self.named.expressions + [expression for product in self.dots for expression in product]
        found += [*(smooth.argument for smooth in self.smooths), *self.offsets]
        for random in self.random:
            found += random.effects.expressions
        for measured in self.measured:
            found += [*measured.covariates, *(sd for sd in measured.sd if isinstance(sd, Expression))]
        return found

    @property
    def response_columns(self) -> tuple[str, ...]:
        """The columns on the left of `~`."""
        return tuple(dict.fromkeys(name for response in self.responses for name in response.columns))

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        """The columns that the right of `~` needs, other than groups and candidates."""
        return tuple(dict.fromkeys(name for expression in self.predictors for name in expression.columns))

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns after a bar."""
        return tuple(dict.fromkeys(name for random in self.random for name in random.by))

    @property
    def strata_columns(self) -> tuple[str, ...]:
        """The columns that `strata()` reads."""
        return tuple(dict.fromkeys(name for expression in self.strata for name in expression.columns))

    @property
    def product_columns(self) -> set[str]:
        """The columns that are used only inside named products and powers, and so stay in `.`."""
        inside = [e for p in self.named.products for e in p if e.monomial and (len(p) > 1 or not e.bare)]
        elsewhere = Counter(self.predictors) - Counter(inside)
        taken = {name for expression in (*elsewhere, *self.responses, *self.strata) for name in expression.columns}
        return {name for expression in inside for name in expression.columns} - taken - set(self.group_columns)

    @property
    def notes(self) -> list[str]:
        """On products that may have been meant as ranges of numbered columns."""
        notes = []
        for product in self.named.products:
            name = ":".join(expression.name for expression in product)
            ends = re.fullmatch(r"(.*?)([0-9]{1,9}):\1([0-9]{1,9})", name)
            if ends and int(ends[3]) > int(ends[2]) + 1 and (product[0],) not in self.named.products:
                notes.append(f"{name} is the product of two columns. For a range, use candidates=columns(first, last).")
        return notes

    @property
    def value_columns(self) -> set[str]:
        """The columns that are read somewhere as values, and not only as labels."""
        read = (*self.responses, *self.predictors, *(part for part in self.strata if not part.bare))
        found = (pair for expression in read for pair in aliases(expression.code))
        return {name for role, name in found if role in (Role.BARE, Role.VALUE)}
