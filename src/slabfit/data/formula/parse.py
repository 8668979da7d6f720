"""From a formula's text to its terms.

Each name, call, `.` and `( | )` becomes a placeholder; formulaic multiplies out the operators between them.
"""

import ast
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.data.formula import calls
from slabfit.data.formula.expression import Expression, called, syntax_tree
from slabfit.data.formula.terms import Compound, Formula, Linear, Measured, Offset, Product, Random, Smooth, Strata
from slabfit.data.formula.tokens import (
    Token,
    Tokens,
    crosses_candidates,
    most_terms,
    self_crossed,
    split,
    subtracted,
    subtracts_products,
    tokenize,
)


@dataclass(frozen=True)
class _Dot:
    """The candidates."""


@dataclass(frozen=True)
class _Curves:
    """`s(.)`: the candidates and their bends."""


@dataclass(frozen=True)
class _Bar:
    """The terms of one `( | )`."""

    terms: tuple[Random, ...]


_Atom = Expression | Smooth | Measured | Offset | Strata | Compound | _Dot | _Curves | _Bar
_CURVES = re.compile(r"s\s*\(\s*\.\s*(?P<end>[,)])")
_CALLS = {
    "s": calls.smooth,
    "me": calls.measured,
    "offset": calls.offset,
    "strata": calls.strata,
    "cbind": calls.compound,
    "Surv": calls.compound,
}


def parse(text: str, columns: Container[str] = (), *, pairs: bool = True) -> Formula:
    """Read a formula. A name among the table's `columns` hides a constant of the same name, such as `pi`.

    Without `pairs`, `.:.` is only `.`, as a fit that has no products needs its formula read.
    """
    if not isinstance(text, str):
        raise InputError(f'The formula must be text, such as "y ~ .", not {type(text).__name__}.')
    if len(text) > limits.FORMULA_CHARACTERS:
        raise InputError(
            f"The formula is longer than the limit of {limits.FORMULA_CHARACTERS:,} characters. "
            "Write . for the candidates, and list them in candidates=."
        )
    sides = split(tokenize(text), "~")
    if len(sides) != 2 or not all(sides):
        raise InputError('The formula needs a response, one ~, and terms, as in "y ~ ." or "y ~ . + age".')
    intercept, products, atoms = _expand(sides[1], columns)
    curves = (_Curves(),) in products
    if curves:
        _require_whole_columns(products, atoms)
        products = [(_Dot(),), *(product for product in products if product not in [(_Dot(),), (_Curves(),)])]
    bare = [atom for atom in atoms if isinstance(atom, Expression) and atom.bare]
    products = [part for product in products for part in _without_exact_measurements(product)]
    alone = [product[0] for product in products if len(product) == 1]
    kept = {atom for product in products for atom in product}
    taken_out = subtracted(sides[1])
    dots = [tuple(atom for atom in product if atom != _Dot()) for product in products if _Dot() in product]
    named = [p for p in products if _Dot() not in p and (len(p) > 1 or isinstance(p[0], Expression))]
    if misplaced := next((atom for atom in atoms if isinstance(atom, Compound)), None):
        raise InputError(f"{misplaced.whole.name} is a response. Write it left of ~.")
    responses, compound = _responses(sides[0], columns)
    timed = compound is not None and compound.kind == "Surv"
    formula = Formula(
        text=text,
        responses=responses,
        # The baseline hazard holds a constant, whatever the formula says.
        named=Linear(intercept or timed, _ordinary(named)),
        dots=_ordinary(dots),
        removed=tuple(a.name for a in bare if a not in kept or a.name in taken_out),
        smooths=tuple(atom for atom in alone if isinstance(atom, Smooth)),
        random=tuple(dict.fromkeys(term for atom in alone if isinstance(atom, _Bar) for term in atom.terms)),
        measured=tuple(atom for atom in alone if isinstance(atom, Measured)),
        self_crossed=tuple(self_crossed(sides[1])),
        pairs=pairs and crosses_candidates(sides[1]),
        curves=curves,
        compound=compound,
        offsets=tuple(atom.argument for atom in alone if isinstance(atom, Offset)),
        strata=tuple(dict.fromkeys(part for atom in alone if isinstance(atom, Strata) for part in atom.by)),
    )
    if formula.strata and not timed:
        raise InputError("strata() goes with a response Surv(time, event). Here write C(...) or (1 | ...) instead.")
    if formula.offsets and len(responses) > 1:
        raise InputError("offset() goes with one response, and the formula has several. Subtract it: I(y - offset).")
    if formula.pairs and (() not in formula.dots or subtracts_products(sides[1])):
        raise InputError(
            "Only whole columns can be taken out of .^2, as in .^2 - id. To leave out one candidate or one "
            'product, give it no weight: SpikeSlab(weights={"a:b": 0}).'
        )
    _require_distinct_roles(formula)
    return formula


def _require_whole_columns(products: list[tuple[_Atom, ...]], atoms: list[_Atom]) -> None:
    """Refuse `s(.) - s(x)`, which would otherwise take out nothing."""
    for atom in atoms:
        if isinstance(atom, Smooth) and (atom,) not in products:
            raise InputError(
                "Only whole columns can be taken out of s(.), as in s(.) - id. To keep a candidate straight, give "
                f'its bend no weight: SpikeSlab(weights={{"s({atom.name})": 0}}).'
            )


def _expand(tokens: Tokens, columns: Container[str]) -> tuple[bool, list[tuple[_Atom, ...]], list[_Atom]]:
    """Whether there is an intercept, the products in formulaic's order, and every atom that is mentioned."""
    if most_terms(tokens) > limits.FORMULA_TERMS:
        raise InputError(
            f"The formula multiplies out to more than the limit of {limits.FORMULA_TERMS:,} terms. "
            "Write . for the candidates, and list them in candidates=."
        )
    places: dict[_Atom, int] = {}
    algebra = _algebra(tokens, columns, places)
    try:
        parsed: Any = DefaultFormulaParser().get_terms(algebra)
        ordered = sorted(parsed.root, key=lambda term: term.degree)
        terms = [[factor.expr for factor in term.factors] for term in ordered]
    except (FormulaicError, StopIteration, TypeError, IndexError):
        raise InputError(
            "Cannot read the formula: an operator is missing or misplaced. "
            "Join terms with +, and write `backticks` round a name that has spaces or symbols."
        ) from None
    atoms = list(places)
    products = [tuple(atoms[int(name[1:])] for name in term if name.startswith("a")) for term in terms]
    return () in products, [product for product in dict.fromkeys(products) if product], atoms


def _algebra(tokens: Tokens, columns: Container[str], places: dict[_Atom, int]) -> str:
    words = []
    for token in tokens:
        if isinstance(token, list) and len(split(token, "|", "||")) == 1:
            words.append(f"({_algebra(token, columns, places)})")
        elif isinstance(token, Token) and token.kind in ("operator", "symbol") and token.text != ".":
            if token.text in ("|", "||", "~"):
                raise InputError(f"Misplaced {token.text} in the formula. Write random effects as (1 + t | g).")
            words.append(token.text)
        else:
            words.append(f"a{places.setdefault(_atom(token, columns), len(places))}")
    return " ".join(words)


def _atom(token: Token | Tokens, columns: Container[str]) -> _Atom:
    if isinstance(token, list):
        return _bar(token, columns)
    if token.kind != "call":
        return Expression.column(token.text) if token.kind == "name" else _Dot()
    if curves := _CURVES.match(token.text):
        if curves["end"] == ",":
            raise InputError("s(.) takes no options: each bend learns how much to bend. A column's own s(z) takes df=.")
        return _Curves()
    tree = syntax_tree(token.text[1:-1] if token.text.startswith("{") else token.text, columns)
    if isinstance(tree, ast.Call) and (name := called(tree) or "") in _CALLS:
        return _CALLS[name](tree)
    return Expression.of(tree)


def _bar(tokens: Tokens, columns: Container[str]) -> _Bar:
    sides = split(tokens, "|", "||")
    if len(sides) != 2 or not all(sides):
        raise InputError("Write random effects as (1 | g) or (1 + t | g), with one bar.")
    intercept, products, _ = _expand(sides[0], columns)
    effects = [Linear(intercept, _ordinary(products))]
    if not intercept and not products:
        raise InputError("A random-effect term has no effects. Write (1 | g) or (0 + t | g).")
    if independent := Token("operator", "||") in tokens:
        effects = [Linear(True, ())] * intercept + [Linear(False, (p,)) for p in effects[0].products]
    groupings = _ordinary(_expand(sides[1], columns)[1])
    if not groupings or not all(expression.bare for grouping in groupings for expression in grouping):
        raise InputError("After the bar, name the grouping columns: (1 | g), (1 | a/b) or (1 | a:b).")
    return _Bar(tuple(Random(linear, tuple(e.name for e in by), independent) for by in groupings for linear in effects))


def _ordinary(products: Iterable[tuple[_Atom, ...]]) -> tuple[Product, ...]:
    checked = []
    for product in products:
        checked.append(tuple(atom for atom in product if isinstance(atom, Expression)))
        if len(checked[-1]) < len(product):
            raise InputError(
                "s(), me(), offset(), strata() and ( | ) must each be a term of its own, joined to the rest with +; "
                "and . cannot be a response or stand inside ( | )."
            )
    return tuple(dict.fromkeys(checked))


def _without_exact_measurements(product: tuple[_Atom, ...]) -> list[tuple[_Atom, ...]]:
    """A covariate measured without error is a named term."""
    term = product[0]
    if len(product) == 1 and isinstance(term, Measured) and not any(term.sd) and not any(map(any, term.cov)):
        return [(covariate,) for covariate in term.covariates]
    return [product]


def _responses(tokens: Tokens, columns: Container[str]) -> tuple[tuple[Expression, ...], Compound | None]:
    products = []
    for part in split(tokens, "+"):
        if len(part) != 1 or not isinstance(part[0], Token) or part[0].kind == "operator":
            raise InputError(
                "Left of ~, join responses with +. Write arithmetic as I(a / b), "
                "and `backticks` round a name that has spaces or symbols."
            )
        digit = part[0].text in ("0", "1")
        products.append((Expression.column(part[0].text) if digit else _atom(part[0], columns),))
    if len(products) > limits.RESPONSES:
        raise InputError(f"The formula has more responses than the limit of {limits.RESPONSES}.")
    if compound := next((atom for (atom,) in products if isinstance(atom, Compound)), None):
        if len(products) > 1:
            raise InputError(f"{compound.whole.name} must be the only response. Fit the others apart.")
        return (compound.whole,), compound
    responses = tuple(product[0] for product in _ordinary(products))
    if len(responses) < len(products):
        raise InputError("The formula repeats a response. Name each once.")
    return responses, None


def _require_distinct_roles(formula: Formula) -> None:
    measured = [covariate for term in formula.measured for covariate in term.covariates]
    named = [product[0] for product in formula.named.products if len(product) == 1]
    for group, what in ((measured + named, "me()"), ([smooth.argument for smooth in formula.smooths], "s()")):
        if len(set(group)) < len(group):
            repeated = next(expression for expression in group if group.count(expression) > 1)
            raise InputError(f"{repeated.name!r} is in {what} and in another term like it. Keep one of them.")
    for response in formula.responses:
        if set(response.columns) <= set(formula.predictor_columns):
            raise InputError(f"The response {response.name!r} is also on the right of ~. Remove it there.")
