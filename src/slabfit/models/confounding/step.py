"""The confounder step.

A candidate that predicts a named term strongly, and the response weakly, is left out of most draws, and the term
takes its effect. So each draw is carried into the larger model in which the candidates X that predict the term are
always in. With N the named columns and B the slopes of X on N, their further effects are drawn as

    gamma ~ Normal(S^-1 u, S^-1),    S = (X - N B)'Q (X - N B),    u = (X - N B)'Q (the draw's errors),

and the named coefficients move by -B gamma. Under normal errors of known variance that is exact; in the other families
it is one Newton step. Its mean is the double-selection estimate of Belloni, Chernozhukov and Hansen.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.base.linear import steady_root
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.confounding.search import Pool, find_predictors
from slabfit.models.confounding.working import Marginal, Working
from slabfit.models.draws.moments import candidate_products
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.grouping import group_codes
from slabfit.models.terms.named import NamedBasis
from slabfit.models.terms.smooth import SmoothDraws

MOST_LEVELS = 24
"""A factor of more levels is taken to be adjusted for, and not to be of interest."""
WEAK_SD = 10.0
"""Of gamma's prior, for standardised columns and response. It matters only where they predict a term exactly."""
LEAST_FREEDOM = 3.0
NEARLY_ALL = 0.95


@dataclass(frozen=True)
class NamedModel:
    """The named terms of a fit, as the step needs them."""

    design: Design
    rows: Rows
    basis: NamedBasis
    precision: Floats
    """(R, q): of the prior on the coefficients of the basis's columns, in the user's units."""
    spread: Floats
    """(R,): the responses', or 1 on the scale of a link."""
    live: Ints
    """The candidates that can enter the model."""


def terms_of_interest(design: Design, priors: Mapping[str, object]) -> Ints:
    """The named columns whose effects are corrected."""
    terms = list(design.named_terms)
    found = []
    for j, (name, term) in enumerate(zip(design.named, terms, strict=True)):
        is_adjusted_for = term in design.covariates or terms.count(term) >= MOST_LEVELS
        if not (is_adjusted_for or name in priors or term in priors or (design.intercept and j == 0)):
            found.append(j)
    return np.array(found, np.int64)


def with_confounders_held(
    posterior: Posterior, model: NamedModel, wanted: Ints, working: Callable[[int], Working]
) -> Posterior:
    """The posterior with the named columns `wanted` moved. `working` gives each response's regression."""
    design = model.design
    named = posterior.named.copy()
    places = [posterior.named_names.index(design.named[j]) for j in wanted]
    sentences = []
    responses = posterior.named_term.responses
    for r, response in enumerate(responses):
        step = _Step(posterior, model, r, wanted, working(r))
        if not len(step.predictors):
            continue
        named[:, r, places] += step.shifts(np.random.default_rng([posterior.seed, 5, r]))
        widening = named[:, r, places].std(axis=0) / np.maximum(posterior.named[:, r, places].std(axis=0), 1e-300)
        whose = f" on {response}" if len(responses) > 1 else ""
        sentences += step.sentences(whose, widening)
    return replace(posterior, named=named, confounding=tuple(sentences))


class _Step:
    """For one response."""

    def __init__(self, posterior: Posterior, model: NamedModel, response: int, wanted: Ints, working: Working) -> None:
        self._posterior = posterior
        self._model = model
        self._response = response
        self._wanted = wanted
        self._working = working
        rows = model.rows
        loadings = [term.loadings(rows, response) for term in posterior.terms]
        self._fixed_terms = [term for term, own in zip(posterior.terms, loadings, strict=True) if own is None]
        marginal = Marginal(working, [own for own in loadings if own is not None])

        # A smooth's functions count as named columns, without their penalty.
        smooths = [term for term in posterior.terms if isinstance(term, SmoothDraws)]
        curves = [(term.spline.basis(rows.smooths[term.number]) - term.centre).T for term in smooths]
        columns = np.vstack((model.basis.columns, *curves))
        extra = len(columns) - len(model.basis.columns)
        self._prior = np.append(model.precision[response], np.zeros(extra))
        self._terms = block_diag(model.basis.transform, np.eye(extra))[wanted]
        self._pool = Pool(model.design, rows, marginal, columns, self._prior)

        # A term that is constant within clusters is confounded through the candidates' means in them.
        groupings = _groupings(posterior, rows)
        constant = [_constant_within(rows.named, codes) for codes in groupings]
        clusters = [_coarsest(groupings, [own[j] for own in constant]) for j in wanted]
        self._freedom = np.full(len(wanted), working.effective_rows - len(columns) + 1)
        self._chosen: dict[int, tuple[Pool, Ints]] = {}
        for number in dict.fromkeys(clusters):
            alike = np.flatnonzero([own == number for own in clusters])
            pool = self._pool
            if number is not None:
                codes = groupings[number]
                pool = Pool(model.design, rows, marginal, columns, self._prior, codes)
                between = np.count_nonzero(constant[number])
                self._freedom[alike] = np.minimum(self._freedom[alike], codes.max() + 2 - between)
            found = find_predictors(pool, model.live, self._terms[alike], self._freedom[alike], len(wanted))
            self._chosen |= {k: (pool, own) for k, own in zip(alike.tolist(), found, strict=True) if len(own)}
        held = np.concatenate([np.zeros(0, np.int64), *(pool.members[own] for pool, own in self._chosen.values())])
        if len(held):
            self._pool.add(held)
        self.predictors = np.flatnonzero(np.isin(self._pool.members, held))

    def shifts(self, rng: np.random.Generator) -> Floats:
        """(D, k): by how much each draw of each term moves."""
        pool = self._pool
        used = self.predictors
        slopes = pool.slopes[:, used]
        scores = self._scores(pool.residuals[used] - slopes.T @ pool.named_residuals)
        # Each draw's named coefficients balance their own score against their prior.
        count = len(self._model.basis.columns)
        scores += (self._basis_coefficients() * self._prior[:count]) @ slopes[:count]
        ridge = (WEAK_SD * self._model.spread[self._response]) ** -2
        root = steady_root(pool.gram[np.ix_(used, used)] + ridge * np.eye(len(used)))
        reach = solve_triangular(root, (self._terms @ slopes).T, lower=True)
        # Q is at its posterior mean. The doubt about it gives the noise the tails of a Student t.
        freedom = max(self._freedom[list(self._chosen)].min() - len(used), LEAST_FREEDOM)
        noise = rng.standard_normal(scores.shape) * np.sqrt(freedom / rng.chisquare(freedom, (len(scores), 1)))
        return -(solve_triangular(root, scores.T, lower=True).T + noise) @ reach

    def _scores(self, residuals: Floats) -> Floats:
        """(D, m): the products of some columns' marginal `residuals`, (m, n), with W times each draw's errors."""
        rows = self._model.rows
        weighted = self._working.times(residuals)
        fitted = candidate_products(self._posterior, rows, weighted, self._response)
        for term in self._fixed_terms:
            fitted += term.products(rows, weighted, self._response, len(fitted))
        return residuals @ self._working.pull - fitted

    def _basis_coefficients(self) -> Floats:
        """(D, q): each draw's, about the prior's mean."""
        basis = self._model.basis
        coefficients = self._posterior.named_term.coefficients[:, self._response] - basis.prior_mean
        if not self._prior.any():
            return np.zeros(coefficients.shape)
        return np.linalg.solve(basis.transform, coefficients.T).T

    def sentences(self, whose: str, widening: Floats) -> list[str]:
        """What predicts each confounded term."""
        design = self._model.design
        found = []
        for place, (pool, own) in sorted(self._chosen.items()):
            j = self._wanted[place]
            ratio = widening[place]
            regression = pool.regression(self._terms[place], self._freedom[place])
            share = regression.explained(own)[0]
            strength = regression.xy[own] ** 2 / np.maximum(regression.xx.diagonal()[own], 1e-300)
            names = [design.candidates[k] for k in pool.members[own[np.argsort(-strength, kind="stable")]]]
            amount = "over 99%" if share > 0.99 else f"{share:.0%}"
            verb = "predicts" if len(names) == 1 else "predict"
            text = f"{listing(names, 6)} {verb} {amount} of the variance of {design.named[j]}. "
            text += f"Its effect{whose} is that with {'it' if len(names) == 1 else 'them'} held fixed"
            if share > NEARLY_ALL:
                text += ". The data can hardly tell it from theirs, so its interval is wide"
            elif ratio > 1.1:
                text += f", which makes its interval {ratio:.1f} times as wide"
            found.append(f"{text}.")
        return found


def _groupings(posterior: Posterior, rows: Rows) -> list[Ints]:
    """Those of the random effects and the errors, each numbered from 0 without gaps."""
    groupings = [group.level for group in rows.groups]
    groupings += [group_codes(rows, model.groups) for model in posterior.errors if model.groups in rows.table]
    return [np.unique(codes, return_inverse=True)[1] for codes in groupings]


def _constant_within(columns: Floats, codes: Ints) -> Flags:
    """Whether each of the columns, (n, q), has one value in every group."""
    first = np.unique(codes, return_index=True)[1]
    return np.all(columns == columns[first][codes], axis=0)


def _coarsest(groupings: list[Ints], is_constant: list[bool]) -> int | None:
    """The number of the one with the fewest groups, among those within which a column is constant."""
    fitting = [number for number, fits in enumerate(is_constant) if fits]
    return min(fitting, key=lambda number: groupings[number].max(), default=None)
