"""Sampling cost for binomial and negative-binomial responses.

Cost is as [for Gaussian responses](#cost): CPU seconds times the summed variance of the inclusion probabilities
between seeds, eight of them times `--share`. The responses are those of [the speed benchmark](#family_speed) on
W2. Both samplers have the prior `Bernoulli(10 / p)` and their own default slabs. slabfit runs to convergence.
millipede makes 1,500 iterations on subsets of 5% of the candidates, a fifth of them warm-up. Its runs are short,
so its cost is rough. Its wider slab gives it a smaller model.
"""

import numpy as np

import slabfit as sf
from benchmarks import peers
from benchmarks.outcomes import cpu_timed, responses
from benchmarks.rows import Row, target
from benchmarks.settings import Settings

PEERS = ("millipede",)
ITERATIONS = 1500


def _summarise(name: str, runs: list[tuple]) -> Row:
    pips, cpu = map(np.array, zip(*runs, strict=True))
    cost = cpu.mean() * pips.var(axis=0, ddof=1).sum()
    return {f"{name}: CPU (s)": cpu.mean(), f"{name}: size": pips.sum(axis=1).mean(), f"{name}: cost": cost}


def run(settings: Settings) -> list[Row]:
    problems, seeds, rows = responses(settings.workload("W2")), range(1, settings.repeats(8) + 1), []
    for family in ("binomial", "negative-binomial"):
        x, y = problems[family].candidates, problems[family].table["y"]
        prior = sf.SpikeSlab(size=sf.Bernoulli(10 / x.shape[1]))
        ours = [cpu_timed(problems[family], settings, family=family, prior=prior, seed=seed) for seed in seeds]
        with peers.start("millipede for counts", x, y, threads=1) as peer:
            theirs = [peer.ask(50 if settings.quick else ITERATIONS, seed, int(family == "binomial")) for seed in seeds]
        row = {"Family": family} | _summarise("slabfit", [(fit.pip.to_numpy(), cpu) for fit, cpu in ours])
        row |= _summarise("millipede", [(answer["pip"], answer["cpu"].item()) for answer in theirs])
        ratio, converged = row["millipede: cost"] / row["slabfit: cost"], all(fit.converged for fit, _ in ours)
        rows.append(row | {"Ratio": ratio} | target("≥ 100", converged and ratio >= 100))
    return rows
