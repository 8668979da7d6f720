"""Whether summary statistics agree with the correlations as well as their likelihood supposes."""

import math

import numpy as np
from scipy import stats

from slabfit.base.arrays import Floats
from slabfit.base.wording import counted
from slabfit.data.design.locus import Locus
from slabfit.data.design.spectrum import Spectrum
from slabfit.models.checks.verdict import LEVEL, Verdict
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.summary.likelihood import rounding
from slabfit.models.observations.summary.mismatch import Mismatch, inflation_of

MOST_OUTLIERS, FEW_OUTLIERS = 0.1, 5
"""A larger share, if it is more than a few, is a fault of the whole locus."""
MOST_NOISE = 0.2
"""Beyond `_unseen_share`, panels of 500 of the study's ancestry leave less than half of this."""
MOST_INFLATION = 2.0
"""As a multiple of what the panel's size accounts for."""
MOST_EFFECT = 1.5
"""Of an outlier, over the largest z-score. Beyond it, effects cancel each other and their own statistics deny them."""
SLACK, MOST_RATIO = 0.005, 1.5
"""Covariates and missing calls add about this variance to the study's own z-scores; and the excess that matters."""


def check_robust(locus: Locus, posterior: Posterior, mismatch: Mismatch, outliers: Floats) -> Verdict:
    """Where the likelihood allows for a panel."""
    count = int(np.count_nonzero(outliers > 0.5))
    p = len(outliers)
    remedy = "ld= genotypes of the study's ancestry, so that the alleles can be aligned"
    if count > max(MOST_OUTLIERS * p, FEW_OUTLIERS):
        return Verdict(False, f"{count:,} of the {p:,} statistics disagree with their neighbours'.", remedy)
    if mismatch.noise + mismatch.shrinkage > MOST_NOISE + locus.size_noise.mean() + _unseen_share(locus.spectrum):
        causes = "The panel may be of another ancestry, many alleles may be turned, or the order may differ."
        return Verdict(False, f"The statistics hardly follow the correlations. {causes}", remedy)
    effects = _mean_scores(locus, posterior)
    denied = np.abs(effects) * (outliers > 0.5)
    if denied.max() > MOST_EFFECT * np.abs(locus.scores).max():
        finding = (
            f"{locus.candidates[int(denied.argmax())]} has a huge effect that its own statistic denies. A panel's "
            "errors beside a strong signal do that, so the sets there may be false, but for the strongest variant's."
        )
        return Verdict(False, finding, "ld= the genotypes of a larger panel")
    if locus.panel is not None:
        signal = float(effects @ locus.spectrum.times(locus.spectrum.levels, effects))
        expected = inflation_of(signal, locus.size, locus.panel)
        if mismatch.inflation > MOST_INFLATION * expected:
            finding = (
                f"The statistics stray {mismatch.inflation / expected:.1f} times as much as a panel of {locus.panel:,} "
                "accounts for. It may be of another ancestry, and the sets may be wrong."
            )
            return Verdict(False, finding, remedy)
    apart = f", apart from {counted(count, 'outlier')}" * bool(count)
    return Verdict(True, f"The statistics follow the correlations as closely as a panel allows{apart}.")


def _unseen_share(spectrum: Spectrum) -> float:
    """About how much of a new sample's variance lies outside the span of a panel with fewer samples than variants.

    A sample's residual on all the others is the harmonic mean of the eigenvalues, times their number.
    """
    share = len(spectrum.values) / len(spectrum.vectors)
    return float(stats.hmean(spectrum.values)) * share * (1 - share)


def _mean_scores(locus: Locus, posterior: Posterior) -> Floats:
    small = 0.0 if posterior.background is None else posterior.background[0]
    return math.sqrt(locus.size) * (mean_effects(posterior.theta) + small) * locus.sd


def check_exact(locus: Locus, posterior: Posterior) -> Verdict:
    """Where it takes the correlations as the study's own."""
    spectrum = locus.spectrum
    levels = locus.spectrum.levels
    effects = _mean_scores(locus, posterior)
    residual = locus.scores - spectrum.times(levels, effects)
    slack = SLACK + 2 * spectrum.rounding * (1 + effects @ effects * spectrum.rounding)
    variance = posterior.nuisance["sigma2"].mean() * levels + slack
    scores = np.abs(spectrum.times(1 / variance, residual)) / np.sqrt(spectrum.diagonal(1 / variance))
    total = spectrum.squares(residual) @ (1 / variance)
    freedom = spectrum.counts @ (1 - slack / variance)
    if total > max(MOST_RATIO * freedom, stats.chi2.isf(LEVEL / 2, freedom)) or rounding(locus) > slack:
        return Verdict(False, "The correlations are not those of the samples behind the statistics.", "mismatch=True")
    if scores.max() > stats.norm.isf(LEVEL / 4 / len(scores)):
        name = locus.candidates[int(scores.argmax())]
        return Verdict(False, f"The statistic of {name} disagrees with its neighbours'.", "mismatch=True")
    return Verdict(True, "The statistics follow the correlations as the study's own would.")
