"""Which fits the studies need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from slabfit.exceptions import InputError
from slabfit.theory.arguments import one_of, whole_number
from slabfit.theory.scenarios import SCENARIOS
from slabfit.theory.simulation import PRIORS, SMALLEST_EFFECT

MAIN, NULL, WEAK, WIDE = "main", "no effect", "weak effect", "larger nuisance"
MULTIPLES = (0.5, 1.0, 1.5)
"""The smallest effect in the weak-effect arm, over the beta-min scale."""
LEAST_ROWS, LEAST_DRAWS, MOST_REPLICATES = 40, 16, 10_000


@dataclass(frozen=True)
class Job:
    """All that determines one fit and its measurements. `n` counts rows at the usual `dimension`."""

    arm: str
    model: str
    priors: str
    n: int
    p: int
    s: int
    smallest: float
    dimension: int | None
    replicate: int
    seed: int
    chains: int
    draws: int


def beta_min_scale(n: int, p: int, s: int) -> float:
    """The threshold of Jeong and Ghosal's (C13) and Lee, Chae and Lin's (15), with its constants at 1."""
    return math.sqrt(s * math.log(p) / n)


@dataclass(frozen=True)
class Grid:
    """The settings that the five studies share. The command line documents them."""

    models: tuple[str, ...] = tuple(SCENARIOS)
    priors: tuple[str, ...] = PRIORS
    n: tuple[int, ...] = (150, 400, 1200)
    p: int = 400
    s: int = 5
    replicates: int = 8
    chains: int = 2
    draws: int = 150
    seed: int = 1

    def __post_init__(self) -> None:
        if not (self.models and self.priors and self.n):
            raise InputError("A study needs at least one model, one choice of priors and one n.")
        models = dict.fromkeys(one_of("model", model, SCENARIOS) for model in self.models)
        priors = dict.fromkeys(one_of("choice of priors", name, PRIORS) for name in self.priors)
        sizes = sorted({whole_number("n", n, LEAST_ROWS) for n in self.n})
        for name, values in (("models", models), ("priors", priors), ("n", sizes)):
            object.__setattr__(self, name, tuple(values))
        whole_number("s", self.s, 1, whole_number("p", self.p, 2))
        whole_number("replicates", self.replicates, 1, MOST_REPLICATES)
        for name, least in (("chains", 1), ("draws", LEAST_DRAWS), ("seed", 0)):
            whole_number(name, getattr(self, name), least)

    def jobs(self, arms: tuple[str, ...]) -> list[Job]:
        """The fits of some arms, one whole replicate after another. Side arms take a third as many."""
        return [
            job
            for replicate in range(self.replicates)
            for model in self.models
            for priors in self.priors
            for job in self._replicate(model, priors, replicate)
            if job.arm in arms
        ]

    def _replicate(self, model: str, priors: str, replicate: int) -> Iterator[Job]:
        truth, sampling = (self.p, self.s, SMALLEST_EFFECT, None), (self.seed, self.chains, self.draws)
        first = Job(MAIN, model, priors, self.n[0], *truth, replicate, *sampling)
        yield from (replace(first, n=n) for n in self.n)
        if replicate % 3:
            return
        yield replace(first, arm=NULL, s=0)
        for multiple in MULTIPLES:
            yield replace(first, arm=WEAK, smallest=multiple * beta_min_scale(first.n, self.p, self.s))
        for dimension in SCENARIOS[model].larger:
            yield replace(first, arm=WIDE, n=self.n[len(self.n) // 2], dimension=dimension)
