"""Each term of a formula, added to a `Given`: as columns, or integrated out into the covariance."""

from functools import partial

import numpy as np

from oracles.noise import _same_group
from oracles.splines import curvature_covariance, splines
from oracles.supports import log_shared_prior, log_support_prior
from slabfit import Gamma, Geometric, MeasurementPrior


def _separately(scales, draws):
    """A covariance with half-t standard deviations and a uniform correlation matrix."""
    sd = np.stack([scale * draws.half_t(3) for scale in scales], axis=1)
    return draws.uniform_correlation(len(scales)) * sd[:, None] * sd[:, :, None]


def _laplace_variance(rate, draws):
    """A Laplace variable is normal with an exponential variance."""
    return 2 * draws.exponential() / rate**2


def named(model, given, draws):
    for r in range(len(model.responses)):
        for name in model.formula.named:
            prior = model.term_priors.get(name)
            mean, precision = (0, 0) if prior is None else (prior.mean, prior.sd**-2)
            given.add_dense(model.coefficient(r, name), model.place(r, model.column(name)), mean, precision)


def candidates(model, given, draws):
    """The candidates, their products and their bends, each with a size of its own."""
    prior, responses = model.prior, len(model.responses)
    if not model.units:
        return
    if prior.rate == "theory":
        rate = max(1, np.sqrt(model.rows.sum()) / len(model.units))
    else:
        rate = given.values["rate"] = draws.positive(prior.rate or Gamma(2, 0.5))
    for stratum, ending in {"size": "", "pairs": "(pairs)", "curves": "(curves)"}.items():
        if not (units := [unit for unit in model.units if unit.stratum == stratum]):
            continue
        size = getattr(prior, stratum)
        counted = given.counted["size" + ending] = {}
        for r in range(responses):
            for unit in units:
                names = [name and model.coefficient(r, name) for name in unit.names]
                variance = _laplace_variance(rate, draws) * model.slab_scale[r] ** 2
                given.add_unit(names, partial(model.place, r), unit, variance)
                counted[names[0]] = 1 / responses if prior.shared else 1
        weights = [_weight(prior.weights or {}, unit.name) for unit in units]
        if prior.shared:
            given.add_support_prior(log_shared_prior(size, weights, responses))
        else:
            given.add_support_prior(log_support_prior(size, weights * responses))


def _weight(weights, name):
    sides = name.removeprefix("s(").removesuffix(")").split(":")
    return weights.get(name, np.prod([weights.get(side, 1.0) for side in sides]))


def random_effects(model, given, draws):
    for by, names in model.formula.groups:
        columns, prior = np.column_stack([model.column(name) for name in names]), model.term_priors.get(by)
        same = model.table[by].to_numpy()[:, None] == model.table[by].to_numpy()
        standard = columns
        if model.standardize:
            standard = columns - columns[model.rows].mean(axis=0) * ("Intercept" in names)
            standard[:, np.array(names) == "Intercept"] = 1
            standard = standard / np.sqrt(np.mean(standard[model.rows] ** 2, axis=0))
        for r, scale in enumerate(model.spread):
            if prior is None:
                back = np.linalg.lstsq(columns, standard)[0]
                covariance = back @ _separately([scale] * len(names), draws) @ back.T
            else:
                covariance = draws.inverse_wishart(prior.df, prior.scale, len(names))
            given.covariance[:, model.block(r), model.block(r)] += columns @ covariance @ columns.T * same
            sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
            for j, name in enumerate(names):
                given.values[model.parameter(r, f"sd({name}|{by})")] = sd[:, j]
                for k, earlier in enumerate(names[:j]):
                    correlation = covariance[:, j, k] / sd[:, j] / sd[:, k]
                    given.values[model.parameter(r, f"cor({earlier},{name}|{by})")] = correlation


def smooths(model, given, draws):
    for (name,), words in model.formula.smooths:
        z, size = model.column(name), words.get("df", min(20, max(6, model.rows.sum() // 4)))
        for r, scale in enumerate(model.spread):
            if words.get("penalty", True):
                wiggle = given.values[model.parameter(r, f"sd(s({name}))")] = scale * draws.half_t(3)
                covariance = wiggle[:, None, None] ** 2 * curvature_covariance(z, model.rows, size)
                given.add_dense(f"line {name} {r}", model.place(r, z - z[model.rows].mean()), 0, 0)
            else:
                basis = splines(z[model.rows], size, even=True)(z)
                basis -= basis[model.rows].mean(axis=0) * model.centred
                covariance = scale**2 * basis @ basis.T
            given.covariance[:, model.block(r), model.block(r)] += covariance


def measured(model, given, draws):
    """The covariates are further cells: y = slope' x + ..., w = x + error, x = regression + residual."""
    names, k = model.measured, len(model.measured)
    if not names:
        return
    priors = [model.term_priors.get(name, MeasurementPrior()) for name in names]
    spreads = [model.column(name)[model.rows].std() for name in names]
    for name, prior, spread in zip(names, priors, spreads, strict=True):
        mean, sd = (prior.slope.mean, prior.slope.sd) if prior.slope else (0, 5 * model.spread[0] / spread)
        given.values[name] = mean + sd * draws.normal()
    wishart = priors[0].covariance
    true = _separately(spreads, draws) if wishart is None else draws.inverse_wishart(wishart.df, wishart.scale, k)
    slopes = np.stack([given.values[name] for name in names], axis=1)
    loadings = np.concatenate([slopes[:, None], np.tile(np.eye(k), (draws.size, 1, 1))], axis=1)
    given.covariance += np.kron(loadings @ true @ loadings.mT, np.eye(model.n))
    for j, (name, prior) in enumerate(zip(names, priors, strict=True)):
        given.values[f"sd(true {name})"] = np.sqrt(true[:, j, j])
        _true_values(model, given, draws, name, prior, loadings[:, :, j])
    given.covariance += measurement_errors(model)


def _true_values(model, given, draws, name, prior, loading):
    def place(column):
        return np.kron(loading, column - column[model.rows].mean())

    mean, precision = (0, 0) if prior.mean is None else (prior.mean.mean, prior.mean.sd**-2)
    given.add_dense(f"true {name}", np.kron(loading, np.ones(model.n)), mean, precision)
    if next(words for names, words in model.formula.measured if name in names).get("independent"):
        return
    for other in model.formula.named[1:]:
        given.add_dense(f"true {name} {other}", place(model.column(other)), 0, 0)
    spread = model.column(name)[model.rows].std()
    _true_groups(model, given, draws, name, spread, loading)
    _true_series(model, given, draws, name, spread, loading)
    rate = given.values[f"rate of true {name}"] = draws.positive(Gamma(2, 0.5))
    for unit in (units := [unit for unit in model.units if unit.stratum == "size"]):
        names = [other and f"true {name} {other}" for other in unit.names]
        given.add_unit(names, place, unit, _laplace_variance(rate, draws) * spread**2)
    given.add_support_prior(log_support_prior(Geometric(5, max_odds=0.75), [1.0] * len(units)))


def _true_groups(model, given, draws, name, spread, loading):
    """An intercept for every grouping, the errors' included, and each random slope, with a half-t deviation each.

    A fitted group's effect is a coefficient, since a prediction does not learn it anew from the row that it predicts.
    """
    groupings = [*model.formula.groups, *((errors.by, []) for errors in model.errors if getattr(errors, "by", None))]
    for by, other in dict.fromkeys((by, other) for by, names in groupings for other in ["Intercept", *names]):
        labels, values, unit, slope = model.table[by].to_numpy(), model.column(other), 1.0, ""
        if other != "Intercept":
            values, unit, slope = values - values[model.rows].mean(), values[model.rows].std(), f":{other}"
        sd = given.values[f"sd(true {name}{slope}|{by})"] = spread * draws.half_t(3) / unit
        for number, label in enumerate(known := np.unique(labels[model.rows])):
            column = np.kron(loading, values * (labels == label))
            given.add_dense(f"effect {number} of sd(true {name}{slope}|{by})", column, 0, sd**-2)
        for label in np.setdiff1d(labels, known):
            column = np.kron(loading * sd[:, None], values * (labels == label))
            given.covariance += column[:, None] * column[:, :, None]


def _true_series(model, given, draws, name, spread, loading):
    """An autoregression over the fitted rows, as the effects of its innovations. A new row's value is independent."""
    errors = next((errors for errors in model.errors if hasattr(errors, "time")), None)
    if errors is None:
        return
    sd = given.values[f"sd(true {name}|time)"] = spread * draws.half_t(3)
    rho = given.values[f"rho(true {name})"] = 0.5 + 0.5 * draws.uniform()
    gap = model.table[model.rows].sort_values(errors.time).groupby(errors.by)[errors.time].diff().median()
    time = model.table[errors.time].to_numpy()
    related = _same_group(errors.by, model) & np.outer(model.rows, model.rows) | np.eye(model.n, dtype=bool)
    root = sd[:, None, None] * np.linalg.cholesky(rho[:, None, None] ** (np.abs(time[:, None] - time) / gap) * related)
    for row, is_fitted in enumerate(model.rows):
        column = (loading[:, :, None] * root[:, None, :, row]).reshape(draws.size, -1)
        if is_fitted:
            given.add_dense(f"effect {row + 1} of the series of {name}", column, 0, 1)
        else:
            given.covariance += column[:, None] * column[:, :, None]


def measurement_errors(model):
    """Their covariance, over all cells."""
    covariance = np.zeros((model.observed.size,) * 2)
    for names, words in model.formula.measured:
        cells = slice(*(model.n * (1 + model.measured.index(names[0]) + end) for end in (0, len(names))))
        if "cov" in words:
            covariance[cells, cells] = np.kron(words["cov"], np.eye(model.n))
        else:
            sd = model.column(words["sd"]) if isinstance(words["sd"], str) else words["sd"]
            covariance[cells, cells] = sd**2 * np.eye(model.n)
    return covariance


TERMS = (named, candidates, random_effects, smooths, measured)
