"""Fine-mapping accuracy.

Responses simulated on the real genotypes of `n3finemapping` (574 people, 1,001 variants). Each has one to
five effects on random variants, normal per standard deviation of the genotype, that together explain 10%,
20% or 40% of the variance. Both programs have their defaults.

Power is the share of the true effects found when all probabilities are pooled and cut at the lowest value
whose realised false-discovery rate is at most 0.1. Beside it are the power and the realised rate of each
response's own list at an expected rate of 0.1. A 95% credible set covers if it holds a true effect. The
second table checks calibration: among variants given about the same probability, that share should be true
effects.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from benchmarks import datasets, peers
from benchmarks.fitting import Problem, in_parallel
from benchmarks.rows import NO_TARGET, Row, at_least, tally, target
from benchmarks.settings import CORES, Settings
from benchmarks.workloads import standardize
from slabfit.base.arrays import Floats

PEERS = ("susieR",)
BINS = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


@dataclass(frozen=True)
class Mapping:
    """What a program makes of one response."""

    pip: Floats
    sets: list[np.ndarray]
    converged: bool = True


def _simulate(x: Floats, k: int) -> tuple[Floats, np.ndarray]:
    rng = np.random.default_rng(k)
    support = rng.choice(x.shape[1], 1 + k % 5, replace=False)
    mean = standardize(x[:, support]) @ rng.standard_normal(len(support))
    explained = (0.1, 0.2, 0.4)[k % 3]
    y = rng.normal(mean / mean.std() * np.sqrt(explained), np.sqrt(1 - explained))
    return y, np.isin(np.arange(x.shape[1]), support)


def simulated(settings: Settings) -> tuple[Floats, Floats, np.ndarray]:
    """The genotypes, and a row for each response: its values, and which variants have an effect."""
    x, _ = datasets.regression("n3finemapping", settings)
    return x, *map(np.array, zip(*(_simulate(x, k) for k in range(settings.repeats(200))), strict=True))


def mapped_by_slabfit(x: Floats, y: Floats, settings: Settings, **options: Any) -> Mapping:
    fit = Problem.plain(x, y).fit(settings, **options)
    sets = [fit.pip.index.get_indexer(members) for members in fit.credible_sets()["members"]]
    return Mapping(fit.pip.to_numpy(), sets, fit.converged)


def mapped_by_susie(x: Floats, responses: Floats) -> list[Mapping]:
    with peers.start("susieR", x, responses.T, threads=1) as susie:
        answers = [susie.ask(k) for k in range(len(responses))]
    return [
        Mapping(answer["pip"], [members.astype(int) for key, members in answer.items() if key.startswith("set")])
        for answer in answers
    ]


def _pooled_power(pip: Floats, truth: np.ndarray) -> float:
    order = np.argsort(-pip, axis=None)
    found = np.cumsum(truth.ravel()[order])
    # A threshold cannot part equal probabilities.
    can_cut = np.diff(pip.ravel()[order], append=-1) != 0
    allowed = can_cut & (found >= 0.9 * np.arange(1, pip.size + 1))
    return found[allowed].max(initial=0) / truth.sum()


def scores(mappings: list[Mapping], truth: np.ndarray) -> dict[str, float]:
    pip = np.array([mapping.pip for mapping in mappings])
    order = np.argsort(-pip, axis=1)
    listed = np.cumsum(1 - np.take_along_axis(pip, order, 1), axis=1) <= 0.1 * np.arange(1, pip.shape[1] + 1)
    hits = np.take_along_axis(truth, order, 1)[listed]
    sets = [true[members] for mapping, true in zip(mappings, truth, strict=True) for members in mapping.sets]
    return {
        "Power at a realised rate of 0.1": _pooled_power(pip, truth),
        "Power at an expected rate of 0.1": hits.sum() / truth.sum(),
        "Realised rate of those lists": (~hits).sum() / max(len(hits), 1),
        "Credible sets": len(sets),
        "Their coverage": np.mean([members.any() for members in sets]),
        "Their median size": np.median([len(members) for members in sets]),
        "Share of the effects in a set": sum(members.sum() for members in sets) / truth.sum(),
    }


def _calibration(program: str, mappings: list[Mapping], truth: np.ndarray) -> list[Row]:
    pip = np.array([mapping.pip for mapping in mappings])
    bins = np.digitize(pip, BINS[1:-1])
    return [
        {
            "Program": program,
            "Probability": f"{low} to {high}",
            "Variants": (bins == k).sum(),
            "Mean probability": pip[bins == k].mean(),
            "Share true": truth[bins == k].mean(),
        }
        for k, (low, high) in enumerate(pairwise(BINS))
        if (bins == k).any()
    ]


def run(settings: Settings) -> list[Row]:
    x, responses, truth = simulated(settings)
    ours = in_parallel(mapped_by_slabfit, ((x, y, settings) for y in responses))
    halves = in_parallel(mapped_by_susie, ((x, part) for part in np.array_split(responses, CORES)))
    theirs = [mapping for half in halves for mapping in half]
    a, b = scores(ours, truth), scores(theirs, truth)
    power, covered = "Power at a realised rate of 0.1", "Their coverage"
    targets = {power: target("≥ susieR's", a[power] >= b[power]), covered: at_least(a[covered], 0.93)}
    converged = tally([mapping.converged for mapping in ours])
    return [
        {"Figure": "Responses converged", "slabfit": converged, "susieR": None} | NO_TARGET,
        *({"Figure": key, "slabfit": a[key], "susieR": b[key]} | targets.get(key, NO_TARGET) for key in a),
        *_calibration("slabfit", ours, truth),
        *_calibration("susieR", theirs, truth),
    ]


def plot(rows: list[Row], axes: Axes) -> None:
    """The share of true effects against the mean inclusion probability, with two standard errors."""
    axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
    for program in ("slabfit", "susieR"):
        points = [row for row in rows if row.get("Program") == program]
        stated, true, count = (
            np.array([row[key] for row in points]) for key in ("Mean probability", "Share true", "Variants")
        )
        axes.errorbar(stated, true, 2 * np.sqrt(true * (1 - true) / count), fmt="o", label=program)
    axes.set(xlabel="Mean inclusion probability", ylabel="Share that are true effects")
    axes.legend(frameon=False)
