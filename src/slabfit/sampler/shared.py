"""The down-up sampler for a prior that selects a column for all R responses at once.

The Laplace Bayes factor has no closed form for R coefficients, so every column of the working set carries
slab variances tau: a member's from their conditional, any other's from their prior. Given them all, the Bayes
factors are Gaussian, and the step is that of `kernels.support` with R x R blocks for its scalars.
"""

import numpy as np

from slabfit.arrays import Floats
from slabfit.kernels.special import draw_slab_precision
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import Gram
from slabfit.sampler.slab import Slab


class _Conditional:
    """C, A, mu, b and the diagonal blocks d for one support, and the weights of its bases."""

    def __init__(self, gram: Gram, precision: Floats, log_tilt: Floats, members: list[int]) -> None:
        m, width = precision.shape
        self.members, self.precision, self.log_tilt = members, precision, log_tilt
        self.index = (np.array(members, dtype=np.int64)[:, None] * width + np.arange(width)).ravel()
        rows = gram.xx[self.index]
        self.c = np.linalg.inv(rows[:, self.index] + np.diag(precision.ravel()[self.index]))
        self.mu = self.c @ gram.xy[self.index]
        self.a = (self.c @ rows).reshape(-1, m, width).transpose(1, 0, 2)
        self.b = (gram.xy - self.mu @ rows).reshape(m, width)
        own = gram.xx.reshape(m, width, m, width)[np.arange(m), :, np.arange(m)]
        self.d = own - rows.reshape(-1, m, width).transpose(1, 2, 0) @ self.a
        self.d[:, np.arange(width), np.arange(width)] += precision
        self._known: dict[int, Floats] = {}

    def probabilities(self, drop: int, stay: float, log_ratio: Floats) -> Floats:
        """P(B + k | B) for each k, then P(B | B), where B leaves out member number `drop`, if not negative."""
        if drop not in self._known:
            b, d, base = self.b, self.d, list(self.members)
            if drop >= 0:
                own = slice(drop * b.shape[1], (drop + 1) * b.shape[1])
                gain = self.a[:, own].transpose(0, 2, 1) @ np.linalg.inv(self.c[own, own])
                b, d = b + gain @ self.mu[own], d + gain @ self.a[:, own]
                del base[drop]
            fit = np.sum(b * np.linalg.solve(d, b[:, :, None])[:, :, 0], axis=1)
            log_factor = (fit + np.log(self.precision).sum(axis=1) - np.linalg.slogdet(d)[1]) / 2
            log_weight = log_factor + self.log_tilt + log_ratio[len(base)] - np.log(stay + len(base) + 1)
            log_weight[base] = -np.inf
            log_weight = np.append(log_weight, np.log(stay / (stay + len(base))))
            weight = np.exp(log_weight - log_weight.max())
            self._known[drop] = weight / weight.sum()
        return self._known[drop]


def sweep_shared(
    gram: Gram,
    slab: Slab,
    tilt: Floats,
    plan: Plan,
    theta: Floats,
    scales: Floats,
    pip: Floats,
    theta_draws: Floats,
    scale_draws: Floats,
    rng: np.random.Generator,
) -> None:
    """As `kernels.support.sweep`, at unit variance, with each column's coefficients side by side."""
    m, stay, log_ratio, log_tilt = len(tilt), plan.stay, slab.log_ratio(len(tilt)), np.log(tilt)
    for iteration in range(len(theta_draws)):
        inside = theta.nonzero()[0]
        if slab.learns_rate:
            shape, rate = slab.rate_prior + np.array([len(inside), np.abs(theta).sum()])
            scales[0] = max(rng.standard_gamma(shape) / rate, 1e-100)
        precision = scales[0] ** 2 / (2 * rng.standard_exponential(len(theta)))
        precision[inside] = [draw_slab_precision(value, scales[0], rng) for value in theta[inside]]
        precision = precision.reshape(m, slab.width)
        state = _Conditional(gram, precision, log_tilt, np.unique(inside // slab.width).tolist())
        for _ in range(plan.steps):
            pick = rng.random() * (stay + len(state.members))
            drop = int(pick) if pick < len(state.members) else -1
            running = np.cumsum(state.probabilities(drop, stay, log_ratio))
            chosen = int(np.searchsorted(running, rng.random() * running[-1], side="right"))
            members = [k for j, k in enumerate(state.members) if j != drop] + [chosen] * (chosen < m)
            if set(members) != set(state.members):
                state = _Conditional(gram, precision, log_tilt, members)
        size = len(state.members)
        pip[iteration] = 0.0
        for drop in range(-1, size):
            share = 1.0 if drop >= 0 else stay * (stay + size + 1) / (stay + size)
            pip[iteration] += share * state.probabilities(drop, stay, log_ratio)[:m]
        theta[:] = 0.0
        root = np.linalg.cholesky((state.c + state.c.T) / 2)
        theta[state.index] = state.mu + root @ rng.standard_normal(len(state.index))
        theta_draws[iteration], scale_draws[iteration] = theta, scales
