"""Vectors of k variables with some entries missing, grouped by which."""

from dataclasses import dataclass

import numpy as np

from slabfit.arrays import Flags, Floats, Ints
from slabfit.kernels.filters import multiply_groups


class Patterns:
    """The distinct rows of `observed`, (vectors, k), as `masks`, and `which` of them each vector has."""

    def __init__(self, observed: Flags) -> None:
        self.observed = np.ascontiguousarray(observed)
        self.masks, self.which = np.unique(observed, axis=0, return_inverse=True)
        self.complete = bool(self.masks.all())


@dataclass(frozen=True)
class GroupFilter:
    """Whitens each group of rows by its pattern's inverse Cholesky factor."""

    cells: Ints
    which: Ints
    roots: Floats
    whiteners: Floats

    def whiten(self, values: Floats) -> Floats:
        return self._multiply(values, self.whiteners)

    def transposed(self, values: Floats) -> Floats:
        return self._multiply(values, self.whiteners.transpose(0, 2, 1))

    def colour(self, values: Floats) -> Floats:
        return self._multiply(values, self.roots)

    def _multiply(self, values: Floats, matrices: Floats) -> Floats:
        return multiply_groups(np.ascontiguousarray(values), self.cells, self.which, np.ascontiguousarray(matrices))


def condition(covariance: Floats, values: Floats, known: Flags, wanted: Ints) -> tuple[Floats, Floats]:
    """The mean of one entry of each vector given its other known entries, and the share of its variance left.

    `covariance` is (draws, k, k), `values` (draws, vectors, k), `known` (vectors, k), `wanted` (vectors,).
    Both results are (draws, vectors).
    """
    known = known & (np.arange(known.shape[1]) != wanted[:, None])
    cases, which = np.unique(np.column_stack((wanted, known)), axis=0, return_inverse=True)
    mean, share = np.zeros(values.shape[:2]), np.ones(values.shape[:2])
    for number, case in enumerate(cases):
        target, given, vectors = case[0], np.flatnonzero(case[1:]), np.flatnonzero(which == number)
        if len(given):
            between = covariance[:, given, target]
            gain = np.linalg.solve(covariance[:, given[:, None], given], between[:, :, None])[:, :, 0]
            mean[:, vectors] = np.einsum("dvg,dg->dv", values[:, vectors[:, None], given], gain)
            share[:, vectors] = 1 - (np.sum(gain * between, axis=1) / covariance[:, target, target])[:, None]
    return mean, np.maximum(share, 0.0)
