"""Proof 2 for the families: with the data drawn afresh after every block, an exact sampler's states follow the prior.

Every few blocks the parameters are drawn afresh from the prior too, so that no sticky state hides in a long run.
The test must fail when an error is planted. Cox's data are a ranking without ties; the enumeration has the ties.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from proofs.harness import EFFORT, SEED, SIGMAS, chain_mean
from scipy import special, stats
from slabfit.models.observations.flips import Flips
from slabfit.models.observations.langevin import Corrected, CorrectedSchedule, Counted, Idle, LangevinNoise
from targets import target_of

import slabfit as sf
from families.examples import CANDIDATES, Example, Q
from slabfit.data.design.rows import Spells
from slabfit.fitting.run import read_rows
from slabfit.models.observations.cox.family import PartialLikelihood
from slabfit.models.observations.cox.risk_sets import moments, risk_sets
from slabfit.models.observations.link.polya_gamma import PolyaGammaNoise
from slabfit.models.observations.negative_binomial import NegativeBinomialLikelihood
from slabfit.models.options import Options
from slabfit.sampler import constants
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain, Runner
from slabfit.sampler.engine.tally import ESTIMATE
from slabfit.sampler.moves.free import OneCoordinate
from slabfit.sampler.moves.schedule import Schedule

ROWS, STEPS, RESTART, RATE, SD, WISHART = 8, 6000, 10, (8.0, 3.0), 0.6, (8.0, 2.0)
PATHS = {
    "plain": {},
    "teams": {"teams": np.array([[0, 1]])},
    "working sets": {"chance": np.array([1.0, 0.5, 0.3]), "guess": np.array([0.5, 0.5, 0.01])},
    "seldom flipped": {"guess": np.full(3, 0.01)},
    "flips alone": {},
    "parts": {"part": 2, "leader": np.arange(3)},
}


class Joint:
    """A warmed-up chain whose likelihood's data can be swapped."""

    def __init__(self, monkeypatch, family, terms, path):
        example = Example(family, "Surv(stop, y)" if family == "cox" else "y", terms)
        table = example.table(rows=ROWS).assign(z=lambda t: (t["z"] - 10) / 2, x1=lambda t: t["x1"] - 3)
        priors = dict.fromkeys(["z", "Intercept"], sf.Gaussian(0, SD)) | dict.fromkeys(
            "g" * bool(terms), sf.InverseWishart(*WISHART)
        )
        prior = sf.SpikeSlab(size=sf.Bernoulli(Q), rate=sf.Gamma(*RATE))
        options = Options(family=family, prior=prior, term_priors=priors)
        self.family, self.table, self.rng = family, table, np.random.default_rng(SEED)
        with ThreadPoolExecutor(1) as pool:
            self.model = target_of(read_rows(example.formula, table, CANDIDATES, options), options, pool)
            self.chain = Chain(self.model.start(), self.rng)
            tuning = WarmUp(False, None, 0.01, [self.chain], Runner(pool, 1, bool, bool), self.rng).tuning
        if path == "flips alone":
            for schedule in (Schedule, CorrectedSchedule):
                monkeypatch.setattr(schedule, "gaussian", lambda _, part, *__: [Idle(part)])
        if path == "seldom flipped":
            monkeypatch.setattr(constants, "TALL", ROWS / 2)
        self.chain.reset(replace(tuning, plans=(replace(tuning.plans[0], **PATHS[path]),)), thinning=False)

    def restart(self):
        state, rng = self.chain.state, self.rng
        (source,), model = state.sources, state.model
        source.support.rate = rng.gamma(RATE[0], 1 / RATE[1])
        source.place(np.arange(3), rng.laplace(0, 1 / source.support.rate, 3) * (rng.random(3) < Q))
        model.effects[:2] = rng.normal(0, self.model.basis.sd)
        if len(model.free):
            sd = np.sqrt(WISHART[1] / rng.chisquare(WISHART[0]))
            model.free[0], model.effects[2:] = np.log(sd), rng.normal(0, sd, 4)
        if self.family == "negative-binomial":
            own = state.noise.likelihood
            own.shape.log_shape = rng.normal(1, 2)
            own.kept[0] = np.exp(own.shape.log_shape)

    def observe(self):
        state = self.chain.state
        noise, own, model = state.noise, state.noise.likelihood, state.model
        noise.follow(model)
        mean = np.exp(np.minimum(noise.eta, 20))
        if self.family == "binomial":
            own.successes[:] = self.rng.random(ROWS) < special.expit(noise.eta)
            own.failures[:] = 1 - own.successes
        elif self.family == "poisson":
            own.counts[:] = self.rng.poisson(mean)
        elif self.family == "negative-binomial":
            own.observe(1.0 * self.rng.poisson(self.rng.gamma(own.kept[0], mean / own.kept[0])), np.ones(ROWS))
        else:
            ranks = stats.rankdata(self.rng.exponential(1 / mean))
            spells, events = Spells(np.full(ROWS, -np.inf), ranks, np.zeros(ROWS, int)), ranks < ROWS - 1
            own.observe(risk_sets(np.unique(moments(spells.stratum, ranks)[events]), spells, events, np.ones(ROWS)))
        noise.redraw(self.rng)
        model.changed()

    def uniforms(self):
        """Each parameter's draws through its prior's distribution function."""
        history, model = self.chain.history, self.model
        draws = self.chain.state.unpack(history.columns(history.count))
        (named, *terms), (family,) = model.finish(draws)
        theta, rate = draws["coefficients"][0].toarray(), draws["rate"]
        slab = stats.laplace.cdf(theta * rate[:, None]) * Q + (1 - Q) * np.where(
            theta, theta > 0, self.rng.random(theta.shape)
        )
        found = dict(zip(CANDIDATES, slab.T, strict=True)) | {"rate": stats.gamma.cdf(rate * RATE[1], RATE[0])}
        # Cox's intercept is no part of the model, and only wanders.
        for name, values in list(zip(named.names, named.coefficients[:, 0].T, strict=True))[self.family == "cox" :]:
            found[name] = special.ndtr(values / SD)
        if self.family == "negative-binomial":
            found["shape"] = special.ndtr((np.log(family.shape) - 1) / 2)
        for term in terms:
            sd = term.nuisance()["sd(Intercept|g)"]
            found["sd"] = stats.invgamma.cdf(sd**2, WISHART[0] / 2, scale=WISHART[1] / 2)
            found["effect"] = special.ndtr(term.by_level()[:, 0, 0, 0] / sd)
        return pd.DataFrame(found), theta != 0

    def scores(self):
        """How many standard errors each statistic lies from its value under the prior."""
        estimates = []
        for step in range(STEPS * EFFORT):
            if step % RESTART == 0:
                self.restart()
            self.observe()
            self.chain.advance(1)
            estimates.append(self.chain.tallies[0].sums[:, ESTIMATE].sum())
        uniforms, inside = self.uniforms()
        centred = uniforms - 0.5
        gaps = pd.concat([centred, centred.add_suffix(", squared") ** 2 - 1 / 12], axis=1)
        gaps["size"], gaps["estimated size"] = inside.sum(axis=1) - 3 * Q, np.diff(estimates, prepend=0) - 3 * Q
        mean, error = chain_mean(gaps if any(estimates) else gaps.drop(columns="estimated size"))
        return (mean / error).abs()


def largest_score(monkeypatch, family, terms="", path="plain", corrected=False, flips=True, surrogate=False):
    if corrected:
        monkeypatch.setattr(constants, "MOST_TRIALS", 0)
    else:
        monkeypatch.setattr(constants, "LEAST_EVENTS", (0, 0))
    if not flips:
        monkeypatch.setattr(Flips, "accepts", lambda *_: False)
    joint = Joint(monkeypatch, family, terms, path)
    if isinstance(noise := joint.chain.state.noise, LangevinNoise):
        noise.likeness = 1.0 * surrogate
    return joint.scores().nlargest(1)


CASES = {
    "binomial": ("binomial", {}),
    "binomial, corrected": ("binomial", {"corrected": True}),
    "binomial in groups": ("binomial", {"terms": " + (1 | g)"}),
    "binomial, flips alone": ("binomial", {"path": "flips alone"}),
    "cox, flips alone": ("cox", {"path": "flips alone"}),
    "poisson": ("poisson", {}),
    "poisson without flips": ("poisson", {"flips": False}),
    "poisson in groups": ("poisson", {"terms": " + (1 | g)"}),
    "poisson, surrogate": ("poisson", {"flips": False, "surrogate": True}),
    "binomial in groups, surrogate": ("binomial", {"terms": " + (1 | g)", "corrected": True, "surrogate": True}),
    "negative binomial, surrogate": ("negative-binomial", {"surrogate": True}),
    **{f"poisson, {path}": ("poisson", {"path": path}) for path in list(PATHS)[1:]},
    "negative binomial": ("negative-binomial", {}),
    "cox": ("cox", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_joint_law_is_kept(monkeypatch, case):
    found = largest_score(monkeypatch, CASES[case][0], **CASES[case][1])
    assert found.item() < SIGMAS, found


def _after(owner, name, change):
    """The method, and then `change(self, result)`, whose value it returns."""
    original = vars(owner)[name]
    return owner, name, lambda self, *arguments: change(self, original(self, *arguments))


def _times(name, factor):
    return lambda own, result: setattr(own, name, getattr(own, name) * factor)


def _swapped_one_way(self, member, other, factor, rng, own=Flips.swap):
    return other > member and own(self, member, other, factor, rng)


def _nudged(own, result):
    own.along.model.free[0] += 0.1
    own.along.model.changed()


def _overcounted(own, result):
    own.part.estimates[ESTIMATE] *= 1.1


def _surrogate_left_in(self, model, own=LangevinNoise.excess):
    """As if the surrogate's own likelihood were not divided out."""
    excess = own(self, model)
    return excess if self.boost else self.found


PLANTED = {
    "Pólya-Gamma weights": ("binomial", _after(PolyaGammaNoise, "draw_rows", _times("scale", 0.8))),
    "latent responses": ("poisson", _after(LangevinNoise, "draw_rows", _times("offset", 1.3))),
    "no correction": ("poisson without flips", (Corrected, "accepts", lambda *_: True)),
    "surrogate": ("poisson, surrogate", (LangevinNoise, "excess", _surrogate_left_in)),
    "variances": ("poisson in groups", _after(OneCoordinate, "step", _nudged)),
    "flips": (
        "binomial, flips alone",
        (Flips, "accepts", lambda self, ratio, rng, own=Flips.accepts: own(self, ratio + 1, rng)),
    ),
    "swaps": ("binomial, flips alone", (Flips, "swap", _swapped_one_way)),
    "rescaling": ("binomial, flips alone", _after(Flips, "rescale", lambda own, _: _times("theta", 1.1)(own.part, _))),
    "stretches": ("binomial, flips alone", _after(Flips, "stretch", lambda own, _: _times("theta", 1.1)(own.part, _))),
    "estimates": ("poisson", _after(Counted, "count", _overcounted)),
    "shape": ("negative binomial", _after(NegativeBinomialLikelihood, "update", _times("kept", 1.5))),
    "exposures": ("cox", _after(PartialLikelihood, "draw_latent", _times("exposure", np.linspace(0.5, 2, ROWS)))),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_error_is_caught(monkeypatch, fault):
    case, patch = PLANTED[fault]
    monkeypatch.setattr(*patch)
    assert largest_score(monkeypatch, CASES[case][0], **CASES[case][1]).item() > SIGMAS
