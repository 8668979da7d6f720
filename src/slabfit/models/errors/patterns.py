"""Vectors of k variables with some entries missing, grouped by which."""

import numpy as np

from slabfit.base.arrays import Cube, Flags, Floats, IndexMatrix, Indices, Ints, Matrix
from slabfit.jit.kernels.products import add_to
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.regression.filters import Filter


class Patterns:
    """The distinct rows of `observed`, (vectors, k), as `masks`, and `which` of them each vector has."""

    def __init__(self, observed: Flags) -> None:
        self.observed = np.ascontiguousarray(observed)
        self.masks, self.which = np.unique(observed, axis=0, return_inverse=True)
        self.complete = bool(self.masks.all())


class GroupFilter(Filter):
    """Whitens each group of rows by its pattern's inverse Cholesky factor."""

    cells: Shared[IndexMatrix]
    """(groups, positions): row numbers, negative where a group lacks a position."""
    which: Shared[Indices]
    """(groups,): their patterns."""
    roots: Cube
    whiteners: Cube

    def __init__(self, cells: Ints, which: Ints, roots: Floats, whiteners: Floats) -> None:
        self.cells = cells
        self.which = which
        self.roots = roots
        self.whiteners = whiteners

    @lean
    def apply(self, values: Matrix) -> None:
        self._multiply(values, self.whiteners)

    def transposed(self, values: Floats) -> Floats:
        result = np.array(values, float, order="C")
        self._multiply(result, self.whiteners.transpose(0, 2, 1).copy())
        return result

    def colour(self, values: Floats) -> Floats:
        result = np.array(values, float, order="C")
        self._multiply(result, self.roots)
        return result

    @compiled
    def _multiply(self, values: Matrix, matrices: Cube) -> None:
        """Multiply each group's part of each row of `values` by the matrix of its pattern, in place."""
        cells = self.cells
        m = len(values)
        positions = self.cells.shape[1]
        given = np.empty((positions, m))
        total = np.empty(m)
        for g in range(len(cells)):
            matrix = matrices[self.which[g]]
            for j in range(positions):
                for k in range(m):
                    given[j, k] = values[k, cells[g, j]] if cells[g, j] >= 0 else 0.0
            for j in range(positions):
                if cells[g, j] >= 0:
                    for k in range(m):
                        total[k] = 0.0
                    for i in range(positions):
                        if matrix[j, i] != 0:
                            add_to(total, matrix[j, i], given[i])
                    for k in range(m):
                        values[k, cells[g, j]] = total[k]


def condition(covariance: Floats, values: Floats, known: Flags, wanted: Ints) -> tuple[Floats, Floats]:
    """The mean of one entry of each vector given its other known entries, and the share of its variance left.

    `covariance` is (draws, k, k), `values` (draws, vectors, k), `known` (vectors, k), `wanted` (vectors,).
    Both results are (draws, vectors).
    """
    known = known & (np.arange(known.shape[1]) != wanted[:, None])
    cases, which = np.unique(np.column_stack((wanted, known)), axis=0, return_inverse=True)
    mean = np.zeros(values.shape[:2])
    share = np.ones(values.shape[:2])
    for number, case in enumerate(cases):
        target = case[0]
        given = np.flatnonzero(case[1:])
        vectors = np.flatnonzero(which == number)
        if len(given):
            between = covariance[:, given, target]
            gain = np.linalg.solve(covariance[:, given[:, None], given], between[:, :, None])[:, :, 0]
            mean[:, vectors] = np.einsum("dvg,dg->dv", values[:, vectors[:, None], given], gain)
            share[:, vectors] = 1 - (np.sum(gain * between, axis=1) / covariance[:, target, target])[:, None]
    return mean, np.maximum(share, 0.0)
