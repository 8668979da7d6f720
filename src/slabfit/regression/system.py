"""The Gaussian regression at one value of eta, with every dense and grouped effect integrated out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.errors.protocols import Precision, Reach
from slabfit.kernels.elimination import factorise, integrate, project, solve_effects
from slabfit.kernels.products import products_with
from slabfit.regression.sparse import Grouped, SparseLayout
from slabfit.sampler.protocols import Factored

_ONE = np.ones((1, 1, 1))
_NO_SLOTS, _NO_VALUES, _NO_DATA = np.zeros((0, 0), np.int64), np.zeros((0, 0)), np.zeros(0)
_NO_ENTRIES, _ONE_START = np.zeros(0, np.int64), np.zeros(1, np.int64)


class Effects:
    """The columns of all the terms, which never change.

    Attributes:
        own: (columns, n): the dense columns. Each response has its own effects for them.
        source, response: For each dense effect and then each row of a residual: its place among `own` and that
            residual, one after the other, and the response that it acts on.
    """

    def __init__(self, columns: Sequence[Floats | Grouped], responses: int, reach: Reach | None) -> None:
        self.responses, self.terms = responses, columns
        self.grouped_terms = [term for term, part in enumerate(columns) if isinstance(part, Grouped)]
        self.dense_terms = [term for term in range(len(columns)) if term not in self.grouped_terms]
        self.own = np.concatenate([part for part in columns if not isinstance(part, Grouped)])
        self.source = np.append(np.tile(np.arange(len(self.own)), responses), len(self.own) + np.arange(responses))
        self.response = np.append(np.repeat(np.arange(responses), len(self.own)), np.arange(responses))
        grouped = [part for part in columns if isinstance(part, Grouped)]
        self.sparse = SparseLayout(grouped, responses, reach) if grouped else None

    def split(self, dense: Floats, grouped: Floats) -> list[Floats]:
        """Each term's effects: (R, columns), or (R, levels, k)."""
        places = iter(self.sparse.places if self.sparse else ())
        table, start, parts = dense.reshape(self.responses, -1), 0, []
        for part in self.terms:
            if isinstance(part, Grouped):
                parts.append(grouped[next(places)])
            else:
                parts.append(table[:, start : start + len(part)])
                start += len(part)
        return parts

    def fitted(self, parts: Sequence[Floats]) -> Floats:
        """What these effects add to the mean, (R, n)."""
        total = np.zeros((self.responses, self.own.shape[1]))
        for part, effects in zip(self.terms, parts, strict=True):
            total += (
                np.einsum("rnk,nk->rn", effects[:, part.level], part.values)
                if isinstance(part, Grouped)
                else effects @ part
            )
        return total


class Solution(NamedTuple):
    """A residual's log likelihood, less the half log determinant of the effects' prior precision, which terms supply.

    The arrays are as `kernels.elimination.integrate` returns them.
    """

    log_likelihood: float
    cross: Floats
    projected: Floats


class System:
    """Q = W - W Z (Z'WZ + prior precision)^-1 Z'W, never formed. Grouped effects go first, then dense ones."""

    def __init__(self, effects: Effects, noise: Precision, priors: Sequence[Floats]) -> None:
        self._effects, self.noise, self.priors = effects, noise, priors
        # The scale joins the weights of the products wherever it can, which saves a pass over the vectors.
        self._scale, across = None, noise.across
        if not isinstance(noise.scale, np.ndarray):
            across = (
                _ONE * noise.scale**2 if across is None else across if noise.scale == 1 else across * noise.scale**2
            )
        elif across is None and noise.filter is None:
            across = np.square(noise.scale)[None, None]
        else:
            self._scale, across = noise.scale, _ONE if across is None else across
        self._across = across
        dense = [priors[term] for term in effects.dense_terms]
        self._prior = (dense[0] if len(dense) == 1 else np.concatenate(dense, axis=1)).ravel()
        by_row = noise.log_det
        self._log_det = np.add.reduce(by_row) if isinstance(by_row, np.ndarray) else by_row * effects.own.shape[1]
        if (layout := effects.sparse) is None:
            self._factor = (_NO_SLOTS, _NO_VALUES, _NO_ENTRIES, across, _ONE_START, _NO_ENTRIES, _NO_DATA)
        else:
            data, values = layout.prior([priors[term] for term in effects.grouped_terms]), self._whiten(layout.values)
            self._factor = (layout.index, values, layout.response, across, layout.starts, layout.columns, data)
            self._log_det -= factorise(*self._factor)

    def _whiten(self, values: Floats) -> Floats:
        """As `Precision.whiten`, but for the part of the scale that `_across` holds."""
        scaled = values if self._scale is None else values * self._scale
        return scaled if self.noise.filter is None else self.noise.filter.whiten(scaled)

    def cross(self, vectors: Floats, source: Ints, response: Ints, residual: Floats) -> Floats:
        """The products under Q of `vectors[source]`, each on its `response`, and, last, of `residual`, (R, n)."""
        effects, q = self._effects, len(self._prior)
        white = self._whiten(np.concatenate((effects.own, residual, vectors)))
        source = np.concatenate((effects.source[:q], source + (len(white) - len(vectors)), effects.source[q:]))
        response = np.concatenate((effects.response[:q], response, effects.response[q:]))
        return integrate(*self._factor, white, source, response, self._prior)[0][q:, q:]

    def solve(self, residual: Floats) -> Solution:
        """Integrate the effects out of `residual`, (R, n)."""
        effects = self._effects
        white = self._whiten(np.concatenate((effects.own, residual)))
        cross, projected, log_det = integrate(*self._factor, white, effects.source, effects.response, self._prior)
        return Solution(float(self._log_det - log_det - cross[-1, -1]) / 2, cross, projected)

    def factoriser(self, residual: Floats) -> Callable[[Floats, Ints, Ints], Factored]:
        """A function of `vectors`, `source` and `response`, as `cross` takes them, that multiplies out no pairs."""
        q, solution, own = len(self._prior), self.solve(residual), self._whiten(self._effects.own)
        pull = np.ascontiguousarray(np.einsum("rsi,si->ri", self._across, self._whiten(residual)))
        explained = np.concatenate((solution.cross[:q, q], solution.projected[:, q:].sum(axis=1)))
        inverse = np.linalg.inv(np.triu(solution.cross[:q, :q]))

        def factor(vectors: Floats, source: Ints, response: Ints) -> Factored:
            white = self._whiten(vectors)
            grouped = project(*self._factor, white, source, response).T
            dense = products_with(white, source, response, self._across, own).reshape(len(source), q)
            projected = np.empty((len(source), len(explained)))
            projected[:, :q], projected[:, q:] = (dense - grouped @ solution.projected[:, :q]) @ inverse, grouped
            return Factored(white, source, response, self._across, projected, pull, explained)

        return factor

    def draw_effects(self, solution: Solution, rng: np.random.Generator | None) -> list[Floats]:
        """Each term's effects given the residual that was solved; without `rng`, their means."""
        q, count = len(self._prior), len(self._prior) + len(solution.projected)
        effects = np.zeros(count) if rng is None else rng.standard_normal(count)
        solve_effects(solution.cross, solution.projected, *self._factor[4:], effects)
        return self._effects.split(effects[:q], effects[q:])

    def gradient(self, residual: Floats) -> Floats:
        """Q times the residual, (R, n)."""
        return self.noise.apply(residual - self._effects.fitted(self.draw_effects(self.solve(residual), None)))

    def information(self, vectors: Floats) -> Floats:
        """v'Qv for each of `vectors` on each response, (R, m), ignoring other responses' dense effects."""
        own, responses = self._effects.own, self._effects.responses
        white = self._whiten(np.concatenate((own, vectors)))
        weights = np.broadcast_to(np.einsum("rri->ri", self._across), (responses, white.shape[1]))
        squares = weights @ (white**2).T
        for r, prior in enumerate(self._prior.reshape(responses, -1)):
            shared = (white[: len(own)] * weights[r]) @ white.T
            if self._effects.sparse is not None:
                projected = project(*self._factor, white, np.arange(len(white)), np.full(len(white), r))
                squares[r] -= np.einsum("em,em->m", projected, projected)
                shared -= projected[:, : len(own)].T @ projected
            squares[r] -= np.sum(
                shared * np.linalg.solve(shared[:, : len(own)] + np.diag(prior + 1e-100), shared), axis=0
            )
        return squares[:, len(own) :]
