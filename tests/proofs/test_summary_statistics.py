"""The five proofs, for both likelihoods of summary statistics."""

import numpy as np
import pandas as pd
import pytest
from oracles.summary import associations, draw_panel_prior, enumerate_posterior, linked, weigh_panel_prior, write_panel
from oracles.supports import every_support, log_support_prior
from scipy import special, stats

import slabfit as sf
from slabfit.models.observations.summary import basis
from slabfit.models.observations.summary import likelihood as summary_likelihood
from slabfit.models.observations.summary import state as study_state
from slabfit.models.observations.summary import study as summary_study
from slabfit.models.observations.summary.outliers import Suspects
from slabfit.models.observations.summary.tapering import tapered

RUN = {"seed": 1, "threads": 1, "precision": 0.003}
BOTH = pytest.mark.parametrize("mismatch", [False, True])
SIZE, RATE = sf.Geometric(2), 6.0
LEARNED = sf.Gamma(3, 0.2)
KNOWN = {"strongest": 5.0, "largest": 5.0, "panel": 100, "outliers": sf.Geometric(5, max_odds=0.75)}
KNOWN |= {"suspects": np.array([0, 2]), "weights": np.array([1, 0.5])}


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


@pytest.fixture
def known_prior(monkeypatch):
    """The prior's few numbers that follow the z-scores are held, so that data can be drawn from it."""
    suspects = Suspects(KNOWN["suspects"], KNOWN["weights"], KNOWN["strongest"])
    monkeypatch.setattr(summary_study, "find_suspects", lambda *_: suspects)
    monkeypatch.setattr(basis, "AMPLE_RANK", 1)
    for module in (summary_study, basis):
        monkeypatch.setattr(module, "largest_score", lambda _: KNOWN["largest"])


def singular(r):
    """With the last variant a copy of the one before it."""
    places = np.minimum(np.arange(len(r)), len(r) - 2)
    return r[np.ix_(places, places)]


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


class OverconfidentSource(study_state.StudySource):
    def multiply(self, part):
        super().multiply(part)
        part.xx, part.xy = 4 * part.xx, 4 * part.xy


class NoiseWithoutEffects(study_state.DrawNoise):
    def step(self, rng):
        index = self.source.support.index
        self.source.study.place(index, np.zeros(len(index)))
        self._slices.step(rng)


class RateWithoutShape(study_state.DrawRate):
    def __init__(self, source, prior):
        super().__init__(source, prior * [0.5, 1])


PLANTED = {"StudySource": OverconfidentSource, "DrawNoise": NoiseWithoutEffects, "DrawRate": RateWithoutShape}


@pytest.mark.parametrize("least", [3000, 2700])
def test_enumeration_of_effects_outliers_background_and_noise(study, known_prior, least):
    assert_enumerated(study, least)


@pytest.mark.parametrize("planted", PLANTED)
@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_enumeration_catches_an_error_in_each_move(study, known_prior, planted, monkeypatch):
    monkeypatch.setattr(study_state, planted, PLANTED[planted])
    with pytest.raises(AssertionError):
        assert_enumerated(study, 3000, draws=100_000, run={"seed": 1, "threads": 1, "draws": 1000})


def assert_enumerated(study, least, draws=400_000, run=RUN):
    """The last variant has `least` samples, and the same genotypes in the panel as the one before it."""
    r, n, scores = singular(study[3][1:6, 1:6]), 3000, np.array([1.0, 3.1, 4.4, 3.2, 2.6])
    sizes = np.array([n, n, n, n, least])
    prior = draw_panel_prior(draws, r, n, sizes, KNOWN, np.random.default_rng(0), SIZE, LEARNED)
    weights, white = weigh_panel_prior(prior, scores)
    table = pd.DataFrame({"z": z_of(scores * np.sqrt(sizes / n), sizes), "n": sizes})
    fit = sf.fit_summary(table, r, panel=KNOWN["panel"], prior=sf.SpikeSlab(SIZE, LEARNED), **run)

    def assert_mean(found, error, values):
        mean = weights @ values
        own_error = np.sqrt(weights**2 @ (values - mean) ** 2)
        assert (np.abs(found - mean) <= 4 * np.hypot(error, own_error)).all(), (found, mean, own_error)

    assert_mean(fit.pip, fit.pip_mcse, prior["effects"] > 0)
    assert_mean(fit.outliers, 0.005, prior["outliers"] > 0)
    assert 0.05 < fit.outliers["x0"] < 0.95
    errors = fit.nuisance["sd"] / np.sqrt(fit.nuisance["ess"])
    assert_mean(fit.nuisance.loc["rate", "mean"], errors["rate"], prior["rate"])
    assert_mean(fit.nuisance.loc["background", "mean"], errors["background"], prior["tau"] ** 2 * 5 / n)
    for name in ("inflation", "shrinkage"):
        assert_mean(0.5, 0.01, prior[name] < getattr(fit.observation.mismatch, name))
    if least == n:
        small = (fit.coef["predictive"] - fit.coef["mean"]) * np.sqrt(n)
        assert_mean(small, 0.15 * small.abs().max(), prior["tau"][:, None] ** 2 * white @ r)


def uniformity(ranks):
    return min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks))


def ranks_of(values, rng):
    """Of the first row among the others."""
    values = values + 1e-12 * rng.random(values.shape)
    return (np.sum(values[1:] < values[0], axis=0) + rng.random(values.shape[1])) / len(values)


def calibration(mismatch, count):
    """The p-value of the ranks of the truth among the draws: its distance from the data, its size and nuisances."""
    rng, n, p = np.random.default_rng(5), 3000, 4
    r, ranks = singular(0.8 ** np.abs(np.subtract.outer(range(p), range(p)))), []
    prior = draw_panel_prior(4 * count, r, n, np.full(p, n), KNOWN, rng, SIZE, LEARNED)
    if not mismatch:
        # The effects explain a thousandth of the trait, so that standardising it changes nothing that shows.
        n, chance = 20_000, np.exp(log_support_prior(SIZE, np.ones(p)))
    for k in np.flatnonzero(np.log(rng.random(4 * count)) < prior["log weight"])[:count]:
        options = {"chains": 1, "draws": 200, "threads": 1, "seed": len(ranks), "n": n, "mismatch": mismatch}
        if mismatch:
            b, d = rng.normal(0, np.sqrt([prior["effects"][k], prior["outliers"][k]]))
            scores = rng.multivariate_normal(prior["mean"][k] @ b + d, prior["noise"][k])
            fit = sf.fit_summary(z_of(scores, n), r, panel=KNOWN["panel"], prior=sf.SpikeSlab(SIZE, LEARNED), **options)
            truth = {"rate": prior["rate"][k], "background": prior["tau"][k] ** 2 * p / n}
        else:
            b = np.sqrt(n) * rng.choice(every_support(p), p=chance) * rng.laplace(0, 1 / 40, p)
            scores = rng.multivariate_normal(r @ b, r)
            fit = sf.fit_summary(z_of(scores, n), r, prior=sf.SpikeSlab(SIZE, 40, background=False), **options)
            truth = {}
        effects = np.vstack((b, np.sqrt(n) * fit.posterior.theta.toarray()[4::5]))
        values = [np.sum((effects @ r - scores) ** 2, axis=1), np.count_nonzero(effects, axis=1)]
        values += [np.append(true, fit.posterior.nuisance[name][4::5]) for name, true in truth.items()]
        ranks.append(ranks_of(np.column_stack((*values, np.abs(effects).sum(axis=1))), rng))
    return uniformity(ranks)


def overconfident_gram(monkeypatch):
    right = summary_likelihood.GramLikelihood
    monkeypatch.setattr(summary_likelihood, "GramLikelihood", lambda xx, xy, *rest: right(3 * xx, 3 * xy, *rest))


@BOTH
@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
def test_calibration_catches_a_planted_error(mismatch, planted, known_prior, monkeypatch):
    if planted:
        overconfident_gram(monkeypatch)
        monkeypatch.setattr(study_state, "StudySource", OverconfidentSource)
    assert (calibration(mismatch, 80 if mismatch else 150) < 0.001) == planted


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
    options = RUN | {"prior": sf.SpikeSlab(background=False)}
    exact, robust = (sf.fit_summary(table, np.corrcoef(calls.T), mismatch=own, **options) for own in (False, True))
    assert robust.observation.mismatch.inflation == pytest.approx(1, abs=0.1)
    assert (np.abs(robust.pip - exact.pip) < 0.06 + 4 * np.hypot(robust.pip_mcse, exact.pip_mcse)).all()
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
    assert scores["mean"].to_numpy() == pytest.approx((calls - calls.mean(axis=0)) @ fit.coef["predictive"])
    assert (scores["lower"] < scores["upper"]).all()
    assert fit.predict(calls[7:8]).to_numpy() == pytest.approx(scores.to_numpy()[7:8])
    other = write_panel(tmp_path / "new.bed", 2 - calls[:9], allele_1=["G"] * 12, allele_2=["A"] * 12)
    assert fit.predict(other).to_numpy() == pytest.approx(scores.to_numpy()[:9])
    frame = pd.DataFrame(calls, columns=table["SNP"]).iloc[:, ::-1]
    assert fit.predict(frame).to_numpy() == pytest.approx(scores.to_numpy())


def test_tapering_keeps_near_correlations_and_drops_chance_ones():
    rng = np.random.default_rng(7)
    root = stats.zscore(linked(200, 900, rng)).T / np.sqrt(200)
    r = root @ root[450]
    z = 30 * 0.9 ** np.abs(np.arange(900) - 450)
    changed = tapered(root, z, np.arange(900.0), 200)
    found = changed @ changed[450]
    assert found[410:490] == pytest.approx(r[410:490])
    assert np.mean(found[np.abs(np.arange(900) - 450) > 200] ** 2) < 0.4 / 200
    order, sign = rng.permutation(900), rng.choice([-1, 1], (900, 1))
    other = tapered((sign * root)[order], (sign[:, 0] * z)[order], order.astype(float), 200)
    assert other == pytest.approx((sign * changed)[order])
    assert tapered(root, z / 10, np.arange(900.0), 200) == pytest.approx(root)


def test_a_strong_effect_among_more_variants_than_samples_makes_one_set(tmp_path):
    """Few variants tag it, so the panel's chance correlations outweigh its real ones."""
    rng = np.random.default_rng(8)
    for keep in (0.6, 0.7, 0.8):
        calls = linked(4150, 900, rng, keep)
        study = stats.zscore(calls[150:]) / np.sqrt(4000)
        z = (30 * study[:, 450] + rng.normal(size=4000)) @ study
        table = associations(calls, rng.normal(size=4150)).assign(BETA=z / 300, SE=1 / 300, N=90_000)
        fit = sf.fit_summary(table, write_panel(tmp_path / "panel.bed", calls[:150]), seed=1, threads=1, precision=0.03)
        assert fit.credible_sets()["members"].tolist() == [["rs450"]]
