"""The log likelihood of many coefficient vectors, under each of several draws of the nuisance.

Each draw's values are right up to a constant of its own.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.theory.components import batches, supports_of
from slabfit.theory.regression import FittedModel

CELLS = 2**17
"""Points times rows in one piece of work."""


class NormalLikelihood:
    """For normal errors. Named terms, smooths, random effects and true covariates are integrated out."""

    def __init__(self, model: FittedModel, draws: Ints) -> None:
        self._columns = model.model.columns
        self._regressions = [model.at(draw[None], project=False) for draw in draws]

    def __call__(self, points: csr_array) -> Floats:
        """(points, draws)."""
        heights = np.empty((points.shape[0], len(self._regressions)))
        start = 0
        for batch, union in batches(supports_of(points)):
            rows = slice(start, start := start + len(batch))
            theta = points[rows][:, union]
            values = self._columns.take(union % self._columns.shape[1])
            dense = theta.toarray()
            for number, regression in enumerate(self._regressions):
                gram, products = regression.gram(union, values)
                heights[rows, number] = np.einsum("ij,ij->i", dense, products - theta @ gram / 2)
        return heights


class DensityLikelihood:
    """For other errors. A draw of the nuisance holds the density, the named coefficients and the smooths.

    The flat named coefficients shift with theta, by the regression of the candidates on their columns. Their
    prior is unchanged by that, and they become nearly independent of theta.
    """

    def __init__(self, model: FittedModel, draws: Ints) -> None:
        self._model = model
        self._densities = model.densities(draws)
        self._centre = model.theta[draws].mean(axis=0)
        used, values = self._columns(model.theta[draws])
        self._errors = model.errors(draws) + (model.theta[draws][:, used].toarray() - self._centre[used]) @ values

    def _columns(self, points: csr_array) -> tuple[Ints, Floats]:
        """The candidates in use, and what a unit of each takes from the errors, (used, n)."""
        model = self._model
        used = np.union1d(points.indices, self._centre.nonzero()[0]).astype(np.int64)
        values = model.model.columns.take(used) * (model.root_weights * model.model.setting.scale[0])
        basis = model.model.columns.basis
        return used, values - values @ basis.T @ basis

    def __call__(self, points: csr_array) -> Floats:
        """(points, draws).

        A row's error moves little from point to point, so over that range its log density is a short
        Chebyshev series, and the sum over rows is a matrix product for each degree.
        """
        used, values = self._columns(points)
        theta = points[:, used]
        count = len(self._densities)
        heights = np.zeros((points.shape[0], count))
        step = max(CELLS // points.shape[0], 16)
        for start in range(0, values.shape[1], 8 * step):
            part = values[:, start : start + 8 * step]
            shifts = theta @ part - self._centre[used] @ part
            reach = np.maximum(np.abs(shifts).max(axis=0), 1e-6 * self._densities.detail)
            series = self._series(self._errors[:, start : start + 8 * step], reach)
            for first in range(0, len(reach), step):
                rows = slice(first, first + step)
                heights += _sum_series(series[:, rows], shifts[:, rows] / reach[rows])
        return heights

    def _series(self, errors: Floats, reach: Floats) -> Floats:
        """The coefficients of log f(error - reach * x) on -1 <= x <= 1, (degree + 1, rows, draws)."""
        degree = min(5 + int(3 * reach.max() / self._densities.detail), 40)
        nodes = chebpts1(degree + 1)
        heights = [self._densities.log_pdf(number, own - np.outer(nodes, reach)) for number, own in enumerate(errors)]
        return np.tensordot(np.linalg.inv(chebvander(nodes, degree)), np.stack(heights, axis=2), 1)


def _sum_series(series: Floats, x: Floats) -> Floats:
    """The sum over rows of each draw's series at x, (points, rows)."""
    total = series[0].sum(axis=0) + x @ series[1]
    older = np.ones_like(x)
    newer = x
    twice = 2 * x
    for coefficients in series[2:]:
        older, newer = newer, twice * newer - older
        total += newer @ coefficients
    return total
