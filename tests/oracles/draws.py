"""Draws from the priors, each a function of standard normal variables.

The normal variables can be shifted and narrowed towards the posterior, which makes the draws an importance
sample. A share always comes from the prior itself, so that the weights are bounded.
"""

import numpy as np
from scipy import special, stats

PRIOR_SHARE = 0.15


def kind(value):
    return type(value).__name__


class Draws:
    """`size` draws at once. The k-th normal variable has mean `centre[k]` and deviation `spread[k]`."""

    def __init__(self, rng, size, centre=(), spread=()):
        self.rng, self.size, self.centre, self.spread = rng, size, centre, spread
        self.from_prior = rng.random(size) < PRIOR_SHARE
        self.valid = np.ones(size, dtype=bool)
        self.used = []

    def log_weight(self):
        """Prior density over proposal density, and zero where the prior rejects the draw."""
        log_ratio = np.zeros(self.size)
        for z, centre, spread in zip(self.used, self.centre, self.spread, strict=False):
            log_ratio += (z**2 - ((z - centre) / spread) ** 2) / 2 - np.log(spread)
        mixture = np.logaddexp(np.log(PRIOR_SHARE), np.log1p(-PRIOR_SHARE) + log_ratio)
        return np.where(self.valid, -mixture, -np.inf)

    def normal(self):
        z, k = self.rng.standard_normal(self.size), len(self.used)
        if k < len(self.centre):
            z = np.where(self.from_prior, z, self.centre[k] + self.spread[k] * z)
        self.used.append(z)
        return z

    def uniform(self):
        return special.ndtr(self.normal()).clip(1e-12, 1 - 1e-12)

    def exponential(self):
        return -np.log1p(-self.uniform())

    def gamma(self, shape, rate):
        return special.gammaincinv(shape, self.uniform()) / rate

    def half_t(self, df):
        return special.stdtrit(df, (1 + self.uniform()) / 2)

    def tabulated(self, grid, density):
        mass = np.concatenate([[0], np.cumsum((density[1:] + density[:-1]) * np.diff(grid))])
        return np.interp(self.uniform() * mass[-1], mass, grid)

    def positive(self, prior, below=None):
        """From a known number, `Gamma`, `InverseGamma` or `InverseGaussian`, perhaps truncated."""
        if kind(prior) == "Gamma":
            law = stats.gamma(prior.shape, scale=1 / prior.rate)
        elif kind(prior) == "InverseGamma":
            law = stats.invgamma(prior.shape, scale=prior.scale)
        elif kind(prior) == "InverseGaussian":
            grid = prior.mean * np.geomspace(1e-4, 1e3, 20_000)
            return self.tabulated(grid, stats.invgauss.pdf(grid, prior.mean / prior.shape, scale=prior.shape))
        else:
            return np.full(self.size, float(prior))
        return law.ppf(self.uniform() * (1 if below is None else law.cdf(below)))

    def correlation(self, prior, valid, papers):
        """From a known number, `Uniform`, `BoundaryDecay` on the paper's range, or flat on the valid one."""
        if kind(prior) == "BoundaryDecay":
            low, high = papers
            grid = np.linspace(low, high, 20_001)[1:-1]
            log_density = -1 / ((grid - low) ** prior.c1 * (high - grid) ** prior.c2)
            return self.tabulated(grid, np.exp(log_density - log_density.max()))
        if prior is not None and kind(prior) != "Uniform":
            return np.full(self.size, float(prior))
        low, high = valid if prior is None else (prior.low, prior.high)
        return low + (high - low) * self.uniform()

    def inverse_wishart(self, df, scale, k):
        """By Bartlett's decomposition of the inverse."""
        root = np.zeros((self.size, k, k))
        for i in range(k):
            root[:, i, i] = np.sqrt(self.gamma((df - i) / 2, 0.5))
            for j in range(i):
                root[:, i, j] = self.normal()
        scale = scale * np.eye(k) if np.ndim(scale) == 0 else np.array(scale)
        root = np.linalg.cholesky(np.linalg.inv(scale)) @ root
        return np.linalg.inv(root @ root.mT)

    def uniform_correlation(self, k):
        """A flat density over correlation matrices: flat over the entries, rejecting the indefinite."""
        matrix = np.tile(np.eye(k), (self.size, 1, 1))
        for i, j in zip(*np.triu_indices(k, 1), strict=True):
            matrix[:, i, j] = matrix[:, j, i] = 2 * self.uniform() - 1
        return self.definite(matrix)

    def definite(self, matrix):
        """Reject the draws whose matrix is not positive definite, and give them a harmless one."""
        definite = np.linalg.eigvalsh(matrix)[:, 0] > 1e-9
        self.valid &= definite
        return np.where(definite[:, None, None], matrix, np.eye(matrix.shape[1]))
