"""Whether rows show many small effects, for a user who has not said. The choice does not depend on the seed.

Their K costs far more than a sparse fit, so a score test decides whether to pay for it: are the candidates' scores that
a first fit leaves larger than chance? Chance is what the same residuals give with random signs.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth

from slabfit.base.arrays import Floats
from slabfit.models.observations.assembly import Assembly
from slabfit.sampler.adapt.search import search
from slabfit.sampler.constants import SETTLING

FEWEST = 100
"""Among fewer candidates a background would absorb real findings, and the sparse effects can be as many as they."""
MOST_CELLS, MOST_RANK = 250_000_000, 5000
"""Beyond these the default goes without."""
FIRST_FLIPS, FLIPS, CLEAR = 3, 32, 3.0
"""The real scores must exceed those of the first few flips, and then the mean of all by so many deviations."""
CHOSEN = (
    "A background was chosen, because the candidates' scores show many small effects. The probabilities are of effects "
    "beyond those, and predictions include both. SpikeSlab(background=False) leaves it out."
)


def shows_small_effects(model: Assembly, late: Callable[[], bool]) -> bool:
    """For a model without a background."""
    rows = model.columns.shape[0]
    count = len(model.live)
    if min(count, model.slab.live) < FEWEST or rows * count > MOST_CELLS or min(rows, count) > MOST_RANK or late():
        return False
    rng = np.random.default_rng(0)
    slopes, fitted = _first_fit(model, late, rng)
    if not slopes.any():
        return False
    signs = rng.choice([-1.0, 1.0], (1 + FLIPS, rows))
    signs[0] = 1.0
    vectors = signs * slopes
    vectors -= vectors @ fitted @ fitted.T
    first = _mean_squares(model, vectors[: 1 + FIRST_FLIPS])
    if first.argmax():
        return False
    chance = np.append(first[1:], _mean_squares(model, vectors[1 + FIRST_FLIPS :]))
    return bool(first[0] > chance.mean() + CLEAR * chance.std())


def _first_fit(model: Assembly, late: Callable[[], bool], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The slopes of the log likelihood by row, (n,), and an orthonormal basis of the fitted columns, (n, any)."""
    state = model.start()
    source = state.sources[0]
    for _ in range(SETTLING):
        state.settle(rng)
    found = model.findings or state.lead(lambda: search(source, source.information(), late), rng)
    source.place(found.best.index, found.best.theta)
    state.settle(rng)
    members = model.columns.take(model.slab.coefficients(model.slab.units(found.best.index)))
    return state.slopes(), orth(np.vstack((model.basis.columns, members)).T)


def _mean_squares(model: Assembly, vectors: Floats) -> Floats:
    """Of each vector's correlations with the candidates."""
    columns = model.columns
    scores = columns.products(vectors) * columns.live
    return scores**2 @ (1 / columns.norms) / np.maximum(np.sum(vectors**2, axis=1), 1e-300)
