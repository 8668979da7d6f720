"""Studies that give summary statistics, and the posterior of a few variants by enumeration."""

import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy import special, stats

from oracles.supports import every_support, log_support_prior


def linked(n, p, rng, keep=0.9):
    """(n, p) genotypes: along each of two haplotypes, an allele copies the last with the chance `keep`."""
    alleles = rng.random((2, n, p)) < 0.4
    for j in range(1, p):
        alleles[:, :, j] = np.where(rng.random((2, n)) < keep, alleles[:, :, j - 1], alleles[:, :, j])
    return alleles.sum(axis=0).astype(float)


def associations(calls, y):
    """A least-squares line for each variant, as a table with the variants of `write_panel`."""
    n, p = calls.shape
    x, y = calls - calls.mean(axis=0), y - y.mean()
    beta = y @ x / np.sum(x**2, axis=0)
    se = np.sqrt(np.sum((y[:, None] - x * beta) ** 2, axis=0) / (n - 2) / np.sum(x**2, axis=0))
    sites = {"SNP": [f"rs{j}" for j in range(p)], "CHR": 1, "BP": 1000 * np.arange(1, p + 1), "A1": "A", "A2": "G"}
    return pd.DataFrame(sites | {"BETA": beta, "SE": se, "N": n})


def write_panel(path, calls, **changes):
    p = calls.shape[1]
    fields = {"sid": [f"rs{j}" for j in range(p)], "chromosome": ["1"] * p, "bp_position": 1000 * np.arange(1, p + 1)}
    to_bed(path, calls, properties=fields | {"allele_1": ["A"] * p, "allele_2": ["G"] * p} | changes)
    return path


def draw_panel_prior(count, r, n, sizes, known, rng, size, rate):
    """Draws of all that the default model has, as the manual writes it, with the coefficients as their variances.

    `known` has what the prior takes from the data: the `strongest` and the `largest` z-score, the `panel`'s size, and
    the `suspects` with their `weights`. Returns a dict of arrays, whose first axis counts the draws.
    """
    p, signal = len(r), known["strongest"] ** 2
    centre = np.log(known["panel"])
    grid = np.linspace(centre - 5, centre, 4001)
    chance = special.softmax(
        -((grid - centre) ** 2) / 8 - np.minimum(grid - min(centre, np.log(500)), 0) ** 2 / (2 * 0.7**2)
    )
    a = 1 - signal / n + signal / np.exp(rng.choice(grid, count, p=chance))
    uneven = np.abs(n / sizes - 1)
    g, c = rng.exponential(0.1, count), rng.exponential(0.1, count) + (0.01 if uneven.any() else 0.001)
    s = rng.random(count) * np.minimum(c / (1 + c), 0.01)
    tau = rng.gamma(0.5, (0.08**-2 + p / (0.05 * n)) ** -0.5 / 0.5, count)

    unexplained = 1 / np.diag(np.linalg.inv(r + 0.1 * np.eye(p))) - 0.1
    unique = 0.2 + 0.8 * unexplained / unexplained.mean()
    spread = np.sqrt(unique + uneven / (0.01 * (1 + known["largest"] ** 2 / known["panel"])))
    scaled = r / np.outer(spread, spread)
    values, vectors = np.linalg.eigh(scaled)
    values = np.where(values > 1e-9, values, 0)
    along = np.diag(vectors.T @ np.diag(spread**2) @ vectors)
    parts = [scaled, vectors * np.sqrt(values) @ vectors.T, np.eye(p), vectors * (along * values**2) @ vectors.T]
    noise = np.einsum("kd,kij->dij", [a, a * g, a * c, tau**2], parts) * np.outer(spread, spread)

    def members(law, weights):
        return rng.choice(every_support(len(weights)), count, p=np.exp(log_support_prior(law, weights)))

    rates = rng.gamma(rate.shape, 1 / rate.rate, count)
    effects = members(size, np.ones(p)) * n * rng.exponential(2 / rates[:, None] ** 2, (count, p))
    narrowed = effects / (1 + effects / (2 * known["largest"]) ** 2)
    outliers = np.zeros((count, p))
    inside = members(known["outliers"], known["weights"])
    outliers[:, known["suspects"]] = inside * rng.exponential(2 * (known["largest"] / 2) ** 2, inside.shape)
    return {
        "mean": r + np.outer(s, unique)[:, None] * (np.eye(p) - r),
        "noise": noise,
        "effects": narrowed,
        "outliers": outliers,
        "log weight": -np.log1p(effects / (2 * known["largest"]) ** 2).sum(axis=1) / 2,
        "tau": tau,
        "rate": rates,
        "inflation": a,
        "shrinkage": s,
    }


def weigh_panel_prior(prior, z):
    """Each draw's posterior weight, and the inverse of z's covariance times z."""
    covariance = prior["noise"] + prior["mean"] * prior["effects"][:, None] @ prior["mean"].swapaxes(1, 2)
    covariance += prior["outliers"][:, None] * np.eye(len(z))
    white = np.linalg.solve(covariance, z[:, None])[..., 0]
    return special.softmax(prior["log weight"] - (np.linalg.slogdet(covariance)[1] + white @ z) / 2), white


def enumerate_posterior(log_likelihood, xx, xy, size, weights, rate, rng, draws=4000):
    """Each column's probability and mean under a Laplace slab. `xx` and `xy` only place the importance samples."""
    supports = every_support(len(xy))
    evidence, means = np.zeros(len(supports)), np.zeros(supports.shape)
    for number, inside in enumerate(supports):
        theta, log_weight = np.zeros((draws, len(xy))), np.zeros(draws)
        if count := inside.sum():
            spread = np.linalg.inv(xx[np.ix_(inside, inside)] + rate**2 / 2 * np.eye(count))
            proposal = stats.multivariate_t(spread @ xy[inside], spread, df=8, seed=rng)
            theta[:, inside] = values = proposal.rvs(draws).reshape(draws, count)
            log_weight = stats.laplace.logpdf(values, scale=1 / rate).sum(axis=1) - proposal.logpdf(values)
        log_weight = log_weight + log_likelihood(theta)
        evidence[number], means[number] = special.logsumexp(log_weight), special.softmax(log_weight) @ theta
    chance = special.softmax(evidence + log_support_prior(size, weights))
    return chance @ supports, chance @ means
