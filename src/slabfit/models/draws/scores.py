"""The joint log predictive density of groups of rows that a fit has not seen.

For one draw, a group's errors about the regression mean are e = U z + noise, where z is standard normal and U
holds the loadings of the unknown terms. For normal noise of precision W, with A = I + U'WU and b = U'We,

    2 log p(e) = log det W - log det A - e'We + b' A^-1 b - cells * log(2 pi).

Outside the Gaussian family, U z adds to the linear predictor.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.moments import (
    CELLS,
    kept_draws,
    noise_precision,
    noise_variance,
    regression_mean,
    unknown_parts,
)
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.protocols import Precision
from slabfit.models.observations.link.family import Law, frequencies
from slabfit.models.observations.link.prediction import fitted_rows, predictor

DRAWS = 1000
SAMPLES, TAIL, REFINEMENTS = 16, 4.0, 8
"""Under other laws, z is integrated by importance sampling: so many samples a draw, from a Student t with
`TAIL` degrees of freedom about a robust estimate that is refined so many times."""


def log_scores(posterior: Posterior, rows: Rows, group: Ints, training: Rows) -> Floats:
    """One score for each distinct `group`, in sorted order. No correlated errors may cross two groups."""
    groups, draws = _Groups(group), kept_draws(posterior, DRAWS)
    columns = [groups.ranks(part.label) for part in unknown_parts(posterior, rows, draws[:1])]
    width = len(_stacked(posterior, rows, draws[:1], columns)[0])
    cells = width * groups.rows.size * rows.y.shape[1]
    require_memory(8 * SAMPLES * cells, "scoring the held-out groups")
    rng, scores, family = np.random.default_rng(posterior.seed), [], posterior.family
    precision = None if family else noise_precision(posterior, rows)
    for some in batches(draws, max(SAMPLES * cells, len(training)), CELLS):
        stacked = _stacked(posterior, rows, some, columns)
        if family is not None:
            law, eta = family.law(rows, some, fitted_rows(posterior, training, rng)), predictor(posterior, rows, some)
            scores.append(_in_family(law, frequencies(rows), eta, stacked[:, 1:, 0], groups, rng))
        elif precision is not None and posterior.noise[-1].density is None:
            scores.append(_normal(stacked, precision, some, groups, np.isfinite(rows.y).sum(axis=1)))
        else:
            scores.append(_other_law(posterior, rows, stacked[:, :, 0], some, groups, rng))
    return logsumexp(np.concatenate(scores), axis=0) - math.log(len(draws))


class _Groups:
    """`rows`, (groups, largest), lists each group's rows, padded with -1."""

    def __init__(self, group: Ints) -> None:
        self.group = np.unique(group, return_inverse=True)[1]
        place = self.ranks(np.arange(len(group)))
        self.rows = np.full((self.group.max() + 1, place.max() + 1), -1)
        self.rows[self.group, place] = np.arange(len(group))

    def ranks(self, label: Ints) -> Ints:
        """Each row's label, numbered from 0 within its group."""
        keys, which = np.unique(self.group + 1j * label, return_inverse=True)
        return which - np.searchsorted(keys.real, self.group)

    def padded(self, values: Floats) -> Floats:
        """(..., n) as (..., groups, largest), with zeros for padding."""
        return values[..., self.rows] * (self.rows >= 0)


def _stacked(posterior: Posterior, rows: Rows, draws: Ints, columns: list[Ints]) -> Floats:
    """e, then the columns of U: (draws, 1 + columns, R, n). Groups are independent, so they share columns."""
    errors = rows.y.T - regression_mean(posterior, rows, draws) - posterior.noise[-1].centre(draws)
    blocks, responses = [np.nan_to_num(errors)[:, None]], np.eye(rows.y.shape[1])
    for part, column in zip(unknown_parts(posterior, rows, draws), columns, strict=True):
        owns = column == np.arange(column.max() + 1)[:, None]
        spread = np.einsum("drnk,cn,sr->dcksrn", part.loadings, owns, responses)
        blocks.append(spread.reshape(len(draws), -1, *errors.shape[1:]))
    return np.concatenate(blocks, axis=1)


def _normal(
    stacked: Floats, precision: Callable[[Ints], Precision], draws: Ints, groups: _Groups, cells: Ints
) -> Floats:
    """(draws, groups), exactly. `cells`, (n,), counts each row's responses."""
    white, pulled = np.empty((2, *stacked.shape))
    constant = np.empty((len(draws), len(cells)))
    for d, own in enumerate(stacked):
        at = precision(draws[d : d + 1])
        white[d] = at.whiten(own.reshape(-1, len(cells))).reshape(own.shape)
        pulled[d] = white[d] if at.across is None else np.einsum("rs...,cs...->cr...", at.across, white[d])
        constant[d] = at.log_det - cells * math.log(2 * math.pi)
    gram = np.einsum("dcrgm,dergm->dgce", groups.padded(white), groups.padded(pulled), optimize=True)
    a, b = gram[:, :, 1:, 1:] + np.eye(gram.shape[2] - 1), gram[:, :, 1:, :1]
    explained = np.sum(b * np.linalg.solve(a, b), axis=(2, 3))
    return (groups.padded(constant).sum(axis=2) - np.linalg.slogdet(a)[1] - gram[:, :, 0, 0] + explained) / 2


def _other_law(
    posterior: Posterior, rows: Rows, stacked: Floats, draws: Ints, groups: _Groups, rng: np.random.Generator
) -> Floats:
    """(draws, groups) for independent errors of any law: exact without unknown terms, else unbiased."""
    law, scale = posterior.noise[-1].density, np.sqrt(noise_variance(posterior, rows, draws))
    assert law is not None
    padded = groups.padded(stacked / scale).transpose(0, 2, 1, 3)
    errors, loadings = padded[:, :, :1], padded[:, :, 1:]
    log_weights = np.zeros((1, 1, 1))
    if loadings.shape[2]:
        typical = float(np.mean(posterior.noise[-1].precision(rows)(draws).scale)) ** -2
        z, log_weights = _propose(errors, loadings, typical, rng)
        errors = errors - z @ loadings
    densities = law.log_pdf(errors.reshape(len(draws), -1), draws).reshape(errors.shape)
    joint = np.sum(densities * (groups.rows >= 0)[:, None], axis=3) + log_weights
    jacobian = groups.padded(np.log(np.broadcast_to(scale[:, 0], (len(draws), len(rows))))).sum(axis=2)
    return logsumexp(joint, axis=2) - math.log(joint.shape[2]) - jacobian


def _in_family(
    law: Law, counts: Floats, eta: Floats, loadings: Floats, groups: _Groups, rng: np.random.Generator
) -> Floats:
    """(draws, groups): exact without unknown terms, else unbiased. `loadings` is (draws, k, n)."""
    if not (k := loadings.shape[1]):
        return groups.padded(counts * law.log_mass(eta)).sum(axis=2)
    padded, centre = groups.padded(loadings).swapaxes(1, 2), np.zeros((len(eta), len(groups.rows), k))

    def at(z: Floats) -> Floats:
        return eta + np.einsum("dnk,dkn->dn", z[:, groups.group], loadings)

    for _ in range(2 * REFINEMENTS):
        slope, curvature = (groups.padded(counts * part)[:, :, None] for part in law.derivatives(at(centre)))
        precision = (padded * curvature) @ padded.swapaxes(2, 3) + np.eye(k)
        step = np.linalg.solve(precision, (np.sum(padded * slope, axis=3) - centre)[..., None])
        # Newton's step overshoots where a count lies far above its mean.
        centre += step[..., 0] / np.maximum(np.abs(np.sum(step * padded, axis=2)).max(axis=2, keepdims=True) / 2, 1)
    z, log_weights = _about(centre[:, :, None], precision, rng)
    masses = [groups.padded(counts * law.log_mass(at(z[:, :, s]))).sum(axis=2) for s in range(SAMPLES)]
    return logsumexp(np.stack(masses, axis=2) + log_weights, axis=2) - math.log(SAMPLES)


def _propose(errors: Floats, loadings: Floats, variance: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Samples of z, (draws, groups, SAMPLES, k), and the log of their prior over their proposal density."""
    k, weights = loadings.shape[2], (TAIL + 1) / (TAIL * variance + errors**2)
    for _ in range(REFINEMENTS):
        precision = (loadings * weights) @ loadings.swapaxes(2, 3) + np.eye(k)
        centre = np.linalg.solve(precision, loadings @ (errors * weights).swapaxes(2, 3)).swapaxes(2, 3)
        weights = (TAIL + 1) / (TAIL * variance + (errors - centre @ loadings) ** 2)
    return _about(centre, precision, rng)


def _about(centre: Floats, precision: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The same, from a Student t about `centre`, (draws, groups, 1, k)."""
    root, shape, k = np.linalg.cholesky(precision), (*centre.shape[:2], SAMPLES), centre.shape[3]
    steps = rng.standard_normal((*shape, k)) / np.sqrt(rng.chisquare(TAIL, (*shape, 1)) / TAIL)
    z = centre + steps @ np.linalg.inv(root)
    proposal = gammaln((TAIL + k) / 2) - gammaln(TAIL / 2) - k / 2 * math.log(TAIL * math.pi)
    proposal += np.linalg.slogdet(root)[1][:, :, None] - (TAIL + k) / 2 * np.log1p(np.sum(steps**2, 3) / TAIL)
    return z, -(np.sum(z**2, axis=3) + k * math.log(2 * math.pi)) / 2 - proposal
