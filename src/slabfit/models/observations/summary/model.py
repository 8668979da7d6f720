"""The model that the sampler runs for summary statistics: a likelihood's Gram matrix, the slab and the variance."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.locus import Locus
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.errors.variance import Variance, default_gamma
from slabfit.models.observations.protocol import Observation, Target
from slabfit.models.observations.summary.likelihood import (
    GramLikelihood,
    exact_likelihood,
    robust_likelihood,
    variant_weights,
)
from slabfit.models.options import Options
from slabfit.models.states.plain import FixedState, FlatEffects
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample
from slabfit.sampler.regression.fixed import SufficientStatistics
from slabfit.sampler.regression.whole import WholeGram
from slabfit.sampler.selection.slab import Slab

PADDING = 20
MOST_CORRELATION = 1 - 1e-9


class _Factored(WholeGram):
    """With a root at hand, which spares warm-up a Cholesky factorisation."""

    def __init__(self, likelihood: GramLikelihood, rows: int, pool: Executor) -> None:
        super().__init__(likelihood.xx, rows, likelihood.weights > 0, pool)
        self._root = likelihood.root


class SummaryModel(Target):
    """Its units are the variants' effects, and then the outliers that are in doubt."""

    fixed = True

    def __init__(self, observation: Callable[..., Observation], locus: Locus, options: Options, pool: Executor) -> None:
        self._observation = observation
        self._locus = locus
        prior = options.prior
        mismatch = options.mismatch
        weights, self.notes = variant_weights(locus, prior)
        self._names, n, p = locus.candidates, round(locus.size), len(weights)
        rate = Slab(prior, weights[None], n, n - 1).rate
        self.likelihood = own = (
            robust_likelihood(locus, weights, rate) if mismatch else exact_likelihood(locus, weights)
        )
        # Warm-up takes the residual per cell for the variance. Where that is known to be 1, y'y plays no other part.
        cells = n - 1 + round(PADDING * own.yy) * mismatch
        self.slab = Slab(prior, own.weights[None] / own.weights.max(), n, cells)
        # The trait is standardised, and the intercept has been regressed out.
        self._variance = Variance.standardised(1.0 if mismatch else default_gamma(min(p / (n - 1), 1), n / (n - 1)))
        source = SufficientStatistics(_Factored(own, n, pool), own.xy, own.yy + cells * mismatch)
        flat = FlatEffects(np.zeros(0), np.zeros((0, len(own.xy))))
        self._first = FixedState(source, self.slab, self._variance, flat)

    def start(self) -> FixedState:
        """A new chain's state."""
        return copy.deepcopy(self._first)

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The nuisance parameters. `size` counts the effects alone."""
        reported = {"sigma2": self._variance.finish(draws["log variance"])} if self._variance.learned else {}
        reported["size"] = np.diff(draws["coefficients"][:, : len(self._names)].indptr).astype(float)
        return reported | ({"rate": draws["rate"]} if self.slab.learns_rate else {}), {}

    def label(self, unit: int) -> str:
        """A unit, as a message names it."""
        p = len(self._names)
        return self._names[unit] if unit < p else f"{self._names[self.likelihood.doubtful[unit - p]]} as an outlier"

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        """Part the effects from the outliers."""
        locus = self._locus
        likelihood = self.likelihood
        p = len(locus.candidates)
        theta = sample.draws["coefficients"][:, :p]
        theta.data = theta.data / locus.sd[theta.indices]
        outliers = likelihood.outliers.copy()
        outliers[likelihood.doubtful] = sample.pip[p:]
        r = ((locus.scores - likelihood.errors) / np.sqrt(locus.size)).clip(-MOST_CORRELATION, MOST_CORRELATION)
        expected = r * np.sqrt((locus.statistics["n"].to_numpy() - 2) / (1 - r**2))
        posterior = Posterior.of(
            sample,
            run,
            pip=sample.pip[None, :p],
            pip_mcse=sample.pip_mcse[None, :p],
            theta=theta,
            named=np.zeros((theta.shape[0], 1, 0)),
            named_names=(),
            terms=(),
            noise=NO_ERRORS,
            response_scale=np.ones(1),
            candidate_scale=locus.sd,
            rate=None if self.slab.learns_rate else self.slab.rate,
            notes=tuple(self.notes),
            errors=(),
        )
        return self._observation(likelihood.mismatch, outliers, expected), posterior
