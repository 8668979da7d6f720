"""The studies' rates, settings and grid, against the theorems that they cite."""

from math import log, sqrt

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.theory.studies.catalogue import rates
from slabfit.theory.studies.grid import MAIN, NULL, WEAK, WIDE, Grid

N, P = 2000, 5000


def scenario(model, n=N, **options):
    return sf.simulate(model, n, p=1, s=0, seed=1, priors="papers", **options).scenario


@pytest.mark.parametrize(
    ("model", "options", "s", "size", "source"),
    [
        ("partially-sparse", {}, 3, 5 * log(N) / log(P), "JG (11)"),
        ("partially-sparse", {"dimension": 80}, 3, 80 * log(N) / log(P), "JG (9)"),
        ("missing-responses", {}, 3, 3, "JG (11)"),
        ("moving-average", {}, 3, 3, "JG (11)"),
        ("mixed", {}, 0, log(N) / log(P), "JG (9)"),
        ("graphical", {}, 3, (4 + 3) * log(N) / log(P), "JG (11)"),
        ("graphical", {"dimension": 16}, 3, (16 + 15) * log(N) / log(P), "JG (9)"),
        ("heteroskedastic", {}, 3, 7 * log(N) / log(P), "JG (11)"),
        ("heteroskedastic", {"smoothness": 1}, 3, 20 * log(N) / log(P), "JG (9)"),
        ("partial-linear", {}, 3, 9 * log(N) / log(P), "JG (11)"),
        ("partial-linear", {"smoothness": 0.5}, 3, 49 * log(N) / log(P), "JG (9)"),
        ("partial-linear", {"smoothness": 3.5}, 3, 7 * log(N) / log(P), "JG (9)"),
        ("unknown-density", {}, 3, N ** (6 / 40) * log(N) ** (2 * 227 / 40 - 1), "LCL Corollary 2"),
    ],
)
def test_each_rate_is_in_the_size_that_its_theorem_names(model, options, s, size, source):
    own = scenario(model, **options)
    fit = {"model": model, "s": s, "p": P, "subjects": N, "rows": 3 * N, "column_norm": 80.0}
    fit["nuisance_factor"] = own.nuisance_factor()
    found = rates(pd.DataFrame([fit | {"nuisance_size": own.nuisance_size(P), "optimal": float(own.optimal())}]))
    theta = s if source == "JG (11)" else size
    expected = [source, size, theta * sqrt(log(P)) / 80, sqrt(theta * log(P)) / 80, sqrt(theta * log(P) / (3 * N))]
    whole = sqrt(size * log(P) / N)
    factor = {"moving-average": 1 / 3, "missing-responses": N / (own.observed.T * 1 @ own.observed).min()}.get(model, 1)
    assert found.iloc[0].tolist() == pytest.approx([*expected, whole * sqrt(factor), whole])


@pytest.mark.parametrize("smoothness", [0.75, 1.0, 2.0])
def test_the_splines_and_s_star_grow_as_theorems_13_and_14_say(smoothness):
    n, power = 20_000, 1 / (2 * smoothness + 1)
    spline, curve = (scenario(model, n, smoothness=smoothness) for model in ("heteroskedastic", "partial-linear"))
    splines = spline.options["errors"].df
    assert splines - 1 < 3 * (n / log(n)) ** power <= splines and f"df={splines}," in curve.terms[0]
    s_bar = log(n) ** (2 * smoothness * power) * n**power / log(P)
    assert spline.nuisance_size(P) == curve.nuisance_size(P) == pytest.approx(3 * s_bar, rel=1 / (splines - 1))


def test_the_correlations_of_section_5_4():
    for model, first in [("correlation", 0.25), ("compound-symmetry", 0.5), ("moving-average", 0.0)]:
        own = scenario(model, 10, dimension=4)
        matrix = own.truth.covariance[0]
        assert matrix[0].tolist()[:3] == [1, own.RHO, first] and np.array_equal(matrix, matrix[::-1, ::-1])
        assert own.options["errors"].rho == sf.BoundaryDecay()


def test_the_default_grid_is_in_the_papers_regime():
    grid = Grid()
    jobs = grid.jobs((MAIN, NULL, WEAK, WIDE))
    assert all(job.p > job.n and job.draws is None for job in jobs)
    assert np.all(np.diff([p / n for n, p in sorted({(job.n, job.p) for job in jobs})]) > 0)
    assert sqrt(0.95 * 0.05 / (grid.replicates * grid.s)) <= 0.015
    assert {job.p for job in Grid(p=30).jobs((MAIN, WIDE))} == {30}
    assert {job.p for job in Grid(n=(100, 400), growth=1.5).jobs((MAIN,))} == {1000, 8000}
    smooth = {(job.model, job.priors, job.arm) for job in Grid(smoothness=1).jobs((MAIN, WIDE)) if job.smoothness}
    assert smooth == {("heteroskedastic", "papers", MAIN), ("partial-linear", "papers", MAIN)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grid(p=30, growth=1.5), "one of them"),
        (lambda: Grid(growth=0), "growth must be"),
        (lambda: Grid(smoothness=0.5), "above 0.5"),
        (lambda: Grid(("mixed",), smoothness=2), "needs a model with B-splines"),
        (lambda: scenario("partial-linear", smoothness=5), "at most 4"),
        (lambda: scenario("mixed", smoothness=2), "no B-splines"),
        (lambda: scenario("partial-linear", smoothness=2, dimension=8), "no dimension"),
        (lambda: sf.simulate("partial-linear", smoothness=2), 'priors="papers"'),
    ],
)
def test_refusals(make, message):
    with pytest.raises(sf.InputError, match=message):
        make()
