"""Every support, with its prior and its evidence. Bit j of a support's number says whether j is in."""

from itertools import islice

import numpy as np
from scipy import special, stats

from oracles.draws import kind


def every_support(p):
    return (np.arange(2**p)[:, None] >> np.arange(p)) % 2 == 1


def _geometric(size, p):
    """Each set of s + 1 is at most `max_odds` times as likely as each set of s."""
    ratios = np.full(p, size.mean / (1 + size.mean))
    if size.max_odds:
        sets = special.comb(p, np.arange(p + 1))
        ratios = np.minimum(ratios, size.max_odds * sets[1:] / sets[:-1])
    return np.append(0, np.cumsum(np.log(ratios)))


def log_size_prior(size, p):
    """The log probability of each size from 0 to p."""
    s = np.arange(p + 1)
    log_mass = {
        "Geometric": lambda: _geometric(size, p),
        "Complexity": lambda: -size.a * s * np.log(max(p, 1)),
        "BetaBinomial": lambda: stats.betabinom.logpmf(s, p, size.a, size.b),
        "Bernoulli": lambda: stats.binom.logpmf(s, p, size.q),
    }[kind(size)]()
    return log_mass - special.logsumexp(log_mass)


def log_support_prior(size, weights):
    """A size, then a set of that size in proportion to the product of its weights."""
    supports = every_support(len(weights))
    sizes = supports.sum(axis=1)
    product = np.where(supports, weights, 1.0).prod(axis=1)
    return log_size_prior(size, len(weights))[sizes] + np.log(product / np.bincount(sizes, product)[sizes])


def log_shared_prior(size, weights, responses):
    """The prior over (response, column) pairs that takes a column for every response or for none."""
    p = len(weights)
    log_prior = np.full(2 ** (p * responses), -np.inf)
    log_prior[np.arange(2**p) * sum(2 ** (p * r) for r in range(responses))] = log_support_prior(size, weights)
    return log_prior


def log_evidence(gram, precision, always, widths):
    """The log marginal likelihood of every support, (supports, draws), but for the noise's determinant.

    `gram` is `[X y]' inv(noise) [X y]`, (draws, K + 1, K + 1). Coefficient j is normal about zero with
    `precision[:, j]`, where zero is flat; the first `always` are in every model, and the rest enter in runs of
    `widths`. Integrating one out takes a Schur complement, and leaving it out deletes its row and column.
    """
    gram = np.moveaxis(gram, 0, -1)[None]
    log_factor = np.zeros((1, len(precision)))
    priors = iter(precision.T)
    for j, width in enumerate([1] * always + list(widths)):
        without, within, log_within = gram[:, width:, width:], gram, log_factor
        for prior in islice(priors, width):
            pivot = within[:, 0, 0] + prior
            within = within[:, 1:, 1:] - within[:, 1:, :1] * (within[:, :1, 1:] / pivot[:, None, None])
            log_within = log_within + np.log(np.where(prior > 0, prior, 1) / pivot) / 2
        if j < always:
            gram, log_factor = within, log_within
        else:
            gram, log_factor = np.concatenate([without, within]), np.concatenate([log_factor, log_within])
    return log_factor - gram[:, 0, 0] / 2
