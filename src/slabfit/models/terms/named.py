"""Named terms: always in the model, under a flat or a normal prior."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import orthonormal
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.priors import Gaussian
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.setting import by_response


class NamedBasis:
    """The named columns, rewritten so that they are well conditioned whatever their units and origins.

    Attributes:
        columns: (q, n): first an orthogonal basis of the flat columns, then the others; all of mean square 1.
        flat, flat_places: How many are flat, and which of the design's columns those stand for.
        transform: (q, q): from coefficients of `columns` to those of the design's named columns.
        sd: (q - flat,): the prior standard deviations of the other columns' coefficients, in the response's units.
        prior_mean: (q,): the prior means of the design's coefficients.
        constant: (q,): the design's coefficients that give a column of ones, if flat columns alone can.
    """

    def __init__(self, design: Design, priors: Mapping[str, object]) -> None:
        named = design.rows.named
        n, q = design.rows.named.shape
        given = [
            priors.get(name, priors.get(term)) for name, term in zip(design.named, design.named_terms, strict=True)
        ]
        normal = {j: prior for j, prior in enumerate(given) if isinstance(prior, Gaussian)}
        flat = [j for j in range(q) if j not in normal]
        proper = list(normal)
        self.flat = len(flat)
        self.flat_places = np.array(flat, dtype=np.int64)
        self.prior_mean = np.zeros(q)
        self.prior_mean[proper] = [prior.mean for prior in normal.values()]

        orthogonal, back = orthonormal(named[:, flat] if proper else named, centre=design.intercept and 0 in flat)
        size = np.maximum(np.sqrt(np.mean(named[:, proper] ** 2, axis=0)), 1e-300)
        self.columns = np.vstack((orthogonal.T * np.sqrt(n), (named[:, proper] / size).T))
        self.sd = size * [prior.sd for prior in normal.values()]
        self.transform = np.zeros((q, q))
        self.transform[flat, : self.flat] = back * np.sqrt(n)
        self.transform[proper, self.flat :] = np.diag(1 / size)

        ones = self.columns[: self.flat].mean(axis=1)
        self.constant = None
        if design.intercept and 0 in flat:
            self.constant = np.eye(q)[0]
        elif np.allclose(ones @ self.columns[: self.flat], 1, rtol=0, atol=1e-9):
            self.constant = self.transform[:, : self.flat] @ ones

    def weigh(self, weights: Floats) -> None:
        """Make the flat columns orthogonal, and of mean square 1, under these weights of the rows."""
        flat = self.columns[: self.flat]
        # The ridge is for a column that only rows of weight zero have.
        inverse = np.linalg.inv(
            np.linalg.cholesky((flat * weights) @ flat.T / weights.sum() + 1e-9 * np.eye(self.flat))
        )
        self.columns[: self.flat] = inverse @ flat
        self.transform[:, : self.flat] = self.transform[:, : self.flat] @ inverse.T


@dataclass(frozen=True)
class NamedDraws(TermDraws):
    """The named coefficients, (D, R, q)."""

    names: tuple[str, ...]
    responses: tuple[str, ...]
    coefficients: Floats

    def monitors(self) -> dict[str, Floats]:
        watched = {}
        for j, name in enumerate(self.names):
            watched |= by_response(f"The coefficient of {name}", self.coefficients[:, :, j], self.responses)
        return watched

    def without_intercept(self) -> "NamedDraws":
        """What is shown of a likelihood that has no level."""
        return NamedDraws(self.names[1:], self.responses, self.coefficients[:, :, 1:])

    def mean(self, rows: Rows, draws: Ints) -> Floats:
        return self.coefficients[draws] @ rows.named.T

    def products(self, rows: Rows, vectors: Floats, response: int, count: int) -> Floats:
        return self.coefficients[:, response] @ (vectors @ rows.named).T


class Named(Term):
    """The effects are deviations from `first`, (R, q), which was taken off the responses at the outset."""

    def __init__(self, design: Design, basis: NamedBasis, first: Floats, scale: Floats, weak: float = 0.0) -> None:
        self.columns = basis.columns
        self._design = design
        self._basis = basis
        self._first = first
        self._scale = scale
        precision = np.zeros(first.shape)
        precision[:, basis.flat :] = (scale[:, None] / basis.sd) ** 2
        precision[:, design.intercept and 0 in basis.flat_places : basis.flat] = weak
        self.set_precision(precision)

    def finish(self, draws: Record) -> NamedDraws:
        """The coefficients where candidates and mismeasured covariates are at their centres."""
        values = self._first + np.tensordot(draws["effects"] * self._scale[:, None], self._basis.transform.T, 1)
        return NamedDraws(self._design.named, self._design.responses, values)
