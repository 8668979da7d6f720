"""Simulated regressions: the four standard workloads, and the pieces that other benchmarks are made of."""

from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Floats

BLOCK = 20


@dataclass(frozen=True)
class Workload:
    """Ten effects of random sign, their sizes uniform on `effects`, and noise of variance 1."""

    n: int
    p: int
    effects: tuple[float, float]
    pattern: str = "blocks"


WORKLOADS = {
    "W1": Workload(200, 1_000, (0.5, 1.5), "chain"),
    "W2": Workload(500, 10_000, (0.3, 0.8)),
    "W3": Workload(1_000, 50_000, (0.2, 0.6)),
    "W4": Workload(5_000, 100_000, (0.1, 0.3)),
}


def standardize(x: Floats) -> Floats:
    """Centre and scale each column in place, so that a large matrix is never held twice."""
    for column in x.T:
        column -= column.mean()
        column /= column.std()
    return x


def independent(rng: np.random.Generator, n: int, p: int) -> Floats:
    """Standard normal columns, column-major."""
    return rng.standard_normal((p, n)).T


def chain(rng: np.random.Generator, n: int, p: int, rho: float) -> Floats:
    """Columns of variance 1, correlated `rho ** distance`."""
    x = independent(rng, n, p)
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def blocks(rng: np.random.Generator, n: int, p: int) -> Floats:
    """Columns of variance 1, correlated 0.9 within blocks."""
    x = independent(rng, n, p)
    for start in range(0, p, BLOCK):
        block = x[:, start : start + BLOCK]
        block[:] = np.sqrt(0.1) * block + np.sqrt(0.9) * rng.standard_normal((n, 1))
    return x


def genotypes(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Those blocks cut to int8 counts of an allele of frequency 0.3, in Hardy-Weinberg proportions."""
    x = np.empty((n, p), np.int8, order="F")
    for start in range(0, p, BLOCK):
        x[:, start : start + BLOCK] = np.digitize(blocks(rng, n, BLOCK), [-0.025, 1.341])
    return x


def equicorrelated(rng: np.random.Generator, n: int, k: int, rho: float) -> Floats:
    """n rows of k variables of variance 1, every pair correlated `rho`."""
    return np.sqrt(rho) * rng.standard_normal((n, 1)) + np.sqrt(1 - rho) * rng.standard_normal((n, k))


def signal(rng: np.random.Generator, x: np.ndarray, workload: Workload) -> Floats:
    """The mean of a response with ten effects per standard deviation of their columns."""
    support = np.sort(rng.choice(workload.p, 10, replace=False))
    effects = rng.uniform(*workload.effects, 10) * rng.choice([-1, 1], 10)
    return standardize(x[:, support].astype(float)) @ effects


def matrix(workload: Workload, *, int8: bool = False) -> tuple[np.ndarray, np.random.Generator]:
    """A workload's candidates, and the generator that goes on to draw its response."""
    n, p = workload.n, workload.p
    rng = np.random.default_rng([0, n, p])
    if int8:
        return genotypes(rng, n, p), rng
    return standardize(chain(rng, n, p, 0.6) if workload.pattern == "chain" else blocks(rng, n, p)), rng


def regression(workload: Workload, *, int8: bool = False) -> tuple[np.ndarray, Floats]:
    """A workload's candidates and its response, centred and of unit variance."""
    x, rng = matrix(workload, int8=int8)
    y = signal(rng, x, workload) + rng.standard_normal(workload.n)
    return x, (y - y.mean()) / y.std()
