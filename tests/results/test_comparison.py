"""Log scores against dense formulas; folds; and refits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import slabfit as sf
from results.examples import CANDIDATES, dense_law, fitted, new_rows, short_fit, training
from slabfit.fitting.folds import split
from slabfit.fitting.refitting import with_scale, with_size

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
NORMAL = ["weights", "ar1", "ma1", "compound", "long", "random", "random with ar1", "spline", "responses"]


def held_out():
    """New groups of unequal size."""
    return new_rows()[4:].drop(["r81", "r92", "r93"])


def scores(name, group):
    result = fitted(name)
    return result.observation.log_scores(result, result.design.encode(held_out()), group)


@pytest.mark.parametrize("together", [1, 2])
@pytest.mark.parametrize("name", NORMAL)
def test_scores_are_the_dense_normal_density(name, together):
    table, group = held_out(), held_out()["g"].to_numpy() // together
    cells = table[list(fitted(name).design.responses)].to_numpy().T
    laws, expected = list(dense_law(name, table)), []
    for g in np.unique(group):
        own = (np.isfinite(cells) & (group == g)).ravel()
        each = [stats.multivariate_normal.logpdf(cells.ravel()[own], m[own], c[np.ix_(own, own)]) for m, c in laws]
        expected.append(logsumexp(each) - np.log(len(laws)))
    np.testing.assert_allclose(scores(name, group), expected, atol=1e-6)


def test_scores_of_a_mixture():
    result, table = fitted("mixture"), held_out()
    draws, root = result.draws(["Intercept", *CANDIDATES]).to_numpy(), np.sqrt(table["wt"].to_numpy())
    errors = table["y"].to_numpy() - draws[:, :1] - draws[:, 1:] @ table[CANDIDATES].to_numpy().T
    each = result.posterior.noise.law.density.log_pdf(errors * root, np.arange(len(draws))) + np.log(root)
    expected = logsumexp(pd.DataFrame(each.T).groupby(table["g"].to_numpy()).sum(), axis=1)
    np.testing.assert_allclose(scores("mixture", table["g"].to_numpy()), expected - np.log(len(draws)))


def test_scores_of_student_errors_about_a_random_intercept():
    result, table, grid = fitted("student"), held_out(), np.linspace(-10, 10, 401)[:, None]
    draws, noise = result.draws(["Intercept", *CANDIDATES]).to_numpy(), result.posterior.nuisance
    expected = []
    for _, rows in table.groupby("g"):
        errors = rows["y"].to_numpy()[:, None] - draws[:, 0] - rows[CANDIDATES].to_numpy() @ draws[:, 1:].T
        shifted = errors[:, None] - grid * noise["sd(Intercept|g)"]
        joint = stats.t.pdf(shifted, noise["df"], 0, np.sqrt(noise["sigma2"])).prod(axis=0)
        expected.append(np.log(np.trapezoid(joint * stats.norm.pdf(grid), grid, axis=0).mean()))
    # Five errors of 80 x 16 importance samples whose weights vary by about their mean.
    np.testing.assert_allclose(scores("student", table["g"].to_numpy()), expected, atol=5 / 1280**0.5)


def test_compare_prefers_the_true_correlation_and_reports_short_refits():
    rng, n = np.random.default_rng(0), 120
    table = pd.DataFrame({"g": np.arange(n) // 6, "x": rng.standard_normal(n)})
    table["y"] = table["x"] + 3 * rng.standard_normal(20)[table["g"]] + rng.standard_normal(n)
    fits = {
        "plain": short_fit("y ~ . - g", table),
        "intercepts": short_fit("y ~ . + (1 | g)", table),
        "compound": short_fit("y ~ .", table, errors=sf.CompoundSymmetry("g")),
    }
    with pytest.warns(sf.ConvergenceWarning, match="3 of 3 for plain"):
        found = sf.compare(fits, folds=3)
    assert found.index[-1] == "plain"
    assert found.loc["plain", "difference"] < -3 * found.loc["plain", "se"] < 0
    assert found.iloc[0][["difference", "se"]].tolist() == [0, 0]
    assert abs(found["difference"].iloc[1]) < 3, "the two have one likelihood"
    assert found["unconverged"].tolist() == [3, 3, 3]


def test_compare_one_series_in_stretches():
    table = training().assign(clock=np.random.default_rng(0).permutation(len(training())))
    fits = {"serial": short_fit("y ~ x0", table, errors=sf.AR1("clock")), "plain": short_fit("y ~ x0", table)}
    group, fold = split(list(fits.values()), 2, None, 0)
    assert (np.diff(fold[table["clock"].argsort()]) >= 0).all()
    assert np.bincount(group).tolist() == [19] * 4
    found = sf.compare(fits, folds=2)
    assert np.isfinite(found).all(axis=None)
    fits["serial"].options = replace(fits["serial"].options, threads=2)
    pd.testing.assert_frame_equal(sf.compare(fits, folds=2), found)


@pytest.mark.parametrize("by", [None, "g", training()["g"].to_numpy(), training()["g"][::-1]])
def test_folds_hold_whole_groups(by):
    _, fold = split([fitted("normal"), fitted("ar1")], 4, by, 0)
    assert (pd.Series(fold).groupby(training()["g"].to_numpy()).nunique() == 1).all()
    assert len(set(fold)) == 4


def test_what_cannot_be_compared():
    plain, table = fitted("normal"), training()
    for fits, options, message in [
        ([plain], {}, "by name"),
        ({"a": plain}, {"folds": 1}, "folds"),
        ({"a": plain}, {"by": "site"}, "no column 'site'"),
        ({"a": plain}, {"by": [1, 2]}, "each of the 76"),
        ({"a": plain}, {"by": np.ones(76)}, "only one"),
        ({"a": plain, "b": short_fit("y ~ z", table[1:])}, {}, "same rows"),
        ({"a": plain, "b": short_fit("y3 ~ z", table)}, {}, "different responses"),
        ({"a": short_fit("y ~ (1 | g) + (1 | t)", table)}, {}, "crossed"),
        ({"a": plain}, {"by": "arm"}, "cannot be refitted"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.compare(fits, **options)


@pytest.mark.parametrize(
    "changes",
    [
        {"prior": sf.SpikeSlab.theory(), "seed": 5},
        {"errors": sf.AR1("t", "g")},
        {"weights": "wt", "candidates": ["x0", "w"]},
        {"formula": "y3 ~ . + z", "data": new_rows()},
    ],
)
def test_update_is_the_call_with_changes(changes):
    call = {"formula": "y ~ . + C(arm)", "data": training(), "candidates": CANDIDATES} | changes
    expected = short_fit(call.pop("formula"), call.pop("data"), **call)
    pd.testing.assert_frame_equal(fitted("normal").update(**changes).coef, expected.coef)


def test_update_refuses_an_unknown_argument():
    with pytest.raises(sf.InputError, match="no argument 'priors'"):
        fitted("normal").update(priors=None)


@pytest.mark.parametrize("size", [sf.Geometric(2), sf.Complexity(0.3), sf.BetaBinomial(1, 2000), sf.Bernoulli(1e-3)])
@pytest.mark.parametrize("factor", [0.25, 4])
def test_the_prior_size_changes_by_the_factor(size, factor):
    def mean(law, p=5000):
        log_mass = np.append(0, np.cumsum(law.log_ratio(np.arange(p, dtype=float), p)))
        return np.exp(log_mass - logsumexp(log_mass)) @ np.arange(p + 1)

    assert mean(with_size(sf.SpikeSlab(size), factor, 5000).size) == pytest.approx(factor * mean(size), rel=0.01)


def test_the_slabs_scale_changes_by_the_factor():
    assert with_scale(sf.SpikeSlab(), 4, None).rate == sf.Gamma(2, 2)
    assert with_scale(sf.SpikeSlab.theory(), 4, 2.0).rate == 0.5


def test_sensitivity_moves_a_null_candidate_the_right_way():
    result = fitted("normal").update(prior=sf.SpikeSlab.theory(), draws=200)
    table = result.sensitivity()
    assert table["pip"].equals(result.pip)
    null = table.loc["x3"]
    assert null["size / 4"] < null["pip"] < null["size * 4"]
    assert null["scale * 4"] < null["pip"] < null["scale / 4"]


def test_scores_integrate_out_a_mismeasured_covariate():
    result, table = fitted("me"), held_out()
    draws, term = result.draws(["Intercept", *CANDIDATES]).to_numpy(), result.posterior.terms[1]
    x, true_variance = table[CANDIDATES].to_numpy().T, term.covariance[:, 0]
    trust = true_variance / (true_variance + 0.5**2)
    true = trust * table["w"].to_numpy() + (1 - trust) * (term.level + term.named[:, 0] + term.sparse @ x)
    sd = np.sqrt(result.draws("sigma2").to_numpy() + term.slopes**2 * trust * 0.5**2)
    each = stats.norm.logpdf(table["y"], draws[:, :1] + draws[:, 1:] @ x + term.slopes * true, sd)
    expected = logsumexp(pd.DataFrame(each.T).groupby(table["g"].to_numpy()).sum(), axis=1)
    np.testing.assert_allclose(scores("me", table["g"].to_numpy()), expected - np.log(len(draws)))
