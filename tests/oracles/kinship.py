"""`Kinship` as a dense covariance: the polygenic part, added to that of any other error model."""

import copy

import numpy as np

from oracles.draws import kind
from slabfit import Normal


def relationship(errors, model):
    """Of all the rows, from a frame labelled by the column `by`, and scaled among the fitted samples."""
    ids = model.table[errors.by].to_numpy()
    fitted, counts = np.unique(ids[model.rows], return_counts=True)
    matrix = errors.matrix / np.diag(errors.matrix.loc[fitted, fitted]).mean()
    values, vectors = np.linalg.eigh(matrix.loc[fitted, fitted] * np.sqrt(np.outer(counts, counts)))
    rank = errors.rank or np.count_nonzero(values > 1e-7 * values[-1])
    if errors.rank is None:
        return matrix.loc[ids, ids].to_numpy(), rank
    loadings = matrix.loc[ids, fitted].to_numpy() * np.sqrt(counts) @ vectors[:, -rank:] / np.sqrt(values[-rank:])
    return loadings @ loadings.T, rank


def related(noise, variance, model, draws, values):
    """`noise` and `variance` give another error model's covariance, and draws of a variance from its prior."""
    (errors,), rest = (own for own in model.errors if kind(own) == "Kinship"), copy.copy(model)
    (matrix, rank), mean_weight = relationship(errors, model), model.weights[model.rows].mean()
    # The default prior on a variance counts the polygenic effects among the columns.
    rest.errors, rest.columns = [own for own in model.errors if own is not errors], [*model.columns, *range(rank)]
    if not rest.errors and not model.formula.groups:
        total, h2 = variance(errors.variance, rest, draws) / (1 if errors.variance else mean_weight), draws.uniform()
        polygenic, residual, offset = total * h2, total * (1 - h2), 0
        covariance = residual[:, None, None] * np.diag(mean_weight / model.weights)
    else:
        rest.errors, own = rest.errors or [Normal()], {}
        covariance, offset = noise(rest, draws, own)
        share = draws.uniform()
        polygenic = (
            draws.positive(errors.variance) if errors.variance else model.spread[0] ** 2 / 2 * share / (1 - share)
        )
        curve = np.diagonal(covariance, axis1=1, axis2=2) * model.weights
        residual = own.get("sigma2", curve[:, model.rows].mean(axis=1)) / mean_weight
        values |= {name: own[name] for name in own.keys() & {"df"}}
    values |= {"sigma2": polygenic + residual, "h2": polygenic / (polygenic + residual)}
    return covariance + polygenic[:, None, None] * matrix, offset
