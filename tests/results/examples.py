"""A table with everything in it, short fits of it, and their parameters as dense matrices."""

from functools import cache

import numpy as np
import pandas as pd
from proofs.harness import fit

import slabfit as sf

CANDIDATES = ["x0", "x1", "x2", "x3"]
AR1 = sf.AR1("t", "g")
MODELS = {
    "normal": ("y ~ . + C(arm)", {}),
    "weights": ("y ~ .", {"weights": "wt"}),
    "no candidates": ("y ~ z", {"candidates": None}),
    "ar1": ("y ~ .", {"errors": AR1, "weights": "wt"}),
    "ma1": ("y ~ .", {"errors": sf.MA1("t", "g")}),
    "compound": ("y ~ .", {"errors": sf.CompoundSymmetry("g")}),
    "long": ("y ~ .", {"errors": sf.Unstructured("t", "g")}),
    "random": ("y ~ . + t + (1 + t | g)", {}),
    "random with ar1": ("y ~ . + (1 | g)", {"errors": AR1}),
    "smooth": ("y ~ . + s(z)", {}),
    "spline": ("y ~ .", {"errors": [sf.VarianceSpline("z", df=4), AR1]}),
    "student": ("y ~ . + (1 | g)", {"errors": sf.StudentT()}),
    "mixture": ("y ~ .", {"errors": sf.SymmetricMixture(), "weights": "wt"}),
    "me": ("y ~ . + me(w, sd=0.5)", {}),
    "responses": ("y + y2 + y3 ~ . + (1 | g)", {"weights": "wt"}),
    "graphical": ("y + y2 + y3 ~ .", {"errors": sf.Graphical()}),
}


@cache
def _table():
    rng, n = np.random.default_rng(0), 100
    table = pd.DataFrame(rng.standard_normal((n, 4)), columns=CANDIDATES)
    table = table.assign(g=np.arange(n) // 5, t=np.arange(n) % 5, z=rng.uniform(0, 3, n))
    table = table.assign(wt=rng.uniform(0.5, 3, n), arm=np.where(table["g"] % 2, "drug", "placebo"))
    shocks = rng.standard_normal(n + 1)
    error = shocks[1:] + 0.7 * shocks[:-1] + rng.standard_normal(20)[table["g"]]
    table["w"] = table["x1"] + rng.standard_normal(n)
    table["y"] = 2 * table["x0"] + 0.5 * table["w"] + error
    table["y2"] = 2 * table["x2"] + error + 0.5 * rng.standard_normal(n)
    table["y3"] = rng.standard_normal(n)
    table.loc[::7, "y2"] = np.nan
    return table.set_axis([f"r{i}" for i in range(n)])


def training():
    """Groups 0 to 15, less some rows in the middle and at the end."""
    return _table().iloc[:80].drop(["r2", "r9", "r13", "r14"])


def new_rows():
    """Those rows, then four whole new groups."""
    return _table().drop(training().index)


def short_fit(formula, table, **options):
    return fit(formula, table, **({"chains": 2, "draws": 40} | options))


@cache
def fitted(name):
    formula, options = MODELS[name]
    return short_fit(formula, training(), **({"candidates": CANDIDATES} | options))


def dense_law(name, table):
    """For each draw, the mean and covariance of the table's cells, response after response."""
    result, formula = fitted(name), MODELS[name][0]
    posterior, n = result.posterior, len(table)
    theta, responses = posterior.theta.toarray(), len(result.design.responses)
    g, t = table["g"].to_numpy(), table["t"].to_numpy()
    same, lag = g[:, None] == g, np.abs(t[:, None] - t)
    root = table["wt"].to_numpy() ** -0.5 if result.options.weights else np.ones(n)
    z = np.column_stack([np.ones(n), t])[:, : posterior.named.shape[2]]
    for d, noise in enumerate(pd.DataFrame(posterior.nuisance).to_dict("records")):
        mean = theta[d].reshape(responses, 4) @ table[CANDIDATES].to_numpy().T + posterior.named[d] @ z.T
        scale = root * np.sqrt(posterior.noise.scales[0].curve(table["z"], [d])[0]) if name == "spline" else root
        errors = _errors(name, noise, posterior.noise.law, d, same, lag, t)
        covariance = errors * np.outer(np.tile(scale, responses), np.tile(scale, responses))
        for r in range(responses * ("|" in formula)):
            term, own = posterior.terms[1], slice(r * n, (r + 1) * n)
            mean[r] += np.sum(term.by_level()[d, r, np.minimum(g, 15)] * z, axis=1) * (g < 16)
            covariance[own, own] += z @ term.covariance()[d, r] @ z.T * same * (g >= 16)
        yield mean.ravel(), covariance


def _errors(name, noise, draws, d, same, lag, t):
    identity = np.eye(len(t))
    if name in ("responses", "graphical"):
        return np.kron(draws.covariance[d], identity)
    if name == "long":
        return draws.covariance[d][np.ix_(t, t)] * same
    rho = noise.get("rho", 0.0)
    shapes = {"ma1": identity + rho * (lag == 1), "compound": identity + rho * (lag > 0)}
    return noise["sigma2"] * same * shapes.get(name, rho**lag)
