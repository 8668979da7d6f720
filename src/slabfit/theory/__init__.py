"""The papers' theorems, as tools to point at a fit.

The papers are Jeong and Ghosal, "Unified Bayesian asymptotic theory for sparse linear regression", and Lee,
Chae and Lin, "Bayesian high-dimensional semi-parametric inference beyond sub-Gaussian errors".
"""

from slabfit.theory.approximation import NormalApproximation, normal_approximation
from slabfit.theory.conditions import check_prior
from slabfit.theory.design import Bounds, Compatibility, compatibility
from slabfit.theory.power import detectable_effect
from slabfit.theory.simulation import Simulation

__all__ = [
    "Bounds",
    "Compatibility",
    "NormalApproximation",
    "Simulation",
    "check_prior",
    "compatibility",
    "detectable_effect",
    "normal_approximation",
]
