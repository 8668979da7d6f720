"""Hidden pairs.

300 rows and 2,000 to 50,000 independent candidates, but for two whose correlation is 0.8, 0.9, 0.95, 0.99, 0.999 or
0.9999. The response follows their difference, so neither stands out alone. Its size is drawn so that the pair's odds
against the empty model, integrated directly, lie between 30 and 100,000: likely, and as hard to see as that allows. A
pair is missed if a member's probability is below one half. The release is commit a13c977.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.fitting import Problem, in_parallel, in_release
from benchmarks.rows import Row, figure, tally
from benchmarks.settings import Settings
from benchmarks.workloads import independent, standardize
from slabfit.base.arrays import Floats

CORRELATIONS, WIDTHS = (0.8, 0.9, 0.95, 0.99, 0.999, 0.9999), (2_000, 5_000, 10_000, 20_000, 50_000)
ODDS = 30, 1e5


def _log_odds(pair: Floats, y: Floats, p: int, rng: np.random.Generator) -> float:
    """Under the default priors, with the rate integrated out, on a grid of the variance."""
    x, y, n = standardize(pair), (y - y.mean()) / y.std(), len(y)
    fitted, (squares,), *_ = np.linalg.lstsq(x, y)
    variance, root = np.geomspace(0.02, 2, 200), np.linalg.cholesky(np.linalg.inv(x.T @ x))
    prior = stats.gamma.logpdf(variance, 2, scale=0.5) + (1 - (n - 1) / 2) * np.log(variance)
    theta = fitted + np.sqrt(variance)[:, None, None] * (rng.standard_normal((200, 2)) @ root.T)
    slab = np.mean(6 * 0.5**2 / 4 / (0.5 + np.abs(theta).sum(axis=2)) ** 4, axis=1)
    both = prior - squares / (2 * variance) + np.log(slab * 2 * np.pi * variance * root.diagonal().prod())
    size = np.log((5 / 6) ** 2 / special.comb(p, 2))
    return size + special.logsumexp(both) - special.logsumexp(prior - n / (2 * variance))


def _trial(k: int, settings: Settings) -> dict:
    rng, r = np.random.default_rng(k), CORRELATIONS[k % len(CORRELATIONS)]
    n, p = settings.shape(300, WIDTHS[k % len(WIDTHS)])
    x, pair = independent(rng, n, p), rng.choice(p, 2, replace=False)
    x[:, pair[1]] = r * x[:, pair[0]] + np.sqrt(1 - r**2) * x[:, pair[1]]
    gap = x[:, pair] @ [1, -1] / np.sqrt(2 * (1 - r))
    responses = (rng.uniform(0.2, 1) * gap + rng.standard_normal(n) for _ in range(10_000))
    y = next(y for y in responses if np.log(ODDS[0]) < _log_odds(x[:, pair], y, p, rng) < np.log(ODDS[1]))
    fit = Problem.plain(x, y).fit(settings)
    return {"lower": fit.pip.iloc[pair].min(), "converged": fit.converged}


def run(settings: Settings) -> list[Row]:
    jobs = [(k, settings) for k in range(settings.repeats(100))]
    ours, released = (pd.DataFrame(runner(_trial, jobs)) for runner in (in_parallel, in_release))
    return [
        figure("Data sets", len(ours)),
        figure("Missed and called converged", (ours["converged"] & (ours["lower"] < 0.5)).sum(), high=0),
        figure("Share converged", ours["converged"].mean(), low=0.95),
        figure("The lowest probability of a member", ours["lower"].min()),
        figure("The release: missed and called converged", (released["converged"] & (released["lower"] < 0.5)).sum()),
        figure("The release: converged", tally(released["converged"])),
    ]
