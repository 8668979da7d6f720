"""Priors and error models written on the command line as in Python. They are read, never run."""

import ast
from typing import Any

import slabfit as sf
from slabfit.base.exceptions import InputError

_NAMES = (
    *(
        "Bernoulli",
        "BetaBinomial",
        "BoundaryDecay",
        "BoundedGraphPrior",
        "Complexity",
        "Gamma",
        "Gaussian",
        "Geometric",
    ),
    *("GraphPrior", "InverseGamma", "InverseGaussian", "InverseWishart", "MeasurementPrior", "MixturePrior"),
    *("SpikeSlab", "SpikeSlab.theory", "Uniform"),
    *("AR1", "MA1", "CompoundSymmetry", "Graphical", "Normal", "StudentT", "SymmetricMixture"),
    *("Unstructured", "VarianceSpline"),
)


def read_value(text: str, flag: str) -> Any:
    """A number, or a call such as `Gamma(2, 0.5)`."""
    try:
        return _build(ast.parse(text.strip(), mode="eval").body)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    except TypeError as error:
        raise InputError(f"{flag}: cannot use {text!r}: {str(error).replace('.__init__', '')}.") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise InputError(
            f'{flag}: cannot read {text!r}. Write a number, or a call such as "Gamma(2, 0.5)", '
            "with quotes round any text inside it."
        ) from None


def _build(node: ast.expr) -> Any:
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    name = ast.unparse(node.func).removeprefix("sf.")
    if name not in _NAMES:
        raise InputError(f"there is no {name}. Choose from {', '.join(_NAMES)}.")
    make = sf.SpikeSlab.theory if name == "SpikeSlab.theory" else getattr(sf, name)
    return make(*map(_build, node.args), **{str(k.arg): _build(k.value) for k in node.keywords})
