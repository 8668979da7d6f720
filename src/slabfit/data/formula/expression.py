"""One column, or a function of columns, checked so that evaluating it can only do arithmetic.

Every name and every quoted text is replaced by an alias of hexadecimal digits before Python parses the
expression. What is evaluated later holds only aliases, numbers and operators, never the user's text.
"""

import ast
import re
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from slabfit.base import limits
from slabfit.base.exceptions import InputError

MATHEMATICAL = (
    *("abs", "sign", "sqrt", "cbrt", "square", "power", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "floor", "ceil", "round", "minimum", "maximum", "clip", "where"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh"),
)
BASES = ("poly", "bs", "cr", "cc")
TRANSFORMS = ("I", "C", "center", "scale", "standardize", "rank_normal", *BASES)
CONTRASTS = (
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
    *("contr.treatment", "contr.sum", "contr.helmert", "contr.diff", "contr.poly"),
)
CONSTANTS = ("pi", *CONTRASTS)
_FUNCTIONS = {*MATHEMATICAL, *(f"np.{name}" for name in MATHEMATICAL), *TRANSFORMS, *CONTRASTS}

_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]+)` | (?P<text>"[^"]*"|'[^']*')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    | (?P<name>[\w.]+)(?=\s*(?P<next>\(|=(?!=))?) | (?P<symbol>[-+*/%^()\[\],<>=!&|~\s]) | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_ALIAS = re.compile(r"_sf([a-z])([0-9a-f]*)_")
_NODES = (
    *(ast.Call, ast.keyword, ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Compare),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Invert, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_KEYWORDS = {
    *("levels", "contrasts", "reference", "base", "center", "scale", "rescale", "ddof", "degree", "raw"),
    *("df", "knots", "include_intercept", "lower_bound", "upper_bound", "extrapolation", "constraints"),
    "decimals",
}


class Role(StrEnum):
    """What an alias stands for."""

    BARE = "b"
    """A column that is a term by itself."""
    VALUE = "v"
    """A column inside a function."""
    LABEL = "l"
    """A column inside `C()`."""
    FUNCTION = "f"
    """A function, a contrast or `pi`."""
    TEXT = "t"


COLUMN_ROLES = (Role.BARE, Role.VALUE, Role.LABEL)


def alias(role: Role, name: str) -> str:
    """A Python name that stands for `name`."""
    return f"_sf{role}{name.encode(errors='surrogatepass').hex()}_"


def aliases(code: str) -> list[tuple[Role, str]]:
    """What each alias in `code` stands for."""
    return [(Role(role), bytes.fromhex(digits).decode(errors="surrogatepass")) for role, digits in _ALIAS.findall(code)]


def spell(code: str) -> str:
    """`code` with the user's names in place of the aliases."""

    def original(found: re.Match[str]) -> str:
        ((role, name),) = aliases(found[0])
        if role is Role.TEXT:
            return repr(name)
        plain = role in (Role.BARE, Role.FUNCTION) or name.replace(".", "_").isidentifier()
        return name if plain else f"`{name}`"

    return _ALIAS.sub(original, code)


@dataclass(frozen=True)
class Expression:
    """Checked Python code over aliases."""

    code: str

    @classmethod
    def column(cls, name: str) -> "Expression":
        """The column `name` as it is."""
        return cls(alias(Role.BARE, name))

    @classmethod
    def of(cls, node: ast.expr) -> "Expression":
        """The expression at a node of `syntax_tree`, once it has been checked."""
        _check(node)
        code = ast.unparse(node)
        expression = cls(code)
        if not expression.columns:
            raise InputError(f"{expression.name} in the formula uses no column. Write `backticks` round a name.")
        return cls.column(expression.columns[0]) if isinstance(node, ast.Name) else expression

    @property
    def name(self) -> str:
        """As formulaic names it."""
        return spell(self.code)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys(name for role, name in aliases(self.code) if role in COLUMN_ROLES))

    @property
    def bare(self) -> bool:
        """Whether it is one column as it is."""
        return self.code.startswith(f"_sf{Role.BARE}")

    @property
    def monomial(self) -> bool:
        """Whether it is a column as it is, or a product or power of such columns."""
        if self.bare:
            return True
        steps = [
            (called(node) or "").removeprefix("np.") if isinstance(node, ast.Call) else type(node)
            for node in ast.walk(ast.parse(self.code))
            if isinstance(node, ast.Call | ast.operator | ast.cmpop)
        ]
        raised = not {ast.Pow, "square", "power"}.isdisjoint(steps)
        multiplied = sum(role is Role.VALUE for role, _ in aliases(self.code)) > 1
        return set(steps) <= {"I", "square", "power", ast.Mult, ast.Pow} and (raised or multiplied)


def syntax_tree(text: str, columns: Container[str]) -> ast.expr:
    """Parse a function call. `pi` is the number unless it is among the table's `columns`."""
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise InputError(
            f"{text[:40]}... is longer than the limit of {limits.EXPRESSION_CHARACTERS:,} characters for one "
            "function call. Compute it as a column of the table."
        )
    code = "".join(_rewrite(token, columns) for token in _TOKEN.finditer(text))
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        raise InputError(f"Cannot read {text} in the formula. Check its commas and operators.") from None
    for node in ast.walk(tree):
        if called(node) == "C" and isinstance(node, ast.Call) and node.args:
            argument = node.args[0]
            if isinstance(argument, ast.Name) and (found := aliases(argument.id))[0][0] is Role.VALUE:
                argument.id = alias(Role.LABEL, found[0][1])
    return tree


def called(node: ast.AST) -> str | None:
    """The name of the function that a node calls."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return next((name for role, name in aliases(node.func.id) if role is Role.FUNCTION), None)
    return None


def _rewrite(token: re.Match[str], columns: Container[str]) -> str:
    if token["other"]:
        raise InputError(f"Unexpected {token[0]!r} in {token.string}. Write `backticks` round a name that has it.")
    if token["quoted"]:
        return f" {alias(Role.VALUE, token['quoted'])} "
    if token["text"]:
        return f" {alias(Role.TEXT, token['text'][1:-1])} "
    name = token["name"]
    if name is None:
        return " " if token[0].isspace() else token[0].replace("^", "**")
    if name in ("True", "False", "None", "TRUE", "FALSE"):
        return name.capitalize()
    if token["next"] == "=" and name.isidentifier() and not name.startswith("_"):
        return name
    constant = name == "np.pi" or (name in CONSTANTS and name not in columns)
    return f" {alias(Role.FUNCTION if constant or token['next'] else Role.VALUE, name)} "


def _check(tree: ast.expr) -> None:
    text = spell(ast.unparse(tree))
    for node in ast.walk(tree):
        if not isinstance(node, _NODES) or (isinstance(node, ast.keyword) and node.arg not in _KEYWORDS):
            raise InputError(f"{text} is not allowed in a formula. Compute it as a column of the table.")
        if isinstance(node, ast.Call):
            _check_call(node, text)
        if isinstance(node, ast.BinOp):
            _check_arithmetic(node, text)


def _check_call(node: ast.Call, text: str) -> None:
    name = called(node)
    if name not in _FUNCTIONS:
        raise InputError(
            f"A formula cannot call {spell(ast.unparse(node.func))}, in {text}. It may call: "
            f"{', '.join((*TRANSFORMS, *MATHEMATICAL))}; and s(), me(), offset() and strata() as terms of their own."
        )
    if name in BASES:
        sizes = [
            *node.args[1:2],
            *node.args[3:4],
            *(k.value for k in node.keywords if k.arg in ("df", "degree")),
        ]
        for size in sizes:
            value = size.value if isinstance(size, ast.Constant) else None
            if not (isinstance(value, int) and value <= limits.BASIS_SIZE):
                raise InputError(f"{text}: a degree or df must be a whole number up to {limits.BASIS_SIZE}.")


def _check_arithmetic(node: ast.BinOp, text: str) -> None:
    """Refuse what Python would compute without bound: repeated lists and text, and towers of powers."""
    for side in (node.left, node.right):
        for part in ast.walk(side):
            is_text = isinstance(part, ast.Name) and part.id.startswith(f"_sf{Role.TEXT}")
            if (is_text or isinstance(part, ast.List | ast.Tuple)) and not _inside_comparison(side, part):
                raise InputError(f"{text} does arithmetic on text or a list. Use numbers and columns.")
    if isinstance(node.op, ast.Pow) and not Expression(ast.unparse(node)).columns:
        try:
            small = abs(float(ast.literal_eval(node.right))) <= 308
        except (ValueError, TypeError, OverflowError):
            small = False
        if not small or any(isinstance(part, ast.Pow) for part in ast.walk(node.left)):
            raise InputError(f"{text} has a power that is too involved. Write its value instead.")


def _inside_comparison(tree: ast.expr, part: ast.AST) -> bool:
    return any(isinstance(node, ast.Compare) and part in ast.walk(node) for node in ast.walk(tree))
