"""Geweke's joint test for the multinomial family. See `joint.py`.

The stages put each row's own class first, so new data bring new stages and a new surrogate. Both come from fixed
probabilities that are wrong, so the correction matters.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from proofs.harness import EFFORT, SEED
from proofs.internals import assembled, warmed_up
from proofs.joint import confirmed
from scipy import special, stats

import slabfit as sf
from families.examples import CANDIDATES, Q
from families.joint import RATE, RESTART, ROWS, SD, WISHART, Model
from slabfit.sampler.engine.tally import ESTIMATE, PLAIN
from slabfit.sampler.surrogate import fitting
from slabfit.sampler.surrogate.rows import Surrogate

STEPS = 600
COUNT = 4
"""Of the classes."""
SPREAD = stats.gengamma(WISHART.df / 2, -2, scale=np.sqrt(WISHART.scale / 2))


class _ClassJoint:
    def __init__(self, has_groups):
        self.rng = np.random.default_rng(SEED)
        self.table = Model("poisson").table.assign(y=list("abcdabca"))
        self.has_groups = has_groups
        priors = dict.fromkeys(["z", "Intercept"], sf.Gaussian(0, SD)) | ({"g": WISHART} if has_groups else {})
        options = {"prior": sf.SpikeSlab(size=sf.Bernoulli(Q), rate=RATE), "term_priors": priors, "standardize": False}
        self.model = assembled("y ~ . + z" + " + (1 | g)" * has_groups, self.table, CANDIDATES, **options)
        self.chain, warm_up = warmed_up(self.model, self.rng)
        self.tuning = warm_up.tuning
        self.state = self.chain.state
        self.typical = self.rng.dirichlet(np.full(COUNT, 4.0), ROWS).T
        self.x = self.table[CANDIDATES].to_numpy().T
        self.places = self.state.model.numbering.places

    def _restart(self):
        """Draw all the parameters from the prior."""
        rng, state = self.rng, self.state
        support = state.source.support
        support.rate = rng.gamma(RATE.shape, 1 / RATE.rate)
        variances = 2 * rng.standard_exponential(3) / support.rate**2 * (rng.random(3) < Q)
        theta = np.sqrt(variances / (COUNT - 1)).repeat(COUNT - 1) * rng.standard_normal(3 * (COUNT - 1))
        support.set(np.arange(len(theta)), theta)
        effects = rng.standard_normal(len(state.model.effects))
        effects[self.places[0][0]] *= self.model.basis.sd.repeat(COUNT - 1)
        if self.has_groups:
            state.model.free[0] = np.log(SPREAD.ppf(rng.random()))
            effects[self.places[1]] *= np.exp(state.model.free[0])
        state.model.effects[:] = effects

    def _parameters(self):
        """Their uniforms, and the classes' predictors that follow from them."""
        state, contrasts = self.state, self.model.contrasts
        support = state.source.support
        slopes = contrasts @ support.values.reshape(3, -1).T * np.sqrt(COUNT - 1)
        named = contrasts @ state.model.effects[self.places[0][0]].reshape(2, -1).T
        eta = slopes @ self.x + named @ self.model.basis.columns
        found = {"rate": special.gammainc(RATE.shape, support.rate * RATE.rate)}
        for name, odds in zip(CANDIDATES, slopes[0] - slopes[1], strict=True):
            slab = 0.5 - np.sign(odds) * np.expm1(-abs(odds) * support.rate) / 2
            found[name] = Q * slab + (1 - Q) * (odds > 0 if odds else self.rng.random())
        found |= dict(zip(["Intercept", "z"], special.ndtr((named[0] - named[1]) / self.model.basis.sd), strict=True))
        if self.has_groups:
            sd = np.exp(state.model.free[0])
            effects = state.model.effects[self.places[1][0]]
            eta += (contrasts @ effects.T)[:, self.table["g"]]
            found["sd"] = special.gammaincc(WISHART.df / 2, WISHART.scale / 2 / sd**2)
            found["effects"] = special.chdtr(effects.size, np.sum((effects / sd) ** 2))
        return found, eta

    def _see(self, codes):
        state, learnt = self.state, self.tuning.approximation
        staging = state._stager._replace(codes=codes)(self.typical)
        state.restage([state], staging)
        anchor = staging.stages.origin + staging.stages.change(np.log(self.typical))
        slope, weights = np.empty((2, len(anchor)))
        state.likelihood.total_derivatives(anchor, slope, weights)
        plain = Surrogate(anchor, slope, weights, np.zeros(0, np.int64), np.zeros(0), np.zeros(len(anchor)))
        surrogate = fitting.with_hard_rows(plain, learnt.surrogate.hard, None)
        learnt = replace(learnt, surrogate=surrogate, condensation=state._condensed(surrogate, weights, None))
        self.chain.reset(replace(self.tuning, approximation=learnt), thinning=False)

    def _step(self):
        """The gaps after new data and one block. Each has the mean zero."""
        codes = np.argmax(self._parameters()[1] + self.rng.gumbel(size=(COUNT, ROWS)), axis=0)
        self._see(codes)
        self.chain.advance(1)
        uniforms, eta = self._parameters()
        gaps = {name: value - 0.5 for name, value in uniforms.items()}
        gaps |= {f"{name}, squared": gap**2 - 1 / 12 for name, gap in gaps.items()}
        chances = special.softmax(eta, axis=0)
        likelihood = self.state.likelihood
        gaps["the predictor"] = float(not np.allclose(likelihood.stages.probabilities(likelihood.eta), chances))
        errors = np.eye(COUNT)[:, codes] - chances
        gaps["residual along the predictor"] = np.sum(errors * np.tanh(eta))
        gaps["residuals' squares"] = np.sum(errors**2) - np.sum(chances * (1 - chances))
        gaps |= {f"residual along {name}": errors[0] @ self.table[name] for name in [*CANDIDATES, "z"]}
        size = self.state.source.support.size
        gaps["size"] = size - 3 * Q
        gaps["estimated size"], gaps["plain size"] = self.chain.tallies[0].sums[:, [ESTIMATE, PLAIN]].sum(axis=0) - size
        return gaps

    def scores(self, steps):
        """How many standard errors each statistic's mean lies from zero."""
        gaps = []
        for _ in range(steps // RESTART):
            self._restart()
            gaps += [self._step() for _ in range(RESTART)]
        runs = pd.DataFrame(gaps).groupby(np.arange(len(gaps)) // RESTART).mean()
        return runs.mean() / (runs.sem() + 1e-9)


def departures(has_groups):
    """The statistics on which the sampler departs from the joint law. Empty if it is exact."""
    return confirmed(_ClassJoint(has_groups).scores, STEPS * EFFORT)
