"""The few formulas that the proofs use: plain columns, `.`, `.^2`, `0`, `s()`, `me()` and `(a + b | g)`."""

import ast
import re
from dataclasses import dataclass


@dataclass
class Formula:
    responses: list
    named: list
    groups: list
    """Pairs of a grouping column and the columns that vary by it."""
    smooths: list
    measured: list
    """As for `smooths`: pairs of column names and keywords."""
    selects: bool
    pairs: bool
    curves: bool


def parse(text):
    left, right = text.split(" ~ ")
    terms = re.split(r" \+ (?![^(]*\))", right)
    groups = [term[1:-1].split(" | ") for term in terms if "|" in term]
    return Formula(
        responses=left.split(" + "),
        named=_with_intercept([term for term in terms if re.fullmatch(r"\w+", term)]),
        groups=[(by, _with_intercept(columns.split(" + "))) for columns, by in groups],
        smooths=[_call(term) for term in terms if term.startswith("s(") and term != "s(.)"],
        measured=[_call(term) for term in terms if term.startswith("me(")],
        selects=bool({".", ".^2", "s(.)"} & set(terms)),
        pairs=".^2" in terms,
        curves="s(.)" in terms,
    )


def _with_intercept(terms):
    return ["Intercept"] * ("0" not in terms) + [term for term in terms if term not in ("0", "1")]


def _call(term):
    call = ast.parse(term, mode="eval").body
    return [name.id for name in call.args], {word.arg: ast.literal_eval(word.value) for word in call.keywords}
