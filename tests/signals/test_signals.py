"""`Fit.signals` against enumeration, and how it is kept."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles.summary import associations, linked, write_panel
from scipy import special, stats

import slabfit as sf

RUN = {"seed": 1, "threads": 1}
FIRST, SECOND = 2, 8


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(3)
    calls = linked(300, 11, rng)
    y = 0.9 * calls[:, FIRST] - 0.7 * calls[:, SECOND] + rng.normal(size=300)
    return calls, y, pd.DataFrame(calls, columns=[f"rs{j}" for j in range(11)]).assign(y=y)


def log_evidence(log_likelihood, mode, spread, rng, draws=3000):
    """Of some standardised effects under the default slab, whose gamma rate is integrated out, and flat others."""
    count, mode = mode
    if not len(mode):
        return float(log_likelihood(np.zeros((1, 0)))[0])
    proposal = stats.multivariate_t(mode, spread, df=10, seed=rng)
    theta = proposal.rvs(draws).reshape(draws, -1)
    total = 0.5 + np.abs(theta[:, :count]).sum(axis=1)
    log_prior = 2 * np.log(0.5) + special.gammaln(2 + count) - count * np.log(2) - (2 + count) * np.log(total)
    return special.logsumexp(log_prior + log_likelihood(theta) - proposal.logpdf(theta)) - np.log(draws)


def normal_evidence(calls, y, rng):
    x, y, n = stats.zscore(calls), stats.zscore(y), len(y)
    variances = np.exp(np.linspace(np.log(0.2), np.log(1.5), 80))
    log_prior = stats.gamma.logpdf(variances, 0.25, scale=4) + np.log(variances)

    def evidence(support):
        xx, xy = x[:, support].T @ x[:, support], y @ x[:, support]

        def log_likelihood(theta):
            squares = (n - 2 * theta @ xy + np.sum(theta @ xx * theta, axis=1))[:, None]
            return special.logsumexp(log_prior - ((n - 1) * np.log(variances) + squares / variances) / 2, axis=1)

        spread = np.linalg.inv(xx + 4 * np.eye(len(xy)))
        return log_evidence(log_likelihood, (len(xy), spread @ xy), spread, rng)

    return evidence


def logistic_evidence(calls, y, rng):
    def evidence(support):
        x = np.column_stack((stats.zscore(calls)[:, support], np.ones(len(y))))
        mode = np.zeros(x.shape[1])
        for _ in range(8):
            chance = special.expit(x @ mode)
            spread = np.linalg.inv(x.T * chance * (1 - chance) @ x + np.eye(len(mode)))
            mode += spread @ ((y - chance) @ x - mode)

        def log_likelihood(theta):
            return theta @ x.T @ y - np.logaddexp(0, theta @ x.T).sum(axis=1)

        return log_evidence(log_likelihood, (len(support), mode), spread, rng, 1000)

    return evidence


def enumerated(evidence, others, p):
    """Each candidate's log Bayes factor, beside an effect somewhere in `others`, which has none of those."""
    bases = [[k] for k in others] or [[]]
    without = special.logsumexp([evidence(base) for base in bases])
    outside = [j for j in range(p) if j not in others]
    return pd.Series({j: special.logsumexp([evidence([*base, j]) for base in bases]) - without for j in outside})


def places(fit):
    return [[int(name[2:]) for name in members] for members in fit.credible_sets()["members"]]


@pytest.mark.parametrize("kind", ["rows", "summary"])
def test_each_signal_agrees_with_enumeration(study, kind):
    calls, y, table = study
    if kind == "rows":
        fit = sf.fit("y ~ .", table, errors=sf.Normal(), **RUN)
    else:
        fit = sf.fit_summary(associations(calls, y), np.corrcoef(calls.T), mismatch=False, **RUN)
    sets = places(fit)
    assert list(fit.signals) == ["set1", "set2", "rest"]
    evidence = normal_evidence(calls, y, np.random.default_rng(0))
    for own, others in zip(["set1", "set2"], sets[::-1], strict=True):
        expected = enumerated(evidence, others, 11)
        assert expected.max() > 10
        assert fit.signals[own].iloc[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.3)

    bases = [[j, k] for j in sets[0] for k in sets[1]]
    without = special.logsumexp([evidence(base) for base in bases])
    for j in set(range(11)).difference(*sets):
        expected = special.logsumexp([evidence([*base, j]) for base in bases]) - without
        assert fit.signals["rest"].iloc[j] == pytest.approx(expected, abs=0.3)


def test_a_binary_traits_signal_is_close_to_enumeration(study):
    calls, _, table = study
    rng = np.random.default_rng(1)
    y = (rng.random(300) < special.expit(1.1 * calls[:, 5] - 1)).astype(float)
    fit = sf.fit("y ~ .", table.assign(y=y), **RUN)
    expected = enumerated(logistic_evidence(calls, y, rng), [], 11)
    assert list(fit.signals) == ["set1", "rest"]
    # The likelihood is replaced by a quadratic, which understates a strong effect as Wald's test does.
    found = fit.signals["set1"].to_numpy()
    assert special.softmax(found) == pytest.approx(special.softmax(expected), abs=0.03)
    assert 0.75 < found.max() / expected.max() < 1


def test_without_a_set_rest_has_each_candidate_by_itself(study):
    calls, _, table = study
    y = 0.2 * calls[:, 5] + np.random.default_rng(2).normal(size=300)
    fit = sf.fit("y ~ .", table.assign(y=y), errors=sf.Normal(), **RUN)
    expected = enumerated(normal_evidence(calls, y, np.random.default_rng(0)), [], 11)
    assert list(fit.signals) == ["rest"]
    assert fit.signals["rest"].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.1)


def test_units_named_terms_and_groups_are_allowed_for(study):
    calls, y, table = study
    rng = np.random.default_rng(4)
    plain = sf.fit("y ~ .", table, errors=sf.Normal(), **RUN).signals
    changed = table.assign(y=1e6 - 50 * y, rs2=7 - 3 * table["rs2"], flat=1.0)
    found = sf.fit("y ~ .", changed, errors=sf.Normal(), **RUN).signals
    assert found.loc["flat"].to_numpy() == pytest.approx(0, abs=1e-6)
    assert np.sort(found.drop("flat"), axis=1) == pytest.approx(np.sort(plain, axis=1), abs=0.3)

    family = np.arange(300) // 6
    age = calls[:, 5] + rng.normal(size=300)
    noisy = table.assign(age=age, family=family, y=y + 3 * age + 3 * rng.normal(size=50)[family])
    found = sf.fit("y ~ . + age + (1 | family)", noisy, errors=sf.Normal(), **RUN).signals
    assert special.softmax(found.iloc[:, :2], axis=0)[[FIRST, SECOND]].max(axis=1).min() > 0.1
    assert np.sort(found.max())[1:] == pytest.approx(np.sort(plain.max())[1:], rel=0.35)
    assert found["rest"].max() < 3


def test_an_outlier_makes_no_signal(tmp_path):
    rng = np.random.default_rng(6)
    calls = linked(5500, 60, rng, keep=0.97)
    table = associations(calls[:5000], 0.25 * calls[:5000, 30] + rng.normal(size=5000))
    table.loc[31, "BETA"] *= -1
    fit = sf.fit_summary(table, write_panel(tmp_path / "panel.bed", calls[5000:]), **RUN)
    assert fit.outliers["rs31"] > 0.9
    assert special.softmax(fit.signals["set1"]) == pytest.approx(fit.pip, abs=0.1)
    assert fit.signals["rest"].max() < 3


@pytest.mark.parametrize("data", [True, False])
def test_a_saved_fit_keeps_them(study, data, tmp_path):
    fit = sf.fit("y ~ .", study[2], **RUN)
    fit.save(tmp_path / "fit", data=data)
    pd.testing.assert_frame_equal(sf.load(tmp_path / "fit").signals, fit.signals)


def test_a_file_of_format_2_computes_them():
    for path in (Path(__file__).parents[1] / "results/format_2").glob("summary*.slabfit"):
        fit = sf.load(path)
        assert fit.signals.idxmax().iloc[0] in fit.credible_sets()["members"][0]


@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_a_fit_whose_candidates_have_several_effects_refuses(study, tmp_path):
    table = study[2]
    with pytest.raises(sf.InputError, match="one response"):
        _ = sf.fit("y + rs0 ~ .", table, draws=50, precision=0.5, **RUN).signals
    fit = sf.fit("y ~ .", table.assign(site=list("abc") * 100), **RUN)
    with pytest.raises(sf.InputError, match="site has several"):
        _ = fit.signals
    fit.save(tmp_path / "fit", data=False)
    with pytest.raises(sf.InputError, match="Fit it again"):
        _ = sf.load(tmp_path / "fit").signals
