"""A look at every candidate from the chains' current states, to decide how often each deserves a visit."""

from collections.abc import Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.weights import LEAST, OPEN, PIP, ROWS, TILT, B, D, inclusion
from slabfit.sampler.protocols import Columns, Target
from slabfit.sampler.support import Support

FIRM = 12.0
"""A member whose squared coefficient exceeds this many sampling variances has its stand-ins looked for."""


def screen(columns: Columns, supports: Sequence[Support], targets: Sequence[Target], information: Floats) -> Floats:
    """Rough inclusion probabilities, (chains, units), at the cost of about one pass over the candidates.

    The residual products are exact. The Gram matrix is replaced by the candidates' plain correlations, scaled
    to `information`, and members that are not firm keep their coefficients.
    """
    slab = supports[0].slab
    gradients = columns.products(np.concatenate([target.gradient() for target in targets]))
    gradients = gradients.reshape(len(targets), slab.responses, slab.columns)
    scaled = [_rescale(information, support) for support in supports]
    firm = [s.theta**2 * d.ravel()[s.index] > FIRM for s, d in zip(supports, scaled, strict=True)]
    wanted = np.unique(np.concatenate([s.index[f] for s, f in zip(supports, firm, strict=True)]) % slab.columns)
    correlations = columns.correlations(wanted)
    weights = np.broadcast_to(slab.weights.reshape(-1, slab.columns), information.shape)

    guesses = np.empty((len(supports), *information.shape))

    def guess(chain: int, support: Support) -> None:
        response, column = np.divmod(support.index, slab.columns)
        size = len(slab.units(support.index))
        odds = float(slab.log_ratio(size)[min(size, slab.live - 1)])
        for r in range(slab.responses):
            own = firm[chain] & (response == r)
            rows = correlations[np.searchsorted(wanted, column[own])]
            b, d = gradients[chain, r], scaled[chain][r]
            guesses[chain, r] = _inclusion(b, d, rows, column[own], support.theta[own], weights[r], support.rate, odds)
        if slab.width > 1:
            guesses[chain] = _together(guesses[chain], np.exp(odds) * slab.weights)
        guesses[chain, response, column] = np.maximum(guesses[chain, response, column], 0.01)

    list(columns.pool.map(guess, range(len(supports)), supports))
    return np.minimum(guesses[:, 0] if slab.width > 1 else guesses.reshape(len(supports), -1), 1.0)


def _rescale(information: Floats, support: Support) -> Floats:
    """`information`, brought to this chain's noise level in each response."""
    index, exact = support.seen
    ratio, response = exact / information.ravel()[index], index // information.shape[1]
    levels = [np.median(ratio[response == r]) if r in response else 1.0 for r in range(len(information))]
    return information * np.maximum(levels, 1e-100)[:, None]


def _inclusion(
    b: Floats,
    d: Floats,
    rows: Floats,
    members: Ints,
    theta: Floats,
    weights: Floats,
    rate: float,
    odds: float,
) -> Floats:
    """The sampler's own estimate, with the members' coefficients integrated out under a normal slab."""
    size, root = len(members), np.sqrt(d)
    gram = rows * root * root[members, None]
    ridge = rate**2 / 2 + 1e-5 * d[members]
    c = np.linalg.inv(gram[:, members] + np.diag(ridge))
    a, step = c @ gram, c @ (b[members] - ridge * theta)
    vectors = np.empty((ROWS, len(b)))
    vectors[B], vectors[D] = b - step @ gram, d - np.einsum("jk,jk->k", gram, a)
    vectors[LEAST], vectors[TILT], vectors[OPEN] = 1e-4 * d, weights, weights
    vectors[OPEN, members] = 0.0
    # Weighting the base that drops nobody by the expected number of entrants stops them crowding each other.
    stay = 1.0 + float(np.exp(odds) * weights.sum())
    inclusion(size, members, vectors, a, c, theta + step, len(b), rate, stay, np.full(size + 1, odds))
    return vectors[PIP]


def _together(separate: Floats, prior_odds: Floats) -> Floats:
    """A column's probability under a shared prior, from its probabilities for each response alone."""
    log_prior = np.log(np.maximum(prior_odds, 1e-300))
    log_factors = np.log(np.maximum(separate, 1e-300)) - log_prior
    return np.exp(np.minimum(log_prior + log_factors.sum(axis=0), 0.0)) + separate.mean(axis=0)
