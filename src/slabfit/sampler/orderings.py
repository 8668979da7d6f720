"""Orders in which to cut up a large working set, so that candidates which stand in for each other stay together."""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.sampler.protocols import Columns

LIKELY, CLOSE = 0.1, 0.6
"""A column with a larger probability leads the columns whose correlation with it is larger."""
MOST_CORRELATIONS = 2**23
"""Among very many columns there are fewer leaders, so that finding them takes little time and memory."""
BY_RESPONSE, BY_COLUMN, SHUFFLED = range(3)
KINDS = [BY_RESPONSE] * 3 + [BY_COLUMN, SHUFFLED]
"""Each cut takes one of these."""


def find_leaders(columns: Columns, guess: Floats, most: int) -> Ints:
    """For each column, the likeliest of up to `most` leaders that it is close to, or else itself."""
    p = columns.shape[1]
    best = guess.reshape(-1, p).max(axis=0)
    likely = np.argsort(-best, kind="stable")[: min(most, MOST_CORRELATIONS // p, np.count_nonzero(best > LIKELY))]
    leader, led = np.arange(p), np.zeros(p, bool)
    for column, correlations in zip(likely, columns.correlations(likely), strict=True):
        if not led[column]:
            close = (np.abs(correlations) > CLOSE) & ~led
            leader[close], led[close] = column, True
    return leader


def ordering(kind: int, units: Ints, leader: Ints, rng: np.random.Generator) -> Ints:
    """The places of sorted `units`, with each column beside its leader.

    The leaders keep the order of the input, in which neighbours are often related, unless they are shuffled.
    """
    response, column = np.divmod(units, len(leader))
    key = leader[column]
    if kind == BY_RESPONSE:
        key += response * len(leader)
    elif kind == SHUFFLED:
        distinct, which = np.unique(key, return_inverse=True)
        key = rng.permutation(len(distinct))[which]
    return np.argsort(key, kind="stable")
