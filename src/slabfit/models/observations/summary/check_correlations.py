"""Whether summary statistics agree with the correlations as well as their likelihood supposes."""

import math

import numpy as np
from scipy import stats

from slabfit.base.arrays import Floats
from slabfit.base.wording import counted
from slabfit.data.design.locus import Locus
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.summary.likelihood import rounding
from slabfit.models.observations.summary.mismatch import Mismatch

MOST_OUTLIERS, FEW_OUTLIERS = 0.1, 5
"""A larger share, if it is more than a few, is a fault of the whole locus."""
MOST_NOISE = 0.3
"""Panels of the study's ancestry leave a tenth of this."""
SLACK, MOST_RATIO = 0.005, 1.5
"""Covariates and missing calls add about this variance to the study's own z-scores; and the excess that matters."""


def check_robust(locus: Locus, mismatch: Mismatch, outliers: Floats) -> Verdict:
    """Where the likelihood allows for a panel."""
    count, p = int(np.count_nonzero(outliers > 0.5)), len(outliers)
    remedy = "ld= genotypes of the study's ancestry, so that the alleles can be aligned"
    if count > max(MOST_OUTLIERS * p, FEW_OUTLIERS):
        return Verdict(False, f"{count:,} of the {p:,} statistics disagree with their neighbours'.", remedy)
    if mismatch.noise + mismatch.shrinkage > MOST_NOISE + locus.size_noise.mean():
        finding = "The statistics hardly follow the correlations. Many alleles may be turned, or the order may differ."
        return Verdict(False, finding, remedy)
    apart = f", apart from {counted(count, 'outlier')}" * bool(count)
    return Verdict(True, f"The statistics follow the correlations as closely as a panel allows{apart}.")


def check_exact(locus: Locus, posterior: Posterior) -> Verdict:
    """Where it takes the correlations as the study's own."""
    spectrum, levels = locus.spectrum, locus.spectrum.levels
    effects = math.sqrt(locus.size) * mean_effects(posterior.theta) * locus.sd
    residual = locus.scores - spectrum.times(levels, effects)
    slack = SLACK + 2 * spectrum.rounding * (1 + effects @ effects * spectrum.rounding)
    variance = posterior.nuisance["sigma2"].mean() * levels + slack
    scores = np.abs(spectrum.times(1 / variance, residual)) / np.sqrt(spectrum.diagonal(1 / variance))
    total, freedom = spectrum.squares(residual) @ (1 / variance), spectrum.counts @ (1 - slack / variance)
    if total > max(MOST_RATIO * freedom, stats.chi2.isf(LEVEL / 2, freedom)) or rounding(locus) > slack:
        return Verdict(False, "The correlations are not those of the samples behind the statistics.", "mismatch=True")
    if scores.max() > stats.norm.isf(LEVEL / 4 / len(scores)):
        name = locus.candidates[int(scores.argmax())]
        return Verdict(False, f"The statistic of {name} disagrees with its neighbours'.", "mismatch=True")
    return Verdict(True, "The statistics follow the correlations as the study's own would.")
