"""A look at every candidate from the chains' current states, to decide how often each deserves a visit."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel
from slabfit.sampler import constants
from slabfit.sampler.selection.conditional import LEAST, OPEN, PIP, ROWS, TILT, B, Conditional, D
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Source
from slabfit.sampler.selection.support import Part, Support
from slabfit.sampler.setting import spaced

VARIANCES, MASSES = (0.01, 0.06, 0.3, 1.0, 2.7), (0.025, 0.105, 0.31, 0.38, 0.18)
"""A coarse form of the standard exponential law, which a slab variance has in units of 2 / rate^2."""
MOST_ENTRANTS = 10
"""The probabilities of wide units add up to at most this beyond twice the support's size."""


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
    # A group's coefficients are as small as if its columns were shorter by this factor.
    shrink = np.sqrt(np.diff(slab.starts))[slab.group_of]

    def guess(support: Support, b: Floats, d: Floats, members: Ints) -> Floats:
        guesses = np.zeros(information.shape)
        log_factors = np.zeros((len(information), len(slab.starts) - 1))
        odds = float(slab.log_ratio(support.size)[min(support.size, slab.live - 1)])
        unit_weights = slab.weights_beside(support.index)
        weights = unit_weights.reshape(-1, len(slab.starts) - 1)
        weights = np.broadcast_to(weights[:, slab.group_of] if slab.grouped else weights, information.shape)
        for r, theta in enumerate(support.values.reshape(information.shape)):
            own = members[members // slab.columns == r] % slab.columns
            rows = correlations[np.searchsorted(wanted, own)]
            root = np.sqrt(d[r]) / shrink
            weighed = _weighed_alone(slab, rows)
            own_guesses, given = _inclusion(
                support, b[r] / shrink, root, rows, own, theta[own] * shrink[own], weights[r], odds, weighed
            )
            guesses[r, weighed] = own_guesses
            if slab.grouped:
                _group_factors(given[0], given[1], slab.starts, support.rate, log_factors[r])
        by_unit = guesses.ravel()
        if slab.mean_width > 1 or slab.grouped:
            by_unit = _together(slab, guesses, d, unit_weights, odds)
            log_odds = odds + log_factors.reshape(-1, slab.width, len(slab.starts) - 1).sum(axis=1).ravel()
            whole = unit_weights * np.exp(np.minimum(log_odds, 600.0))
            by_unit = np.maximum(by_unit, whole / (1 + whole) * ~slab.single)
            # Each was weighed alone, and thousands can be rivals for what is left, as where classes are separated.
            most = 2 * support.size + MOST_ENTRANTS
            by_unit *= most / max(np.minimum(by_unit, 1.0).sum(), most)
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


def _weighed_alone(slab: Slab, correlations: Floats) -> Ints | slice:
    """The columns of the units that have only one, or might stand in for a member with these correlations."""
    if slab.single.all():
        return slice(None)
    near = np.maximum.reduceat(np.abs(correlations).max(axis=0, initial=0.0), slab.starts[:-1]) > constants.RESEMBLES
    return np.flatnonzero((near | (np.diff(slab.starts) == 1))[slab.group_of])


def _inclusion(
    support: Support,
    b: Floats,
    root: Floats,
    rows: Floats,
    members: Ints,
    theta: Floats,
    weights: Floats,
    odds: float,
    weighed: Ints | slice,
) -> tuple[Floats, Floats]:
    """The sampler's own estimate, with the members' coefficients integrated out under a normal slab.

    Returns it for the columns `weighed`, which hold the members; and, (2, p), every column's b and d given those.
    """
    rows *= root
    rows *= root[members, None]
    ridge = support.rate**2 / 2 + 1e-5 * root[members] ** 2
    c = np.linalg.inv(rows[:, members] + np.diag(ridge))
    a = c @ rows
    step = c @ (b[members] - ridge * theta)
    given = np.array([b - step @ rows, root**2 - np.einsum("jk,jk->k", rows, a)])

    members = np.searchsorted(np.arange(len(b))[weighed], members)
    weights = weights[weighed]
    vectors = np.empty((ROWS, len(weights)))
    vectors[[B, D]] = given[:, weighed]
    vectors[LEAST] = 1e-4 * root[weighed] ** 2
    vectors[TILT] = weights
    vectors[OPEN] = weights
    vectors[OPEN, members] = 0.0
    part = Part(support, weights)
    part.log_ratio = np.full(len(members) + 1, odds)
    # Weighting the base that drops nobody by the expected number of entrants stops them crowding each other.
    state = Conditional(part, 1.0 + float(np.exp(odds) * weights.sum()))
    state.a = np.ascontiguousarray(a[:, weighed])
    state.c = c
    state.mu = theta + step
    state.vectors = vectors
    state.members = members
    state.rate = support.rate
    state.width = state.units = len(weights)
    state.size = state.count = len(members)
    state.estimate()
    return vectors[PIP], given


@kernel
def _group_factors(b: Floats, d: Floats, starts: Ints, rate: float, out: Floats) -> None:
    """Fill `out` with each group's log Bayes factor, were its columns uncorrelated.

    They share a slab variance, so many weak scores count for more than they would one by one.
    """
    logs = np.empty(len(VARIANCES))
    for group in range(len(out)):
        if starts[group + 1] - starts[group] == 1:
            continue
        for node in range(len(logs)):
            t = 2 * VARIANCES[node] / rate**2
            total = 0.0
            growth = 1.0
            for j in range(starts[group], starts[group + 1]):
                spread = 1 + t * max(d[j], 0.0)
                total += t * b[j] ** 2 / spread
                growth *= spread
                if growth > 1e50:
                    total -= math.log(growth)
                    growth = 1.0
            logs[node] = (total - math.log(growth)) / 2
        top = logs.max()
        mixture = 0.0
        for node in range(len(logs)):
            mixture += MASSES[node] * math.exp(logs[node] - top)
        out[group] = top + math.log(mixture)


def _together(slab: Slab, separate: Floats, information: Floats, weights: Floats, odds: float) -> Floats:
    """Each unit's probability, from those of its coefficients alone."""
    unit = slab.unit_of(np.arange(separate.size))
    log_prior = odds + np.log(np.maximum(weights, 1e-300))
    log_factors = np.bincount(unit, np.log(np.maximum(separate.ravel(), 1e-300)) - log_prior[unit])
    # A column that the data say little about keeps its prior probability, which must not count for its unit.
    mean = np.bincount(unit, (separate * information).ravel()) / np.bincount(unit, information.ravel())
    return (
        np.where(np.bincount(unit) > 1, np.exp(np.minimum(log_prior + log_factors, 0.0)), 0.0) * (slab.weights > 0)
        + mean
    )
