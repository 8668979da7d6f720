"""The cross products of summary statistics, at the fitted noise."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.locus import Locus
from slabfit.models.observations.summary.likelihood import SAME_SIZE, rounding
from slabfit.models.observations.summary.mismatch import Mismatch, outlier_scale
from slabfit.models.signals.factors import CrossProducts


def exact_products(locus: Locus) -> CrossProducts:
    """Where the correlations are the study's own."""
    n = locus.size
    spectrum = locus.spectrum
    kept = spectrum.levels / (spectrum.levels + rounding(locus))
    gram = n * spectrum.levels * kept
    xy = math.sqrt(n) * spectrum.times(kept, locus.scores)
    return CrossProducts(xy, spectrum.diagonal(gram), lambda some: spectrum.rows(gram, some), n, n - 1)


def robust_products(locus: Locus, mismatch: Mismatch, outlying: Floats) -> CrossProducts:
    """Where they are a panel's. Likely outliers, and variants of other sample sizes, have more variance."""
    spectrum = locus.spectrum
    z = locus.scores
    effect = math.sqrt(locus.size) * mismatch.mean(spectrum.levels)
    precision = 1 / mismatch.variance(spectrum.levels)
    extra = np.where(locus.size_noise < SAME_SIZE, 0.0, locus.size_noise) + (outlying > 0.5) * outlier_scale(z) ** 2
    noisy = np.flatnonzero(extra)
    # Woodbury's identity, for V + diag(extra).
    root = np.linalg.cholesky(spectrum.rows(precision, noisy)[:, noisy] + np.diag(1 / extra[noisy]))
    lost = solve_triangular(root, spectrum.rows(effect * precision, noisy), lower=True)
    white = spectrum.times(precision, z)
    xy = spectrum.times(effect, white) - solve_triangular(root, white[noisy], lower=True) @ lost

    def rows(some: Ints) -> Floats:
        return spectrum.rows(effect**2 * precision, some) - lost[:, some].T @ lost

    return CrossProducts(xy, spectrum.diagonal(effect**2 * precision) - np.sum(lost**2, axis=0), rows)
