"""What a fit to summary statistics has in place of an error model's draws."""

from dataclasses import dataclass

from slabfit.base.arrays import Floats
from slabfit.models.errors.protocols import NoiseDraws
from slabfit.models.observations.summary.mismatch import Mismatch


@dataclass(frozen=True)
class SummaryNoise(NoiseDraws):
    """How the statistics stray from the correlations."""

    mismatch: Mismatch | None
    """None if the correlations were taken as exact."""
    outliers: Floats
    """(p,): the probability that each statistic is one."""
    expected: Floats
    """(p,): each z-score as its neighbours predict it."""
