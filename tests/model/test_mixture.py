"""Each mixture move leaves the joint law of parameters and errors as it is, with more rows than can be enumerated."""

import math

import numpy as np
import pytest

from slabfit.models.errors.clusters import SPARE, Hyper, update_mixture
from slabfit.models.errors.components import move_components
from slabfit.sampler.moves.flips import within_reach

ROWS = 150


def from_the_prior(rng, own_variances, heavy):
    sigma2, mass = rng.gamma(2) / 2, rng.gamma(2) / 4
    df = 0.0
    while heavy and df < 1:
        df = rng.gamma(2) / 0.1
    sticks = rng.beta(1, mass, 300)
    picked = rng.choice(300, ROWS, p=(weights := sticks * np.cumprod(np.append(1, 1 - sticks[:-1]))) / weights.sum())
    _, label, counts = np.unique(picked, return_inverse=True, return_counts=True)
    used, atoms = len(counts), np.zeros((3, ROWS + SPARE))
    ratios = 1 / rng.gamma(1.5, size=used) if own_variances else np.ones(used)
    atoms[:, :used] = counts, math.sqrt(sigma2) * rng.normal(size=used), sigma2 * ratios
    noise = rng.standard_t(df, ROWS) if heavy else rng.normal(size=ROWS)
    errors = rng.choice([-1, 1], ROWS) * atoms[1, label] + np.sqrt(atoms[2, label]) * noise
    return errors, label, atoms, used, np.array([sigma2, mass, df])


def statistics(errors, label, atoms, used, shape):
    share, location, variance = atoms[:, :used, None] / np.array([ROWS, 1, 1])[:, None, None]
    bumps = sum(np.exp(-((errors - side * location) ** 2) / (2 * variance)) for side in (-1, 1))
    fit = np.log(1e-30 + np.sum(share * bumps / np.sqrt(variance), axis=0)).sum()
    own = atoms[:, label[0]]
    return [fit, used, np.sum(share**2), own[1] ** 2 / shape[0], math.log(own[2]), *np.log(shape + 1e-3)]


@pytest.mark.parametrize(("own_variances", "heavy"), [(True, False), (False, False), (False, True)])
@pytest.mark.parametrize("summed_out", [True, False])
def test_a_move_keeps_the_joint_law(own_variances, heavy, summed_out):
    hyper = Hyper(*map(float, (2, 2, 0, 2, 1e-10, math.inf, 0, 1, math.inf, 1.5 * own_variances, 1, 2, 4, 2, 0.1)))
    rng, changes = np.random.default_rng(0), []
    for _ in range(2000):
        errors, label, atoms, used, shape = from_the_prior(rng, own_variances, heavy)
        before = statistics(errors, label, atoms, used, shape)
        if summed_out:
            move_components(errors, label, atoms, used, shape, hyper, 2, rng)
        else:
            used = update_mixture(errors, label, np.ones(ROWS), np.ones(ROWS), atoms, used, shape, hyper, rng)
        changes.append(np.subtract(statistics(errors, label, atoms, used, shape), before))
    assert np.std(changes, axis=0)[0] > 0
    assert np.all(np.abs(np.mean(changes, axis=0)) <= 4.5 * np.std(changes, axis=0) / math.sqrt(len(changes)))


@pytest.mark.parametrize(("outlier", "reached"), [(20.0, True), (50.0, False)])
def test_clusters_are_not_summed_out_past_the_range_of_the_densities(outlier, reached):
    hyper = Hyper(*map(float, (2, 2, 0, 2, 1e-10, math.inf, 0, 1, math.inf, 0, 1, 2, 4, 2, 0.1)))
    errors, shape = np.append(np.linspace(-2, 2, ROWS - 1), outlier), np.array([1.0, 1.0, 0.0])
    atoms = np.zeros((3, ROWS + SPARE))
    atoms[:, 0] = ROWS, 0.1, 1.0
    assert within_reach(errors, np.ones((1, ROWS)), atoms[1:, :1].copy(), 0.0) == reached
    move_components(errors, np.zeros(ROWS, np.int64), atoms, 1, shape, hyper, 20, np.random.default_rng(0))
    assert (atoms[1, 0] != 0.1) == reached
