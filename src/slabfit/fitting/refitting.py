"""Fitting again with something changed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from slabfit.base.exceptions import InputError
from slabfit.fitting.run import fit_inputs, read
from slabfit.models.prior_weights import prior_weights
from slabfit.priors import Bernoulli, BetaBinomial, Complexity, Gamma, Geometric, SizePrior, SpikeSlab
from slabfit.results.result import Result

FACTORS = {"/ 4": 0.25, "* 4": 4.0}


def update(fit: Result, changes: dict[str, Any]) -> Result:
    """Keep the design, and so the rows and the candidates, unless the changes need the data read again."""
    observation = fit.observation
    known = observation.inputs + observation.arguments
    if unknown := [name for name in changes if name not in known]:
        raise InputError(f"update() has no argument {unknown[0]!r} for this fit. It takes: {', '.join(known)}.")
    given = {name: value for name, value in changes.items() if name in observation.arguments}
    if given.get("prior", fit.options.prior) is None:
        given["prior"] = SpikeSlab()
    options = replace(fit.options, **given)
    new_inputs = {name: value for name, value in changes.items() if name in observation.inputs}
    if not new_inputs and observation.design_serves(fit, options):
        return fit_inputs(fit.design, fit.inputs, options)
    inputs = observation.inputs_again(fit, fit.inputs | new_inputs)
    return fit_inputs(read(type(observation), inputs, options), inputs, options)


def sensitivity(fit: Result) -> pd.DataFrame:
    """The inclusion probabilities under the fit's prior and four others."""
    if not fit.design.candidates:
        raise InputError("sensitivity() varies the prior on the candidates, and this fit has none.")
    design = fit.design
    prior = fit.observation.prior(fit)
    units = fit.posterior.units
    if design.factors and not units:
        raise InputError("This fit took each level for a candidate, which a refit would not. Call update() first.")
    live = prior_weights(design, prior, units)[0] * fit.posterior.candidate_scale * units.leads(len(design.sd)) > 0
    strata = np.hsplit(live[:1] if prior.shared else live, [design.singles, design.unbent])
    counts = [int(np.count_nonzero(part)) for part in strata]
    priors = {f"size {name}": with_size(prior, factor, *counts) for name, factor in FACTORS.items()}
    # Without standardising, a rate that is given is in the response's units, as the default is not.
    unit = 1.0 if fit.options.standardize else float(gmean(fit.posterior.response_scale))
    for name, factor in FACTORS.items():
        priors[f"scale {name}"] = with_scale(prior, factor * unit, fit.posterior.rate)
    refits = {name: update(fit, {"prior": other}).pip for name, other in priors.items()}
    return pd.DataFrame({"pip": fit.pip} | refits)


def with_size(prior: SpikeSlab, factor: float, p: int, pairs: int = 0, bends: int = 0) -> SpikeSlab:
    """Multiply the prior mean sizes among p units, and among so many products and bends."""
    return replace(
        prior,
        size=_resized(prior.size, factor, p),
        pairs=_resized(prior.pairs, factor, pairs) if pairs else prior.pairs,
        curves=_resized(prior.curves, factor, bends) if bends else prior.curves,
    )


def _resized(law: SizePrior, factor: float, p: int) -> SizePrior:
    """Multiply the mean; or its odds, where the mean is a share of p."""
    match law:
        case Geometric(mean, most):
            size = Geometric(mean * factor, most and most * factor)
        case Complexity(a):
            # The same law as a geometric one with this mean.
            size = Geometric(factor / math.expm1(min(a * math.log(max(p, 2)), 600)))
        case BetaBinomial(a, b):
            size = BetaBinomial(a, b / factor)
        case Bernoulli(q):
            size = Bernoulli(q * factor / (1 - q + q * factor))
    return size


def with_scale(prior: SpikeSlab, factor: float, fixed_rate: float | None) -> SpikeSlab:
    """Multiply the slab's scale, which is one over its rate."""
    if isinstance(rate := prior.rate_in_use, Gamma):
        return replace(prior, rate=Gamma(rate.shape, rate.rate * factor))
    assert fixed_rate is not None
    return replace(prior, rate=fixed_rate / factor)
