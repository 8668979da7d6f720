"""The proofs of `Kinship` in the families. Four subjects' rows share the polygenic values of a singular K."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracles.outcomes import Regression
from proofs.harness import (
    EFFORT,
    SEED,
    SIGMAS,
    assert_agree,
    assert_same_law,
    chain_mean,
    draws_of,
    features,
    inclusion,
)
from proofs.internals import followed, wrapped
from scipy import special, stats
from targets import target_of

import slabfit as sf
from families import test_joint
from families.examples import CANDIDATES, RATE, Example, Q
from families.test_enumeration import weighted_mean
from slabfit.fitting.run import read_rows
from slabfit.models.kinship.default import with_relatives
from slabfit.models.options import Options
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain, Runner

LOADINGS = np.array([[1, 0, 0.3], [0.8, 0.6, 0], [0, 1.2, 0.4], [-0.3, 0.2, 1]])
LOADINGS /= np.sqrt(np.sum(LOADINGS**2) / 4)
K = pd.DataFrame(LOADINGS @ LOADINGS.T)
EXAMPLES = {
    "binomial": Example("binomial", rows=20),
    "negative binomial": Example("negative-binomial", rows=20),
    "cox": Example("cox", "Surv(stop, y)", rows=12),
}


def table_of(example):
    table = example.table()
    return table.assign(who=np.arange(len(table)) % 4)


class _Related(Regression):
    """The group effects are those of the loadings, and h2 is uniform."""

    def __init__(self, family, table):
        super().__init__(family, table, CANDIDATES, Q, RATE)
        self.groups, self.others = LOADINGS[table["who"]].T, [*self.others, "log sd", "u0", "u1", "u2"]
        self.latent = {"binomial": np.pi**2 / 3, "cox": np.pi**2 / 6}.get(family, np.log1p(1 / table["y"].mean()))

    def log_joint(self, members, values):
        sd = np.exp(values[:, -4])
        return super().log_joint(members, values) - stats.t.logpdf(sd, 3) + np.log(sd) - 2 * np.log(sd**2 + self.latent)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_posterior_is_the_oracles(name):
    oracle = _Related((example := EXAMPLES[name]).family, table := table_of(example))
    expected, weights = oracle.posterior(1500 * EFFORT, np.random.default_rng(0))
    assert 1 / np.sum(weights**2) > 200
    expected["h2"] = 1 / (1 + oracle.latent / expected.pop("sd(Intercept|g)") ** 2)
    result = example.fit(table, errors=sf.Kinship(K, "who"), draws=400 * EFFORT)
    assert_agree(inclusion(result), weighted_mean(1.0 * (expected[CANDIDATES] != 0), weights))
    drawn = draws_of(result)[expected.columns]
    centre, spread = drawn.median(), pd.Series(2 * np.abs(drawn - drawn.median()).mean())
    assert_agree(
        chain_mean(features(drawn, centre, spread)), weighted_mean(features(expected, centre, spread), weights)
    )


def test_orders_and_weights_change_nothing_nor_other_rows_a_prediction():
    table, given = table_of(example := EXAMPLES["binomial"]), {"errors": sf.Kinship(K, "who"), "draws": 300 * EFFORT}
    counts = 1 + np.arange(len(table)) % 3
    repeated = example.fit(table.loc[table.index.repeat(counts)][::-1], **given)
    weighted = example.fit(table.assign(w=counts), weights="w", **given)
    assert_same_law(draws_of(repeated), draws_of(weighted))
    pd.testing.assert_frame_equal(weighted.predict(table[3:4]), weighted.predict(table)[3:4], rtol=1e-6)


VARIANCE = (6.0, 4.0)


class _Joint(test_joint.Joint):
    def __init__(self, family, terms):
        example = Example(family, "Surv(stop, y)" if family == "cox" else "y", terms)
        table = example.table(rows=test_joint.ROWS).assign(
            z=lambda t: (t["z"] - 10) / 2, who=np.arange(test_joint.ROWS) // 2
        )
        priors = dict.fromkeys(["z", "Intercept"], sf.Gaussian(0, test_joint.SD))
        priors |= dict.fromkeys("g" * bool(terms), sf.InverseWishart(*test_joint.WISHART))
        prior = sf.SpikeSlab(size=sf.Bernoulli(Q), rate=sf.Gamma(*test_joint.RATE))
        errors = sf.Kinship(K, "who", variance=sf.InverseGamma(*VARIANCE))
        options = Options(family=family, errors=errors, prior=prior, term_priors=priors)
        self.family, self.rng = family, np.random.default_rng(SEED)
        with ThreadPoolExecutor(1) as pool:
            design = with_relatives(read_rows(example.formula, table, CANDIDATES, options), options)
            self.model = target_of(design, options, pool)
            self.chain = Chain(self.model.start(), self.rng)
            tuning = WarmUp(False, None, 0.01, [self.chain], Runner(pool, 1, bool, bool), self.rng).tuning
        self.chain.reset(tuning, thinning=False)

    def restart(self):
        (source,), rng = self.chain.state.sources, self.rng
        source.support.rate = rng.gamma(test_joint.RATE[0], 1 / test_joint.RATE[1])
        source.place(np.arange(3), rng.laplace(0, 1 / source.support.rate, 3) * (rng.random(3) < Q))

    def observe(self):
        outer = (state := self.chain.state).outer
        outer.unexplained = state.response - state.rotation.back(state.rotated_fit())
        second = SimpleNamespace(state=SimpleNamespace(noise=outer.pieces[-1], model=outer))
        test_joint.Joint.observe(SimpleNamespace(chain=second, family=self.family, rng=self.rng))

    def uniforms(self):
        history, finish = self.chain.history, self.model.finish
        (named, polygenic, *others), family = finish(self.chain.state.unpack(history.columns(history.count)))
        self.model.finish = lambda draws: ([named, *others], family)
        found, inside = super().uniforms()
        found["variance"] = stats.invgamma.cdf(polygenic.variance, VARIANCE[0], scale=VARIANCE[1])
        found["effects"] = special.chdtr(3, np.sum(polygenic.effects**2, axis=1) / polygenic.variance)
        return found, inside


def largest_score(monkeypatch, family, terms=""):
    monkeypatch.setattr(test_joint, "STEPS", 1200)
    return _Joint(family, terms).scores().nlargest(1)


@pytest.mark.parametrize(
    "case", [("binomial", " + (1 | g)"), ("poisson", " + (1 | g)"), ("cox", "")], ids=lambda case: case[0]
)
def test_the_joint_law_is_kept(monkeypatch, case):
    assert (found := largest_score(monkeypatch, *case)).item() < SIGMAS, found


_ROWS = "model.related_outcome.RotatedRows"
PLANTED = {
    "stretches": (
        "binomial",
        wrapped("model.related.slice_step", lambda step, f, *rest: step(lambda x: f(x) + 3 * x, *rest)),
    ),
    "turns": (
        "poisson",
        followed(f"{_ROWS}.turn", lambda rows: np.multiply(kept := rows._state.polygenic.kept, 0.6, out=kept)),
    ),
    "latent responses": (
        "poisson",
        wrapped("model.related.RotatedState.observe", lambda observe, state, y: observe(state, y + 0.5)),
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_error_is_caught(monkeypatch, fault):
    family, plant = PLANTED[fault]
    plant(monkeypatch)
    assert largest_score(monkeypatch, family).item() > SIGMAS
