"""Which fits the studies need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from slabfit.base.exceptions import InputError
from slabfit.models.options import Options
from slabfit.priors import is_number
from slabfit.theory.arguments import one_of, whole_number
from slabfit.theory.scenarios import SCENARIOS, SplineScenario
from slabfit.theory.simulation import PRIORS, SMALLEST_EFFECT, require_smoothness

MAIN, NULL, WEAK, WIDE = "main", "no effect", "weak effect", "larger nuisance"
MULTIPLES = (0.5, 1.0, 1.5)
"""The smallest effect in the weak-effect arm, over the beta-min scale."""
LEAST_ROWS, LEAST_DRAWS, MOST_REPLICATES = 40, 16, 10_000
GROWTH, MOST_GROWTH = 1.2, 3
"""p is this power of n, unless it is fixed. The papers are about p > n."""


@dataclass(frozen=True)
class Replicate:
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
    draws: int | None
    """None runs to convergence."""
    smoothness: float | None = None
    max_time: float = Options.max_time


def beta_min_scale(n: int, p: int, s: int) -> float:
    """The threshold of Jeong and Ghosal's (C13), with its constants at 1. Lee, Chae and Lin's (15) has s_n for s."""
    return math.sqrt(s * math.log(p) / n)


@dataclass(frozen=True)
class Grid:
    """The settings that the five studies share. The command line documents them."""

    models: tuple[str, ...] = tuple(SCENARIOS)
    priors: tuple[str, ...] = PRIORS
    n: tuple[int, ...] = (150, 400, 1200)
    p: int | None = None
    s: int = 5
    replicates: int = 45
    """With 5 intervals each, a coverage of 0.95 has a standard error below 0.015."""
    chains: int = 4
    draws: int | None = None
    seed: int = 1
    growth: float | None = None
    smoothness: float | None = None
    max_time: float = Options.max_time

    def __post_init__(self) -> None:
        if not (self.models and self.priors and self.n):
            raise InputError("A study needs at least one model, one choice of priors and one n.")
        models = dict.fromkeys(one_of("model", model, SCENARIOS) for model in self.models)
        priors = dict.fromkeys(one_of("choice of priors", name, PRIORS) for name in self.priors)
        sizes = sorted({whole_number("n", n, LEAST_ROWS) for n in self.n})
        for name, values in (("models", models), ("priors", priors), ("n", sizes)):
            object.__setattr__(self, name, tuple(values))
        if self.growth is not None and self.p is not None:
            raise InputError("p fixes the number of candidates, and growth makes it a power of n. Give one of them.")
        if self.growth is not None and not (is_number(self.growth) and 0 < self.growth <= MOST_GROWTH):
            raise InputError(f"growth must be above 0 and at most {MOST_GROWTH}, not {self.growth!r}.")
        whole_number("s", self.s, 1, whole_number("p", self.candidates(sizes[0]), 2))
        whole_number("replicates", self.replicates, 1, MOST_REPLICATES)
        whole_number("chains", self.chains, 1)
        whole_number("seed", self.seed, 0)
        object.__setattr__(self, "max_time", float(Options(max_time=self.max_time).max_time))
        if self.draws is not None:
            whole_number("draws", self.draws, LEAST_DRAWS)
        if self.smoothness is not None:
            if not (smooth := [model for model in models for name in priors if _has_smoothness(model, name)]):
                raise InputError("smoothness needs a model with B-splines, under the papers' priors. Leave it out.")
            for model in smooth:
                require_smoothness(model, self.smoothness)

    def candidates(self, n: int) -> int:
        """p, for data sets of n rows."""
        return round(n ** (self.growth or GROWTH)) if self.p is None else self.p

    def jobs(self, arms: tuple[str, ...]) -> list[Replicate]:
        """The fits of some arms, one whole replicate after another. Side arms take a third as many."""
        return [
            job
            for replicate in range(self.replicates)
            for model in self.models
            for priors in self.priors
            for job in self._replicate(model, priors, replicate)
            if job.arm in arms
        ]

    def _replicate(self, model: str, priors: str, replicate: int) -> Iterator[Replicate]:
        rest = (self.s, SMALLEST_EFFECT, None, replicate, self.seed, self.chains, self.draws)
        smoothness = self.smoothness if _has_smoothness(model, priors) else None
        main = [Replicate(MAIN, model, priors, n, self.candidates(n), *rest, smoothness, self.max_time) for n in self.n]
        first = main[0]
        middle = main[len(main) // 2]
        yield from main
        if replicate % 3:
            return
        yield replace(first, arm=NULL, s=0)
        for multiple in MULTIPLES:
            yield replace(first, arm=WEAK, smallest=multiple * beta_min_scale(first.n, first.p, self.s))
        for dimension in SCENARIOS[model].larger:
            yield replace(middle, arm=WIDE, dimension=dimension, smoothness=None)


def _has_smoothness(model: str, priors: str) -> bool:
    return priors == "papers" and issubclass(SCENARIOS[model], SplineScenario)
