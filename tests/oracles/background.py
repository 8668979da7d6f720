"""A background as a dense covariance: that of a normal effect on every standardised candidate."""

import copy
from dataclasses import replace

import numpy as np

from slabfit import Normal


def candidates_matrix(model):
    """Z Z' on all the rows, with a mean diagonal of 1 among the fitted ones."""
    x = model.table[model.candidates].to_numpy(float)
    z = (x - x[model.rows].mean(axis=0)) / x[model.rows].std(axis=0)
    return z @ z.T / z.shape[1]


def relative_variance(uniform):
    """Beside other terms: the quantile of its variance, over a typical residual one."""
    return uniform / (1 - uniform)


def with_background(noise, variance, model, draws, values):
    """`noise` and `variance` give the other errors' covariance, and draws of a variance from its prior."""
    rest = copy.copy(model)
    rest.prior = replace(model.prior, background=False)
    share = draws.uniform()
    if model.errors == [Normal()] and not model.formula.groups:
        total = variance(None, rest, draws)
        small = total * share
        residual = values["sigma2"] = total - small
        covariance, offset = residual[:, None, None] * np.eye(model.n), 0
    else:
        covariance, offset = noise(rest, draws, values)
        typical = model.spread[0] ** 2 / 2
        small = typical * relative_variance(share)
        residual = values["sigma2"] * (1 - values.get("h2", 0))
    values["background"] = small / np.maximum(small + residual, model.column(model.responses[0])[model.rows].var())
    return covariance + small[:, None, None] * candidates_matrix(model), offset
