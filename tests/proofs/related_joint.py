"""Geweke's test for the models on rotated rows: `Kinship`, and a background."""

import numpy as np
import pandas as pd
from oracles.background import candidates_matrix
from oracles.draws import Draws
from oracles.kinship import relationship
from oracles.model import Model
from scipy import special

from proofs import joint
from proofs.harness import EFFORT, SEED
from proofs.internals import assembled, warmed_up
from proofs.pieces import NEW, example


def _origin(term):
    """A background's mean is of the candidates as given, and the chain's intercept is for centred ones."""
    return term.average @ term.axes.centre if hasattr(term, "axes") else 0


class RelatedJoint(joint._Joint):
    """After each block, the response is drawn afresh given every effect and latent weight."""

    def __init__(self, one):
        scaled, table = example(one)
        self.rng = one.rng(SEED, 1)
        model = Model(scaled.formula, table[:-NEW], scaled.candidates, **scaled.options)
        draws = Draws(self.rng, joint.PRIOR_DRAWS * EFFORT)
        given = model.given(draws)
        prior = pd.DataFrame(given.report(given.prior_coefficients(self.rng)))[draws.valid]
        self.prior = prior.filter(regex=r"^(x\d|sigma2|h2|background|size|rate|sd\(.*)$")
        self.has_background = bool(model.prior.background)
        self.matrix = candidates_matrix(model) if self.has_background else relationship(model.errors[0], model)[0]
        self.model = assembled(scaled.formula, model.table, scaled.candidates, **scaled.options)
        self.design = self.model.setting.design
        self.chain = warmed_up(self.model, self.rng)[0]
        self.y = self.design.rows.y[:, 0]
        self.shift = self.y - self.model.setting.y[0] * self.model.setting.scale[0]
        self.run(joint.BURN_IN)

    def _step(self):
        chain, model, rows, first = self.chain, self.model, self.design.rows, np.array([0])
        chain.history._chunks, chain.history._seen = [], 0
        chain.advance(1)
        record = chain.state.unpack(chain.history.columns(1))
        finished, scale = model.finish(record), model.setting.scale[0]
        terms = [finished.named, *finished.terms]
        noises = [*finished.noise.scales, finished.noise.law]
        state = {name: values[0] for part in (*noises, *terms) for name, values in part.nuisance().items()}
        state |= {name: record[name][0] for name in ("size", "rate")}
        theta = chain.state.sources[0].support.values * scale / model.columns.scale
        parts = [term.mean(rows, first)[0, 0] - _origin(term) for term in terms]
        mean = sum(parts) + theta @ (rows.candidates.take(np.arange(len(theta))) - model.columns.centre[:, None])
        if hasattr(chain.state, "outer"):
            sd = scale / chain.state.outer.system.scale
        else:
            sd = np.sqrt(
                np.prod(np.broadcast_arrays(*(own.variance(rows, first) for own in noises)), axis=0)[0, 0]
                * np.ones(len(rows))
            )
        (place,) = (k for k, term in enumerate(terms) if hasattr(term, "axes" if self.has_background else "residual"))
        polygenic = parts[place] / np.sqrt(terms[place].variance[0])
        return state | dict(zip(self.design.candidates, theta, strict=True)), mean, sd, polygenic

    def _restart(self):
        """Draw the coefficients and the rate from the prior. Returns the change in the mean."""
        source, columns, scale = self.chain.state.sources[0], self.model.columns, self.model.setting.scale[0]
        fresh, before = self.prior.iloc[self.rng.integers(len(self.prior))], source.support.values.copy()
        theta = fresh[list(self.design.candidates)].to_numpy() * columns.scale / scale
        source.place(np.flatnonzero(theta), theta[theta != 0])
        source.support.rate = fresh["rate"]
        return scale * (theta - before) @ columns.take(np.arange(len(theta)))

    def run(self, steps):
        states, residuals, inverse = [], [], np.linalg.pinv(self.matrix, 1e-6, hermitian=True)
        for step in range(1, steps + 1):
            state, mean, sd, polygenic = self._step()
            white, size = (self.y - mean) / sd, polygenic @ inverse @ polygenic
            states.append(state)
            residuals.append({
                "residuals' squares": special.chdtr(len(white), white @ white),
                "residuals' sum": special.ndtr(white.sum() / len(white) ** 0.5),
                "residual along the polygenic values": special.ndtr(white @ polygenic / np.linalg.norm(polygenic)),
                "polygenic squares": special.chdtr(round(np.trace(inverse @ self.matrix)), size),
            })  # fmt: skip
            mean += self._restart() if step % joint.RESTART == 0 else 0
            self.y = mean + sd * self.rng.standard_normal(len(sd))
            y = (self.y - self.shift)[None] / self.model.setting.scale[0]
            if hasattr(self.chain.state, "outer"):
                self.chain.state.response = y
            else:
                self.chain.state.observe(y)
        return pd.DataFrame(states), pd.DataFrame(residuals)
