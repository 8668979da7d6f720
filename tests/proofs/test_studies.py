"""The five proofs for several studies, and their signals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles.summary import associations, linked, write_panel
from oracles.supports import every_support, log_support_prior
from scipy import special, stats

import slabfit as sf
from proofs.joint import SUSPECT
from slabfit.data.design.studies import read_statistics
from slabfit.models.observations.studies import state as joint
from slabfit.models.observations.studies.model import JointModel
from slabfit.models.observations.studies.observation import SeveralStudies
from slabfit.models.options import Options
from slabfit.sampler.adapt.plan import make_plan
from slabfit.sampler.adapt.teams import NONE
from slabfit.sampler.engine.chain import Chain
from slabfit.sampler.moves.tuning import Tuning

RUN = {"seed": 1, "threads": 1, "precision": 0.005}
SIZE = sf.Geometric(1.5)
NAMES = ("EUR", "AFR", "EAS")


def draw_likeness(rng, shape):
    """The prior on each lambda, as the manual gives it."""
    law = stats.t(3, 1.4, 0.6)
    return np.tanh(law.ppf(rng.uniform(*law.cdf([-4, 4]), shape)))


def correlations(likeness):
    return np.where(np.eye(likeness.shape[-1], dtype=bool), 1, likeness[..., None] * likeness[..., None, :])


def simulate(p, effects, sizes=(300, 200, 250), seed=0):
    """By study: genotypes of its own linkage, and a trait. `effects` has each causal variant's, by study."""
    rng = np.random.default_rng(seed)
    studies = {}
    for s, (name, n) in enumerate(zip(NAMES, sizes, strict=False)):
        calls = linked(n, p, rng, keep=0.9 - 0.1 * s)
        studies[name] = calls, sum(own[s] * calls[:, j] for j, own in effects.items()) + rng.normal(size=n)
    return studies


def inputs(studies, lacking=None):
    """`stats` and `ld`. `lacking` is a variant that the last study does not have."""
    tables = {name: associations(*own) for name, own in studies.items()}
    ld = {name: np.corrcoef(calls.T) for name, (calls, _) in studies.items()}
    if lacking is not None:
        last = list(studies)[-1]
        kept = np.arange(len(ld[last])) != lacking
        tables[last] = tables[last][kept]
        ld[last] = ld[last][kept][:, kept]
    return tables, ld


def enumerate_supports(studies, supports, lacking, rng, draws=12_000):
    """For each support: its log evidence, and the means of the standardised effects, (S, p), and of a correlation.

    The effects are integrated out. All else is drawn from its prior, but for the error variances.
    """
    count = len(studies)
    p = supports.shape[1]
    xx = np.zeros((count, p, p))
    xy = np.zeros((count, p))
    sizes = np.array([len(y) for _, y in studies.values()])
    for s, (calls, y) in enumerate(studies.values()):
        x = stats.zscore(calls) * ((np.arange(p) != lacking) | (s < count - 1))
        xx[s] = x.T @ x
        xy[s] = stats.zscore(y) @ x
    omega = correlations(draw_likeness(rng, (draws, count)))
    t = rng.exponential(2 / rng.gamma(2, 2, (draws, 1)) ** 2, (draws, p))
    normals = rng.standard_normal((draws, count))
    found = []
    for inside in supports:
        k = inside.sum()
        left = [
            n - own[inside] @ np.linalg.pinv(gram[inside][:, inside]) @ own[inside]
            for n, own, gram in zip(sizes, xy, xx, strict=True)
        ]
        variances = np.array(left) / sizes * np.exp(normals * np.sqrt(2.5 / sizes))
        log_prior = stats.gamma.logpdf(variances, 0.25, scale=4 * sizes / (sizes - 1)) + np.log(variances)
        logs = np.sum(log_prior + normals**2 / 2 - ((sizes - 1) * np.log(variances) + sizes / variances) / 2, axis=1)
        covariance = np.einsum("dsu,dj,jk->dsjuk", omega, t[:, inside], np.eye(k)).reshape(draws, count * k, count * k)
        gram = np.einsum("ds,sjk,su->dsjuk", 1 / variances, xx[:, inside][:, :, inside], np.eye(count))
        pull = (xy[:, inside] / variances[:, :, None]).reshape(draws, -1)
        system = np.eye(count * k) + covariance @ gram.reshape(covariance.shape)
        mean = np.linalg.solve(system, covariance @ pull[:, :, None])[:, :, 0]
        logs += (np.sum(pull * mean, axis=1) - np.linalg.slogdet(system)[1]) / 2
        means = np.zeros((count, p))
        means[:, inside] = (special.softmax(logs) @ mean).reshape(count, k)
        found.append((special.logsumexp(logs), means, special.softmax(logs) @ omega[:, 0, 1]))
    return map(np.array, zip(*found, strict=True))


def assert_alike(first, second):
    error = np.hypot(first.pip_mcse.to_numpy(), second.pip_mcse[first.pip.index].to_numpy())
    assert (np.abs(first.pip - second.pip[first.pip.index]) <= 4.5 * error + 0.003).all()


def test_enumeration():
    studies = simulate(4, {1: (0.3, -0.2, 0.2)})
    supports = every_support(4)
    evidence, means, correlation = enumerate_supports(studies, supports, 2, np.random.default_rng(0))
    chance = special.softmax(evidence + log_support_prior(SIZE, np.ones(4)))
    fit = sf.fit_summary(*inputs(studies, 2), mismatch=False, prior=sf.SpikeSlab(SIZE), **RUN)
    assert 0.2 < np.sort(chance @ supports)[-2] < 0.9
    assert (np.abs(fit.pip - chance @ supports) < 4 * fit.pip_mcse + 0.01).all()
    units = np.array([y.std() / calls.std(axis=0) for calls, y in studies.values()])
    expected = np.delete(np.tensordot(chance, means, 1) * units, -2)
    assert fit.coef["mean"].to_numpy() == pytest.approx(expected, abs=0.015)
    found = fit.nuisance.loc["cor(EUR,AFR)"]
    assert found["mean"] == pytest.approx(chance @ correlation, abs=4 * found["sd"] / np.sqrt(found["ess"]) + 0.02)


def test_signals_are_close_to_enumeration():
    studies = simulate(6, {2: (0.4, 0.35, 0.3)})
    supports = np.vstack((np.zeros(6, bool), np.eye(6, dtype=bool)))
    evidence, _, _ = enumerate_supports(studies, supports, 4, np.random.default_rng(0))
    fit = sf.fit_summary(*inputs(studies, 4), mismatch=False, **RUN)
    assert list(fit.signals) == ["set1", "rest"]
    # The variances, and the correlations are at their posterior means.
    assert fit.signals["set1"].to_numpy() == pytest.approx(evidence[1:] - evidence[0], rel=0.06, abs=0.4)


class LoadingsMoveAlone(joint.DrawSharing):
    """It forgets that the coefficients must follow, for the effects to stay."""

    def step(self, rng):
        before = self.source.support.values.copy()
        super().step(rng)
        self.source.support.values[:] = before


class Overconfident(joint.JointSource):
    def build(self, index, xx, xy):
        quadratic = self.columns.multiply(index, xx, xy)
        xx *= 2
        xy *= 2
        return quadratic


class NoiseIgnoresEffects(joint.DrawEachNoise):
    def step(self, rng):
        self.source.columns.place(np.zeros(0, np.int64), np.zeros(0))
        for slices in self._slices:
            slices.step(rng)


def geweke(steps, seed):
    """The errors, in standard errors, of some means that the chain on parameters and data owes to the prior."""
    rng = np.random.default_rng(seed)
    n, p = 12, 3
    ld = {
        name: r ** np.abs(np.subtract.outer(range(p), range(p)))
        for name, r in zip(NAMES, (0.8, -0.4, 0.5), strict=True)
    }
    given = {"stats": {name: rng.normal(size=p) / 10 for name in NAMES}, "ld": ld, "n": n}
    design = read_statistics(given | dict.fromkeys(("panel", "region", "columns", "prior_weights")))
    options = Options(mismatch=False, prior=sf.SpikeSlab(SIZE, sf.Gamma(12, 4)))
    with ThreadPoolExecutor(1) as pool:
        chain = Chain(JointModel(SeveralStudies, design, options, pool).start(), rng)
    source = chain.state.source
    columns = source.columns
    for study in columns.studies:
        study.noise._total = type(study.noise._total).standardised(sf.Gamma(8, 8))
    chain.reset(Tuning((make_plan(source, False, np.full(p, 0.4), 1.2, NONE, 0.2, np.full(p, 0.1), None),)), True)
    seen = np.empty((steps, 3 * p + 7))
    for step in range(steps):
        theta = columns.sharing.loadings @ source.support.values.reshape(p, 3).T
        variances = np.exp([study.free[0] for study in columns.studies])
        seen[step] = *theta.ravel(), *np.tanh(columns.sharing.free[:3]), *variances, source.support.rate
        for study, own, variance in zip(columns.studies, theta, variances, strict=True):
            values = study._values
            study._along[:] = rng.normal(np.sqrt(n) * values * (own @ study._vectors), np.sqrt(variance * values))
            study.noise._unexplained = variance * rng.chisquare(n - 1 - p)
            study.changed()
        chain.advance(1)

    count = 200_000
    likeness = draw_likeness(rng, (count, 3))
    rate = rng.gamma(12, 1 / 4, (count, 1))
    inside = rng.choice(every_support(p), count, p=np.exp(log_support_prior(SIZE, np.ones(p))))
    shared = likeness[:, :, None] * rng.normal(size=(count, 1, p))
    theta = shared + np.sqrt(1 - likeness**2)[:, :, None] * rng.normal(size=(count, 3, p))
    theta *= (inside * np.sqrt(rng.exponential(2 / rate**2, (count, p))))[:, None]
    prior = np.hstack((theta.reshape(count, -1), likeness, rng.gamma(8, 1 / 8, (count, 3)), rate))

    def statistics(draws):
        first, second = draws[:, :p], draws[:, p : 2 * p]
        agree = np.sign(first * second).sum(axis=1)
        own = (first != 0).sum(axis=1), np.abs(first).sum(axis=1), np.abs(second).sum(axis=1), agree
        return np.column_stack((*own, agree * draws[:, 3 * p] * draws[:, 3 * p + 1], draws[:, 3 * p :]))

    batches = statistics(seen).reshape(30, steps // 30, -1).mean(axis=1)
    return (batches.mean(axis=0) - statistics(prior).mean(axis=0)) / stats.sem(batches)


@pytest.mark.parametrize("planted", [None, LoadingsMoveAlone, Overconfident, NoiseIgnoresEffects])
def test_calibration_catches_a_planted_error(planted, monkeypatch):
    """As in `proofs.joint`, a statistic that is suspect must be so again, on the same side, in a further run."""
    if planted is not None:
        monkeypatch.setattr(joint, planted.__base__.__name__, planted)
    first = geweke(3000 if planted else 15_000, 1)
    suspect = np.abs(first) > SUSPECT
    again = geweke(3000 if planted else 15_000, 2) * np.sign(first)
    assert np.any(suspect & (again > SUSPECT)) == (planted is not None)


def test_a_study_that_says_nothing_leaves_the_others_fit(tmp_path):
    """With a panel, a background and an outlier in doubt, and a rate that is learned."""
    rng = np.random.default_rng(2)
    calls = linked(20_300, 12, rng)
    table = associations(calls[300:], 0.045 * calls[300:, 5] + rng.normal(size=20_000))
    table.loc[7, "BETA"] *= 0.3
    panel = write_panel(tmp_path / "panel.bed", calls[:300])
    silent = table.assign(BETA=rng.normal(size=12) / 100, SE=1.0, N=4)
    options = RUN | {"prior": sf.SpikeSlab(rate=sf.Gamma(8, 0.2))}
    alone = sf.fit_summary(table, panel, **options)
    both = sf.fit_summary({"A": table, "B": silent}, panel, n={"B": 4}, **options)
    assert_alike(alone, both)
    assert 0.1 < alone.outliers.max() < 0.95
    assert both.outliers["A"].to_numpy() == pytest.approx(alone.outliers.to_numpy(), abs=0.07)
    assert (np.abs(both.coef.loc["A", "mean"] - alone.coef["mean"]) < 0.15 * alone.coef["sd"].max()).all()
    rates = alone.nuisance.loc["rate"]
    assert both.nuisance.loc["rate", "mean"] == pytest.approx(rates["mean"], abs=0.2 * rates["sd"])


def test_one_study_in_a_dict_is_that_studys_fit():
    tables, ld = inputs(simulate(8, {2: (0.5,)}, (300,)))
    alone = sf.fit_summary(tables["EUR"], ld["EUR"], seed=1, threads=1)
    pd.testing.assert_frame_equal(sf.fit_summary(tables, ld, n={"EUR": 300}, seed=1, threads=1).coef, alone.coef)


@pytest.fixture(scope="module")
def panels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    studies = simulate(10, {3: (0.35, 0.3, 0.3)})
    tables = inputs(studies)[0]
    ld = {name: write_panel(folder / f"{name}.bed", calls) for name, (calls, _) in studies.items()}
    return studies, tables, ld, sf.fit_summary(tables, ld, **RUN)


def test_invariance_to_order_names_units_and_the_counted_allele(panels, tmp_path):
    studies, tables, ld, fit = panels
    turned = np.arange(10) % 3 == 0
    calls = np.where(turned, 2 - studies["AFR"][0], studies["AFR"][0])
    fields = {"allele_1": np.where(turned, "G", "A"), "allele_2": np.where(turned, "A", "G")}
    panel = write_panel(tmp_path / "other.bed", calls, sid=[f"v{j}" for j in range(10)], **fields)
    table = tables["AFR"].assign(SNP=[f"v{j}" for j in range(10)], BETA=lambda own: 50 * own["BETA"])
    table = table.assign(SE=50 * table["SE"])[::-1]
    changed = sf.fit_summary(
        {"EAS": tables["EAS"], "other": table, "EUR": tables["EUR"]},
        {"EUR": ld["EUR"], "EAS": ld["EAS"], "other": panel},
        **RUN,
    )
    assert_alike(fit, changed)
    expected = fit.coef.loc["AFR"]
    assert (np.abs(changed.coef.loc["other", "mean"] / 50 - expected["mean"]) < 0.15 * expected["sd"].max()).all()
    pd.testing.assert_frame_equal(fit.update(threads=2).coef, fit.coef)


def test_a_sample_scores_the_same_alone_and_whichever_allele_is_counted(panels, tmp_path):
    studies, _, _, fit = panels
    calls = studies["AFR"][0]
    scores = fit.predict(calls)
    expected = (calls - calls.mean(axis=0)) @ fit.coef.loc["AFR", "predictive"]
    assert scores["AFR", "mean"].to_numpy() == pytest.approx(expected)
    assert fit.predict(calls[7:8]).to_numpy() == pytest.approx(scores.to_numpy()[7:8])
    other = write_panel(tmp_path / "new.bed", 2 - calls[:9], allele_1=["G"] * 10, allele_2=["A"] * 10)
    assert fit.predict(other).to_numpy() == pytest.approx(scores.to_numpy()[:9])
