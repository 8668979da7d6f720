"""Studies that give summary statistics, and the posterior of a few variants by enumeration."""

import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy import linalg, special, stats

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


def law(r, mismatch):
    """M and V of the robust model, as its docstring writes them."""
    mean = (1 - mismatch.shrinkage) * r + mismatch.shrinkage * np.eye(len(r))
    return mean, mismatch.inflation * (mean + mismatch.bulge * linalg.sqrtm(r).real + mismatch.noise * np.eye(len(r)))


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
