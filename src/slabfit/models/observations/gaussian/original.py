"""Predictions in the units of a column whose logarithm or root was fitted."""

import ast
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.formula.expression import Expression, called
from slabfit.data.read.stack import batches
from slabfit.models.draws.doubt import imputation_variance
from slabfit.models.draws.labels import field_frame
from slabfit.models.draws.moments import CELLS, kept_draws, regression_mean, unknown_variance
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.gaussian.prediction import cell_moments

DRAWS = 50
"""Variances are averaged over so many."""
NODES = 24
"""Residuals are averaged over by Gauss's rule, so that the work for a new row does not grow with the fitted ones."""
_LOG_BASES = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Smearing:
    """The law of one response's standardised residuals, as the `nodes` and `shares` of a quadrature."""

    nodes: Floats
    shares: Floats
    lost: float
    """The share of the errors' variance that the fitted values took from the residuals."""


class Transform(NamedTuple):
    """The response is `function(column + shift)`, or the column itself if there is no function."""

    column: str
    function: str | None = None
    shift: float = 0.0

    def undo(self, values: Floats) -> Floats:
        """The column's values. A root below zero counts as zero."""
        if self.function is None:
            return values
        inside = np.maximum(values, 0) ** 2 if self.function == "sqrt" else np.exp(_LOG_BASES[self.function] * values)
        return inside - self.shift

    def smear(self, centre: Floats, variance: Floats | float, sd: Floats, residuals: Smearing) -> Floats:
        """The mean of `undo(centre + normal + sd * residual)`, over a normal of this variance and the residuals."""
        if self.function is None:
            return centre
        points = residuals.nodes
        shares = residuals.shares
        if self.function == "sqrt":
            mean = points @ shares
            return self.undo(centre + sd * mean) + sd**2 * ((points - mean) ** 2 @ shares) + variance
        rate = _LOG_BASES[self.function]
        distinct, which = np.unique(sd, return_inverse=True)
        blocks = batches(np.arange(len(distinct)), len(points), CELLS)
        factor = np.concatenate([np.exp(rate * np.outer(distinct[some], points)) @ shares for some in blocks])
        return self.undo(centre + rate * variance / 2 + np.log(factor[which]) / rate)


def transforms(design: Design) -> list[Transform]:
    """Each response's. One that cannot be undone is refused."""
    return [_transform(response) for response in design.terms.responses]


def can_undo(design: Design) -> bool:
    """Whether a response is transformed, and `transforms` refuses none."""
    try:
        return any(transform.function for transform in transforms(design))
    except InputError:
        return False


def _transform(response: Expression) -> Transform:
    if response.bare:
        return Transform(response.name)
    node = ast.parse(response.code, mode="eval").body
    function = (called(node) or "").removeprefix("np.")
    if function in (*_LOG_BASES, "sqrt") and isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        column = response.columns[0]
        shift = float(function == "log1p")
        match node.args[0]:
            case ast.Name():
                return Transform(column, function, shift)
            case ast.BinOp(ast.Name(), ast.Add(), ast.Constant(int() | float() as number)) | ast.BinOp(
                ast.Constant(int() | float() as number), ast.Add(), ast.Name()
            ):
                return Transform(column, function, shift + number)
    raise InputError(
        f'scale="original" cannot undo {response.name}. It undoes log, log2, log10, log1p and sqrt, of a column '
        'or of a column plus a number. Use scale="response", and transform the limits yourself.'
    )


def smearing(design: Design, posterior: Posterior, fitted: Floats) -> list[Smearing]:
    """Each response's, from the fitted rows."""
    training = design.rows
    draws = kept_draws(posterior, DRAWS)
    total, shrunk = np.empty((2, *fitted.shape))
    for at in batches(np.arange(len(training)), len(draws) * len(fitted), CELLS):
        block = pick_rows(training, at)
        total[:, at] = (posterior.noise.variance(block, draws) + unknown_variance(posterior, block, draws)).mean(0)
        # Group effects and polygenic values are fitted to few rows each, and take much of the errors with them.
        shrunk[:, at] = regression_mean(posterior, block, draws).var(axis=0) if design.groups or design.kinship else 0.0
    found = []
    for r, y in enumerate(training.y.T):
        seen = np.isfinite(y)
        residuals = ((y - fitted[r]) / np.sqrt(total[r]))[seen]
        found.append(Smearing(*_quadrature(residuals), float(np.mean(shrunk[r, seen] / total[r, seen]))))
    return found


def _quadrature(values: Floats) -> tuple[Floats, Floats]:
    """Gauss's nodes and weights for the values' own distribution, by Lanczos's iteration (Golub and Welsch)."""
    basis = np.full((1, len(values)), len(values) ** -0.5)
    while len(basis) < min(NODES, max(len(values) // 3, 2)):
        following = values * basis[-1]
        for _ in range(2):  # Once leaves too much rounding.
            following = following - (basis @ following) @ basis
        if (length := np.linalg.norm(following)) < 1e-10:
            break
        basis = np.vstack((basis, following / length))
    nodes, vectors = np.linalg.eigh((basis * values) @ basis.T)
    return nodes, vectors[0] ** 2


def to_original(
    design: Design,
    posterior: Posterior,
    residuals: list[Smearing],
    training: Rows | None,
    rows: Rows,
    predicted: pd.DataFrame,
    observed: bool,
) -> pd.DataFrame:
    """Turn what `predict` gave for `rows`. The limits of an observation are undone, and all that is a mean is smeared.

    Duan's smearing averages over the fitted rows' residuals. Here each is first rescaled to the new row's error.
    """
    undone = transforms(design)
    draws = kept_draws(posterior, DRAWS)
    shape = (len(undone), len(rows))
    unknown, noise = np.empty((2, *shape))
    for at in batches(np.arange(len(rows)), len(draws) * len(undone), CELLS):
        block = pick_rows(rows, at)
        _, doubt, error = cell_moments(training, posterior, block, draws, observed)
        doubt = doubt + imputation_variance(design, posterior, block, draws)
        error = error if observed else posterior.noise.variance(block, draws)
        unknown[:, at], noise[:, at] = doubt.mean(axis=0), error.mean(axis=0)
    fields = predicted.to_numpy().T.reshape(shape[0], 3, shape[1]).copy()
    with np.errstate(over="ignore"):
        for r, transform in enumerate(undone):
            sd = np.sqrt(noise[r])
            lost = noise[r] * residuals[r].lost
            fields[r, 0] = transform.smear(fields[r, 0], unknown[r] + lost, sd, residuals[r])
            for limit in fields[r, 1:]:
                limit[:] = transform.undo(limit) if observed else transform.smear(limit, lost, sd, residuals[r])
    names = [transform.column for transform in undone]
    names = names if len(set(names)) == len(names) else design.responses
    return field_frame(dict(zip(("mean", "lower", "upper"), fields.swapaxes(0, 1), strict=True)), names, rows.index)
