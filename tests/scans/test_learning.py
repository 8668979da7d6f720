"""The posterior of the enrichments, against a grid and against signals that are drawn from its model."""

import numpy as np
import pytest
from scipy import integrate, stats

from slabfit.scans.annotations import learning
from slabfit.scans.annotations.learning import JobSignals


def simulated(rng, jobs, enrichments, p=100):
    """Each job's annotations and its one signal's log Bayes factors, which cannot tell a few neighbours apart."""
    for _ in range(jobs):
        annotations = (rng.random((p, len(enrichments))) < 0.1).astype(float)
        weights = np.exp(annotations @ np.log(enrichments))
        z = rng.normal(size=p // 5)
        z[rng.choice(p, p=weights / weights.sum()) // 5] += 4
        yield annotations, np.repeat(4 * z - 8, 5)[:, None]


def on_a_grid(jobs):
    """The mean and the standard deviation of one log enrichment."""
    grid = np.linspace(-4, 7, 1100)

    def cauchy(size):
        return stats.cauchy.pdf(grid, scale=learning.LEAST_SCALE / size) * stats.halfnorm.pdf(size)

    density = integrate.quad_vec(cauchy, 0, 8)[0] * stats.norm.pdf(grid, scale=learning.WEAK_SD)
    for annotations, log_factors in jobs:
        weights = np.exp(annotations * grid)
        density *= np.exp(log_factors[:, 0]) @ weights / weights.sum(axis=0)
        density /= density.sum()
    mean = density @ grid
    return mean, np.sqrt(density @ (grid - mean) ** 2)


@pytest.mark.parametrize("ratio", [1, 10])
def test_the_posterior_and_that_without_a_job_are_those_of_a_grid(ratio):
    jobs = list(simulated(np.random.default_rng(ratio), 120, [ratio]))
    signals = [JobSignals.of(*job) for job in jobs]
    draws = learning.draw_enrichments(signals, np.ones(1, bool))
    mean, sd = on_a_grid(jobs)
    assert draws.mean() == pytest.approx(mean, abs=0.2 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.15)
    shifts = [learning.without_job(draws, own)[0] - draws.mean() for own in signals[:4]]
    exact = [on_a_grid(jobs[:j] + jobs[j + 1 :])[0] - mean for j in range(4)]
    assert shifts == pytest.approx(exact, rel=0.3, abs=1e-3)


def test_many_useless_annotations_hardly_move_the_weights():
    jobs = simulated(np.random.default_rng(0), 200, [10, *[1] * 39])
    draws = learning.draw_enrichments([JobSignals.of(*job) for job in jobs], np.ones(40, bool))
    lower, upper = np.exp(np.quantile(draws[:, 0], [0.025, 0.975]))
    assert 3 < lower < 10 < upper
    assert np.sqrt(np.mean(draws[:, 1:].mean(axis=0) ** 2)) < 0.1


def test_the_derivatives_are_those_of_the_likelihood():
    rng = np.random.default_rng(0)
    job = JobSignals.of(rng.normal(size=(30, 3)), 3 * rng.normal(size=(30, 2)))
    beta = rng.normal(size=3)
    steps = [(job.derivatives(beta + step), job.derivatives(beta - step)) for step in 1e-5 * np.eye(3)]
    found = job.derivatives(beta)
    assert found.slope == pytest.approx([(up.value - down.value) / 2e-5 for up, down in steps], abs=1e-6)
    assert found.information == pytest.approx(
        np.array([(down.slope - up.slope) / 2e-5 for up, down in steps]), abs=1e-6
    )
