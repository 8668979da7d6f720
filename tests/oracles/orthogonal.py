"""Exact answers for any number of candidates, if they are orthogonal and the variance and rate are known.

An estimate z of a coefficient is normal about it with variance 1.
"""

import numpy as np
from scipy import integrate, special, stats

from oracles.supports import log_size_prior


def bayes_factor(z, rate, copies=1):
    """For the sum of `copies` Laplace coefficients, which is normal with a gamma variance, against zero."""
    variance = np.geomspace(1e-9, 1e4, 4000)
    density = stats.gamma.pdf(variance, copies, scale=2 / rate**2) * stats.norm.pdf(z, 0, np.sqrt(1 + variance))
    return integrate.trapezoid(density * variance, np.log(variance)) / stats.norm.pdf(z)


def _log_symmetric(values, counts):
    """The log of the sum, over sets of each size, of the product of the members' values."""
    total = np.zeros(1)
    for value in np.repeat(np.log(values), counts):
        total = np.logaddexp(np.append(total, -np.inf), np.append(-np.inf, total + value))
    return total


def inclusion(z, counts, weights, size, rate):
    """By class, where `counts` candidates share an estimate and a prior weight."""
    odds = np.array([bayes_factor(one, rate) for one in z]) * weights
    log_prior = log_size_prior(size, sum(counts)) - _log_symmetric(weights, counts)
    log_total = special.logsumexp(log_prior + _log_symmetric(odds, counts))
    others = [_log_symmetric(odds, counts - less) for less in np.eye(len(z), dtype=int)]
    return odds * np.exp(special.logsumexp(log_prior[1:] + np.array(others), axis=1) - log_total)


def copies_in(z, copies, chance, rate, most=30):
    """The law of how many identical copies of one column are in, each with prior probability `chance`."""
    factors = [1, *(bayes_factor(z, rate, count) for count in range(1, most))]
    mass = stats.binom.pmf(np.arange(most), copies, chance) * factors
    return mass / mass.sum()
