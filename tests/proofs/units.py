"""The same priors for a response that has been multiplied by `unit`."""

from dataclasses import fields, replace

import numpy as np

import slabfit as sf


def _times(prior, factor):
    """The law of `factor` times a variable."""
    match prior:
        case sf.Gamma():
            return replace(prior, rate=prior.rate / factor)
        case sf.InverseGamma() | sf.InverseWishart():
            return replace(prior, scale=(np.array(prior.scale) * factor).tolist())
        case sf.InverseGaussian() | sf.Gaussian():
            return type(prior)(*(getattr(prior, field.name) * factor for field in fields(prior)))
    return prior and prior * factor


def _prior(prior, unit):
    match prior:
        case sf.Gaussian():
            return _times(prior, unit)
        case sf.MeasurementPrior():
            return replace(prior, slope=_times(prior.slope, unit))
        case sf.GraphPrior():
            factor = 1 if prior.learn_scale else unit**2
            return replace(prior, sd=prior.sd / factor, diagonal_rate=prior.diagonal_rate * factor)
        case sf.BoundedGraphPrior():
            limits = {"low": prior.low / unit**2, "high": prior.high / unit**2}
            return replace(prior, **limits, diagonal_rate=prior.diagonal_rate * unit**2)
        case sf.MixturePrior():
            powers = {"scale": prior.power, "max_variance": 2, "location_sd": 1, "bound": 1}
            return replace(prior, **{name: _times(getattr(prior, name), unit**k) for name, k in powers.items()})
    return _times(prior, unit**2)


def _errors(errors, unit):
    if isinstance(errors, list):
        return [_errors(one, unit) for one in errors]
    priors = [name for name in ("variance", "prior") if hasattr(errors, name)]
    return replace(errors, **{name: _prior(getattr(errors, name), unit) for name in priors})


def options_in_units(options, unit):
    changed = {"term_priors": {name: _prior(prior, unit) for name, prior in options.get("term_priors", {}).items()}}
    if "errors" in options:
        changed["errors"] = _errors(options["errors"], unit)
    return options | changed
