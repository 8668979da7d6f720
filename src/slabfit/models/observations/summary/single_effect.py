"""Summary statistics without correlations. With one effect at most, a variant's Bayes factor needs only its own."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.locus import Locus
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.special import draw_coefficient
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.observations.description import Description
from slabfit.models.observations.protocol import Fitted, Observation
from slabfit.models.observations.summary.check_dropped import check_dropped
from slabfit.models.observations.summary.description import describe_locus
from slabfit.models.observations.summary.likelihood import variant_weights
from slabfit.models.observations.summary.model import prior_in_use
from slabfit.models.observations.summary.observation import OneStudy
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors, CrossProducts, LaplaceFactors, rate_law
from slabfit.priors import Gamma
from slabfit.sampler.selection.slab import Slab

DRAWS = 10_000
SWEEPS = 8
"""Of a Gibbs sampler for each draw's effect and rate, which hardly depend on each other."""
NOTE = "No correlations were given, so the model has one effect at most. A second signal would be missed."


@dataclass(frozen=True)
class SingleEffect(OneStudy):
    """Its probabilities are exact, and its draws independent."""

    @classmethod
    def is_needed(cls, design: Locus) -> bool:
        return not design.has_correlations

    def solved(self, design: Locus, options: Options, seed: int) -> tuple[Observation, Posterior]:
        prior = prior_in_use(design, options)
        if prior.background:
            raise InputError("A background needs the variants' correlations. Give ld=, or leave background= out.")
        weights, notes = variant_weights(design, prior)
        slab = Slab(prior, weights[None], design.sample_count, design.sample_count - 1)
        law = Gamma(*slab.rate_prior.tolist()) if slab.learns_rate else slab.rate
        products = _products(design)
        logs, _ = LaplaceFactors(products, weights, law).given(np.zeros(0, np.int64))
        with np.errstate(divide="ignore"):
            chances = softmax(np.append(logs + np.log(weights) + slab.log_ratio(0)[0], 0.0))

        rng = np.random.default_rng(seed)
        count = options.chains * (options.draws or math.ceil(DRAWS / options.chains))
        # Evenly spaced quantiles give each variant its share of the draws to within one.
        drawn = np.searchsorted(np.cumsum(chances[:-1]), rng.permutation(np.arange(count) + rng.random()) / count)
        has_effect = drawn < len(weights)
        members = drawn[has_effect]
        effects = _draw_effects(products.xy[members], products.norms[members], slab.rate, slab.rate_prior, rng)
        starts = np.append(0, np.cumsum(has_effect))
        posterior = Posterior(
            chains=options.chains,
            pip=chances[None, :-1],
            pip_mcse=np.zeros((1, len(weights))),
            theta=csr_array((effects / design.sd[members], members, starts), (count, len(weights))),
            named=np.zeros((count, 1, 0)),
            named_names=(),
            nuisance={"size": has_effect.astype(float)},
            ess={"size": float(count)},
            rhat={"size": 1.0},
            terms=(),
            noise=NO_ERRORS,
            response_scale=np.ones(1),
            candidate_scale=design.sd,
            rate=None if slab.learns_rate else slab.rate,
            unsettled=(),
            notes=(NOTE, *notes),
            seed=seed,
            seconds=0.0,
            errors=(),
        )
        return self, posterior

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        verdict = check_dropped(cast(Locus, fit.design))
        return [] if verdict is None else [("dropped", *verdict)]

    def describe(self, fit: Fitted) -> Description:
        settings = {"Correlations": "None, so there is one effect at most"}
        assumption = "Without the correlations between the variants, the model allows one effect at most."
        return describe_locus(cast(Locus, fit.design), settings, assumption)

    def outliers(self, fit: Fitted) -> pd.Series:
        raise InputError("outliers needs the correlations between the variants, and this fit has none.")

    def bayes_factors(self, fit: Fitted) -> BayesFactors:
        locus = cast(Locus, fit.design)
        prior = self.prior(fit)
        return _FirstOnly(_products(locus), variant_weights(locus, prior)[0], rate_law(prior, fit.posterior))


class _FirstOnly(LaplaceFactors):
    """Of a second effect, the statistics alone say nothing."""

    def expect(self, members: Ints) -> None:
        pass

    def given(self, base: Ints) -> tuple[Floats, Floats]:
        return (np.zeros(len(self.weights)), np.zeros(len(self.weights))) if len(base) else super().given(base)


def _products(locus: Locus) -> CrossProducts:
    """A normal likelihood for each variant, with its correlation r as the estimate and its own likelihood ratio."""
    z = locus.statistics["z"].to_numpy()
    n = locus.statistics["n"].to_numpy()
    r = z / np.hypot(z, np.sqrt(n - 2))
    odds = np.maximum(z**2 / (n - 2), 1e-12)
    information = (n - 1) * np.log1p(odds) * (1 + odds) / odds
    return CrossProducts(information * r, information, lambda some: np.zeros((0, len(z))))


@kernel
def _draw_effects(b: Floats, d: Floats, rate: float, rate_prior: Floats, rng: np.random.Generator) -> Floats:
    """From the likelihoods exp(b x - d x^2 / 2). `rate_prior` has a Gamma's shape and rate, or zeros."""
    effects = b / d
    for k in range(len(b)):
        for _ in range(SWEEPS):
            if rate_prior[0] > 0:
                rate = rng.standard_gamma(rate_prior[0] + 1) / (rate_prior[1] + abs(effects[k]))
            effects[k] = draw_coefficient(b[k], d[k], rate, rng)
    return effects
