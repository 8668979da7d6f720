"""Fine-mapping binary traits.

100 traits on the real genotypes of `n3finemapping` (574 people, 1,001 variants). Each has one to three effects on
random variants, whose linear predictor has a standard deviation of 0.7, 1 or 1.5 about a log odds of 0 or -1.5.
`susie()` fits the 0/1 response as it is. Power is the share of the effects that are in a credible set; the second
measure is that of [the Gaussian benchmark](#finemapping).

The last row has 40 data sets of 5,000 people, 50 of them cases at random, and 300 variants of frequency 0.001 to
0.01 that have no effect.
"""

import numpy as np
from scipy.special import expit

from benchmarks import datasets
from benchmarks.cases.finemapping import mapped_by_slabfit, mapped_by_susie, scores
from benchmarks.fitting import Problem
from benchmarks.rows import NO_TARGET, Row, at_least, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import standardize
from slabfit.base.arrays import Floats

PEERS = ("susieR",)


def _simulate(x: Floats, k: int) -> tuple[Floats, np.ndarray]:
    rng = np.random.default_rng(k)
    support = rng.choice(x.shape[1], 1 + k % 3, replace=False)
    eta = standardize(x[:, support]) @ rng.standard_normal(len(support))
    eta = eta / eta.std() * (0.7, 1.0, 1.5)[k // 3 % 3] - 1.5 * (k % 2)
    return 1.0 * rng.binomial(1, expit(eta)), np.isin(np.arange(x.shape[1]), support)


def _rare_null(settings: Settings) -> Row:
    found, converged = [], []
    for seed in range(settings.repeats(40)):
        rng, (n, p) = np.random.default_rng(seed), (500, 30) if settings.quick else (5000, 300)
        x = rng.binomial(2, rng.uniform(0.001, 0.01, p), (n, p)).astype(np.int8)
        fit = Problem.plain(x, 1 * (rng.permutation(n) < n // 100)).fit(settings)
        found.append(len(fit.credible_sets()) > 0)
        converged.append(fit.converged)
    row = {"Data": "Rare null variants", "Converged": tally(converged), "With a credible set": tally(found)}
    return row | target("≤ 10%", all(converged) and np.mean(found) <= 0.1)


def run(settings: Settings) -> list[Row]:
    x, _ = datasets.regression("n3finemapping", settings)
    traits, truth = map(np.array, zip(*(_simulate(x, k) for k in range(settings.repeats(100))), strict=True))
    ours = [mapped_by_slabfit(x, y, settings) for y in traits]
    a, b = scores(ours, truth), scores(mapped_by_susie(x, traits), truth)
    power, covered = "Share of the effects in a set", "Their coverage"
    targets = {power: target("≥ susieR's", a[power] >= b[power]), covered: at_least(a[covered], 0.93)}
    converged = tally([mapping.converged for mapping in ours])
    return [
        {"Figure": "Traits converged", "slabfit": converged, "susieR": None} | NO_TARGET,
        *({"Figure": key, "slabfit": a[key], "susieR": b[key]} | targets.get(key, NO_TARGET) for key in a),
        _rare_null(settings),
    ]
