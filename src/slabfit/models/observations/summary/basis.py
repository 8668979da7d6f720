"""How noisy each variant's statistic is beside the others', and the basis in which all their noise is independent."""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.locus import Locus
from slabfit.data.design.spectrum import Spectrum
from slabfit.models.observations.summary.mismatch import USUAL_PANEL
from slabfit.models.observations.summary.tapering import tapered

SAME_SIZE = 0.01
"""A smaller difference in a variant's share of the samples adds no noise that matters."""
UNEVEN_NOISE = 0.01
"""The floor of c where sizes differ."""
LEAST_SCALE = 5.0
"""The priors take the largest z-score to be at least this."""
RIDGE, COMMON_NOISE = 0.1, 0.2
"""Of the regression of a variant on all others; and the share of the noise that is alike in all, as rounding is."""
AMPLE_RANK = 2 / 3
"""Correlations whose rank is a larger share of the variants miss too little to repay a second decomposition."""


class ScoreBasis(NamedTuple):
    """With S the diagonal of the variants' relative noise, C = S^-1 R S^-1."""

    spectrum: Spectrum
    """Of C."""
    spread: Floats
    """(p,): the diagonal of S."""
    uniqueness: Floats
    """(p,): psi, the part of S^2 that is the panel's."""
    background: Floats
    """(k,): the variance of S u along each eigenvector, over tau^2. Those parts are taken as independent, as they are
    where S is even."""

    @classmethod
    def of(cls, locus: Locus) -> "ScoreBasis":
        """Each variant's own noise is c times `psi + size_noise / usual`, and c is at least about that usual value."""
        extra = np.where(locus.size_noise < SAME_SIZE, 0.0, locus.size_noise)
        usual = UNEVEN_NOISE * (1 + largest_score(locus) ** 2 / (known_panel(locus) or USUAL_PANEL))
        own = uniqueness(locus.spectrum)
        spread = np.sqrt(own + extra / usual)
        if (spread == 1).all():
            return cls.even(locus)
        spectrum = Spectrum.of_root(_root(locus) / spread[:, None])
        return cls(spectrum, spread, own, spread**2 @ spectrum.vectors**2)

    @classmethod
    def even(cls, locus: Locus) -> "ScoreBasis":
        """With the same noise in all."""
        ones = np.ones(len(locus.sd))
        return cls(locus.spectrum, ones, ones, np.ones(len(locus.spectrum.values)))

    @property
    def has_uneven_sizes(self) -> bool:
        return not np.allclose(self.spread**2, self.uniqueness)

    @property
    def squares(self) -> Floats:
        """(k,): the eigenvalues of V that tau^2 multiplies."""
        return self.spectrum.values**2 * self.background


def _root(locus: Locus) -> Floats:
    """Tapered, if the panel's size and the variants' positions are known."""
    root = locus.spectrum.root()
    panel = known_panel(locus)
    positions = locus.statistics["position"].to_numpy(float, na_value=np.nan)
    if panel is None or np.isnan(positions).any():
        return root
    return tapered(root, locus.scores, positions, panel)


def uniqueness(spectrum: Spectrum) -> Floats:
    """(p,), with mean 1: how much of each variant the others would fail to predict in new samples.

    Among more variants than samples, each is an exact combination of the others, by chance. What that combination
    misses in new samples differs fifty-fold, and follows the residual variance of a ridge regression: h / (1 - h) times
    the ridge, where h is the variant's leverage.
    """
    p, rank = spectrum.vectors.shape
    if rank > AMPLE_RANK * p:
        return np.ones(p)
    leverage = spectrum.diagonal(spectrum.levels / (spectrum.levels + RIDGE))
    residual = leverage / (1 - leverage)
    return COMMON_NOISE + (1 - COMMON_NOISE) * residual / residual.mean()


def known_panel(locus: Locus) -> int | None:
    """A panel of just the study's size may be the study itself, so its size bounds nothing."""
    return None if locus.panel == locus.size else locus.panel


def largest_score(locus: Locus) -> float:
    return max(float(np.abs(locus.scores).max()), LEAST_SCALE)
