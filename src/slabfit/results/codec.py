"""Frozen values as JSON and plain arrays. A file can name only the classes that are listed here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from slabfit import priors
from slabfit.core.splines import Spline
from slabfit.errors import (
    ar1,
    compound,
    covariance,
    density,
    graphical,
    ma1,
    mixture,
    normal,
    student,
    timeline,
    unstructured,
    variance_spline,
    weights,
)
from slabfit.exceptions import InputError
from slabfit.options import Options
from slabfit.results.posterior import Posterior
from slabfit.terms import measured, named, random, smooth, true_groups

# The keys, and the classes' field names, are part of the file format. They stay when a class is renamed.
CLASSES: dict[str, Any] = {
    "options": Options,
    "posterior": Posterior,
    "spline": Spline,
    "timeline": timeline.Timeline,
    "layout": covariance.Layout,
    "group_term": true_groups.GroupTerm,
    "error_density": density.ErrorDensity,
    "prior.bernoulli": priors.Bernoulli,
    "prior.beta_binomial": priors.BetaBinomial,
    "prior.boundary_decay": priors.BoundaryDecay,
    "prior.complexity": priors.Complexity,
    "prior.gamma": priors.Gamma,
    "prior.gaussian": priors.Gaussian,
    "prior.geometric": priors.Geometric,
    "prior.graph": priors.GraphPrior,
    "prior.inverse_gamma": priors.InverseGamma,
    "prior.inverse_gaussian": priors.InverseGaussian,
    "prior.inverse_wishart": priors.InverseWishart,
    "prior.measurement": priors.MeasurementPrior,
    "prior.mixture": priors.MixturePrior,
    "prior.spike_slab": priors.SpikeSlab,
    "prior.uniform": priors.Uniform,
    "errors.ar1": ar1.AR1,
    "errors.compound": compound.CompoundSymmetry,
    "errors.graphical": graphical.Graphical,
    "errors.ma1": ma1.MA1,
    "errors.mixture": mixture.SymmetricMixture,
    "errors.normal": normal.Normal,
    "errors.student": student.StudentT,
    "errors.unstructured": unstructured.Unstructured,
    "errors.variance_spline": variance_spline.VarianceSpline,
    "draws.ar1": ar1.AR1Draws,
    "draws.compound": compound.CompoundDraws,
    "draws.covariance": covariance.CovarianceDraws,
    "draws.group_term": true_groups.GroupTermDraws,
    "draws.ma1": ma1.MA1Draws,
    "draws.measured": measured.MeasuredDraws,
    "draws.mixture": mixture.MixtureDraws,
    "draws.named": named.NamedDraws,
    "draws.normal": normal.NormalDraws,
    "draws.random": random.RandomDraws,
    "draws.smooth": smooth.SmoothDraws,
    "draws.student": student.StudentDraws,
    "draws.variance_spline": variance_spline.VarianceSplineDraws,
    "draws.weights": weights.WeightDraws,
}
_NAMES = {kind: name for name, kind in CLASSES.items()}


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """A value as JSON, in which every object has one key that says what it is. `store` names an array."""
    match value.item() if isinstance(value, np.generic) else value:
        case float() as number if not math.isfinite(number):
            return {"float": str(number)}
        case None | bool() | int() | float() | str() as plain:
            return plain
        case np.ndarray():
            return {"array": store(value)}
        case csr_array():
            return {"sparse": encode([value.data, value.indices, value.indptr, value.shape], store)}
        case list():
            return [encode(item, store) for item in value]
        case tuple():
            return {"tuple": encode(list(value), store)}
        case Mapping():
            return {"dict": [encode(list(pair), store) for pair in value.items()]}
    if type(value) not in _NAMES:
        raise InputError(f"A fit that holds a {type(value).__name__} cannot be saved.")
    return {_NAMES[type(value)]: {f.name: encode(getattr(value, f.name), store) for f in fields(value)}}


def decode(value: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item, fetch) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "float":
            return float(content)
        case "array":
            return fetch(content)
        case "sparse":
            data, indices, pointers, shape = decode(content, fetch)
            matrix = csr_array((data, indices, pointers), shape=shape)
            matrix.check_format(full_check=True)
            return matrix
        case "tuple":
            return tuple(decode(content, fetch))
        case "dict":
            return dict(decode(content, fetch))
    return CLASSES[kind](**{name: decode(field, fetch) for name, field in content.items()})
