"""Each candidate by itself: its effect in a regression that has the fit's terms and errors, and no other candidate.

With Q the errors' precision once any random effects are integrated out, and x and y less their fits by the named
columns, the effect is x'Q y / x'Q x. The variances and shapes inside Q are the fit's own, as in EMMAX.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import ndtr, stdtr

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.read.stack import batches
from slabfit.models.confounding.working import Marginal, Working
from slabfit.models.draws.moments import few_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.terms.named import NamedDraws
from slabfit.models.terms.smooth import SmoothDraws

FIELDS = ("beta", "se", "z", "p")
COLLINEAR = 1e-10
"""A column that the named ones leave less than this share of its squares has no effect of its own."""
CELLS = 2**17
"""Of a batch of candidates, so that it stays in the processor's cache."""
STRONG = 3.0
"""Up to this z, one Newton step is as good as the maximum of the likelihood."""
NULL_STEPS, OWN_STEPS, SETTLED, LARGEST_STEP = 30, 10, 1e-4, 3.0
"""Of Newton's method, for the named terms alone and with a candidate. The last two are of the linear predictor."""


class Adjustment:
    """All of one response's mean but the candidates. Their `background`, if it is asked for, is a random effect.

    Attributes:
        columns: (q, n): an orthonormal basis of the named columns and the smooths' splines.
        loadings: Those of the random effects.
        known: (n,): the offsets, and the mismeasured covariates' part at its posterior mean.
    """

    def __init__(self, design: Design, posterior: Posterior, response: int, background: bool = False) -> None:
        self._design = design
        rows = design.rows
        columns = [rows.named]
        self.loadings = []
        self.known = np.zeros(len(rows))
        for term in posterior.terms:
            if term.is_of_candidates and not background:
                continue
            if isinstance(term, SmoothDraws):
                columns.append(term.spline.basis(rows.smooths[term.number]) - term.centre)
            elif (loadings := term.loadings(rows, response)) is not None:
                self.loadings.append(loadings)
            elif not isinstance(term, NamedDraws):
                self.known += term.mean(rows, few_draws(posterior, rows))[:, response].mean(axis=0)
        named = np.hstack(columns)
        if design.intercept:
            named[:, 1:] -= named[:, 1:].mean(axis=0)
        self.columns = orth(named / np.maximum(np.linalg.norm(named, axis=0), 1e-300)).T

    def candidates(self, some: Ints) -> Floats:
        """(len(some), n), centred if the intercept allows it."""
        values = self._design.rows.candidates.take(some)
        if self._design.intercept:
            values -= self._design.mean[some, None]
        return values


class Projection:
    """Generalised least squares on some always-included `columns`, (q, n), beside the random effects."""

    def __init__(self, working: Working, adjustment: Adjustment, columns: Floats) -> None:
        self.working = working
        self._marginal = Marginal(working, adjustment.loadings)
        residuals = self._marginal.residuals(columns)
        weighted = working.times(residuals)
        values, vectors = np.linalg.eigh(weighted @ columns.T)
        # Against W's own size, since a partial likelihood may have no direction at all.
        seen = values > COLLINEAR * np.mean(working.diagonal)
        whitener = (vectors[:, seen] / np.sqrt(values[seen])).T
        self.rank = len(whitener)
        self._residuals = whitener @ residuals
        self._weighted = whitener @ weighted

    def residuals(self, values: Floats) -> Floats:
        """Each of `values`, (any, n), less its fit by the columns and the random effects."""
        return self._marginal.residuals(values) - (values @ self._weighted.T) @ self._residuals

    def information(self, x: Floats) -> Floats:
        """x'Q x, less the part that the columns explain, for each row of x. NaN where they explain it all."""
        whole = np.vecdot(self.working.times(self._marginal.residuals(x)), x)
        explained = x @ self._weighted.T
        left = whole - np.vecdot(explained, explained)
        return np.where(left > COLLINEAR * np.abs(whole), left, np.nan)


def t_tests(design: Design, posterior: Posterior, response: int, working: Working) -> Floats:
    """(p, 4), as `FIELDS`. Each regression has its own residual variance, as in least squares."""
    adjustment = Adjustment(design, posterior, response)
    projection = Projection(working, adjustment, adjustment.columns)
    level = np.full(len(design.rows), np.nanmean(design.rows.y[:, response]))
    y = working_response(working, level) - adjustment.known
    if design.intercept:
        y -= y.mean()
    weighted = working.times(projection.residuals(y[None]))[0]
    scores, information = candidate_scores(design, adjustment, projection, weighted)
    beta = scores / information
    freedom = np.count_nonzero(working.diagonal) - projection.rank - 1
    if freedom < 1:
        return np.full((len(beta), len(FIELDS)), np.nan)
    squares = np.maximum(weighted @ y - beta * scores, 1e-300)
    se = np.sqrt(squares / freedom / information)
    z = beta / se
    return np.column_stack((beta, se, z, 2 * stdtr(freedom, -np.abs(z))))


def likelihood_tests(
    design: Design, posterior: Posterior, working_at: Callable[[Floats], Working], level: float
) -> Floats:
    """(p, 4), as `FIELDS`: score tests and, for the strong candidates, Wald's tests at their own maximum.

    `working_at` gives the working regression at a linear predictor, (n,), which starts about `level`. A candidate that
    separates the outcomes has no maximum, and keeps its score test.
    """
    adjustment = Adjustment(design, posterior, 0)
    start = adjustment.known - adjustment.known.mean() + level
    null, _ = _maximum(working_at, adjustment, adjustment.columns, start, NULL_STEPS)
    working = working_at(null)
    projection = Projection(working, adjustment, adjustment.columns)
    y = working_response(working, null) - adjustment.known
    scores, information = candidate_scores(
        design, adjustment, projection, working.times(projection.residuals(y[None]))[0]
    )
    beta = scores / information
    for j in np.flatnonzero(np.abs(scores) > STRONG * np.sqrt(information)):
        x = adjustment.candidates(np.array([j]))
        own = x - x @ adjustment.columns.T @ adjustment.columns
        columns = np.vstack((adjustment.columns, own / np.linalg.norm(own)))
        eta, settled = _maximum(working_at, adjustment, columns, null, OWN_STEPS)
        if settled:
            beta[j], information[j] = _estimate(working_at(eta), adjustment, x, eta)
    z = beta * np.sqrt(information)
    return np.column_stack((beta, information**-0.5, z, 2 * ndtr(-np.abs(z))))


def candidate_scores(
    design: Design, adjustment: Adjustment, projection: Projection, weighted: Floats
) -> tuple[Floats, Floats]:
    """Each candidate's product with the `weighted` residuals, (n,), and its information."""
    scores, information = np.full((2, len(design.candidates)), np.nan)
    for some in batches(np.flatnonzero(design.sd), len(weighted), CELLS):
        x = adjustment.candidates(some)
        scores[some] = x @ weighted
        information[some] = projection.information(x)
    return scores, information


def _maximum(
    working_at: Callable[[Floats], Working], adjustment: Adjustment, columns: Floats, eta: Floats, steps: int
) -> tuple[Floats, bool]:
    """The linear predictor that Newton's method reaches from `eta`, and whether it has settled."""
    for _ in range(steps):
        working = working_at(eta)
        y = working_response(working, eta)
        step = y - Projection(working, adjustment, columns).residuals((y - adjustment.known)[None])[0] - eta
        largest = np.abs(step).max()
        if not np.isfinite(largest):
            break
        eta = eta + step * min(LARGEST_STEP / max(largest, SETTLED), 1.0)
        if largest < SETTLED:
            return eta, True
    return eta, False


def _estimate(working: Working, adjustment: Adjustment, x: Floats, eta: Floats) -> tuple[float, float]:
    """The effect and the information of one candidate, (1, n), at its own maximum `eta`."""
    projection = Projection(working, adjustment, adjustment.columns)
    y = working_response(working, eta) - adjustment.known
    (information,) = projection.information(x)
    return float(np.vdot(x, working.times(projection.residuals(y[None])))) / information, information


def working_response(working: Working, near: Floats) -> Floats:
    """(n,): a y for which W y is the regression's `pull`. Where W says nothing, it is `near`."""
    inverse = np.divide(1, working.diagonal, out=np.zeros(len(near)), where=working.diagonal > 0)
    precision = LinearOperator((len(near), len(near)), lambda vector: working.times(vector[None])[0])
    return near + cg(precision, working.pull - precision @ near, rtol=1e-9, M=diags_array(inverse))[0]
