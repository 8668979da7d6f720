"""A look at every candidate from the chains' current states, to decide how often each deserves a visit."""

from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler import constants
from slabfit.sampler.selection.conditional import LEAST, OPEN, PIP, ROWS, TILT, B, Conditional, D
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Source
from slabfit.sampler.selection.support import Part, Support
from slabfit.sampler.setting import spaced


def screen(sources: Sequence[Source], information: Floats) -> Floats:
    """Rough inclusion probabilities, (chains, units), at the cost of about one pass over the candidates.

    The residual products are exact. The Gram matrix is replaced by the candidates' plain correlations, scaled
    to `information`, and members that are not firm keep their coefficients.
    """
    candidates = sources[0].candidates
    slab = sources[0].support.slab
    supports = [s.support for s in sources]
    gradients = candidates.products(np.concatenate([source.gradient() for source in sources]))
    gradients = gradients.reshape(len(sources), *information.shape)
    probes = np.concatenate([r * slab.columns + _some(own) for r, own in enumerate(slab.open)])
    scaled = [_rescale(information, source, probes) for source in sources]
    firm = [s.index[s.theta**2 * d.ravel()[s.index] > constants.FIRM] for s, d in zip(supports, scaled, strict=True)]
    wanted = np.unique(np.concatenate(firm) % slab.columns)
    correlations = candidates.correlations(wanted)
    weights = slab.weights.reshape(-1, len(slab.starts) - 1)
    weights = np.broadcast_to(weights[:, slab.group_of] if slab.grouped else weights, information.shape)
    # A group's coefficients are as small as if its columns were shorter by this factor.
    shrink = np.sqrt(np.diff(slab.starts))[slab.group_of]

    def guess(support: Support, b: Floats, d: Floats, members: Ints) -> Floats:
        guesses = np.empty(information.shape)
        odds = float(slab.log_ratio(support.size)[min(support.size, slab.live - 1)])
        for r, theta in enumerate(support.values.reshape(information.shape)):
            own = members[members // slab.columns == r] % slab.columns
            rows = correlations[np.searchsorted(wanted, own)]
            root = np.sqrt(d[r]) / shrink
            guesses[r] = _inclusion(support, b[r] / shrink, root, rows, own, theta[own] * shrink[own], weights[r], odds)
        by_unit = guesses.ravel() if slab.mean_width == 1 and not slab.grouped else _together(slab, guesses, odds)
        inside = slab.unit_of(support.index)
        by_unit[inside] = np.maximum(by_unit[inside], 0.01)
        return np.minimum(by_unit, 1.0)

    return np.array(list(candidates.pool.map(guess, supports, gradients, scaled, firm)))


def _some(open_: np.ndarray) -> Ints:
    live = np.flatnonzero(open_)
    return live[spaced(len(live), 5)]


def _rescale(information: Floats, source: Source, probes: Ints) -> Floats:
    """`information`, brought to this chain's noise level in each response."""
    ratio = source.gram(probes).xx.diagonal() / source.variance / information.ravel()[probes]
    response = probes // information.shape[1]
    levels = [np.median(ratio[response == r]) if r in response else 1.0 for r in range(len(information))]
    return information * np.maximum(levels, 1e-100)[:, None]


def _inclusion(
    support: Support, b: Floats, root: Floats, rows: Floats, members: Ints, theta: Floats, weights: Floats, odds: float
) -> Floats:
    """The sampler's own estimate, with the members' coefficients integrated out under a normal slab."""
    # Weighting the base that drops nobody by the expected number of entrants stops them crowding each other.
    state = Conditional(part := Part(support, weights), 1.0 + float(np.exp(odds) * weights.sum()))
    rows *= root
    rows *= root[members, None]
    ridge = support.rate**2 / 2 + 1e-5 * root[members] ** 2
    c = np.linalg.inv(rows[:, members] + np.diag(ridge))
    a = c @ rows
    step = c @ (b[members] - ridge * theta)
    vectors = np.empty((ROWS, len(b)))
    vectors[B] = b - step @ rows
    vectors[D] = root**2 - np.einsum("jk,jk->k", rows, a)
    vectors[LEAST] = 1e-4 * root**2
    vectors[TILT] = weights
    vectors[OPEN] = weights
    vectors[OPEN, members] = 0.0
    part.log_ratio = np.full(len(members) + 1, odds)
    state.a = a
    state.c = c
    state.mu = theta + step
    state.vectors = vectors
    state.members = members
    state.rate = support.rate
    state.width = len(b)
    state.units = len(b)
    state.size = len(members)
    state.count = len(members)
    state.estimate()
    return vectors[PIP]


def _together(slab: Slab, separate: Floats, odds: float) -> Floats:
    """Each unit's probability, from those of its coefficients alone."""
    unit = slab.unit_of(np.arange(separate.size))
    log_prior = odds + np.log(np.maximum(slab.weights, 1e-300))
    log_factors = np.bincount(unit, np.log(np.maximum(separate.ravel(), 1e-300)) - log_prior[unit])
    mean = np.bincount(unit, separate.ravel()) / np.bincount(unit)
    return (
        np.where(np.bincount(unit) > 1, np.exp(np.minimum(log_prior + log_factors, 0.0)), 0.0) * (slab.weights > 0)
        + mean
    )
