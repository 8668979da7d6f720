"""The papers' theorems, as tools to point at a fit.

The papers are Jeong and Ghosal, "Unified Bayesian asymptotic theory for sparse linear regression", and Lee,
Chae and Lin, "Bayesian high-dimensional semi-parametric inference beyond sub-Gaussian errors".
"""

from slabfit.theory.approximation import NormalApproximation, normal_approximation
from slabfit.theory.conditions.table import check_prior
from slabfit.theory.design import Bounds, Compatibility, compatibility
from slabfit.theory.missingness import JointObservation, joint_observation
from slabfit.theory.power import detectable_effect
from slabfit.theory.separation import smallest_singular_value
from slabfit.theory.simulation import Simulation

__all__ = [
    "Bounds",
    "Compatibility",
    "JointObservation",
    "NormalApproximation",
    "Simulation",
    "check_prior",
    "compatibility",
    "detectable_effect",
    "joint_observation",
    "normal_approximation",
    "smallest_singular_value",
]
