"""Inclusion probabilities and their errors, above all for units that the surrogate misjudges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import factor_bayes_factor
from proofs.harness import EFFORT, SEED, SIGMAS, assert_agree, fit
from proofs.internals import FAULTS
from proofs.paths import case_id, forced
from scipy.special import expit

import slabfit as sf

RATE = 4.0


@dataclass
class Levels:
    """Rows of a few levels, whose indicators are one unit. Its prior odds are those that give it `probability`."""

    family: str
    sizes: list[int]
    totals: list[int]
    probability: float

    @cached_property
    def bayes_factor(self):
        return factor_bayes_factor(
            self.family, self.sizes, self.totals, RATE, 60_000 * EFFORT, np.random.default_rng(0)
        )

    @property
    def truth(self):
        factor, error = self.bayes_factor
        return pd.Series([self.probability]), pd.Series([self.probability * (1 - self.probability) * error / factor])

    def fit(self, idle=0, **options):
        """Beside so many `idle` candidates, whose prior odds are too small to matter."""
        rng = np.random.default_rng(0)
        level = np.repeat(np.arange(len(self.sizes)), self.sizes)
        own = [
            np.diff(np.arange(size + 1) * total // size) for size, total in zip(self.sizes, self.totals, strict=True)
        ]
        table = pd.get_dummies(level, prefix="level", drop_first=True, dtype=float)
        odds = self.probability / (1 - self.probability) / self.bayes_factor[0]
        prior = sf.SpikeSlab(sf.Bernoulli(odds / (1 + odds)), RATE, groups={"levels": list(table)})
        table = table.join(pd.DataFrame(rng.standard_normal((len(level), idle))).add_prefix("x"))
        result = fit("y ~ .", table.assign(y=np.concatenate(own)), family=self.family, prior=prior, **options)
        return result, (pd.Series([result.pip["level_1"]]), pd.Series([result.pip_mcse["level_1"]]))


UNITS = {
    "overrated": Levels("binomial", [9900, 100], [99, 7], 0.02),
    "overrated in counts": Levels("poisson", [2000, 10], [200, 7], 0.05),
    "underrated": Levels("poisson", [500, 12], [500, 0], 0.4),
    "a level without events": Levels("binomial", [600, 300, 25], [180, 95, 0], 0.2),
    "an overrated level": Levels("binomial", [5000, 4900, 100], [50, 49, 7], 0.1),
}
"""A quadratic at the base rate gives the first a probability near 1, and the third one near 0."""


@pytest.mark.parametrize(
    ("name", "paths", "idle"),
    [
        *((name, paths, 0) for name in UNITS for paths in ([], ["no hard rows"])),
        *((name, ["no hard rows"], 100) for name in ["overrated", "underrated"]),
        ("a level without events", [], 100),
        ("overrated", ["no hard rows", "seldom visited"], 0),
    ],
    ids=lambda part: str(part) if isinstance(part, int) else case_id(part),
)
def test_a_unit_that_the_surrogate_misjudges_gets_its_probability(monkeypatch, name, paths, idle):
    with forced(monkeypatch, paths):
        result, found = UNITS[name].fit(idle, precision=0.01 / EFFORT**0.5)
    assert result.converged
    assert_agree(found, UNITS[name].truth)


def test_without_the_guard_the_overrated_column_is_wrong(monkeypatch):
    with forced(monkeypatch, ["no hard rows", "unguarded"]):
        probability, error = UNITS["overrated"].fit(draws=1000)[1]
    assert probability[0] - UNITS["overrated"].probability > max(SIGMAS * error[0], 0.1)


def _problem(family):
    """Many candidates of middling probability: some correlated, some rare, and most outside the working sets' core."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 120))
    x[:, 1::2] = 0.7 * x[:, ::2] + 0.7 * x[:, 1::2]
    x[:, 100:] = rng.random((300, 20)) < 0.04
    eta = x[:, :100:12] @ np.linspace(0.15, 0.5, 9) + x[:, 100:104] @ [1.5, -2, 1, -1]
    y = rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(0.6 * eta - 0.5))
    return {"formula": "y ~ .", "table": {"y": y}, "candidates": x, "family": family}


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_two_seeds_differ_as_their_errors_say(family):
    fits = [fit(**_problem(family), seed=SEED + k, draws=1000 * EFFORT) for k in range(6)]
    pip, error = (np.array([getattr(one, name) for one in fits]) for name in ("pip", "pip_mcse"))
    doubtful = np.abs(pip.mean(axis=0) - 0.5) < 0.48
    z = (pip[::2] - pip[1::2])[:, doubtful] / np.hypot(error[::2], error[1::2])[:, doubtful]
    assert z.size > 50
    assert 0.5 < z.std() < 1.3
    assert np.abs(z).max() < SIGMAS


@pytest.mark.parametrize("planted", [False, True])
def test_the_reweighted_estimates_are_unbiased_by_themselves(monkeypatch, planted):
    """Where the surrogate is rough, so that its own estimates are not."""
    levels = Levels("poisson", [200, 12], [200, 4], 0.5)
    with forced(monkeypatch, ["no hard rows", "unguarded"], [FAULTS["unweighted estimates"]] * planted):
        probability, error = levels.fit(draws=5000 * EFFORT)[1]
    gap = abs(probability[0] - levels.probability) / np.hypot(error[0], levels.truth[1][0])
    assert (gap > SIGMAS) == planted
