"""Pairs of candidates that matter only together."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from proofs.harness import assert_agree, fit
from scipy import special, stats

import slabfit as sf
from slabfit.sampler.adapt import hashing
from slabfit.sampler.regression.sketch import sketch


def close_to(x, r, rng):
    """Rows whose angle with those of `x` has exactly the cosine r."""
    other = rng.normal(size=x.shape)
    other -= x * (np.sum(other * x, axis=-1) / np.sum(x * x, axis=-1))[..., None]
    return r * x + np.sqrt(1 - r**2) * other * (np.linalg.norm(x, axis=-1) / np.linalg.norm(other, axis=-1))[..., None]


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("r", [0.5, -0.9201, 0.9501, -0.9801, 0.99901, -0.99999])
def test_a_pair_that_gains_just_enough_is_missed_as_seldom_as_stated(monkeypatch, r, hashed):
    """At the lower edge of a band, with the gain split between the scores in every way."""
    bands = [(1.0, 0.999, 48), (0.999, 0.98, 12), (0.98, 0.95, 10), (0.95, 0.92, 10)] * hashed

    def plan(size, least):
        tables = [hashing._Band(hashing._ends(size, least, up), k, hashing._tables(low, k)) for up, low, k in bands]
        return hashing._ends(size, least, 0.92 if hashed else 1.0), tables

    monkeypatch.setattr(hashing, "_cheapest", plan)
    rng, count, least, missed = np.random.default_rng(0), 100, 40.0, 0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            x = rng.normal(size=(count, 200))
            x, angle = np.vstack((x, close_to(x, r, rng))), rng.uniform(0, 2 * np.pi, count)
            z = np.sqrt(least * 1.001) * np.append(np.cos(angle), r * np.cos(angle) + np.sqrt(1 - r**2) * np.sin(angle))
            found = sketch(
                lambda v, x=x: lambda a, b: v @ x[a:b].T, x[:0], np.sum(x**2, axis=1), pool, lambda: False, rng
            )
            pairs = hashing.promising_pairs(found, z, least, pool, lambda: False, rng)
            missed += count - np.count_nonzero(pairs[:, 1] - pairs[:, 0] == count)
    assert missed <= stats.binom.isf(1e-4, 10 * count, hashing.MISS)


def hidden(rng, p, r, z, n=200):
    """The difference of the first two columns has the score z, and each alone next to nothing."""
    x = rng.normal(size=(p, n))
    x[:2] -= x[:2].mean(axis=1, keepdims=True)
    x[1] = close_to(x[0], r, rng)
    gap, errors = (x[0] - x[1]) / np.linalg.norm(x[0] - x[1]), rng.normal(size=n)
    return x.T, z * gap + errors - (errors @ gap) * gap


@pytest.mark.parametrize(("p", "r"), [(3000, 0.85), (6000, 0.97), (3000, 0.99995), (200, 0.99995)])
def test_every_seed_finds_a_hidden_pair(p, r):
    x, y = hidden(np.random.default_rng(p), p, r, 13)
    for seed in (1, 2):
        assert fit("y ~ .", {"y": y}, candidates=x, seed=seed, draws=200).pip[["x0", "x1"]].min() > 0.9


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ . + (1 | g)", {"errors": sf.Normal()}),
        ("y ~ .", {"errors": sf.StudentT()}),
        ("y ~ .", {"errors": sf.AR1(), "weights": "w"}),
        ("other + y ~ .", {}),
        ("other + y ~ .", {"prior": sf.SpikeSlab(shared=True)}),
    ],
)
def test_every_model_finds_it(formula, options):
    rng = np.random.default_rng(1)
    x, y = hidden(rng, 1500, 0.98, 13)
    table = {"y": y, "other": rng.normal(size=200), "g": np.arange(200) // 5, "w": rng.uniform(1, 1.5, 200)}
    assert fit(formula, table, candidates=x, draws=60, chains=2, **options).pip_any[["x0", "x1"]].min() > 0.9


@pytest.mark.parametrize("seed", range(1, 7))
def test_latent_weights_do_not_hide_a_pair(seed):
    rng = np.random.default_rng(11)
    x = rng.normal(size=(200, 3000))
    x[:, 1] = 0.95 * x[:, 0] + np.sqrt(1 - 0.95**2) * x[:, 1]
    y = 0.55 * (x[:, 0] - x[:, 1]) / np.sqrt(0.1) + 0.7 * rng.standard_t(2, 200)
    result = fit("y ~ .", {"y": y}, candidates=x, errors=sf.StudentT(2), seed=seed, draws=100)
    assert result.pip[["x0", "x1"]].min() > 0.5


def test_a_pair_is_found_behind_a_member_and_behind_a_larger_pair():
    rng = np.random.default_rng(2)
    x, y = hidden(rng, 2000, 0.9999, 16)
    assert fit("y ~ .", {"y": y + x[:, 0]}, candidates=x, draws=200).pip["x1"] > 0.9
    x, y = hidden(rng, 2000, 0.95, 13)
    x[:, 3] = close_to(x[:, 2], 0.95, rng)
    assert fit("y ~ .", {"y": y + 30 * (x[:, 2] - x[:, 3])}, candidates=x, draws=200).pip[:4].min() > 0.9


def test_the_two_modes_of_a_nearly_equal_pair_get_their_exact_weights():
    """The rate is about 4 in one mode and 0.03 in the other."""
    rng = np.random.default_rng(3)
    x, y = hidden(rng, 2, 0.9999, 5.6)
    prior = sf.SpikeSlab(sf.Bernoulli(0.5), sf.Gamma(2, 0.5))
    result = fit("y ~ 0 + .", {"y": y}, candidates=x, prior=prior, errors=sf.Normal(1.0), standardize=False)

    def evidence(columns):
        gram, size = columns.T @ columns, columns.shape[1]
        fitted, (spectrum, axes) = np.linalg.solve(gram, columns.T @ y), np.linalg.eigh(gram)
        # A grid, because draws from the likelihood would miss the mode in which both coefficients are small.
        grid = np.stack(np.meshgrid(*(np.linspace(-10, 10, count) for count in (100_001, 41)[:size])), axis=-1)
        theta, weights = fitted + grid / np.sqrt(spectrum) @ axes.T, np.exp(-np.sum(grid**2, axis=-1) / 2)
        slab = special.gamma(2 + size) * 0.5**2 / 2**size / (0.5 + np.abs(theta).sum(axis=-1)) ** (2 + size)
        height = np.exp(fitted @ gram @ fitted / 2) * np.average(slab, weights=weights)
        return height / np.sqrt(np.linalg.det(gram / (2 * np.pi)))

    first, second, both = evidence(x[:, :1]), evidence(x[:, 1:]), evidence(x)
    expected = result.pip * 0 + np.array([first + both, second + both]) / (1 + first + second + both)
    assert result.converged
    assert 0.1 < both / (1 + first + second + both) < 0.9
    assert_agree((result.pip, result.pip_mcse), (expected, 0 * expected), floor=0.002)


def test_the_search_stops_between_its_steps_once_it_is_late(monkeypatch):
    rng, steps = np.random.default_rng(0), []
    x = rng.standard_normal((3000, 40))
    monkeypatch.setattr(hashing, "WORK_AT_ONCE", 3000)
    for name in ("compare_leaders", "compare_buckets"):
        monkeypatch.setattr(hashing, name, lambda *given: steps.append(given))
    with ThreadPoolExecutor(1) as pool:
        found = sketch(lambda v: lambda a, b: v @ x[a:b].T, x[:0], np.sum(x**2, axis=1), pool, lambda: False, rng)
        hashing.promising_pairs(found, rng.standard_normal(3000), 20.0, pool, lambda: len(steps) >= 5, rng)
        assert len(steps) == 5
        sketch(lambda v: lambda a, b: steps.append(a), x[:0], np.sum(x**2, axis=1), pool, lambda: True, rng)
        assert len(steps) == 5
