"""Finding the candidates that predict some named terms, in a few passes over them all."""

import math

import numpy as np
from scipy.linalg import pinvh
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.confounding.predictors import TermRegression, rest_predicts, sparse_predictors
from slabfit.models.confounding.working import Marginal

FEW, MOST_TOGETHER = 128, 2000
"""So few candidates are all read at once. Up to the second many are, if they seem to predict a term together."""
SHORTLIST, MOST_PASSES = 32, 6
"""Each pass reads so many more of the likeliest."""
CHANCE = 3.0
"""In standard errors of the mean of the candidates' squared z scores."""


class Pool:
    """The always-included columns N, some standardised candidates X, and their cross products under Q.

    Attributes:
        members: Those candidates.
        covariance: (N'Q N + the prior precision)^-1.
        slopes: (q, m): of X on N.
        gram: (m, m): X'Q X, less the part that N explains.
        named_residuals, residuals: N and X, as `Marginal.residuals` gives them.
    """

    def __init__(
        self, design: Design, rows: Rows, marginal: Marginal, named: Floats, prior: Floats, clusters: Ints | None = None
    ) -> None:
        """With each row's `clusters`, X holds the candidates' means in them."""
        self._clusters = clusters
        self._design = design
        self._rows = rows
        self._times = marginal.working.times
        self._marginal = marginal
        self._named = named
        self.named_residuals = marginal.residuals(named)
        self._weighted_named = self._times(self.named_residuals)
        self.covariance = pinvh(self._weighted_named @ named.T + np.diag(prior), rtol=1e-12)
        self.members = np.zeros(0, np.int64)
        self._columns = self.residuals = np.zeros((0, len(rows)))
        self.slopes = np.zeros((len(named), 0))
        self.gram = self._whole = np.zeros((0, 0))

    @property
    def _centre(self) -> Floats:
        return self._design.mean if self._design.intercept else np.zeros(len(self._design.mean))

    def add(self, candidates: Ints) -> None:
        """Read more of them."""
        new = np.setdiff1d(candidates, self.members)
        columns = (self._rows.candidates.take(new) - self._centre[new, None]) / self._design.sd[new, None]
        if (clusters := self._clusters) is not None:
            sums = columns @ csr_array((np.ones(len(clusters)), (np.arange(len(clusters)), clusters)))
            columns = sums[:, clusters] / np.bincount(clusters)[clusters]
        residuals = self._marginal.residuals(columns)
        old = len(self.members)
        self.members = np.append(self.members, new)
        self._columns = np.vstack((self._columns, columns))
        self.residuals = np.vstack((self.residuals, residuals))
        cross = self._times(residuals) @ self._columns.T
        self._whole = np.block([[self._whole, cross[:, :old].T], [cross]])
        with_named = self._weighted_named @ self._columns.T
        self.slopes = self.covariance @ with_named
        self.gram = self._whole - with_named.T @ self.slopes

    def regression(self, term: Floats, freedom: float) -> TermRegression:
        """Of the column whose coefficient is `term`, (q,), times those of N."""
        yy = 1 / max(float(term @ self.covariance @ term), 1e-300)
        slopes = term @ self.slopes
        return TermRegression(self.gram + yy * np.outer(slopes, slopes), yy * slopes, yy, freedom)

    def leftover(self, term: Floats, regression: TermRegression, chosen: Ints) -> Floats:
        """(n,): that column, less its fit by the other columns of N and by some members."""
        own = regression.yy * (term @ self.covariance)
        effects = np.linalg.lstsq(regression.xx[np.ix_(chosen, chosen)], regression.xy[chosen])[0]
        slopes = self.slopes[:, chosen] @ effects
        of_others = slopes - own * (term @ slopes)
        return (own + of_others) @ self._named - effects @ self._columns[chosen]

    def scores(self, leftovers: Floats) -> Floats:
        """(2, len(leftovers), singles): each candidate's z score against each, roughly: under Q, and plainly.

        The first misses a candidate that varies only between groups, since Q has made it small.
        """
        weighted = self._times(self._marginal.residuals(leftovers))
        vectors = np.vstack((weighted, leftovers))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
        singles = self._design.singles
        products = self._rows.candidates.products(vectors, 0, singles, self._centre[:singles])
        return (products / np.maximum(self._design.sd[:singles], 1e-300)).reshape(2, len(leftovers), singles)


def find_predictors(pool: Pool, live: Ints, terms: Floats, freedom: Floats, count: int) -> list[Ints]:
    """For each of `terms`, (k, q), the places in the pool of the `live` candidates that predict it.

    The level is shared among `count` terms.
    """
    if len(live) <= FEW:
        pool.add(live)
    chosen = [np.zeros(0, np.int64)] * len(terms)
    searching = np.arange(len(terms))
    for number in range(MOST_PASSES):
        if len(pool.members) < len(live):
            leftovers = [pool.leftover(terms[j], pool.regression(terms[j], freedom[j]), chosen[j]) for j in searching]
            pool.add(_shortlist(pool.scores(np.array(leftovers))[:, :, live], live, freedom.min(), number))
        found = {j: sparse_predictors(pool.regression(terms[j], freedom[j]), len(live), count) for j in searching}
        searching = np.array([j for j, own in found.items() if set(own) != set(chosen[j])], np.int64)
        chosen = [found.get(j, own) for j, own in enumerate(chosen)]
        if not len(searching) or len(pool.members) == len(live):
            break
    if len(pool.members) == len(live):
        for j in range(len(terms)):
            if rest_predicts(pool.regression(terms[j], freedom[j]), chosen[j], count):
                chosen[j] = np.arange(len(live))
    return chosen


def _shortlist(scores: Floats, live: Ints, freedom: float, number: int) -> Ints:
    """The candidates to read after a pass. Only the search of those says whether they predict anything."""
    squares = scores**2
    beyond_chance = squares.mean(axis=2).max() > 1 + CHANCE * math.sqrt(2 / len(live))
    if beyond_chance and len(live) <= min(freedom / 2, MOST_TOGETHER):
        return live
    each = min(max(SHORTLIST * (1 + number) // squares.shape[1], SHORTLIST // 4), len(live) - 1)
    return live[np.unique(np.argpartition(-squares, each, axis=2)[:, :, :each])]
