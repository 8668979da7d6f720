"""The smallest singular value of [X_S, Z] and Theorem 8's c_n, against their definitions."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from oracles.splines import splines

import slabfit as sf
from slabfit.theory import separation

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
N, NAMES = 40, list("abcdef")


def table(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((N, 6)) * rng.uniform(0.5, 2, 6) + 1, columns=NAMES)
    frame["z"], frame["w"] = rng.random(N), frame.b + 0.1 * 3**seed * rng.standard_normal(N)
    frame["y"], frame["y2"] = 3 * frame.a + rng.standard_normal(N), 3 * frame.c + rng.standard_normal(N)
    return frame


def fitted(formula, frame, **options):
    return sf.fit(formula, frame, **{"candidates": NAMES, "chains": 1, "draws": 16, "threads": 1, "seed": 1} | options)


def remark_3(x, z, s):
    """The root of min{rho_min([X_S, Z]'[X_S, Z]): |S| <= s}."""
    supports = (list(one) for k in range(1, s + 1) for one in itertools.combinations(range(x.shape[1]), k))
    joined = (np.hstack((x[:, support], z)) for support in supports)
    return math.sqrt(min(np.linalg.eigvalsh(both.T @ both)[0] for both in joined))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("formula", ["y ~ 0 + .", "y ~ . + w", "y ~ 0 + . + s(z, df=5, penalty=False)"])
def test_enumeration_is_remark_3_and_the_bounds_bracket_it(formula, seed, monkeypatch):
    frame, s = table(seed), seed + 1
    z = np.column_stack((np.ones(N), frame.w)) if "w" in formula else np.zeros((N, 0))
    z = splines(frame.z.to_numpy(), 5, even=True)(frame.z.to_numpy()) if "s(z" in formula else z
    fit, x = fitted(formula, frame, errors=sf.Normal()), frame[NAMES].to_numpy()
    expected, chosen = remark_3(x, z, s), frame[fit.selected()].to_numpy()
    assert sf.theory.smallest_singular_value(fit, s) == pytest.approx((expected, expected))
    assert sf.theory.smallest_singular_value(fit).upper == pytest.approx(remark_3(chosen, z, 6))
    monkeypatch.setattr(separation, "ENUMERATION", 0)
    lower, upper = sf.theory.smallest_singular_value(fit, s)
    assert 0 < lower <= expected * (1 + 1e-9) and expected <= upper * (1 + 1e-9) < 3 * expected


@pytest.mark.parametrize("enumeration", [0, separation.ENUMERATION])
def test_zero_means_dependence_and_not_small_units_or_an_intercept_beside_splines(enumeration, monkeypatch):
    monkeypatch.setattr(separation, "ENUMERATION", enumeration)
    frame = table()
    fit = fitted("y ~ . + w + s(z)", frame.assign(e=frame.w - frame.f, d=1e-13 * frame.d))
    assert 0 < sf.theory.smallest_singular_value(fit, 1).upper < 1e-11
    assert sf.theory.smallest_singular_value(fit, 2) == (0, 0)


def test_several_responses_count_their_own_rows():
    frame = table()
    frame.loc[:9, "y"], frame.loc[5:24, "y2"] = np.nan, np.nan
    fit = fitted("y + y2 ~ .", frame)
    parts = [frame.loc[frame[name].notna(), NAMES].to_numpy() for name in ("y", "y2")]
    expected = min(remark_3(x, np.ones((len(x), 1)), 2) for x in parts)
    assert sf.theory.smallest_singular_value(fit, 2).upper == pytest.approx(expected)
    found = sf.theory.joint_observation(fit)
    assert found.subjects == 35 and found.c_n == pytest.approx(35 / 15)
    assert found.shares.to_numpy() == pytest.approx(np.array([[30, 15], [15, 20]]) / 35)


def test_c_n_in_long_form():
    sim = sf.simulate("missing-responses", n=50, p=3, s=1, seed=1)
    e = pd.crosstab(sim.data.subject, sim.data.visit).to_numpy()
    least = min(np.mean(e[:, j] * e[:, k]) for j in range(3) for k in range(3))
    fit = fitted(sim.formula, sim.data, **sim.options, candidates=None)
    assert sf.theory.joint_observation(fit).c_n == pytest.approx(1 / least)


def test_refusals():
    fit = fitted("y ~ .", table())
    with pytest.raises(sf.InputError, match="vector of responses"):
        sf.theory.joint_observation(fit)
    with pytest.raises(sf.InputError, match="s must be"):
        sf.theory.smallest_singular_value(fit, 0)
    for tool in (sf.theory.joint_observation, sf.theory.smallest_singular_value):
        with pytest.raises(sf.InputError, match=r"result of sf\.fit"):
            tool(table())
