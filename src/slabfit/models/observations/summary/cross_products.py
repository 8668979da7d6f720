"""The cross products of summary statistics, at the fitted noise."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.locus import Locus
from slabfit.models.observations.summary.likelihood import rounding
from slabfit.models.observations.summary.study import Study
from slabfit.models.signals.factors import CrossProducts

OUTLIER_VARIANCE = 2.0
"""That of a Laplace law of scale 1."""


def exact_products(locus: Locus) -> CrossProducts:
    """Where the correlations are the study's own."""
    n = locus.size
    spectrum = locus.spectrum
    kept = spectrum.levels / (spectrum.levels + rounding(locus))
    gram = n * spectrum.levels * kept
    xy = math.sqrt(n) * spectrum.times(kept, locus.scores)
    return CrossProducts(xy, spectrum.diagonal(gram), lambda some: spectrum.rows(gram, some), n, n - 1)


def study_products(study: Study) -> CrossProducts:
    """Those of its effects, with its outliers integrated out under a normal prior."""
    p = np.count_nonzero(study.is_effect)
    gradient = study.gradient(np.zeros(0, np.int64), np.zeros(0))
    outliers = study.rows(np.flatnonzero(~study.is_effect))
    root = np.linalg.cholesky(outliers[:, p:] + np.eye(len(outliers)) / OUTLIER_VARIANCE)
    lost = solve_triangular(root, outliers[:, :p], lower=True)
    xy = gradient[:p] - solve_triangular(root, gradient[p:], lower=True) @ lost

    def rows(some: Ints) -> Floats:
        return study.rows(some)[:, :p] - lost[:, some].T @ lost

    return CrossProducts(xy, study.information()[:p] - np.sum(lost**2, axis=0), rows)
