"""The inclusion probabilities of a few groups on many rows, for a Gaussian or a binary response.

Each draw takes the rate and the slab variances from their prior, and sums over every support under a quadratic
likelihood. For a binary response that is the expansion at the mode, and one draw of the coefficients corrects it.
"""

import numpy as np
import pandas as pd
from scipy import special

from oracles.posterior import Sample
from oracles.supports import every_support, log_evidence, log_support_prior


def group_posterior(table, y, groups, law, size, variance, rng):
    """`groups` is a Series by column. `variance` draws that of the errors over y's, or is `None` if y is binary."""
    names, n = groups.unique(), len(y)
    parts = [np.linalg.qr((own := table[groups.index[groups == name]]) - own.mean())[0] for name in names]
    widths, x = (
        np.array([part.shape[1] for part in parts]),
        np.column_stack([np.ones(n), np.sqrt(n) * np.hstack(parts)]),
    )
    rate = rng.gamma(2, 2, (size, 1))
    precision = (widths * rate**2 / (2 * rng.standard_exponential((size, len(names))))).repeat(widths, axis=1)
    precision = np.pad(precision, ((0, 0), (1, 0)))
    if variance is None:
        working, weights, sigma2 = *_expansion(x, y), np.ones(size)
    else:
        working, weights, sigma2 = y / y.std(), np.ones(n), variance(size)
    both = np.column_stack([x, working])
    gram, supports = (both.T * weights) @ both / sigma2[:, None, None], every_support(len(names))
    log_joint = log_evidence(gram, precision, 1, widths).T + log_support_prior(law, np.ones(len(names)))
    log_weight = special.logsumexp(log_joint, axis=1) - n / 2 * np.log(sigma2)
    inclusion = special.softmax(log_joint, axis=1) @ supports
    if variance is None:
        inclusion = supports[(log_joint + rng.gumbel(size=log_joint.shape)).argmax(axis=1)]
        kept = np.pad(inclusion.repeat(widths, axis=1), ((0, 0), (1, 0)), constant_values=True)
        full = gram[:, :-1, :-1] * kept[:, None] * kept[:, :, None] + precision[:, None] * np.eye(x.shape[1])
        pull = gram[:, :-1, -1] * kept + np.matvec(np.linalg.cholesky(full), rng.standard_normal(kept.shape))
        eta = (np.linalg.solve(full, pull[:, :, None])[:, :, 0] * kept) @ x.T
        log_weight += np.sum(y * eta - np.logaddexp(0, eta) + weights * (working - eta) ** 2 / 2, axis=1)
    return Sample(
        special.softmax(log_weight), pd.DataFrame({"rate": rate[:, 0]}), pd.DataFrame(inclusion * 1.0, columns=names)
    )


def _expansion(x, y):
    """The working response and its weights, at the mode under a ridge."""
    theta = np.zeros(x.shape[1])
    for _ in range(20):
        mean = special.expit(x @ theta)
        weights = mean * (1 - mean)
        working = x @ theta + (y - mean) / weights
        theta = np.linalg.solve(
            (x.T * weights) @ x + 20 * np.diag(np.arange(len(theta)) > 0), x.T @ (weights * working)
        )
    return working, weights
