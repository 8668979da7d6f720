"""Simulated association studies on real linkage, and fits to summary statistics beside susie_rss's."""

import warnings
from typing import Any

import numpy as np

import slabfit as sf
from benchmarks.settings import Settings, Unavailable
from slabfit.base.arrays import Floats, Ints

STUDY, PANEL, STRETCH = 50_000, 500, 100
"""Samples; and the mean number of neighbouring variants that a mosaic copies from one founder."""


def data_file(settings: Settings, name: str) -> str:
    """The path of a real data set."""
    if not (path := settings.data / name).exists():
        raise Unavailable(f"{path} is absent: name the folder of the real data sets with --data.")
    return str(path)


def founders(settings: Settings, p: int, rng: np.random.Generator) -> np.ndarray:
    """(p, 358): the GEUVADIS genotypes at a random run of variants."""
    genotypes = sf.genotypes(data_file(settings, "genotypes/geuvadis/chr22.bed"))
    return genotypes.take(rng.integers(genotypes.shape[1] - p) + np.arange(p)).astype(np.int8)


def mosaics(calls: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """(p, n): new samples, each a mosaic of the founders."""
    drawn, copied = np.empty((len(calls), n), np.int8), rng.integers(calls.shape[1], size=n)
    for j, row in enumerate(calls):
        switching = rng.choice(n, rng.binomial(n, 1 / STRETCH), replace=False)
        copied[switching] = rng.integers(calls.shape[1], size=len(switching))
        drawn[j] = row[copied]
    return drawn


def unit_rows(calls: np.ndarray) -> Floats:
    """Centred and of length 1."""
    rows = calls.astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ji,ji->j", rows, rows, dtype=float))[:, None]
    return rows


def associations(rows: Floats, count: int, rng: np.random.Generator, least: float = 5.0) -> tuple[Floats, Ints]:
    """The z-scores of a trait with `count` effects, each worth a z of `least` to 20; and which they are."""
    causal, n = rng.choice(len(rows), count, replace=False), rows.shape[1]
    y = (rng.uniform(least, 20, count) * rng.choice([-1, 1], count)) @ rows[causal] + rng.standard_normal(n)
    r = (rows @ (y - y.mean()).astype(np.float32)) / (y.std() * np.sqrt(n))
    return r * np.sqrt((n - 2) / (1 - r**2)), causal


def fit_summary(stats: Any, ld: Any, settings: Settings, **options: Any) -> Any:
    """On one thread. The benchmarks report `converged` themselves, so its warning is dropped."""
    with warnings.catch_warnings(action="ignore", category=sf.ConvergenceWarning):
        return sf.fit_summary(stats, ld, max_time=settings.max_time, threads=1, seed=1, progress=False, **options)


def sets_of(fit: Any) -> list[Ints]:
    """A fit's credible sets, as places."""
    return [fit.pip.index.get_indexer(members) for members in fit.credible_sets()["members"]]


def peer_sets(answer: dict[str, Floats]) -> list[Ints]:
    """The same of susie_rss's answer."""
    return [members.astype(int) for name, members in answer.items() if name.startswith("set")]
