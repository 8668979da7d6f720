"""Each error model as a dense covariance over all cells, response after response, and an offset.

Every function takes the error model, the `Model` that it belongs to, the draws, and a dict in which it leaves
its parameters under the names that a fit gives them.
"""

import itertools

import numpy as np
from scipy import special, stats

from oracles.background import with_background
from oracles.draws import kind
from oracles.kinship import related
from oracles.splines import splines
from slabfit import Gamma


def _variance(prior, model, draws, response=0):
    if prior is None:
        shape, mean = model.default_variance(response)
        variance, floor = draws.gamma(shape, shape) * mean, 1e-10 * model.noise_scale[response] ** 2
        draws.valid &= variance >= floor
        return np.maximum(variance, floor)
    return draws.positive(prior)


def _same_group(by, model):
    labels = np.zeros(model.n) if by is None else model.table[by].to_numpy()
    return labels[:, None] == labels


def _lags(errors, model):
    """Whole times are taken to have 1 as the greatest common divisor of their gaps."""
    time = np.arange(model.n) if errors.time is None else model.table[errors.time].to_numpy()
    step, whole = errors.step or 1, np.all(time == np.rint(time))
    if errors.step is None and not whole:
        step = model.table[model.rows].sort_values(errors.time).groupby(errors.by)[errors.time].diff().median()
    return np.abs(time[:, None] - time) / step, whole


def _diagonal(variances):
    return variances[:, :, None] * np.eye(variances.shape[1])


def _spread_out(covariance, errors, model, values):
    """From a covariance across responses, or across positions within a group."""
    position = getattr(errors, "position", None)
    labels = model.responses if position is None else sorted(set(model.table[position]))
    for j, one in enumerate(labels):
        values[f"sigma2[{one}]"] = covariance[:, j, j]
        values |= {f"covariance {one} {other}": covariance[:, j, k] for k, other in enumerate(labels[:j])}
    if position is None:
        return np.kron(covariance, np.eye(model.n)), 0
    place = np.searchsorted(labels, model.table[position])
    return covariance[:, place][:, :, place] * _same_group(errors.by, model), 0


def _variables(errors, model):
    """The labels of a covariance matrix's variables, and the scale of each."""
    labels = model.responses if errors.position is None else sorted(set(model.table[errors.position]))
    return labels, np.resize(model.noise_scale, len(labels))


def normal(errors, model, draws, values):
    variances = np.stack([_variance(errors.variance, model, draws, r) for r in range(len(model.responses))], 1)
    names = ["sigma2"] if len(model.responses) == 1 else [f"sigma2[{name}]" for name in model.responses]
    values |= dict(zip(names, variances.T, strict=True))
    return _diagonal(variances.repeat(model.n, axis=1)), 0


def _correlated(errors, model, draws, values, correlation, valid, papers):
    values["sigma2"] = _variance(errors.variance, model, draws)
    values["rho"] = draws.correlation(errors.rho, valid, papers)
    within = correlation(values["rho"][:, None, None]) * _same_group(errors.by, model)
    return values["sigma2"][:, None, None] * within, 0


def ar1(errors, model, draws, values):
    lags, whole = _lags(errors, model)
    distinct, which = np.unique(lags, return_inverse=True)
    return _correlated(
        errors,
        model,
        draws,
        values,
        lambda rho: (rho[:, 0] ** distinct)[:, which],
        (-1.0 * whole, 1),
        (-1, 1),
    )


def ma1(errors, model, draws, values):
    lags = _lags(errors, model)[0]
    return _correlated(
        errors, model, draws, values, lambda rho: (lags == 0) + rho * (lags == 1), (-0.5, 0.5), (-0.5, 0.5)
    )


def compound_symmetry(errors, model, draws, values):
    valid = (-1 / (model.table[errors.by][model.rows].value_counts().max() - 1), 1)
    return _correlated(errors, model, draws, values, lambda rho: np.where(np.eye(model.n), 1, rho), valid, (0, 1))


def unstructured(errors, model, draws, values):
    labels, scale = _variables(errors, model)
    if errors.prior is not None:
        covariance = draws.inverse_wishart(errors.prior.df, errors.prior.scale, len(labels))
    else:  # Huang and Wand's mixture, with 4 degrees of freedom.
        root = scale * np.sqrt(8 * np.stack([draws.gamma(0.5, 1) for _ in labels], axis=1))
        covariance = draws.inverse_wishart(len(labels) + 3, 1.0, len(labels)) * root[:, None] * root[:, :, None]
    return _spread_out(covariance, errors, model, values)


def _bounded_precision(prior, labels, draws, values):
    """Jeong and Ghosal's section 5.6: a graph, and then matrices on that graph until one is within the bounds."""
    k, rng, edge = len(labels), draws.rng, prior.edge or min(0.5, 3 / len(labels))
    rows, columns = np.tril_indices(k, -1)
    graphs = np.array(list(itertools.product((0.0, 1.0), repeat=len(rows))))
    r = graphs.sum(axis=1)
    weights = edge**r * (1 - edge) ** (len(rows) - r) / r ** (prior.penalty * r)
    edges = graphs[rng.choice(len(graphs), draws.size, p=weights / weights.sum())]
    values |= {f"edge {labels[j]} {labels[i]}": edges[:, e] for e, (j, i) in enumerate(zip(rows, columns, strict=True))}
    precision, waiting = np.empty((draws.size, k, k)), np.arange(draws.size)
    reach = (prior.high - prior.low) / 2  # No entry of a matrix within the bounds is larger.
    diagonal = stats.truncexpon(2 * reach * prior.diagonal_rate, prior.low, 1 / prior.diagonal_rate)
    while len(waiting):
        tried = _diagonal(diagonal.rvs((len(waiting), k), rng))
        tried[:, rows, columns] = tried[:, columns, rows] = edges[waiting] * rng.uniform(
            -reach, reach, edges[waiting].shape
        )
        precision[waiting], spectrum = tried, np.linalg.eigvalsh(tried)
        waiting = waiting[(spectrum[:, 0] < prior.low) | (spectrum[:, -1] > prior.high)]
    return precision


def graphical(errors, model, draws, values):
    (labels, scale), prior = _variables(errors, model), errors.prior
    if kind(prior) == "BoundedGraphPrior":
        return _spread_out(np.linalg.inv(_bounded_precision(prior, labels, draws, values)), errors, model, values)
    precision = _diagonal(np.stack([draws.exponential() / prior.diagonal_rate for _ in labels], axis=1))
    for j, k in zip(*np.tril_indices(len(labels), -1), strict=True):
        edge = draws.rng.random(draws.size) < (prior.edge or min(0.5, 3 / len(labels)))
        precision[:, j, k] = precision[:, k, j] = edge * prior.sd * draws.normal()
        values[f"edge {labels[j]} {labels[k]}"] = edge * 1.0
    covariance = np.linalg.inv(draws.definite(precision))
    if prior.learn_scale:
        root = scale * np.sqrt(np.stack([draws.gamma(2, 2) for _ in labels], axis=1))
        covariance *= root[:, None] * root[:, :, None]
    return _spread_out(covariance, errors, model, values)


def _degrees_of_freedom(prior, draws):
    if prior is not None and kind(prior) != "Gamma":
        return draws.positive(prior)
    df = draws.positive(prior or Gamma(2, 0.1))
    draws.valid &= df >= 1
    return np.maximum(df, 1)


def _independent(variances, offsets, values):
    """The last row's law, averaged over the draws, is the error density."""
    for x in (0, 1, 3):
        values[f"density {x}"] = stats.norm.pdf([[x], [-x]], offsets[:, -1], np.sqrt(variances[:, -1])).mean(0)
    return _diagonal(variances), offsets


def student_t(errors, model, draws, values):
    sigma2 = values["sigma2"] = _variance(errors.variance, model, draws)
    df = values["df"] = _degrees_of_freedom(errors.df, draws)
    weights = draws.rng.gamma(df[:, None] / 2, 2 / df[:, None], (draws.size, model.n))
    return _independent(sigma2[:, None] / weights, np.zeros_like(weights), values)


def _partition(concentration, rows, rng):
    """By the Chinese restaurant process. A cluster's label is its first row."""
    labels = np.zeros((len(concentration), rows), dtype=int)
    for i in range(1, rows):
        companion = labels[np.arange(len(labels)), rng.integers(i, size=len(labels))]
        labels[:, i] = np.where(rng.random(len(labels)) < concentration / (concentration + i), i, companion)
    return labels


def symmetric_mixture(errors, model, draws, values):
    prior, rng, shape = errors.prior, draws.rng, (draws.size, model.n)
    if prior.scale is None:
        sigma = np.sqrt(draws.gamma(2, 2))[:, None] * model.noise_scale[0]
    else:
        limit = prior.max_variance and prior.max_variance ** (prior.power / 2)
        sigma = draws.positive(prior.scale, below=limit)[:, None] ** (1 / prior.power)
    labels = _partition(draws.positive(prior.concentration), model.n, rng)
    sd = prior.location_sd or sigma * (1 if errors.kind == "location-scale" else 2)
    tail = special.ndtr(-(prior.bound or np.inf) / sd)
    locations = sd * special.ndtri(tail + (1 - 2 * tail) * rng.random(shape))
    variances = sigma**2 * np.ones(shape)
    if errors.kind == "location-scale":
        variances *= np.take_along_axis(prior.spread.scale / rng.gamma(prior.spread.shape, size=shape), labels, 1)
    if errors.kind == "student":
        df = _degrees_of_freedom(None, draws)[:, None]
        variances /= rng.gamma(df / 2, 2 / df, shape)
    return _independent(variances, rng.choice([-1, 1], shape) * np.take_along_axis(locations, labels, 1), values)


def variance_spline(errors, model, draws, values):
    z, size = model.table[errors.z].to_numpy(), errors.df or np.clip(model.rows.sum() // 10, 6, 12)
    if errors.prior is not None:
        coefficients = np.stack([draws.positive(errors.prior) for _ in range(size)], axis=1)
    else:
        steps = [0.8 * special.stdtrit(3, draws.uniform()) for _ in range(size - 1)]
        shares = special.softmax(np.cumsum([np.zeros(draws.size), *steps], axis=0).T, axis=1).clip(1e-12)
        coefficients = size * shares * _variance(None, model, draws)[:, None]
    curve = coefficients @ splines(z[model.rows], size, even=errors.prior is not None)(z).T
    if len(model.errors) > 1:
        curve /= curve[:, model.rows].mean(axis=1, keepdims=True)
    else:
        values |= {f"variance {z[row]}": curve[:, row] for row in range(3)}
    return _diagonal(curve), 0


LAWS = {
    "Normal": normal,
    "AR1": ar1,
    "MA1": ma1,
    "CompoundSymmetry": compound_symmetry,
    "Unstructured": unstructured,
    "Graphical": graphical,
    "StudentT": student_t,
    "SymmetricMixture": symmetric_mixture,
    "VarianceSpline": variance_spline,
}


def with_innovations(covariance, variances, errors, model):
    """The covariance of a series once each row's innovation has its variance multiplied."""
    order = np.argsort(model.table[errors.time].to_numpy(), kind="stable")
    root = np.linalg.cholesky(covariance[..., order, :][..., order])[..., np.argsort(order), :]
    return root * variances[..., None, order] @ root.mT


def noise(model, draws, values):
    """D R D and the offset, where D holds the weights and, beside another model, the variance spline."""
    if model.prior.background:
        return with_background(noise, _variance, model, draws, values)
    if any(kind(errors) == "Kinship" for errors in model.errors):
        return related(noise, _variance, model, draws, values)
    splines_ = [errors for errors in model.errors if kind(errors) == "VarianceSpline" and len(model.errors) > 1]
    last, *student = sorted((e for e in model.errors if e not in splines_), key=lambda e: kind(e) == "StudentT")
    root = np.tile(model.weights**-0.5, (1, len(model.responses)))
    for errors in splines_:
        root = root * np.sqrt(np.diagonal(variance_spline(errors, model, draws, values)[0], axis1=1, axis2=2))
    covariance, offset = LAWS[kind(last)](last, model, draws, values)
    for errors in student:
        df = values["df"] = _degrees_of_freedom(errors.df, draws)
        weights = draws.rng.gamma(df[:, None] / 2, 2 / df[:, None], (draws.size, model.n))
        covariance = with_innovations(covariance, 1 / weights, last, model)
    return covariance * root[:, None] * root[:, :, None], offset * root
