"""Exact spike-and-slab regression: which predictors matter, by how much, and how sure to be.

Each public name is imported on first use, so that `import slabfit` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slabfit.version import __version__ as __version__

if TYPE_CHECKING:
    from slabfit import theory
    from slabfit.api import Fit, fit, fit_summary
    from slabfit.comparison import compare
    from slabfit.errors.ar1 import AR1
    from slabfit.errors.compound import CompoundSymmetry
    from slabfit.errors.graphical import Graphical
    from slabfit.errors.kinship import Kinship
    from slabfit.errors.ma1 import MA1
    from slabfit.errors.mixture import SymmetricMixture
    from slabfit.errors.normal import Normal
    from slabfit.errors.student import StudentT
    from slabfit.errors.unstructured import Unstructured
    from slabfit.errors.variance_spline import VarianceSpline
    from slabfit.estimator import SpikeSlabClassifier, SpikeSlabRegressor
    from slabfit.exceptions import ConvergenceWarning, InputError
    from slabfit.loading import load
    from slabfit.priors import (
        Bernoulli,
        BetaBinomial,
        BoundaryDecay,
        BoundedGraphPrior,
        Complexity,
        Gamma,
        Gaussian,
        Geometric,
        GraphPrior,
        InverseGamma,
        InverseGaussian,
        InverseWishart,
        MeasurementPrior,
        MixturePrior,
        SpikeSlab,
        Uniform,
    )
    from slabfit.read.genotypes.opening import Genotypes, genotypes
    from slabfit.read.sources import columns
    from slabfit.scans.api import scan, scan_summary
    from slabfit.scans.result import Scan
    from slabfit.theory.simulation import simulate

_HOMES = {
    "api": "Fit fit fit_summary",
    "loading": "load",
    "scans.api": "scan scan_summary",
    "scans.result": "Scan",
    "comparison": "compare",
    "read.genotypes.opening": "Genotypes genotypes",
    "read.sources": "columns",
    "errors.ar1": "AR1",
    "errors.compound": "CompoundSymmetry",
    "errors.graphical": "Graphical",
    "errors.kinship": "Kinship",
    "errors.ma1": "MA1",
    "errors.mixture": "SymmetricMixture",
    "errors.normal": "Normal",
    "errors.student": "StudentT",
    "errors.unstructured": "Unstructured",
    "errors.variance_spline": "VarianceSpline",
    "estimator": "SpikeSlabClassifier SpikeSlabRegressor",
    "exceptions": "ConvergenceWarning InputError",
    "priors": "Bernoulli BetaBinomial BoundaryDecay BoundedGraphPrior Complexity Gamma Gaussian Geometric GraphPrior "
    "InverseGamma InverseGaussian InverseWishart MeasurementPrior MixturePrior SpikeSlab Uniform",
    "theory.simulation": "simulate",
}

__all__ = [
    "AR1",
    "MA1",
    "Bernoulli",
    "BetaBinomial",
    "BoundaryDecay",
    "BoundedGraphPrior",
    "Complexity",
    "CompoundSymmetry",
    "ConvergenceWarning",
    "Fit",
    "Gamma",
    "Gaussian",
    "Genotypes",
    "Geometric",
    "GraphPrior",
    "Graphical",
    "InputError",
    "InverseGamma",
    "InverseGaussian",
    "InverseWishart",
    "Kinship",
    "MeasurementPrior",
    "MixturePrior",
    "Normal",
    "Scan",
    "SpikeSlab",
    "SpikeSlabClassifier",
    "SpikeSlabRegressor",
    "StudentT",
    "SymmetricMixture",
    "Uniform",
    "Unstructured",
    "VarianceSpline",
    "columns",
    "compare",
    "fit",
    "fit_summary",
    "genotypes",
    "load",
    "scan",
    "scan_summary",
    "simulate",
    "theory",
]


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("slabfit.theory")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"slabfit.{home}"), name)
    raise AttributeError(f"module 'slabfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
