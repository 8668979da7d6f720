"""Exact spike-and-slab regression: which predictors matter, by how much, and how sure to be.

Each public name is imported on first use, so that `import slabfit` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slabfit.base.version import __version__ as __version__

if TYPE_CHECKING:
    from slabfit import theory
    from slabfit.api import Fit, fit, fit_summary
    from slabfit.base.exceptions import ConvergenceWarning, InputError
    from slabfit.colocalisation.api import colocalise
    from slabfit.data.read.genotypes.opening import Genotypes, genotypes
    from slabfit.data.read.sources import columns
    from slabfit.estimators import SpikeSlabClassifier, SpikeSlabRegressor
    from slabfit.fitting.comparison import compare
    from slabfit.loading import load
    from slabfit.models.errors.ar1 import AR1
    from slabfit.models.errors.compound import CompoundSymmetry
    from slabfit.models.errors.graphical import Graphical
    from slabfit.models.errors.ma1 import MA1
    from slabfit.models.errors.mixture import SymmetricMixture
    from slabfit.models.errors.normal import Normal
    from slabfit.models.errors.student import StudentT
    from slabfit.models.errors.unstructured import Unstructured
    from slabfit.models.errors.variance_spline import VarianceSpline
    from slabfit.models.kinship.model import Kinship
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
    from slabfit.scans.api import scan, scan_summary
    from slabfit.scans.result import Scan
    from slabfit.theory.simulation import simulate

_HOMES = {
    "api": "Fit fit fit_summary",
    "loading": "load",
    "colocalisation.api": "colocalise",
    "scans.api": "scan scan_summary",
    "scans.result": "Scan",
    "fitting.comparison": "compare",
    "data.read.genotypes.opening": "Genotypes genotypes",
    "data.read.sources": "columns",
    "models.errors.ar1": "AR1",
    "models.errors.compound": "CompoundSymmetry",
    "models.errors.graphical": "Graphical",
    "models.kinship.model": "Kinship",
    "models.errors.ma1": "MA1",
    "models.errors.mixture": "SymmetricMixture",
    "models.errors.normal": "Normal",
    "models.errors.student": "StudentT",
    "models.errors.unstructured": "Unstructured",
    "models.errors.variance_spline": "VarianceSpline",
    "estimators": "SpikeSlabClassifier SpikeSlabRegressor",
    "base.exceptions": "ConvergenceWarning InputError",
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
    "colocalise",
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
