"""The arguments of the calls that are not arithmetic: `s()`, `me()`, `offset()`, `strata()`, `cbind()` and `Surv()`."""

import ast
import math
from typing import Any

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.data.formula.expression import Expression, Role, aliases, called, spell
from slabfit.data.formula.terms import Compound, Measured, Offset, Smooth, Strata


def smooth(call: ast.Call) -> Smooth:
    """Read `s(z, df=, penalty=)`."""
    options = _options(call, "df", "penalty")
    if len(call.args) != 1:
        raise _refusal(call, "s() takes one column, as in s(z) or s(z, df=8, penalty=False)")
    df = _literal(call, options["df"]) if "df" in options else None
    if df is not None and not (type(df) is int and 1 <= df <= limits.BASIS_SIZE):
        raise _refusal(call, f"df must be a whole number from 1 to {limits.BASIS_SIZE}")
    return Smooth(_covariate(call.args[0]), df, _flag(call, options, "penalty", default=True))


def measured(call: ast.Call) -> Measured:
    """Read `me(w, ..., sd= or cov=, independent=)`."""
    options = _options(call, "sd", "cov", "independent")
    if not call.args or ("sd" in options) == ("cov" in options):
        raise _refusal(call, "me() takes columns and either sd or cov, as in me(w, sd=0.3)")
    size = len(call.args)
    return Measured(
        covariates=tuple(_covariate(argument) for argument in call.args),
        sd=_deviations(call, options["sd"], size) if "sd" in options else (),
        cov=_covariance(call, options["cov"], size) if "cov" in options else (),
        independent=_flag(call, options, "independent", default=False),
    )


def offset(call: ast.Call) -> Offset:
    """Read `offset(log(t))`."""
    if len(call.args) != 1 or call.keywords:
        raise _refusal(call, "offset() takes one column or function of columns, as in offset(log(years))")
    return Offset(_covariate(call.args[0]))


def strata(call: ast.Call) -> Strata:
    """Read `strata(site, ...)`."""
    if not call.args or call.keywords:
        raise _refusal(call, "strata() takes columns, as in strata(site) or strata(site, sex)")
    return Strata(tuple(map(_covariate, call.args)))


def compound(call: ast.Call) -> Compound:
    """Read `cbind(successes, failures)`, or `Surv` with R's arguments `time`, `time2` and `event`."""
    kind = str(called(call))
    parts = list(call.args)
    if kind == "Surv":
        options = _options(call, "time", "time2", "event")
        parts += [options[name] for name in ("time", "time2", "event") if name in options]
        if len(parts) not in (2, 3) or ("time" in options and call.args):
            raise _refusal(call, "write Surv(time, event) or Surv(start, stop, event)")
    elif len(parts) != 2 or call.keywords:
        raise _refusal(call, "write cbind(successes, failures), or join several responses with +")
    expressions = tuple(map(_covariate, parts))
    return Compound(kind, Expression(ast.unparse(ast.Call(call.func, _nodes(expressions), []))), expressions)


def _nodes(expressions: tuple[Expression, ...]) -> list[ast.expr]:
    return [ast.parse(expression.code, mode="eval").body for expression in expressions]


def _covariate(node: ast.expr) -> Expression:
    """A column, even one whose name is quoted or all digits, or a function of columns."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return Expression.column(str(node.value))
    if isinstance(node, ast.Name) and (found := aliases(node.id)[0])[0] is Role.TEXT:
        return Expression.column(found[1])
    return Expression.of(node)


def _deviations(call: ast.Call, node: ast.expr, size: int) -> tuple[float | Expression, ...]:
    nodes = node.elts if isinstance(node, ast.List | ast.Tuple) else [node] * size
    if len(nodes) != size:
        raise _refusal(call, "sd needs one value for each covariate")
    deviations: list[float | Expression] = []
    for item in nodes:
        if aliases(ast.unparse(item)):
            deviations.append(_covariate(item))
        elif _is_number(value := _literal(call, item)) and value >= 0:
            deviations.append(float(value))
        else:
            raise _refusal(call, "sd must be a column or a number, 0 or more")
    return tuple(deviations)


def _covariance(call: ast.Call, node: ast.expr, size: int) -> tuple[tuple[float, ...], ...]:
    def is_row(row: Any) -> bool:
        return isinstance(row, list | tuple) and len(row) == size

    rows = _literal(call, node)
    if not (is_row(rows) and all(is_row(row) and all(map(_is_number, row)) for row in rows)):
        raise _refusal(call, f"cov must be a {size} x {size} matrix of numbers, written as a list of rows")
    return tuple(tuple(map(float, row)) for row in rows)


def _options(call: ast.Call, *known: str) -> dict[str, ast.expr]:
    options = {str(keyword.arg): keyword.value for keyword in call.keywords}
    if len(options) < len(call.keywords) or set(options) - set(known):
        raise _refusal(call, f"its options are {', '.join(known)}, each given once")
    return options


def _flag(call: ast.Call, options: dict[str, ast.expr], name: str, *, default: bool) -> bool:
    value = _literal(call, options[name]) if name in options else default
    if not isinstance(value, bool):
        raise _refusal(call, f"{name} must be True or False")
    return value


def _literal(call: ast.Call, node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _refusal(call, f"write a plain value in place of {spell(ast.unparse(node))}") from None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e150 and math.isfinite(value)


def _refusal(call: ast.Call, reason: str) -> InputError:
    return InputError(f"{spell(ast.unparse(call))}: {reason}.")
