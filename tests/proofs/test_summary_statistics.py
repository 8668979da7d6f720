"""The five proofs, for both likelihoods of summary statistics."""

import numpy as np
import pandas as pd
import pytest
from oracles.summary import associations, enumerate_posterior, law, linked, write_panel
from oracles.supports import every_support, log_support_prior
from scipy import special, stats

import slabfit as sf
from slabfit.models.observations.summary import likelihood as summary_likelihood
from slabfit.models.observations.summary.mismatch import Mismatch, Suspects

RUN = {"seed": 1, "threads": 1, "precision": 0.003}
BOTH = pytest.mark.parametrize("mismatch", [False, True])
SIZE, RATE, SCALE = sf.Geometric(2), 6.0, 5.0
MISMATCH = Mismatch(panel=500, shrinkage=0.03, bulge=0.2, noise=0.02, inflation=1.3)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(3)
    calls = linked(400, 12, rng)
    y = 0.35 * calls[:, 3] - 0.25 * calls[:, 9] + rng.normal(size=400)
    return calls, y, associations(calls, y), np.corrcoef(calls.T)


def assert_alike(first, second):
    error = np.hypot(first.pip_mcse.to_numpy(), second.pip_mcse[first.pip.index].to_numpy())
    assert (np.abs(first.pip - second.pip[first.pip.index]) <= 4.5 * error + 0.002).all()


def z_of(scores, n):
    """The z-scores whose correlations with the trait are `scores` over the root of n."""
    return scores * np.sqrt((n - 2) / (n - scores**2))


def fix_mismatch(monkeypatch, margin, weight):
    """Put known values in place of the estimates, so that the data come from the very model that is sampled."""
    suspects = Suspects(np.array(weight), np.full(len(margin), 9.0), np.array(margin), np.full(len(margin), -np.inf))
    monkeypatch.setattr(summary_likelihood, "estimate_mismatch", lambda *_: (MISMATCH, suspects))
    monkeypatch.setattr(summary_likelihood, "outlier_scale", lambda _: SCALE)


def test_enumeration_with_exact_correlations(study):
    calls, y = study[0][:, 1:6], study[1]
    n, table, weights = len(y), associations(calls, y), np.array([1, 0.3, 1, 2, 1])
    x, y = stats.zscore(calls), stats.zscore(y)
    variances = np.exp(np.linspace(np.log(0.5), np.log(1.5), 100))
    log_prior = stats.gamma.logpdf(variances, 0.25, scale=n / (n - 1) / 0.25) + np.log(variances)

    def log_likelihood(theta):
        squares = np.sum((y - theta @ x.T) ** 2, axis=1)[:, None]
        return special.logsumexp(log_prior - ((n - 1) * np.log(variances) + squares / variances) / 2, axis=1)

    pip, mean = enumerate_posterior(log_likelihood, x.T @ x, y @ x, SIZE, weights, RATE, np.random.default_rng(0))
    options = {"mismatch": False, "prior": sf.SpikeSlab(SIZE, RATE), "prior_weights": "w"}
    fit = sf.fit_summary(table.assign(w=weights), np.corrcoef(calls.T), **options, **RUN)
    assert (np.abs(fit.pip - pip) < 4 * fit.pip_mcse + 0.005).all()
    assert fit.coef["mean"].to_numpy() == pytest.approx(mean * study[1].std() / calls.std(axis=0), abs=0.015)


def test_enumeration_with_outliers_and_uneven_sizes(study, monkeypatch):
    """Variant 0 is an outlier for sure, 2 and 3 may be, and 4 has two thirds of the samples."""
    fix_mismatch(monkeypatch, [20, -20, 0, 0, -20], [1, 1, 0.8, 0.5, 1])
    r, n, scores = study[3][1:6, 1:6], 3000, np.array([-3.0, 3.6, 4.4, 1.9, 3.0])
    sizes = np.array([n, n, n, n, 2000])
    mean, variance = law(r, MISMATCH)
    variance += np.diag([SCALE**2, 0, 0, 0, n / 2000 - 1])
    columns = np.hstack((np.sqrt(n) * mean, RATE * SCALE / 2 * np.eye(5)[:, 2:4]))
    limit = np.sqrt(n) / (summary_likelihood.REACH * SCALE)

    def log_likelihood(theta):
        own = stats.multivariate_normal(scores, variance).logpdf(theta @ columns.T)
        return own - np.sum((limit * theta[:, :5]) ** 2, axis=1) / 2

    white, weights = np.linalg.solve(variance, columns), np.array([1, 1, 1, 1, 1, 0.8, 0.5])
    xx = columns.T @ white + np.diag([limit**2] * 5 + [0, 0])
    pip, _ = enumerate_posterior(log_likelihood, xx, scores @ white, SIZE, weights, RATE, np.random.default_rng(0))
    table = pd.DataFrame({"z": z_of(scores * np.sqrt(sizes / n), sizes), "n": sizes})
    fit = sf.fit_summary(table, r, prior=sf.SpikeSlab(SIZE, RATE), **RUN)
    assert (np.abs(fit.pip - pip[:5]) < 4 * fit.pip_mcse + 0.005).all()
    assert 0.05 < pip[6] < 0.95
    assert fit.outliers.to_numpy() == pytest.approx([1, 0, *pip[5:], 0], abs=0.017)


def calibration(mismatch, count):
    """The p-value of the ranks, among the draws, of how far the true effects lie from the data, and of their number."""
    rng, n, p = np.random.default_rng(5), 20_000, 4
    r, rate, ranks = 0.8 ** np.abs(np.subtract.outer(range(p), range(p))), 40.0, []
    mean, variance = law(r, MISMATCH) if mismatch else (r, r)
    weights = np.array([1, 1, 1, 1, 0.7, 0.7][: p + 2 * mismatch])
    chance = np.exp(log_support_prior(SIZE, weights))
    while len(ranks) < count:
        theta = rng.choice(every_support(len(weights)), p=chance) * rng.laplace(0, 1 / rate, len(weights))
        b, d = np.sqrt(n) * theta[:p], np.append(rate * SCALE / 2 * theta[p:], np.zeros(p + p - len(theta)))
        if mismatch and rng.random() > np.exp(-(b @ b) / (summary_likelihood.REACH * SCALE) ** 2 / 2):
            continue
        # The effects explain a thousandth of the trait, so that standardising it changes nothing that shows.
        scores = rng.multivariate_normal(mean @ b + d, variance)
        options = {"prior": sf.SpikeSlab(SIZE, rate), "chains": 1, "draws": 200, "threads": 1, "seed": len(ranks)}
        fit = sf.fit_summary(z_of(scores, n), r, n=n, mismatch=mismatch, **options)
        effects = np.sqrt(n) * np.vstack((theta[:p], fit.posterior.theta.toarray()[4::5]))
        distance = np.einsum("dj,jk,dk->d", effects @ mean - scores, np.linalg.inv(variance), effects @ mean - scores)
        values = np.column_stack((distance, np.count_nonzero(effects, axis=1), np.abs(effects).sum(axis=1)))
        values += 1e-9 * rng.random(values.shape)
        ranks.append((np.sum(values[1:] < values[0], axis=0) + rng.random(3)) / len(values))
    return min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks))


@BOTH
@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_calibration_catches_a_planted_error(mismatch, planted, monkeypatch):
    fix_mismatch(monkeypatch, [0, 0, -20, -20], [0.7] * 4)
    if planted:
        right = summary_likelihood.GramLikelihood

        def overconfident(xx, xy, *others):
            return right(3 * xx, 3 * xy, *others)

        monkeypatch.setattr(summary_likelihood, "GramLikelihood", overconfident)
    assert (calibration(mismatch, 150) < 0.001) == planted


@pytest.mark.parametrize("shape", [(400, 12), (40, 60)])
def test_the_studys_own_correlations_give_the_fit_to_its_samples(shape, tmp_path):
    rng = np.random.default_rng(4)
    calls = linked(*shape, rng)
    y = 7 + calls[:, 3] * 8 / np.sqrt(shape[0]) + rng.normal(size=shape[0])
    table = associations(calls, y)
    whole = sf.fit("y ~ .", pd.DataFrame(calls, columns=table["SNP"]).assign(y=y), errors=sf.Normal(), **RUN)
    fit = sf.fit_summary(table, write_panel(tmp_path / "own.bed", calls), mismatch=False, **RUN)
    assert_alike(fit, whole)
    coef, sigma2 = whole.coef.drop("Intercept"), whole.nuisance.loc["sigma2"]
    assert (np.abs(fit.coef["mean"] - coef["mean"]) < 0.15 * coef["sd"].max()).all()
    assert fit.nuisance.loc["sigma2", "mean"] * y.var() == pytest.approx(sigma2["mean"], abs=0.2 * sigma2["sd"])
    assert fit.checks()["passed"].all()


def test_exact_correlations_leave_the_default_little_to_allow_for():
    rng = np.random.default_rng(6)
    calls = linked(5000, 150, rng)
    table = associations(calls, 0.15 * calls[:, 30] - 0.12 * calls[:, 100] + rng.normal(size=5000))
    exact, robust = (sf.fit_summary(table, np.corrcoef(calls.T), mismatch=own, **RUN) for own in (False, True))
    assert robust.observation.mismatch.inflation == pytest.approx(1, abs=0.1)
    assert np.abs(robust.pip - exact.pip).max() < 0.06
    assert robust.outliers.max() < 0.1


@BOTH
def test_invariance_to_units_order_and_the_counted_allele(study, mismatch, tmp_path):
    calls, _, table, r = study
    fit = sf.fit_summary(table, r, mismatch=mismatch, **RUN)
    order, sign = np.random.default_rng(0).permutation(12), np.where(np.arange(12) % 3, 1, -1)
    other = table.assign(BETA=100 * sign * table["BETA"], SE=100 * table["SE"])
    changed = sf.fit_summary(other.iloc[order], (r * np.outer(sign, sign))[order][:, order], mismatch=mismatch, **RUN)
    assert_alike(fit, changed)
    effects = changed.coef["mean"][fit.pip.index] * sign / 100
    assert (np.abs(effects - fit.coef["mean"]) < 0.15 * fit.coef["sd"].max()).all()

    panel = write_panel(tmp_path / "panel.bed", calls)
    turned = table.assign(BETA=sign * table["BETA"], A1=np.where(sign > 0, "A", "G"), A2=np.where(sign > 0, "G", "A"))
    first, second = (sf.fit_summary(own, panel, mismatch=mismatch, **RUN) for own in (table, turned.iloc[order]))
    pd.testing.assert_frame_equal(first.coef, second.coef)
    pd.testing.assert_series_equal(first.pip, first.update(threads=2).pip)


@BOTH
def test_a_sample_scores_the_same_alone_and_whichever_allele_is_counted(study, mismatch, tmp_path):
    calls, _, table, _ = study
    fit = sf.fit_summary(table, write_panel(tmp_path / "panel.bed", calls), mismatch=mismatch, seed=1, threads=1)
    scores = fit.predict(calls)
    assert scores["mean"].to_numpy() == pytest.approx((calls - calls.mean(axis=0)) @ fit.coef["mean"])
    assert (scores["lower"] < scores["upper"]).all()
    assert fit.predict(calls[7:8]).to_numpy() == pytest.approx(scores.to_numpy()[7:8])
    other = write_panel(tmp_path / "new.bed", 2 - calls[:9], allele_1=["G"] * 12, allele_2=["A"] * 12)
    assert fit.predict(other).to_numpy() == pytest.approx(scores.to_numpy()[:9])
    frame = pd.DataFrame(calls, columns=table["SNP"]).iloc[:, ::-1]
    assert fit.predict(frame).to_numpy() == pytest.approx(scores.to_numpy())
