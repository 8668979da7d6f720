"""The Gaussian regression at one value of eta, with every dense and grouped effect integrated out."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.errors.protocols import Precision, Reach
from slabfit.kernels.elimination import back_substitute, eliminate, factorise, project, solve_transposed
from slabfit.model.sparse import SparseLayout
from slabfit.terms.protocols import Grouped

_ONE = np.ones((1, 1, 1))
LOST = 1e-13
"""A pivot below this share of the entry that it began as is mostly rounding error."""


class Effects:
    """The columns of all the terms, which never change."""

    def __init__(self, columns: Sequence[Floats | Grouped], responses: int, reach: Reach | None) -> None:
        self.responses, self.terms = responses, columns
        self.is_grouped = [isinstance(part, Grouped) for part in columns]
        self.own = np.concatenate([part for part in columns if not isinstance(part, Grouped)])
        self.dense = np.tile(self.own, (responses, 1))
        self.dense_response = np.repeat(np.arange(responses), len(self.own))
        self.each_response = np.arange(responses)
        grouped = [part for part in columns if isinstance(part, Grouped)]
        self.sparse = SparseLayout(grouped, responses, reach) if grouped else None

    def split(self, dense: Floats, grouped: Floats) -> list[Floats]:
        """Each term's effects: (R, columns), or (R, levels, k)."""
        places, table, start, parts = (
            iter(self.sparse.places if self.sparse else ()),
            dense.reshape(self.responses, -1),
            0,
            [],
        )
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


class System:
    """Q = W - W Z (Z'WZ + prior precision)^-1 Z'W, never formed. Grouped effects go first, then dense ones."""

    def __init__(self, effects: Effects, noise: Precision, priors: Sequence[Floats]) -> None:
        self._effects, self.noise = effects, noise
        self._across = _ONE if noise.across is None else noise.across
        dense = [prior for prior, grouped in zip(priors, effects.is_grouped, strict=True) if not grouped]
        self._prior = (dense[0] if len(dense) == 1 else np.concatenate(dense, axis=1)).ravel()
        self._log_det = np.sum(noise.log_det) * (1 if np.ndim(noise.log_det) else effects.own.shape[1])
        self._factor = None
        if (layout := effects.sparse) is not None:
            data = layout.prior([prior for prior, grouped in zip(priors, effects.is_grouped, strict=True) if grouped])
            self._factor = (
                layout.index,
                noise.whiten(layout.values),
                layout.response,
                self._across,
                layout.starts,
                layout.columns,
                data,
            )
            self._log_det -= factorise(*self._factor)

    def _products(self, white: Floats, response: Ints) -> Floats:
        """The products under W of whitened vectors, each of which acts on one response."""
        across = self.noise.across
        if across is None:
            return white @ white.T
        if across.shape[2] == 1:
            products = white @ white.T
            products *= across[:, response, 0][response]
            return products
        order = np.argsort(response, kind="stable")
        white, ends = white[order], np.cumsum(np.bincount(response, minlength=len(across)))
        products = np.empty((len(white), len(white)))
        for r, (start, stop) in enumerate(zip((0, *ends), ends, strict=False)):
            weighted = across[r][response[order[:stop]]]
            weighted *= white[:stop]
            products[start:stop, :stop] = block = white[start:stop] @ weighted.T
            products[:stop, start:stop] = block.T
        back = np.argsort(order)
        return products[back].take(back, axis=1)

    def _eliminated(self, vectors: Floats, response: Ints, residual: Floats) -> tuple[Floats, Floats, float]:
        """`eliminate` applied to the products of the dense columns, `vectors` and the residual, in that order.

        Also returns their projections on the grouped effects, and the dense block's log determinant. That is
        infinite where rounding has swamped the result, as far out in the tails, so that no chain goes there.
        """
        effects = self._effects
        white = self.noise.whiten(np.concatenate((effects.dense, vectors, residual)))
        response = np.concatenate((effects.dense_response, response, effects.each_response))
        cross, projected = self._products(white, response), white[:0, :0]
        sizes = cross.diagonal().copy()
        if self._factor is not None:
            projected = project(*self._factor, white, response)
            cross -= projected.T @ projected
        if effects.responses > 1:
            # The residual came as one vector for each response: add them up.
            last = len(cross) - effects.responses
            cross[last] = cross[last:].sum(axis=0)
            cross[:, last] = cross[:, last:].sum(axis=1)
            cross = cross[: last + 1, : last + 1].copy()
        log_det, q = eliminate(cross, self._prior), len(self._prior)
        sound = (cross.diagonal()[:q] ** 2 > LOST * sizes[:q]).all() and cross[-1, -1] >= -1e-9 * sizes[q:].sum()
        return cross, projected, log_det if sound else math.inf

    def cross(self, vectors: Floats, response: Ints, residual: Floats) -> Floats:
        """The products under Q of `vectors`, (m, n), and, last, of `residual`, (R, n): (m + 1, m + 1)."""
        q = len(self._prior)
        return self._eliminated(vectors, response, residual)[0][q:, q:]

    def log_likelihood(self, residual: Floats) -> float:
        """Of the residual, less the half log determinant of the effects' prior precision, which terms supply."""
        self._solved = cross, _, log_det = self._eliminated(residual[:0], self._effects.each_response[:0], residual)
        return float(self._log_det - log_det - cross[-1, -1]) / 2

    def draw_effects(self, rng: np.random.Generator | None) -> list[Floats]:
        """Each term's effects given the residual last passed to `log_likelihood`; without `rng`, their means."""
        (cross, projected, _), q = self._solved, len(self._prior)
        dense = cross[:q, -1] + (0.0 if rng is None else rng.standard_normal(q))
        back_substitute(cross, dense)
        grouped = dense[:0]
        if self._factor is not None:
            grouped = projected[:, q:].sum(axis=1) - projected[:, :q] @ dense
            grouped += 0.0 if rng is None else rng.standard_normal(len(grouped))
            solve_transposed(*self._factor[4:], grouped)
        return self._effects.split(dense, grouped)

    def gradient(self, residual: Floats) -> Floats:
        """Q times the residual, (R, n)."""
        solved = getattr(self, "_solved", None)
        self.log_likelihood(residual)
        gradient = self.noise.apply(residual - self._effects.fitted(self.draw_effects(None)))
        if solved is not None:
            self._solved = solved
        return gradient

    def information(self, vectors: Floats) -> Floats:
        """v'Qv for each of `vectors` on each response, (R, m), ignoring other responses' dense effects."""
        own, responses = self._effects.own, self._effects.responses
        white = self.noise.whiten(np.concatenate((own, vectors)))
        weights = np.broadcast_to(np.einsum("rri->ri", self._across), (responses, white.shape[1]))
        squares = weights @ (white**2).T
        for r, prior in enumerate(self._prior.reshape(responses, -1)):
            shared = (white[: len(own)] * weights[r]) @ white.T
            if self._factor is not None:
                projected = project(*self._factor, white, np.full(len(white), r))
                squares[r] -= np.einsum("em,em->m", projected, projected)
                shared -= projected[:, : len(own)].T @ projected
            squares[r] -= np.sum(
                shared * np.linalg.solve(shared[:, : len(own)] + np.diag(prior + 1e-100), shared), axis=0
            )
        return squares[:, len(own) :]
