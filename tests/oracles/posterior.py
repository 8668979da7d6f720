"""The posterior of a dense model: a sum over every support, and importance sampling over the rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from oracles.draws import Draws
from oracles.supports import every_support, log_evidence

CELLS_AT_ONCE = 200_000


@dataclass
class Sample:
    """Weighted draws. `inclusion` holds each candidate's exact probability given the draw's other values."""

    weight: np.ndarray
    values: pd.DataFrame
    inclusion: pd.DataFrame

    @property
    def effective_size(self):
        return 1 / np.sum(self.weight**2)

    def mean(self, values):
        """The posterior mean of a series or of each column of a frame, and its standard error."""
        mean = self.weight @ values
        return mean, np.sqrt(self.weight**2 @ (values - mean) ** 2)


def posterior(model, size, seed=0):
    """About `size` weighted draws, after two smaller rounds that aim the proposal."""
    rng, centre, spread = np.random.default_rng(seed), (), ()
    for _ in range(2):
        pilot = Draws(rng, size // 6, centre, spread)
        log_weight = _weigh(model, pilot)[0]
        centre, spread = _aim(np.array(pilot.used), special.softmax(log_weight))
    step = CELLS_AT_ONCE * 10 // model.observed.size**2
    rounds = [_weigh(model, Draws(rng, min(step, size - done), centre, spread)) for done in range(0, size, step)]
    log_weight, values, inclusion = zip(*rounds, strict=True)
    weight = special.softmax(np.concatenate(log_weight))
    return Sample(weight, pd.concat(values, ignore_index=True), pd.concat(inclusion, ignore_index=True))


def _aim(normals, weight):
    """Each variable's weighted mean and a generous spread, drawn back to the prior's if few draws count."""
    if not len(normals):
        return (), ()
    trust = 1 / (1 + 4 * np.sum(weight**2))
    centre = normals @ weight
    variance = (normals - centre[:, None]) ** 2 @ weight
    return trust * centre, (trust * variance + 1 - trust) ** 0.4


def _weigh(model, draws):
    """Log weights, a draw of every quantity, and the inclusion probabilities."""
    given = model.given(draws)
    cells = model.fitted
    root = np.linalg.cholesky(given.covariance[:, cells][:, :, cells])
    residual = model.observed - given.offset - np.matvec(given.design, given.prior_mean)
    white = _forward(root, np.concatenate([given.design, residual[:, :, None]], axis=2)[:, cells])
    gram = white.mT @ white
    log_total, inclusion, support = _sum_supports(gram, given, draws.rng)
    log_weight = draws.log_weight() + log_total - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    coefficients = given.prior_mean + _coefficients(gram, given, support, draws.rng)
    values = given.report(coefficients) | _forecasts(model, given, coefficients, draws.rng)
    return log_weight, pd.DataFrame(values), pd.DataFrame(given.by_candidate(inclusion))


def _forward(root, right):
    """Forward substitution, for all draws at once."""
    solved = np.zeros_like(right)
    for i in range(root.shape[1]):
        solved[:, i] = (right[:, i] - (root[:, i : i + 1, :i] @ solved[:, :i])[:, 0]) / root[:, i, i, None]
    return solved


def _sum_supports(gram, given, rng):
    """For each draw: the log evidence summed over supports, the inclusion probabilities, and one support."""
    supports = every_support(len(given.widths))
    indicators, step, parts = supports.astype(float), max(1, CELLS_AT_ONCE // len(supports)), []
    for start in range(0, len(gram), step):
        some = slice(start, start + step)
        log_joint = log_evidence(gram[some], given.precision[some], given.always, given.widths).T + given.log_prior
        top = log_joint.max(axis=1)
        joint = np.exp(log_joint - top[:, None])
        total = joint.sum(axis=1)
        chosen = (joint.cumsum(axis=1) < (total * rng.random(len(total)))[:, None]).sum(axis=1)
        parts.append((top + np.log(total), joint @ indicators / total[:, None], supports[chosen]))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _coefficients(gram, given, support, rng):
    """A draw from the normal law given the support, about the prior mean."""
    kept = np.concatenate(
        [np.ones((len(gram), given.always), dtype=bool), support.repeat(given.widths, axis=1)], axis=1
    )
    precision = gram[:, :-1, :-1] * kept[:, :, None] * kept[:, None, :]
    precision += given.precision[:, :, None] * np.eye(kept.shape[1])
    noise = np.matvec(np.linalg.cholesky(precision), rng.standard_normal(kept.shape))
    return kept * np.linalg.solve(precision, (gram[:, :-1, -1] * kept + noise)[:, :, None])[:, :, 0]


def _forecasts(model, given, coefficients, rng):
    """A draw of each cell that has no value, given those that have."""
    if not model.forecasts:
        return {}
    known = ~np.isnan(model.observed)
    if model.measured and any(hasattr(errors, "time") for errors in model.errors):
        known &= ~model.fitted  # Beside me(), a forecast is defined not to use the errors of the fitted series.
    fresh = given.simulate(coefficients, rng)
    gap = (model.observed - fresh)[:, known, None]
    pull = given.covariance[:, :, known] @ np.linalg.solve(given.covariance[:, known][:, :, known], gap)
    return {name: fresh[:, cell] + pull[:, cell, 0] for name, cell in model.forecasts.items()}
