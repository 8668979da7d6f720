"""The sparse regression of a mismeasured covariate's true value, as one more target for the support sampler."""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.elimination import back_substitute, eliminate
from slabfit.regression.columns import Columns
from slabfit.sampler.protocols import Gram, Trace
from slabfit.terms.protocols import ModelState, Term


class MeasuredState(Term):
    """What the true values' regressions read and move of the term for k covariates, each of unit variance."""

    candidates: Columns
    flat: Floats
    """(q, n): the columns with a flat prior, the constant first."""
    independent: list[bool]
    level_prior: Floats
    """(k, 2): the mean and the precision of each intercept."""
    values: Floats
    """(n, k): as observed."""
    means: Floats
    """(n, k): m."""
    flat_effects: Floats
    """(k, q)."""
    group_sd: Floats
    """(k, kinds of group effect)."""
    group_effects: Floats
    """(k, the levels of all kinds)."""

    def conditional(self, free: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log prior of S; S; P, (n or 1, k, k); and P E slope, (n or 1, k)."""
        raise NotImplementedError


class TrueValues:
    """Covariate j's mean m_j, given the others'. The true values stay integrated out.

    Two things inform it: the observed covariate, with precision P_jj in each row; and the response, whose mean
    moves by (P E slope)_j for each unit of m_j. The Gram matrix is the sum of the two.
    """

    variance = 1.0
    variance_prior = np.zeros(4)

    def __init__(self, term: MeasuredState, state: ModelState, j: int) -> None:
        self._term, self._state, self._j = term, state, j
        self._flat = term.flat[:1] if term.independent[j] else term.flat
        self._last: tuple[Ints, Floats, Floats] | None = None

    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """P_jj, (P E slope)_j and (P (w - m))_j in each row."""
        term, j = self._term, self._j
        _, _, precision, doubt = term.conditional(self._state.free_of(term))
        return precision[:, j, j], doubt[:, j], np.sum(precision[:, j] * (term.values - term.means), axis=1)

    def _cross(self, columns: Floats) -> Floats:
        """The products of these columns, (any, n), and, last, of what m_j is to explain."""
        (own, doubt, pull), now, each = self._parts(), self._term.means[:, self._j], np.arange(len(columns))
        weighted = np.vstack((columns, now + pull / own)) * np.sqrt(own)
        residual = self._state.residual() + doubt * now
        return weighted @ weighted.T + self._state.system().cross(columns * doubt, each, 0 * each, residual)

    def gram(self, index: Ints) -> Gram:
        (level, firmness), q = self._term.level_prior[self._j], len(self._flat)
        cross = self._cross(columns := np.concatenate((self._flat, self._term.candidates.take(index))))
        cross[0, 0] += firmness
        cross[0, -1] += firmness * level
        cross[-1, 0] += firmness * level
        cross[-1, -1] += firmness * level**2
        eliminate(cross, np.zeros(q))
        self._last = (index, columns, cross[:q])
        return Gram(cross[q:-1, q:-1].copy(), cross[q:-1, -1].copy(), float(cross[-1, -1]))

    def _best_mean(self) -> Floats:
        """m_j, with any group effects at their conditional mean."""
        return self._term.means[:, self._j]

    def gradient(self) -> Floats:
        (own, doubt, pull), shift = self._parts(), self._best_mean() - self._term.means[:, self._j]
        gradient = pull - own * shift + doubt * self._state.system().gradient(self._state.residual() - doubt * shift)
        return gradient - gradient @ self._flat.T @ self._flat / gradient.shape[1]

    def information(self) -> Floats:
        return self._term.candidates.norms[None] * self._parts()[0].mean()

    def accept(self, trace: Trace, rng: np.random.Generator) -> None:
        if self._last is None or self._last[0] is not trace.index:
            self.gram(trace.index)
        assert self._last is not None
        (_, columns, factor), q, theta, term = self._last, len(self._flat), trace.theta[-1], self._term
        self._last = None
        effects = factor[:, -1] - factor[:, q:-1] @ theta + rng.standard_normal(q)
        back_substitute(factor, effects)
        mean = self._with_groups(np.append(effects, theta) @ columns, rng)
        term.means, term.flat_effects = term.means.copy(), term.flat_effects.copy()
        term.means[:, self._j], term.flat_effects[self._j, :q] = mean, effects
        self._state.refresh()

    def _with_groups(self, mean: Floats, rng: np.random.Generator) -> Floats:
        """m_j, given the part of it that the flat columns and the candidates make."""
        return mean
