"""A formula's text as nested lists of names, calls and operators."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from slabfit.base import limits
from slabfit.base.exceptions import InputError

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]+)` | (?P<call>[\w.]+\s*\(|\{) | (?P<name>[\w.]+)
    | (?P<operator>\*\*|\|\||[-+*/:^~|]) | (?P<open>\() | (?P<close>\)) | (?P<other>\S)""",
    re.VERBOSE,
)
_BRACKET = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?P<open>[(\[{])|(?P<close>[)\]}])""")


@dataclass(frozen=True)
class Token:
    """A name, a whole function call, or an operator. `.`, 0, 1 and exponents are symbols."""

    kind: Literal["name", "call", "operator", "symbol"]
    text: str


Tokens = list["Token | Tokens"]
_DOT, _POWERS = Token("symbol", "."), [Token("symbol", str(power)) for power in range(1, 10)]


def tokenize(text: str) -> Tokens:
    """Split a formula, with a nested list for each pair of parentheses."""
    stack: list[Tokens] = [[]]
    position = 0
    while found := _TOKEN.search(text, position):
        position = found.end()
        if found["open"]:
            stack.append([])
            _require_depth(len(stack) - 1)
        elif found["close"] and len(stack) > 1:
            inner = stack.pop()
            stack[-1].append(inner)
        elif found["call"]:
            position = _end_of_call(text, position, len(stack))
            stack[-1].append(Token("call", text[found.start() : position]))
        else:
            stack[-1].append(_simple(found, stack[-1]))
    if len(stack) > 1:
        raise InputError("The formula has a '(' that is never closed.")
    return stack[0]


def split(tokens: Tokens, *operators: str) -> list[Tokens]:
    """The parts between the given operators, outside parentheses."""
    parts: list[Tokens] = [[]]
    for token in tokens:
        if isinstance(token, Token) and token.kind == "operator" and token.text in operators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def subtracted(tokens: Tokens) -> set[str]:
    """The names that stand alone after a minus sign: `- a`, `- (a + b)`."""
    after = [split(part, "+")[0] for part in split(tokens, "-")[1:]]
    terms = [term for first, *rest in filter(None, after) if not rest for term in _summands(first)]
    return {first.text for first, *rest in filter(None, terms) if not rest and isinstance(first, Token)}


def subtracts_products(tokens: Tokens, *, negative: bool = False) -> bool:
    """Whether a product stands after a minus sign, as in `- a:b`, or anywhere if the whole is `negative`."""
    for number, part in enumerate(split(tokens, "-")):
        for place, term in enumerate(split(part, "+")):
            minus = negative or (number > 0 and place == 0)
            inner = (subtracts_products(token, negative=minus) for token in term if isinstance(token, list))
            if (minus and len(term) > 1) or any(inner):
                return True
    return False


def _summands(token: Token | Tokens) -> list[Tokens]:
    return split(token, "+") if isinstance(token, list) else [[token]]


def self_crossed(tokens: Tokens) -> Iterator[str]:
    """The names and calls that come twice in one product."""
    for term in split(tokens, "+", "-", "|", "||", "/"):
        factors = Counter(part.text for part in term if isinstance(part, Token) and part.kind in ("name", "call"))
        yield from (text for text, count in factors.items() if count > 1)
        for part in term:
            if isinstance(part, list):
                yield from self_crossed(part)


def most_terms(tokens: Tokens) -> int:
    """A bound on the terms that `tokens` multiply out to, found without multiplying them out."""
    total = 0
    for summand in split(tokens, "+", "-"):
        crossed = 1
        for product in split(summand, "*"):
            crossed *= 1 + sum(_most_in_interaction(part) for part in split(product, "/"))
            crossed = min(crossed, 10**9)
        total += crossed - 1
    return total


def _most_in_interaction(tokens: Tokens) -> int:
    count = 1
    for factor in split(tokens, ":"):
        base, *exponents = split(factor, "**")
        size = max(1, sum(most_terms(part) if isinstance(part, list) else 1 for part in base))
        for exponent in exponents:
            power = exponent[0].text if len(exponent) == 1 and isinstance(exponent[0], Token) else ""
            if not re.fullmatch("[1-9]", power):
                raise InputError("A power of terms must be a whole number from 1 to 9. For arithmetic write I(...).")
            if size == 1 and not _shapes(base) - {(0, True)}:
                raise InputError("In a formula x^2 crosses x with itself, which is x. For its square write I(x^2).")
            size = min(size ** int(power), 10**9)
        count = min(count * size, 10**9)
    return count


def crosses_candidates(tokens: Tokens) -> bool:
    """Whether a term multiplies `.` by itself. One that multiplies that by anything more is refused."""
    shapes = _shapes(tokens)
    if shapes & {(2, True), (3, False), (3, True)}:
        raise InputError(
            "The products of two candidates cannot be multiplied again. Write .^2 as a term of its own, "
            "as in .^2 + .:time, and compute any other product as a column."
        )
    return (2, False) in shapes


def _shapes(tokens: Tokens) -> set[tuple[int, bool]]:
    """For the terms that `tokens` multiply out to: how many dots each has, up to 3, and whether it has more."""
    found = set()
    for summand in split(tokens, "+", "-"):
        product = {(0, False)}
        for factor in split(summand, "*", ":", "/"):
            base, *exponents = split(factor, "**")
            own = {
                shape
                for part in base
                for shape in (_shapes(part) if isinstance(part, list) else [(int(part == _DOT), part != _DOT)])
            }
            powers = [
                int(part.text) for one in exponents for part in one if part in _POWERS and isinstance(part, Token)
            ]
            for _ in range(min(math.prod(powers), 3)):
                product |= {(min(a + b, 3), more or other) for a, more in product for b, other in own}
        found |= product
    return found - {(0, False)}


def _simple(found: re.Match[str], before: Tokens) -> Token:
    if found["quoted"]:
        return Token("name", found["quoted"].strip())
    if found["operator"]:
        return Token("operator", found[0].replace("^", "**"))
    if found["name"]:
        symbol = found[0] in (".", "0", "1") or before[-1:] == [Token("operator", "**")]
        return Token("symbol" if symbol else "name", found[0])
    raise InputError(
        f"Unexpected {found[0]!r} at character {found.start() + 1} of the formula. "
        "Check the brackets, and write `backticks` round a name that has such a character."
    )


def _end_of_call(text: str, start: int, outer: int) -> int:
    depth = 1
    for found in _BRACKET.finditer(text, start):
        depth += bool(found["open"]) - bool(found["close"])
        _require_depth(outer - 1 + depth)
        if depth == 0:
            return found.end()
    raise InputError("The formula has a '(' that is never closed.")


def _require_depth(depth: int) -> None:
    if depth > limits.FORMULA_NESTING:
        raise InputError(f"The formula nests brackets deeper than the limit of {limits.FORMULA_NESTING}.")
