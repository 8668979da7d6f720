"""What a formula asks for."""

from dataclasses import dataclass

from slabfit.formula.expression import Expression, Role, aliases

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


@dataclass(frozen=True)
class Random:
    """`(1 + t | g)`."""

    effects: Linear
    by: tuple[str, ...]


@dataclass(frozen=True)
class Measured:
    """`me(w, ...)`, with either an `sd` for each covariate or their `cov`."""

    covariates: tuple[Expression, ...]
    sd: tuple[float | Expression, ...]
    cov: tuple[tuple[float, ...], ...]
    independent: bool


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

    @property
    def predictors(self) -> list[Expression]:
        """Every expression on the right of `~`."""
        found = self.named.expressions + [expression for product in self.dots for expression in product]
        found += [smooth.argument for smooth in self.smooths]
        for random in self.random:
            found += random.effects.expressions
        for measured in self.measured:
            found += [*measured.covariates, *(sd for sd in measured.sd if isinstance(sd, Expression))]
        return found

    @property
    def response_columns(self) -> tuple[str, ...]:
        """The columns on the left of `~`."""
        return tuple(dict.fromkeys(name for response in self.responses for name in response.columns))

    @property
    def predictor_columns(self) -> tuple[str, ...]:
        """The columns that the right of `~` needs, other than groups and candidates."""
        return tuple(dict.fromkeys(name for expression in self.predictors for name in expression.columns))

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns after a bar."""
        return tuple(dict.fromkeys(name for random in self.random for name in random.by))

    @property
    def value_columns(self) -> set[str]:
        """The columns that are read somewhere as values, and not only as labels."""
        found = (pair for expression in (*self.responses, *self.predictors) for pair in aliases(expression.code))
        return {name for role, name in found if role in (Role.BARE, Role.VALUE)}
