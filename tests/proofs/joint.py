"""Geweke's joint test: if the data are drawn afresh after every step, an exact sampler's states follow the prior.

Such a chain would wander slowly through the prior's tails. So every few steps the coefficients, the rate and the error
variance are also drawn afresh from the prior, which leaves the same law alone.
"""

import copy
from functools import cache

import numpy as np
import pandas as pd
from oracles.data import Likelihood
from oracles.draws import Draws
from oracles.model import Model
from oracles.noise import noise
from scipy import special

from proofs.harness import EFFORT, SEED, chain_mean
from proofs.internals import Stepper
from proofs.pieces import NEW, example

BURN_IN, STEPS, RESTART = 120, 900, 10
PRIOR_DRAWS = 6000
SUSPECT, GUILTY, PLAIN = 3.5, 5.5, 10.0
"""In standard errors. A statistic beyond the first must be beyond the second, on the same side, in a further run
of `AGAIN` times the length, unless one is beyond the third already."""
AGAIN = 4


@cache
def _prior(piece):
    """The model of the piece's example, independent draws from its prior, and the arrays that go with each."""
    scaled, table = example(piece)
    model, rng = Model(scaled.formula, table[:-NEW], scaled.candidates, **scaled.options), piece.rng(SEED)
    frames, arrays = [], []
    while sum(map(len, frames)) < PRIOR_DRAWS * EFFORT:
        draws = Draws(rng, 1000)
        covariance, offset = noise(model, copy.deepcopy(draws), {})
        given = model.given(draws)
        coefficients, variances = given.prior_coefficients(rng), np.diagonal(covariance, axis1=1, axis2=2)
        flat = [name for name, precision in zip(given.names, given.precision[0], strict=True) if precision == 0]
        values = given.report(coefficients) | _shapes(model, variances, offset + 0 * variances)
        frames.append(pd.DataFrame(values).drop(columns=flat)[draws.valid])
        means = np.matvec(given.design, coefficients)[:, model.n :].reshape(draws.size, -1, model.n)
        curves = variances[:, : model.n] * model.weights
        arrays += [{"curve": curves[d], "true means": means[d]} for d in np.flatnonzero(draws.valid)]
    return model, pd.concat(frames, ignore_index=True), arrays


def _shapes(model, variances, offsets):
    """How the rows' errors differ, where latent variables or a spline make them."""
    if not any(errors.role in ("density", "spline") for errors in model.errors):
        return {}
    logs, sizes = np.log(variances * model.weights), np.sort(np.abs(offsets) * np.sqrt(model.weights))
    found = {
        "mean log variance": logs.mean(axis=-1),
        "sd of log variance": logs.std(axis=-1),
        "first row's log variance": logs[..., 0] - logs.mean(axis=-1),
        "mean offset": sizes.mean(axis=-1),
        "distinct offsets": np.sum(np.diff(sizes) > 1e-9, axis=-1),
    }
    return {name: np.round(value, 8) for name, value in found.items()}


class _Joint:
    """The chain on parameters and data."""

    def __init__(self, piece):
        (self.model, self.prior, self._arrays), self.rng = _prior(piece), piece.rng(SEED, 1)
        model, scaled = self.model, example(piece)[0]
        self.stepper = Stepper(scaled.formula, model.table, scaled.candidates, scaled.options, self.rng)
        self.likelihood, self.cells = Likelihood(model), model.observed
        self.directions = {
            f"residual of {response} along {name}": model.place(r, column)
            for r, response in enumerate(model.responses + model.measured)
            for name, column in (
                {name: model.column(name) for name in ["Intercept", *model.formula.named]} | model.columns
            ).items()
        }
        self.directions = {name: own for name, own in self.directions.items() if own[model.fitted].any()}
        self.run(BURN_IN)
        self.stepper.adapt()

    def run(self, steps):
        """Each step's parameters, and statistics of its residuals that must be uniform."""
        states, residuals = [], []
        for step in range(1, steps + 1):
            state, effects = self.stepper.step()
            covariance, offset = self.likelihood.noise(state)
            states.append(state | _shapes(self.model, covariance.diagonal(), offset))
            residuals.append(self._residuals(state, effects))
            if step % RESTART == 0:
                row = self.rng.integers(len(self.prior))
                state |= self.stepper.restart(self.prior.iloc[row].to_dict() | self._arrays[row])
            self.cells, errors = self.likelihood.draw(state, self.rng)
            self.stepper.see(self.cells, errors)
        names = ["residuals' squares", "residual along the fit", *self.directions]
        return pd.DataFrame(states), pd.DataFrame(residuals, columns=names)

    def _residuals(self, state, effects):
        directions = list(self.directions.values())
        fit = self.likelihood.selected(state) + 1e-9 * directions[-1]
        white, along = self.likelihood.whiten(state, self.cells, effects, [fit, *directions])
        return special.chdtr(len(white), white @ white), *special.ndtr(white @ along / np.linalg.norm(along, axis=0))

    def scores(self, steps):
        """For many bounded statistics, how many standard errors the chain's mean lies from the prior's."""
        states, residuals = self.run(steps)
        prior = self.prior.loc[:, self.prior.nunique() > 1].filter(regex=r"^(?!density |variance \d|effect [1-9])")
        found, expected = (_features(frame[prior.columns], prior) for frame in (states, prior))
        (mean, error), variance = chain_mean(found), expected.var()
        # A chain that misses a rare event also understates its error, which independent draws bound.
        error = np.sqrt(np.maximum(error**2, variance / steps) + variance / len(prior))
        centred = residuals - 0.5
        gaps, their_errors = chain_mean(pd.concat([centred, centred.add_suffix(", squared") ** 2 - 1 / 12], axis=1))
        return pd.concat([((mean - expected.mean()) / error)[variance > 1e-20], gaps / their_errors])


def _features(frame, prior):
    """Each quantity's rank under the prior, and all products of two. A coefficient also gives its size."""

    def rank(values, reference):
        reference = np.sort(reference)
        return sum(np.searchsorted(reference, values, side) for side in ("left", "right")) / (2 * len(reference)) - 0.5

    ranks = {name: rank(frame[name], prior[name]) for name in prior}
    ranks |= {
        f"|{name}|": rank(frame[name].abs(), prior[name].abs()) for name in prior.filter(regex=r"(x\d\)?|f\[.\])$")
    }
    names = list(ranks)
    return pd.DataFrame(ranks | {f"{a} * {b}": ranks[a] * ranks[b] for j, a in enumerate(names) for b in names[j:]})


def departures(piece):
    """The statistics on which the sampler departs from the joint law, in standard errors. Empty if it is exact."""
    return confirmed(_Joint(piece).scores, STEPS * EFFORT)


def confirmed(scores, steps):
    """Those of `scores(steps)` that are plainly too large, or are large again in a longer run."""
    first = scores(steps)
    assert np.isfinite(first).all(), first[~np.isfinite(first)]
    suspects = first[first.abs() > SUSPECT]
    if suspects.empty or suspects.abs().max() > PLAIN:
        return suspects
    second = scores(AGAIN * steps)[suspects.index]
    return second[second * np.sign(suspects) > GUILTY]
